"""Makes one line of the exchange log, without credentials or the model's answer, and appends it."""

import os
import re
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import httpx2
import msgspec

_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_SHORTEST_KEY = 16  # a placeholder such as "none" is also an ordinary word
_CREDENTIAL = re.compile(r"authorization|headers$|api.?key|secret|password|credential|(access|session).?token", re.I)
# Kept exactly: a field there that is called `password` is part of the prompt.
_PROMPT_FIELDS = {
    "messages",
    "input",
    "system",
    "instructions",
    "input_schema",
    "parameters",
    "schema",
    "input_examples",
}
_ANSWER_FIELDS = {"content", "choices", "output", "output_text", "delta", "instructions", "tools", "prompt", "metadata"}
_EVENT_DATA = re.compile(rb"^data: ?(\{.*)", re.MULTILINE)
_TELLING = re.compile(rb'"(usage|error)": ?\{')


@dataclass
class Exchange:
    labels: Mapping[str, object]
    timestamp: datetime = field(default_factory=lambda: datetime.now(UTC))
    started_at: float = field(default_factory=time.monotonic)
    answered_at: float | None = None
    chunks: list[bytes] = field(default_factory=list)
    is_whole: bool = False
    is_decoded: bool = False

    def line(self, request: httpx2.Request, status: int, headers: httpx2.Headers) -> bytes:
        record: dict[str, Any] = {
            "timestamp": self.timestamp,
            "url": str(request.url.copy_with(userinfo=b"", query=None, fragment=None)),
            "status": status,
            "duration_ms": self._ms(time.monotonic()),
            **self.labels,
            "request": _request(_decoded(request.content, request.headers)),
            "response": {},
        }
        body = b"".join(self.chunks)
        body = body if self.is_decoded else _decoded(body, headers)
        if status < 400:  # an error's message may quote the key
            if "event-stream" in headers.get("content-type", ""):
                record |= {"response": list(_events(body)), "first_token_ms": self._ms(self.answered_at)}
            elif self.is_whole:
                record["response"] = _without_answer(msgspec.json.decode(body))
            if not self.is_whole and b"[DONE]" not in body[-20:] and not _TELLING.search(body):
                record["error"] = "cut off"
        line = msgspec.json.encode(record, enc_hook=str).replace(b"\n", b" ").replace(b"\r", b" ")
        for key in (request.headers.get(name, "").rpartition(" ")[2].encode() for name in _KEY_HEADERS):
            if len(key) >= _SHORTEST_KEY:
                line = line.replace(key, b"*" * len(key))
        return line + b"\n"

    def _ms(self, at: float | None) -> float | None:
        return None if at is None else round(1000 * (at - self.started_at), 1)


def append(folder: Path, line: bytes) -> None:
    """One write per line, so that threads and processes can share a file. Hosts cannot, so each has its own."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    path = folder / f"{datetime.now(UTC):%Y-%m-%d}.{socket.gethostname()}.jsonl"
    with open(path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        if size := file.seek(0, os.SEEK_END):
            file.seek(size - 1)
            if file.read(1) != b"\n":  # a line that a full disk tore must not take this one with it
                line = b"\n" + line
        if file.write(line) < len(line):
            raise OSError("the disk is full")


def _decoded(body: bytes, headers: httpx2.Headers) -> bytes:
    if not (encoding := headers.get("content-encoding")):
        return body
    parts = []
    with suppress(httpx2.DecodingError):  # a stream that was cut off
        for part in httpx2.Response(200, headers={"content-encoding": encoding}, content=iter([body])).iter_bytes():
            parts.append(part)
    return b"".join(parts)


def _request(body: bytes) -> Any:
    fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    return _without_credentials(
        {name: raw if name in _PROMPT_FIELDS else msgspec.json.decode(raw) for name, raw in fields.items()}
    )


def _without_credentials(value: Any) -> Any:
    """Such as the tokens of MCP servers, which travel in the body."""
    if isinstance(value, list):
        return [_without_credentials(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {name: item for name, item in value.items() if not _CREDENTIAL.search(name)}
    for name, item in kept.items():
        if name.endswith("url") and isinstance(item, str):
            kept[name] = re.sub(r"(?<=://)[^/]*@|\?.*", "", item)
        elif name not in _PROMPT_FIELDS:
            kept[name] = _without_credentials(item)
    return kept


def _events(body: bytes) -> Iterator[Any]:
    for data in _EVENT_DATA.findall(body):
        if _TELLING.search(data):
            with suppress(msgspec.DecodeError):
                yield _without_answer(msgspec.json.decode(data))


def _without_answer(body: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in body.items() if name not in _ANSWER_FIELDS}
    for wrapper in ("message", "response"):
        if isinstance(kept.get(wrapper), dict):
            kept[wrapper] = _without_answer(kept[wrapper])
    return kept | ({"error": "reported by the provider"} if kept.get("error") else {})
