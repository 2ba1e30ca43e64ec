"""Looks up one request or template, or compares any two requests."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from cachewhy.config import Config
from cachewhy.divergence.locating import Divergence
from cachewhy.divergence.requests import changes_between, later_changes
from cachewhy.errors import ConfigError, InputError
from cachewhy.jobs.report import findings_with_streaks, longest_streaks, versions
from cachewhy.pipeline.examples import diff_for, evidence_of
from cachewhy.plans.advice import actions_of, shape_of, worded
from cachewhy.plans.frameworks import find_framework
from cachewhy.plans.steps import Layout, decoded_layout
from cachewhy.prompts.layout import WIDTH, markers
from cachewhy.prompts.pages import Texts
from cachewhy.providers.rules import Rulebook
from cachewhy.store import Row
from cachewhy.store.connection import Connection
from cachewhy.store.database import Location, reading
from cachewhy.store.figures import CauseCount, cause_counts
from cachewhy.store.lookups import call_named, name_of, request_of, stored_texts, template_named
from cachewhy.store.plans import Cure, cure_for
from cachewhy.store.selection import Selection, narrow


@dataclass
class RequestExplanation:
    request: Row  # its row of `requests`, with its template's name and its divergence
    later_changes: list[Divergence]


@dataclass
class TemplateExplanation:
    template: Row
    findings: list[Row]
    causes: list[CauseCount]
    versions: list[Row]
    streaks: list[Row]


class _Fix(NamedTuple):
    """The finding that a request belongs to, and what its fix changes in this very request."""

    finding_id: str | None = None
    template_fix: str | None = None
    fix_before: str | None = None
    fix_after: str | None = None


def explain(
    stored: Connection, identifier: str, selection: Selection, config: Config
) -> RequestExplanation | TemplateExplanation:
    """Takes the id of a request, a template or a finding, or a template's name."""
    if template_id := template_named(stored, identifier):
        narrow(stored, selection._replace(template_id=(template_id,)))
        return _template(stored)
    if call := call_named(stored, identifier):
        return explain_request(stored, call, config)
    is_a_file = identifier.endswith(".json")
    advice = "To compare two request bodies, give both files." if is_a_file else "`cachewhy report` lists their ids."
    raise ConfigError(f"No request, template or finding is called {identifier!r}. {advice}")


def differences(first: str, second: str, db: Location, config: Config) -> list[Divergence]:
    """How the second differs from the first. Each is a stored request's id or a JSON file with a request body."""
    (was, old_texts), (now, new_texts) = (
        _from_file(Path(one), Rulebook(config)) if Path(one).is_file() else _stored(one, db) for one in (first, second)
    )
    end, old, new = len(now["blocks"]) // WIDTH, _cache_settings(was), _cache_settings(now)
    in_text = changes_between(now, was, end, lambda block: new_texts(block) or old_texts(block))
    names = [name for name in old | new if old.get(name) != new.get(name)]
    return in_text + [Divergence(name, "setting", old.get(name, "default"), new.get(name, "default")) for name in names]


def _cache_settings(call: Row) -> dict[str, str]:
    """Markers are only counted, as they move with every turn of a healthy conversation."""
    found = {"model": call["model"], "scope": call["scope"], "cache markers": len(markers(call["layout"]))}
    return {name: str(value) for name, value in (found | json.loads(call["settings"])).items()}


def explain_request(stored: Connection, call: Row, config: Config) -> RequestExplanation:
    request = request_of(stored, call)
    name = name_of(stored, call["template_id"])
    place = {key: call[key] for key in ("path", "char_offset", "token_index", "change", "was", "now", "caret")}
    later = []
    if call["path"] and (reference := call_named(stored, call["reference_request_id"])):
        later = later_changes(call, reference, stored_texts(stored, [call["blocks"], reference["blocks"]]))
    fix = _fix_of(stored, call, Rulebook(config))
    return RequestExplanation(request | place | {"template": name or call["template_id"]} | fix._asdict(), later)


def _fix_of(stored: Connection, call: Row, rulebook: Rulebook) -> _Fix:
    if not (cure := cure_for(stored, call["call_no"])):
        return _Fix()
    if not cure.layout or min(cure.step_nos) < 0:  # the fix is no step of a plan, so it has only words
        return _Fix(cure.finding_id, cure.fix)
    layout, texts = decoded_layout(cure.layout), stored_texts(stored, [call["blocks"]])
    before, after = diff_for(call, layout, cure.step_nos, texts, rulebook) or (None, None)
    return _Fix(cure.finding_id, _own_words(call, cure, layout, rulebook), before, after)


def _own_words(call: Row, cure: Cure, layout: Layout, rulebook: Rulebook) -> str:
    """A finding can join several steps. This is its fix without those that do nothing for this request."""
    evidence = evidence_of(call, rulebook)
    steps = (layout.steps[number] for number in cure.step_nos)
    shape = shape_of(call["dialect"], call["layout"], call["flags"])
    actions = [one for step in steps for one in actions_of(step.kinds, step.plan, layout.stencil, evidence, shape)]
    own = worded(actions, find_framework(call["client"]), call["provider"])
    return own if own and own in cure.fix else cure.fix


def _template(stored: Connection) -> TemplateExplanation:
    templates = stored.records("select * from templates")
    if not templates:
        raise ConfigError("That template has no calls in this period. Widen --since and --until.")
    return TemplateExplanation(
        templates[0],
        findings_with_streaks(stored),
        cause_counts(stored),
        versions(stored),
        longest_streaks(stored),
    )


def _stored(request_id: str, db: Location) -> tuple[Row, Texts]:
    with reading(db) as stored:
        call = call_named(stored, request_id)
        if not call or not call["blocks"]:
            raise ConfigError(f"{request_id!r} is neither a file nor a stored request with a body.")
        return call, stored_texts(stored, [call["blocks"]])


def _from_file(path: Path, rulebook: Rulebook) -> tuple[Row, Texts]:
    from cachewhy.calls import Call
    from cachewhy.ingest.apis.requests import PromptReader, as_request
    from cachewhy.prompts.keys import without_keys

    reader, call = PromptReader(), Call(0)
    try:
        body = json.loads(path.read_bytes())
        if request := as_request(body.get("request", body) if isinstance(body, dict) else body):
            reader.attach(call, request, rulebook[None, request.model])
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not one JSON request body: {error}.") from None
    if not call.prompt:
        raise InputError(f"{path} has no messages. Give a request body as it is sent to the provider.")
    sent = {"model": request and request.model, "scope": call.scope, "settings": call.settings}
    return msgspec.structs.asdict(call.prompt) | sent, without_keys(reader.splitter.payloads).get
