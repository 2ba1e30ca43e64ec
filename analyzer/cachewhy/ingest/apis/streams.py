"""Merges the events of a streamed response into the fields that a whole response has."""

import base64
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

_EVENT_DATA = re.compile(r"^data: ?(.*)", re.MULTILINE)
USAGE_KEYS = ("usage", "usageMetadata", "usage_metadata", "amazon-bedrock-invocationMetrics")
_CACHE_COUNTS = ("cache_read_input_tokens", "cache_creation_input_tokens")
_WRAPPERS = ("message", "response", "x_groq", "data", "interaction", "chunk")
# Some APIs send 0 until the last event and some repeat 0 after a real count, so only a count replaces a count.
_SAID_NOTHING = (None, "", 0)


def events_in(text: str) -> Iterator[Any]:
    """The server-sent events that can hold an id or usage. One that is cut off is left out."""
    for number, data in enumerate(_EVENT_DATA.findall(text)):
        if number == 0 or "sage" in data or "Metrics" in data or "fallback" in data:
            try:
                yield msgspec.json.decode(data)
            except msgspec.DecodeError:
                continue


def merged_events(events: Iterable[Any], kept_keys: tuple[str, ...]) -> dict[str, Any]:
    """The usage, and the last value of each of `kept_keys`. Counts are running totals, so they are never added."""
    merged: dict[str, Any] = {}
    usage: dict[str, Any] = {}
    for event in events:
        for part in _parts(event):
            for key in USAGE_KEYS:
                if isinstance(counts := part.get(key), dict):
                    if _moves_input_to_cache(usage, counts):
                        usage["input_tokens"] = 0
                    usage |= {k: v for k, v in counts.items() if v not in _SAID_NOTHING or usage.get(k) is None}
                    if latency := counts.get("invocationLatency"):
                        merged["metrics"] = {"latencyMs": latency, "firstByteLatency": counts.get("firstByteLatency")}
            if isinstance(block := part.get("content_block"), dict) and block.get("type") == "fallback":
                merged.setdefault("content", []).append(block)
            merged |= {key: part[key] for key in kept_keys if part.get(key)}
    return {key: value for key, value in merged.items() if key not in USAGE_KEYS} | {"usage": usage or None}


def _moves_input_to_cache(earlier: dict[str, Any], later: dict[str, Any]) -> bool:
    """Some streams open with the whole prompt as input, and close with an input of 0 because all of it was cached."""
    was, now = ([counts.get(key) or 0 for key in _CACHE_COUNTS] for counts in (earlier, later))
    return later.get("input_tokens") == 0 and not any(was) and earlier.get("input_tokens") == sum(now)


def _parts(event: Any) -> Iterator[dict[str, Any]]:
    if isinstance(event, str):
        for inner in events_in(event if event.startswith(("data:", "event:")) else f"data: {event}"):
            yield from _parts(inner if isinstance(inner, dict) else None)
    elif isinstance(event, dict):
        yield event
        for key in _WRAPPERS:
            if key in event:
                yield from _parts(event[key])
        if isinstance(delta := event.get("delta"), dict):
            yield {"stop_details": delta.get("stop_details")}
        if isinstance(choices := event.get("choices"), list):  # Moonshot's usage is in the last choice
            yield from ({"usage": choice.get("usage")} for choice in choices if isinstance(choice, dict))
        if isinstance(metadata := event.get("metadata"), dict) and "usage" in metadata:  # not a caller's own labels
            yield metadata
        if isinstance(encoded := event.get("bytes"), str):  # a chunk of a Bedrock stream
            yield from _parts(msgspec.json.decode(base64.b64decode(encoded)))
