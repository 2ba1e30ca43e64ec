"""HTTP archives from browsers, proxies and recording tools."""

import base64
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from cachewhy.calls import Call
from cachewhy.config import Config
from cachewhy.ingest.apis.responses import as_response, call_of
from cachewhy.ingest.apis.usage import exclusive
from cachewhy.ingest.completion import from_headers
from cachewhy.ingest.containers import DAMAGE, unpacked
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.json_values import as_dict
from cachewhy.ingest.limits import RECORD_BYTES
from cachewhy.ingest.rows import Row
from cachewhy.ingest.secrets import hashed

_MODEL_ENDPOINT = re.compile(
    r"(/messages|/completions|/responses|/interactions|/converse(-stream)?|/invoke[\w-]*|enerateContent|awPredict)/?$"
)
_HEX = re.compile("[0-9a-f]*")
_IS_DECODED = re.compile(rb"\s*([{[]\s*[\"{]|data:|event:)")
_KEY_HEADERS = ("x-api-key", "api-key", "x-goog-api-key", "authorization")
_SCOPE_HEADERS = ("anthropic-workspace-id", "anthropic-organization-id", "openai-organization")


class Har(Format):
    name = "har"

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return row.has("startedDateTime", "request", "response")

    def read(self, record: bytes) -> None:
        entry = Row(record)
        request, response = entry.row("request"), entry.row("response")
        url = request.text("url") or ""
        if request.text("method") != "POST" or not _MODEL_ENDPOINT.search(url.partition("?")[0]) or "embed" in url:
            return
        if not 200 <= (response.number("status") or 0) < 400:
            self.batch.tally.failed_calls += 1
            return
        headers = _headers(response)
        content = _content(as_dict(response.get("content")), headers.text("content-encoding"))
        if not (call := call_of(as_response(content)) or _bedrock_call(headers)):
            raise ValueError("the response has no usage; browsers may save no text for a stream")
        call.started_at, call.duration_ms = entry.time("startedDateTime"), entry.number("time")
        timings = entry.row("timings")
        if call.duration_ms and 0 < (receiving := timings.number("receive") or 0) < call.duration_ms:
            call.first_token_ms = call.duration_ms - receiving
        if (key := _headers(request).text(*_KEY_HEADERS)) and not key.startswith("AWS4"):
            call.api_key = hashed(key)
        from_headers(call, _headers(request))
        call.scope = headers.text(*_SCOPE_HEADERS) or call.scope
        self.add(call, request.row("postData").get("text"), url)


def _headers(message: Row) -> Row:
    return Row({header["name"]: header.get("value") for header in message.json("headers") or ()})


def _bedrock_call(headers: Row) -> Call | None:
    """Many of Bedrock's models report usage only in headers."""
    kinds = ("input", "cache-read-input", "cache-write-input", "output")
    plain, read, write, output = (headers.count(f"x-amzn-bedrock-{kind}-token-count") for kind in kinds)
    return None if plain is None else exclusive(plain, read, write, None, output)


def _content(content: dict[str, Any], compression: str | None) -> object:
    text = content.get("text") or ""
    if text.startswith('["'):  # Polly.JS keeps the chunks as they arrived
        chunks = msgspec.json.decode(text, type=list[str])
        data = b"".join(map(bytes.fromhex if _HEX.fullmatch("".join(chunks)) else base64.b64decode, chunks))
    elif content.get("encoding") == "base64":
        data = base64.b64decode(text)
    else:
        return text
    try:
        data = _without_brotli(data) if compression == "br" and not _IS_DECODED.match(data) else unpacked(data)
    except DAMAGE:
        raise ValueError("the response's compressed data is damaged") from None
    return list(_aws_events(data)) if data.startswith(b"\0") else data


def _without_brotli(data: bytes) -> bytes:
    import pyarrow

    return bytes(pyarrow.input_stream(pyarrow.py_buffer(data), compression="brotli").read(RECORD_BYTES))


def _aws_events(data: bytes) -> Iterator[Any]:
    """An AWS event stream: frames of two lengths, a checksum, headers, JSON, and another checksum."""
    at = 0
    while (length := int.from_bytes(data[at : at + 4])) >= 16 and at + length <= len(data):
        yield msgspec.json.decode(data[at + 12 + int.from_bytes(data[at + 4 : at + 8]) : at + length - 4])
        at += length
