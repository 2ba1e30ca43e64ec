"""The folder that the exchange log is written to."""

import logging
import os
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from cachewhy_recorder.labels import current_labels
from cachewhy_recorder.redaction import without_keys

Line = dict[str, Any]

_logger = logging.getLogger("cachewhy")


@dataclass
class Call:
    """A call that has begun."""

    labels: Mapping[str, object]
    timestamp: datetime = field(default_factory=lambda: datetime.now(UTC))
    started_at: float = field(default_factory=time.monotonic)
    first_token_ms: float | None = None

    def elapsed_ms(self) -> float:
        return round(1000 * (time.monotonic() - self.started_at), 1)

    def line(self, url: str, status: int, request: object, response: object) -> Line:
        """Its line in the log, if it ends now."""
        line = {"timestamp": self.timestamp, "url": url, "status": status, "duration_ms": self.elapsed_ms()}
        if self.first_token_ms is not None:
            line["first_token_ms"] = self.first_token_ms
        return line | {**self.labels, "request": request, "response": response}


class Log:
    def __init__(self, folder: str | Path, labels: Mapping[str, object]) -> None:
        self._folder = Path(folder).expanduser().absolute()
        self._labels = labels
        self._is_failing = False

    def begin(self) -> Call:
        return Call({**self._labels, **current_labels.get()})

    @contextmanager
    def harmless(self) -> Iterator[None]:
        """Keep an error within the block from reaching the call. It is reported once, until a line is written again."""
        try:
            yield
        except Exception as error:
            if not self._is_failing:
                _logger.warning(
                    "cachewhy cannot record calls in %s: %s. The calls are not affected.", self._folder, error
                )
            self._is_failing = True

    def write(self, line: Line, request_headers: Mapping[str, str]) -> None:
        """Append a line with a single write, so that threads and processes can share a file. Each host has its own."""
        text = _encoded(line, request_headers) + b"\n"
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        path = self._folder / f"{datetime.now(UTC):%Y-%m-%d}.{socket.gethostname()}.jsonl"
        with open(path, "a+b", buffering=0, opener=_for_owner_only) as file:
            if size := file.seek(0, os.SEEK_END):
                file.seek(size - 1)
                if file.read(1) != b"\n":  # a line that a full disk tore must not take this one with it
                    text = b"\n" + text
            if file.write(text) < len(text):
                raise OSError("the disk is full")
        self._is_failing = False

    def hold(self, response_id: str, line: Line, request_headers: Mapping[str, str]) -> None:
        """Keep the line of a background response until it ends. It is on disk, as another process may fetch it."""
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        with open(self._held_path(response_id), "wb", opener=_for_owner_only) as file:
            file.write(_encoded(line, request_headers))

    def release(self, response_id: str, ending: Line) -> bool:
        """Write a held line, completed by `ending`. False if none is held."""
        path = self._held_path(response_id)
        try:
            line = msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])
        except FileNotFoundError:
            return False
        self.write(line | ending, {})
        path.unlink(missing_ok=True)
        return True

    def _held_path(self, response_id: str) -> Path:
        # The file is hidden so that `cachewhy analyze` skips it.
        return self._folder / f".background-{sha256(response_id.encode()).hexdigest()}"


def _encoded(line: Line, request_headers: Mapping[str, str]) -> bytes:
    if client := request_headers.get("user-agent"):  # it names the framework, so that advice can be in its terms
        line = {"client": client} | line
    text = msgspec.json.encode(line, enc_hook=str).replace(b"\n", b" ").replace(b"\r", b" ")
    return without_keys(text, request_headers)


def _for_owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
