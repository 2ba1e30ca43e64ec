"""Finds the events in a streamed response: server-sent events, or Amazon's binary frames."""

import base64
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from cachewhy_recorder.redaction import without_answer

ANSWER_BEGINS = re.compile(rb"delta|content_block_start|output_item|candidates")
_TELLS_OF_THE_CALL = re.compile(
    rb'"(usage|usageMetadata|error|amazon-bedrock-invocationMetrics)": ?\{|"response\.created"'
)
_EVENT_DATA = re.compile(rb"^data: ?(\{.*)", re.MULTILINE)
_FRAME_START = struct.Struct(">III")  # the frame's length, its headers' length, and a checksum
_FRAME_END_BYTES = 4


def is_stream(content_type: str) -> bool:
    return "event-stream" in content_type or is_framed(content_type)


def is_framed(content_type: str) -> bool:
    return "amazon.eventstream" in content_type


def events_in(body: bytes, content_type: str) -> Iterable[bytes]:
    """The JSON text of each event."""
    return _frames(body) if is_framed(content_type) else _EVENT_DATA.findall(body)


def kept_events(events: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """The events that hold an id, usage or an error, without the model's answer."""
    for event in events:
        if _TELLS_OF_THE_CALL.search(event):
            with suppress(msgspec.DecodeError):  # the last event of a stream that was cut off
                yield without_answer(msgspec.json.decode(event))


def _frames(body: bytes) -> Iterator[bytes]:
    start = 0
    while start + _FRAME_START.size <= len(body):
        length, headers_length, _ = _FRAME_START.unpack_from(body, start)
        if length < _FRAME_START.size or start + length > len(body):
            return
        headers_end = start + _FRAME_START.size + headers_length
        headers, payload = body[start:headers_end], body[headers_end : start + length - _FRAME_END_BYTES]
        if b":exception-type" in headers or b":error-code" in headers:
            yield b'{"error": {"type": "exception"}}'
        elif b"chunk" in headers[_FRAME_START.size :]:  # InvokeModel wraps the model's own event
            yield base64.b64decode(msgspec.json.decode(payload)["bytes"])
        else:
            yield payload
        start += length
