"""Reads JSON as loggers write it: inside strings, with parts missing, or not quite valid."""

import json
from typing import Any

import msgspec

# These decode one level, and leave the values inside it as they are.
raw_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
raw_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


def mended(record: bytes) -> bytes | None:
    """Valid JSON for what other programs write as JSON: NaN, half an emoji, or bytes that are not UTF-8."""
    try:
        value = json.loads(record.decode(errors="replace"), parse_constant=lambda name: None, strict=False)
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")
    except (ValueError, RecursionError):
        return None


def parsed(value: Any) -> Any:
    """The value, decoded if it is JSON inside a string. Some exports encode it twice."""
    while isinstance(value, str) and value.startswith(("{", "[", '"')):
        try:
            value = msgspec.json.decode(value)
        except msgspec.DecodeError:
            break
    return value


def as_dict(value: Any) -> dict[str, Any]:
    if type(value) is str:
        value = parsed(value)
    return value if isinstance(value, dict) else {}


def dig(value: Any, *path: str | int) -> Any:
    """The value at a path, or None where a step is missing."""
    for step in path:
        value = parsed(value)
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return parsed(value)


def first_byte(data: msgspec.Raw | memoryview, at: int = 0) -> bytes:
    return bytes(memoryview(data)[at : at + 1])
