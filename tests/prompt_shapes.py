"""Small logs of system prompts, and the templates that discovery makes of them without a database."""

import random
from collections import Counter, defaultdict
from typing import NamedTuple

import polars as pl

from cachewhy.calls import Call
from cachewhy.config import Config
from cachewhy.ingest.apis.requests import PromptReader, as_request
from cachewhy.providers.rules import Rulebook
from cachewhy.templates.assignment import Known, assign
from cachewhy_samples.writing import CLAUDE, START

DAY = 86_400
_RULES = Rulebook(Config())["anthropic", CLAUDE]
_LETTERS = "ghijklmnopqrstuvwxyz"  # discovery ignores hex digits


class Asked(NamedTuple):
    app: str  # the right template
    at: float
    body: dict


def prose(seed, size):
    """Lines of 20 letters and spaces, which discovery weighs as exactly `size` bytes."""
    letters = "".join(random.Random(str(seed)).choices(_LETTERS, k=size))
    lines = [letters[start : start + 20] for start in range(0, size, 20)]
    return "".join((f"{line[:9]} {line[10:]}" if len(line) == 20 else line) + "\n" for line in lines)


def body(system, question="Hello"):
    return {"model": CLAUDE, "system": system, "messages": [{"role": "user", "content": question}]}


def sent(app, system, times=3, start=0, seconds=DAY):
    """A system prompt that opens some conversations, evenly over a period."""
    step = seconds / max(1, times - 1)
    return [Asked(app, START + start + step * n, body(system, f"Question {start} {n}")) for n in range(times)]


def once_each(app, systems, start=0, seconds=DAY):
    systems = list(systems)
    return [Asked(app, START + start + seconds * n / len(systems), body(one)) for n, one in enumerate(systems)]


def messages(app, system, questions):
    return [Asked(app, START + 60 * n, body(system, question)) for n, question in enumerate(questions)]


def read(bodies, reader=None):
    reader, prompts = reader or PromptReader(), []
    for one in bodies:
        reader.attach(call := Call(0), as_request(one), _RULES)
        prompts.append(call.prompt)
    return prompts, reader


def assigned(log):
    prompts, reader = read(asked.body for asked in log)
    nobody = ("label", "service", "agent", "project", "client", "api_key", "model")
    calls = pl.DataFrame(
        [(asked.at, prompt.wording, prompt.opening) for asked, prompt in zip(log, prompts, strict=True)],
        {"started_at": pl.Float64, "wording": pl.UInt64, "opening": pl.UInt64},
        orient="row",
    ).with_columns(pl.lit(None, pl.String).alias(name) for name in nobody)
    texts = reader.splitter.payloads.get
    return assign(calls, reader.wordings.sketches, Known(), texts, texts)


def count(log):
    return assigned(log).calls["template_id"].n_unique()


def found(log):
    """For each template, how many of its requests each application sent."""
    templates = defaultdict(Counter)
    for asked, template_id in zip(log, assigned(log).calls["template_id"], strict=True):
        templates[template_id][asked.app] += 1
    return sorted(sorted(apps.items()) for apps in templates.values())


def truth(log):
    return sorted([item] for item in Counter(asked.app for asked in log).items())


def names(log):
    return sorted(template.name or "" for template in assigned(log).templates)
