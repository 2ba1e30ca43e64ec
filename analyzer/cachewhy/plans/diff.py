"""Shows a plan as the few lines of one request that it changes."""

import json
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any, NamedTuple

from cachewhy.cache.request import LoggedCall
from cachewhy.divergence.locating import name_of_tool
from cachewhy.ingest.apis.requests import PromptReader
from cachewhy.plans.bodies import body_of, read_body
from cachewhy.plans.items import Json, objects_in, without_marker
from cachewhy.plans.plan import AS_LOGGED, Plan
from cachewhy.plans.rewriter import rewritten
from cachewhy.plans.stencil import Stencil
from cachewhy.prompts.pages import Texts
from cachewhy.providers.rules import Rulebook

MOST_LINES, _MOST_NAMES = 10, 6
_EDGE_CHARACTERS, _WHOLE_CHARACTERS = 22, 60  # what is shown of each end of a long text, and what is not cut at all
_MOST_PASSAGES = 3
_STRING = "content that is one string"


class Diff(NamedTuple):
    """Lines of a path and its value, with long text cut short."""

    before: str
    after: str


class _Line(NamedTuple):
    path: str
    value: Any
    context: str = ""  # what else must be equal for the line to be unchanged. Its path may shift


def stored_diff(
    call: LoggedCall, texts: Texts, rulebook: Rulebook, stencil: Stencil, plan: Plan, earlier: Plan = AS_LOGGED
) -> Diff | None:
    """What `plan` changes in a stored call beyond what `earlier` does. None if nothing, or if its text is not kept."""
    reader = PromptReader(makes_sketches=False)
    if not (body := body_of(call, texts)) or not (read := read_body(body, reader, rulebook, call.setup.provider)):
        return None
    before, after = (rewritten(body, read.call, reader.splitter.payloads.get, one, stencil) for one in (earlier, plan))
    return diff_of(before, after)


def diff_of(before: Json, after: Json) -> Diff | None:
    if before is after:
        return None
    old, new = list(_lines(before)), list(_lines(after))
    old_keys, new_keys = ([(_compared(line.value), line.context) for line in lines] for lines in (old, new))
    matcher = SequenceMatcher(None, old_keys, new_keys, autojunk=False)
    changes = [one for one in matcher.get_opcodes() if one[0] != "equal"]
    removed = [line for _, start, stop, _, _ in changes for line in old[start:stop]]
    added = [line for _, _, _, start, stop in changes for line in new[start:stop]]
    if key_order := _reordered_keys(before, after):
        removed, added = [key_order[0], *removed], [key_order[1], *added]
    if not (removed or added):
        return None
    passages = list(_passages(removed, added))
    return Diff(_written(removed, passages), _written(added, passages))


def _compared(value: object) -> str:
    """A marker is the same with its keys in any order, and with its default lifetime spelled out."""
    return repr(sorted(pair for pair in value.items() if pair != ("ttl", "5m")) if isinstance(value, dict) else value)


def _lines(body: Json) -> Iterator[_Line]:
    """The parts of a body that a plan can change, in the prompt's order."""
    path, tools = _tools(body)
    if tools:
        yield _Line(path, [name_of_tool(tool) for tool in tools if "cachePoint" not in tool])
    for index, tool in enumerate(tools):
        yield from _marker_lines(f"{path}[{index}]", tools[index - ("cachePoint" in tool)], tool, name_of_tool)
    for key in ("system", "instructions"):
        yield from _content_lines(key, body.get(key))
    for key in ("messages", "input"):
        if isinstance(body.get(key), str):
            yield from _content_lines(key, body[key])
        for number, message in enumerate(objects_in(body.get(key))):
            if "role" in message:
                yield _Line(f"{key}[{number}].role", message["role"])
            for part in ("content", "output"):
                yield from _content_lines(f"{key}[{number}].{part}", message.get(part))
            yield from _marker_lines(f"{key}[{number}]", message, message, _content_of)
    yield from (_Line(key, value) for key, value in body.items() if "cache" in key)


def _tools(body: Json) -> tuple[str, list[Json]]:
    if isinstance(config := body.get("toolConfig"), dict):
        return "toolConfig.tools", objects_in(config.get("tools"))
    key = "tools" if body.get("tools") else "functions"
    return key, objects_in(body.get(key))


def _content_lines(path: str, content: object) -> Iterator[_Line]:
    if isinstance(content, str):
        yield _Line(path, content, _STRING)
    items = objects_in(content)
    for index, item in enumerate(items):
        if isinstance(item.get("text"), str):
            yield _Line(f"{path}[{index}].text", item["text"])
        elif "cachePoint" not in item:
            kind = {"type": item["type"]} if "type" in item else dict.fromkeys(item, "…")
            yield _Line(f"{path}[{index}]", kind, _content_of(item))
        yield from _marker_lines(f"{path}[{index}]", items[index - ("cachePoint" in item)], item, _content_of)


def _content_of(item: Json) -> str:
    return repr(without_marker(item))


def _marker_lines(path: str, marked: Json, carrier: Json, identify: Callable[[Json], str]) -> Iterator[_Line]:
    """In Converse the `carrier` of a marker is the item after the one that it marks."""
    for key in ("cache_control", "prompt_cache_breakpoint", "cachePoint"):
        if carrier.get(key):
            yield _Line(f"{path}.{key}", carrier[key], identify(marked))


def _reordered_keys(before: Json, after: Json) -> tuple[_Line, _Line] | None:
    """One object whose keys change places stands for all of them."""
    (path, old), (_, new) = _tools(before), _tools(after)
    by_name = {name_of_tool(tool): without_marker(tool) for tool in new}
    waiting = [(f"{path}[{n}]", without_marker(tool), by_name.get(name_of_tool(tool))) for n, tool in enumerate(old)]
    for place, one, other in waiting:
        if isinstance(one, dict) and isinstance(other, dict) and one == other:
            if list(one) != list(other):
                return _Line(f"keys of {place}", list(one)), _Line(f"keys of {place}", list(other))
            waiting += [(f"{place}.{key}", one[key], other[key]) for key in one]
    return None


def _passages(removed: list[_Line], added: list[_Line]) -> Iterator[str]:
    """What the reader must be able to find in a long text: where it is cut, and what moves."""
    old, new = ([one for one in lines if _is_text(one)] for lines in (removed, added))
    for line in new:
        if any(line.value in whole.value for whole in old):
            yield line.value
        elif line.context == _STRING:  # it was reordered. Show each row that follows another one than before
            known = {pair for whole in old for pair in pairwise(whole.value.split("\n"))}
            yield from (row for before, row in pairwise(line.value.split("\n")) if (before, row) not in known)


def _is_text(line: _Line) -> bool:
    return line.context == _STRING or line.path.endswith(".text")


def _written(lines: list[_Line], passages: list[str]) -> str:
    def shown(value: object) -> object:
        if isinstance(value, list):
            return value[:_MOST_NAMES] + ["…"] * (len(value) > _MOST_NAMES)
        return _shortened(value, passages) if isinstance(value, str) else value

    written = [f"{line.path}: {json.dumps(shown(line.value), ensure_ascii=False)}" for line in lines[:MOST_LINES]]
    more = [f"and {len(lines) - MOST_LINES} more"] if len(lines) > MOST_LINES else []
    return "\n".join(written + more) or "(nothing)"


def _shortened(text: str, passages: list[str]) -> str:
    """The text's start and end, and the start of each passage in it. The shortest passages are the slots."""
    if len(text) <= _WHOLE_CHARACTERS:
        return text
    spans = [(0, _EDGE_CHARACTERS), (len(text) - _EDGE_CHARACTERS, len(text))]
    inside = sorted((passage for passage in passages if passage and text.find(passage) > 0), key=len)
    for passage in inside[:_MOST_PASSAGES]:
        start = text.find(passage)
        spans.append((start, start + (len(passage) if len(passage) <= _WHOLE_CHARACTERS else _EDGE_CHARACTERS)))
    shortened, done = "", 0
    for start, stop in sorted(spans):
        shortened += "…" * (start > done) + text[max(start, done) : stop]
        done = max(done, stop)
    return shortened
