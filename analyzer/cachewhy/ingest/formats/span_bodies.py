"""Rebuilds a request body from a span's attributes, which keep its messages, tools, markers and settings apart."""

import re
from collections import defaultdict
from itertools import groupby
from typing import Any

from cachewhy.calls import Call
from cachewhy.ingest.apis.bodies import known_fields
from cachewhy.ingest.formats import langchain
from cachewhy.ingest.json_values import as_dict, dig, parsed
from cachewhy.ingest.rows import Row

_PLACE = re.compile(r"(automatic|system|tools|messages)(?:\[(\d+)\])?(?:\.content\[(\d+)\])?")
_REPEATED = (
    *("model", "instructions", "tools", "tool_choice", "parallel_tool_calls", "reasoning", "text"),
    *("previous_response_id", "conversation", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
)


def span_body(attributes: dict[str, Any], call: Call, long_lived: set[str]) -> dict[str, Any] | None:
    """The body, if the span has messages. `long_lived` remembers which of pydantic-ai's markers last an hour."""
    row = Row(attributes)
    sent, parameters = as_dict(row.get("input.value")), as_dict(row.get("llm.invocation_parameters"))
    if dig(sent, "messages", 0, "role") or (sent.get("model") and (sent.get("input") or sent.get("contents"))):
        return sent
    if body := langchain.body_of(sent, parameters) or _responses_body(row):
        return body
    messages = row.json("gen_ai.input.messages", "ai.prompt.messages", "gen_ai.prompt")
    if not isinstance(messages, list):
        messages = _numbered(attributes, "gen_ai.prompt.") or _numbered(attributes, "llm.input_messages.", "message.")
    if not messages:
        return None
    body = known_fields(parameters) | {
        "tools": _tools(row, attributes) or parameters.get("tools"),
        "system": _texts(row.json("gen_ai.system_instructions")),
        "messages": [{"role": m.get("role"), **m, "parts": _texts(m.get("parts"))} for m in map(as_dict, messages)],
    }
    if choice := row.json("ai.prompt.toolChoice"):
        body["tool_choice"] = choice
    if isinstance(places := row.json("pydantic_ai.cache.applied_breakpoints"), list):
        _place_markers(body, [found for place in places if (found := _PLACE.fullmatch(place))], row, call, long_lived)
    return body


def _responses_body(row: Row) -> dict[str, Any] | None:
    """The OpenAI Agents SDK's spans hold the input with its breakpoints, and a response that repeats the rest."""
    items = row.json("input.value")
    response = as_dict(row.get("output.value")) if isinstance(items, list) else {}
    if response.get("object") != "response":
        return None
    return {name: response[name] for name in _REPEATED if response.get(name) is not None} | {"input": items}


def _tools(row: Row, attributes: dict[str, Any]) -> list[Any]:
    if isinstance(listed := row.json("gen_ai.tool.definitions", "ai.prompt.tools"), list):
        return list(map(parsed, listed))
    schemas = [parsed(tool.get("tool.json_schema", tool)) for tool in _numbered(attributes, "llm.tools.")]
    return _numbered(attributes, "llm.request.functions.") or schemas


def _texts(parts: Any) -> Any:
    """The conventions keep a text part's string in `content`."""
    if not isinstance(parts, list):
        return parts
    return [_text(part) if dig(part, "type") == "text" and "content" in part else part for part in parts]


def _text(part: dict[str, Any]) -> dict[str, Any]:
    return {"text" if key == "content" else key: value for key, value in part.items()}


def _numbered(attributes: dict[str, Any], prefix: str, inner: str = "") -> list[dict[str, Any]]:
    """A list that was flattened into attributes such as gen_ai.prompt.3.role."""
    items: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in attributes.items():
        number, _, field = key.removeprefix(prefix).partition(".")
        if key.startswith(prefix) and number.isdecimal():
            field = field.removeprefix(inner)
            if field.endswith("message_content.text"):
                items[int(number)].setdefault("content", []).append({"text": value})
            elif not field.endswith("message_content.type"):
                is_blocks = field == "content" and isinstance(dig(value, 0, "type"), str)
                items[int(number)][field] = parsed(value) if is_blocks else value
    return [items[number] for number in sorted(items)]


def _place_markers(
    body: dict[str, Any], places: list[re.Match[str]], row: Row, call: Call, long_lived: set[str]
) -> None:
    """pydantic-ai lists its markers by their place in the request as sent. Only a write shows their lifetime."""
    for number, place in enumerate(sorted(places, key=lambda place: place[1] not in ("tools", "system"))):
        name, is_last = f"{call.agent}/{place[1]}", number == len(places) - 1
        if call.long_write_tokens and (call.long_write_tokens == call.write_tokens or not is_last):
            long_lived.add(name)
        elif call.write_tokens and (is_last or not call.read_tokens):
            long_lived.discard(name)
        if isinstance(block := _marked_block(body, place, row), dict):
            block["cache_control"] = {"type": "ephemeral", "ttl": "1h" if name in long_lived else "5m"}


def _marked_block(body: dict[str, Any], place: re.Match[str], row: Row) -> Any:
    if place[1] == "automatic":
        return body
    if place[1] == "tools":
        return _nearest(body["tools"], place[2])
    if place[1] == "system":
        # The request as sent may open with blocks that the span lacks. The marker ends the instructions that are fixed.
        fixed = [about for about in row.json("pydantic_ai.instructions") or () if not dig(about, "dynamic")]
        instructions = body["system"] if isinstance(body["system"], list) else []
        system_messages = [message for message in body["messages"] if message["role"] == "system"]
        return _nearest(instructions[: len(fixed)] or system_messages or instructions, None)
    spoken = (message for message in body["messages"] if message["role"] != "system")
    runs = groupby(spoken, lambda message: message["role"] == "assistant")  # each is sent as one message
    sent = [[part for message in run for part in message["parts"] or ()] for _, run in runs]
    return _nearest(_nearest(sent, place[2]), place[3])


def _nearest(items: list[Any] | None, index: str | None) -> Any:
    """The item at an index, or else the last."""
    return items[int(index) if index and int(index) < len(items) else -1] if items else None
