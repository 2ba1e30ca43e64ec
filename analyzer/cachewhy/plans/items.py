"""The items of a request body, as each API writes them: text, cache markers, and which items can carry one."""

from typing import Any

from cachewhy.prompts.layout import LONG_LIVED

Json = dict[str, Any]
_MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")
_BODY_NESTING_KEYS = ("system", "messages", "input", "tools")
_ITEM_NESTING_KEYS = ("content", "output", "tool_calls", "function")
_THINKING_TYPES = ("thinking", "redacted_thinking")
_OUTPUT_TYPES = ("output_text", "refusal")  # the model's own items in the Responses API


def text_item(dialect: str, role: str, text: str) -> Json:
    if dialect == "converse":
        return {"text": text}
    kind = "text" if dialect == "messages" else "output_text" if role == "assistant" else "input_text"
    return {"type": kind, "text": text}


def marker_for(dialect: str, style: str, code: int) -> Json:
    """What a request gets for a breakpoint: keys of the marked item, or in Converse an item after it."""
    lifetime = {"ttl": "1h"} if code == LONG_LIVED else {}
    if dialect == "converse":
        return {"cachePoint": {"type": "default", **lifetime}}
    if style == "implicit":
        return {"prompt_cache_breakpoint": {"mode": "explicit"}}
    return {"cache_control": {"type": "ephemeral", **lifetime}}


def with_marker(item: Json, dialect: str, style: str, code: int | None) -> list[Json]:
    """The items that stand for this one with a marker of this lifetime code. Without a code, it stays as it is."""
    marker = marker_for(dialect, style, code) if code else {}
    return [item, marker] if "cachePoint" in marker else [item | marker]


def without_marker(item: Json) -> Json:
    return {key: value for key, value in item.items() if key not in _MARKER_KEYS}


def strip_markers(holder: Json, keys: tuple[str, ...] = _BODY_NESTING_KEYS) -> None:
    """Take the marker keys off a body and all its items. Converse's cache points are items, and stay."""
    for key in _MARKER_KEYS:
        holder.pop(key, None)
    for key in keys:
        inner = holder.get(key)
        for item in objects_in([inner] if key == "function" else inner):
            strip_markers(item, _ITEM_NESTING_KEYS)


def is_thinking(item: Json) -> bool:
    return item.get("type") in _THINKING_TYPES or "reasoningContent" in item


def can_carry_marker(item: object) -> bool:
    if not isinstance(item, dict) or is_thinking(item) or item.get("type") in _OUTPUT_TYPES:
        return False
    return item.get("text") != ""


def objects_in(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def is_converse(body: Json) -> bool:
    """Over HTTP a Converse body may have none of its own keys, but its items never have a `type`."""
    messages = objects_in(body.get("messages"))
    items = objects_in(messages[0].get("content")) if messages else []
    return "modelId" in body or "toolConfig" in body or bool(items and "type" not in items[0])
