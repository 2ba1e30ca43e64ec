"""Names a discovered template after a sentence of its own instructions."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from os.path import commonprefix
from typing import NamedTuple

from cachewhy.prompts.layout import block_ids
from cachewhy.prompts.pages import Texts, role_and_body
from cachewhy.prompts.sketch import fingerprints, wording
from cachewhy.templates.clusters import Cluster
from cachewhy.templates.labels import LABEL, text_of

FREE_FORM = "Requests with no fixed instructions"
TOOL_PREFIX = "Calls with the tool "
NAME_LENGTH, LEAST_LENGTH = 56, 16
_SEARCHED_CHARACTERS = 40_000

# How the lines open that frameworks and agent SDKs add to an application's instructions.
_BOILERPLATE = (
    "Always respond with a JSON object that",
    "Answer the following questions as best you can",
    "As a genius expert, your task is to understand",
    "Context information is below",
    "Mid-conversation system messages from the application",
    "The following capabilities are deferred",
    "The output should be formatted as a JSON instance",
    "Use the following pieces of",
    "You MUST answer with a JSON object",
    "You are a Claude agent, built on",
    "You are an agent. Your internal name is",
    "You are an expert Q&A system that is trusted",
    "You are part of a multi-agent system called the Agents SDK",
    "Your input fields are:",
    "Your output fields are:",
)
_FRAMEWORK_TAG = re.compile("<(system-reminder|environment_context|permissions instructions)>")
_TOOL_NAME = re.compile(rb'"name":"([\w.-]+)"')
_ROLE = re.compile(r"You are (?:an? |the |[A-Z])")
_VALUE = re.compile(r"\d[-:/]\d\d|\d{4}|[0-9a-f]{8}")
_DATA = re.compile(r'"\s*:\s*["\[{\dtfn]|^\s*[\[{]\s*["\[{]')
_CITED = re.compile(r"\s*\[\w+\] ")
_TAGS = re.compile(r"</?[a-zA-Z][^<>]*>")
_SENTENCE = re.compile(r"[^\w.?!。]*\w[^.?!。]*")


class _Sentence(NamedTuple):
    text: str
    phrase: int
    words: frozenset[int]  # of its line, since a short text is sketched by its words
    is_borrowed: bool  # from a framework, or cited as a passage
    is_awkward: bool  # too short, a fragment, or a field with its value
    is_role: bool
    holds_a_value: bool


class _Rank(NamedTuple):
    """What is wrong with a sentence as a name, worst first."""

    is_borrowed: bool
    is_awkward: bool
    other_templates: int
    is_no_role: bool


def name_for(template: Cluster, templates_with: Counter[int], texts: Texts) -> str | None:
    """None where the fixed text is not at hand, or has no sentence. `templates_with` counts repeated phrases."""
    if template.is_free_form:
        return FREE_FORM
    if not template.examples:
        return None
    fixed = template.phrase_set.intersection(*(block_ids(example.phrases) for example in template.examples[1:]))
    text = text_of(template.examples[0], texts)[:_SEARCHED_CHARACTERS]
    good_enough = _Rank(False, False, 0, is_no_role=not _ROLE.search(text))
    best: tuple[_Rank, str] | None = None
    for sentence, is_inserted in _sentences(text):
        words = None if sentence.holds_a_value else sentence.text
        if sentence.phrase not in fixed and not sentence.words <= fixed:
            words = _shared_opening(sentence, template, texts)
        if not words:
            continue
        # Two forms of one agent are better told apart by a number than by a line from deep in their prompts.
        others = max(0, templates_with[sentence.phrase] - 1 - sentence.is_role)
        is_borrowed = sentence.is_borrowed or is_inserted
        rank = _Rank(is_borrowed, sentence.is_awkward, 0 if is_borrowed else others, not sentence.is_role)
        if best is None or rank < best[0]:
            best = rank, words
        if rank <= good_enough:
            break
    if (best is None or best[0].is_awkward) and (tool := _first_tool(template, texts)):
        return tool
    return _shortened(best[1]) if best else None


class Names:
    """Hands out names, with the next free number where one is taken."""

    def __init__(self, taken: Iterable[str | None]) -> None:
        self._last_numbers = dict.fromkeys(taken, 1)

    def claim(self, name: str) -> str:
        free = name
        while free in self._last_numbers:
            self._last_numbers[name] += 1
            free = f"{name} ({self._last_numbers[name]})"
        self._last_numbers[free] = 1
        return free


def _sentences(text: str) -> Iterator[tuple[_Sentence, bool]]:
    """Each sentence, and whether it stands inside a tag such as `<document>` or right below `Context:`."""
    closing = None
    for line in text.split("\n"):
        label, sentences = _examined(line)
        if label and closing is None:
            closing = "</" + label[1:-1].partition(" ")[0] if label.startswith("<") else ""
        for sentence in sentences:
            yield sentence, closing is not None
        if closing is not None and (closing in line if closing else not label and not line.strip()):
            closing = None


@lru_cache(4096)  # templates often open with the same lines
def _examined(line: str) -> tuple[str | None, list[_Sentence]]:
    """The label that opens the line, and its sentences. A line of JSON has none."""
    if _DATA.search(line):
        return None, []
    label = LABEL.match(line) or _FRAMEWORK_TAG.match(line)
    is_borrowed = line.lstrip().startswith(_BOILERPLATE) or bool(_CITED.match(line))
    words = frozenset(block_ids(fingerprints(wording(line.encode()).split())))
    sentences = []
    for raw in _SENTENCE.findall(line):
        (phrase,) = block_ids(fingerprints([wording(raw.encode()).strip()]))
        text = " ".join(_TAGS.sub("", raw).strip("#*-=>\"' \t\r").split())
        is_awkward = len(text) < LEAST_LENGTH or ":" in text or not text[0].isalpha()
        is_role, holds_a_value = bool(_ROLE.match(text)), bool(_VALUE.search(text))
        sentences.append(_Sentence(text, phrase, words, is_borrowed, is_awkward, is_role, holds_a_value))
    opens_insert = label and (label[0].startswith(("<", "#")) or label.end() == len(line.rstrip()))
    return label[0] if label and opens_insert else None, sentences


def _shared_opening(sentence: _Sentence, template: Cluster, texts: Texts) -> str | None:
    """What all examples keep of a role that names its tenant, as in "You are the help desk of Acme"."""
    if not sentence.is_role or len(template.examples) < 2:
        return None
    start, forms = sentence.text[:LEAST_LENGTH], [sentence.text]
    for example in template.examples[1:]:
        text = text_of(example, texts)
        forms.append(text[text.find(start) :][: len(sentence.text)] if start in text else "")
    shared = commonprefix(forms).rpartition(" ")[0]
    return shared + "…" if len(shared) >= LEAST_LENGTH and not _VALUE.search(shared) else None


def _first_tool(template: Cluster, texts: Texts) -> str | None:
    """For requests that have tools in the place of instructions."""
    for block in block_ids(template.examples[0].blocks):
        role, body = role_and_body(texts(block) or b"")
        if role == "tool" and (name := _TOOL_NAME.search(body)):
            return _shortened(TOOL_PREFIX + name[1].decode())
    return None


def _shortened(sentence: str) -> str:
    if len(sentence) <= NAME_LENGTH:
        return sentence
    return (sentence[:NAME_LENGTH].rpartition(" ")[0] or sentence[:NAME_LENGTH]).rstrip(",;:") + "…"
