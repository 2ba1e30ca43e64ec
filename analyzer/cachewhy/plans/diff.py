"""Shows a plan as the few lines of one request that it changes."""

import json
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from cachewhy.cache.request import LoggedCall
from cachewhy.divergence.locating import name_of_tool
from cachewhy.ingest.apis.requests import PromptReader
from cachewhy.plans.bodies import Json, body_of, call_of
from cachewhy.plans.plan import AS_LOGGED, Plan
from cachewhy.plans.rewriter import rewritten
from cachewhy.plans.stencil import Stencil
from cachewhy.prompts.pages import Texts
from cachewhy.providers.rules import Rulebook

MOST_LINES = 8
_EDGE_CHARACTERS, _VALUE_CHARACTERS = 24, 90


class Diff(NamedTuple):
    """Lines of a path and its value, with long text cut short."""

    before: str
    after: str


def stored_diff(
    call: LoggedCall, texts: Texts, rulebook: Rulebook, stencil: Stencil, plan: Plan, earlier: Plan = AS_LOGGED
) -> Diff | None:
    """What `plan` changes in a stored call beyond what `earlier` does. None if nothing, or if its text is not kept."""
    reader = PromptReader()
    if not (body := body_of(call, texts)) or not (read := call_of(body, reader, rulebook, call.setup.provider)):
        return None
    before, after = (rewritten(body, read[0], reader.splitter.payloads.get, one, stencil) for one in (earlier, plan))
    return diff_of(before, after)


def diff_of(before: Json, after: Json) -> Diff | None:
    old, new = list(_leaves(before)), list(_leaves(after))
    # Text that has become an item of its own is what the reader must be able to find in the long text it left.
    old_texts = {text for _, value in old for text in _texts(value)}
    shown = [
        text
        for _, value in new
        for text in _texts(value)
        if text not in old_texts and len(text) < 20 * _VALUE_CHARACTERS
    ]
    shown += [line for text in old_texts for line in _lines_moved(text, new)]
    old_values, new_values = ([json.dumps(value) for _, value in lines] for lines in (old, new))
    matcher = SequenceMatcher(None, old_values, new_values, autojunk=False)
    changes = [opcode for opcode in matcher.get_opcodes() if opcode[0] != "equal"]
    removed = [line for _, start, stop, _, _ in changes for line in old[start:stop]]
    added = [line for _, _, _, start, stop in changes for line in new[start:stop]]
    return Diff(_written(removed, shown), _written(added, shown)) if changes else None


def _leaves(body: Json) -> Iterator[tuple[str, Any]]:
    for key, value in body.items():
        if key in ("tools", "toolConfig"):
            path, tools = ("tools", value) if key == "tools" else ("toolConfig.tools", value["tools"])
            yield from _tool_leaves(path, tools)
        elif key in ("messages", "input") and isinstance(value, list):
            for number, message in enumerate(value):
                if isinstance(content := message.get("content"), list):
                    yield from ((f"{key}[{number}].content[{index}]", item) for index, item in enumerate(content))
                else:
                    yield (f"{key}[{number}].content", content) if content else (f"{key}[{number}]", message)
        elif isinstance(value, list):
            yield from ((f"{key}[{index}]", item) for index, item in enumerate(value))
        else:
            yield key, value


def _tool_leaves(path: str, tools: list[Json]) -> Iterator[tuple[str, Any]]:
    defined = [tool for tool in tools if "cachePoint" not in tool]
    yield path, [name_of_tool(tool) for tool in defined]
    for index, tool in enumerate(tools):
        if marker := {key: value for key, value in tool.items() if key in ("cache_control", "cachePoint")}:
            yield f"{path}[{index}]", marker
    first = min(defined, key=name_of_tool, default={})
    schema = first.get("input_schema") or (first.get("function") or first).get("parameters") or {}
    yield f"the properties of {name_of_tool(first)}", list(schema.get("properties", ()))


def _texts(value: Any) -> list[str]:
    text = value.get("text") if isinstance(value, dict) else value
    return [text] if isinstance(text, str) else []


def _lines_moved(text: str, new: list[tuple[str, Any]]) -> list[str]:
    """Where a string stays one string: its last line, if that stood elsewhere before."""
    ends = (
        other.rstrip().rpartition("\n")[2]
        for _, value in new
        for other in _texts(value)
        if other != text and other[:40] in text
    )
    return [end for end in ends if end and end in text and not text.rstrip().endswith(end)]


def _written(lines: list[tuple[str, Any]], shown: list[str]) -> str:
    written = [
        f"{path}: {json.dumps(_shortened(value, shown), ensure_ascii=False)}" for path, value in lines[:MOST_LINES]
    ]
    more = [f"and {len(lines) - MOST_LINES} more"] * (len(lines) > MOST_LINES)
    return "\n".join(written + more) or "(nothing)"


def _shortened(value: Any, shown: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(inner, shown) for key, inner in value.items() if key != "type" or inner == "ephemeral"}
    if isinstance(value, list):
        return [_shortened(inner, shown) for inner in value[:MOST_LINES]] + ["…"] * (len(value) > MOST_LINES)
    return _around(value, shown) if isinstance(value, str) else value


def _around(text: str, shown: list[str]) -> str:
    """The text's start and end, and the passages in `shown`."""
    for passage in shown:
        if passage != text and passage in text:
            before, _, after = text.partition(passage)
            others = [other for other in shown if other != passage]
            return _around(before, others) + _cut(passage, _VALUE_CHARACTERS) + _around(after, others)
    return _cut(text, _VALUE_CHARACTERS if text in shown else 2 * _EDGE_CHARACTERS)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most + 1 else f"{text[: most // 2]}…{text[-most // 2 :]}"
