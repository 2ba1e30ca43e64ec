"""Gemini CLI chats: one JSON object, or JSON lines in which a changed message is appended again."""

from typing import Any

import msgspec

from cachewhy.calls import Call
from cachewhy.config import Config
from cachewhy.ingest.apis.usage import Count, inclusive
from cachewhy.ingest.batch import Batch
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.rows import Row
from cachewhy.ingest.sources import Source
from cachewhy.times import seconds


class _Tokens(msgspec.Struct, gc=False):
    input: Count = None
    cached: Count = None
    tool: Count = None
    output: Count = None
    thoughts: Count = None


class _Record(msgspec.Struct, gc=False, rename="camel"):
    """A message, which has a `type`, or else a chat or a change to one."""

    type: str | None = None
    id: str | int | None = None
    timestamp: Any = None
    model: str | None = None
    tokens: _Tokens | None = None
    tool_calls: list[msgspec.Raw] | str | None = None
    session_id: str | None = None
    messages: list[msgspec.Raw] | None = None
    change: "_Record | None" = msgspec.field(default=None, name="$set")


_decode = msgspec.json.Decoder(_Record, strict=False).decode


class GeminiCli(Format):
    name = "gemini-cli"
    reads_in_parts = False

    def __init__(self, batch: Batch, source: Source) -> None:
        super().__init__(batch, source)
        self._session: str | None = None
        self._calls: dict[str | None, Call] = {}

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return row.has("session_id", "project_hash") or (row.text("type") == "gemini" and row.has("id", "tokens"))

    def read(self, record: bytes) -> None:
        logged = _decode(record)
        if logged.type:
            self._keep(logged)
            return
        self._session = logged.session_id or self._session
        for message in logged.messages or (logged.change and logged.change.messages) or ():
            with self.part("a message"):
                self._keep(_decode(message))

    def finish(self) -> None:
        for call in self._calls.values():
            self.batch.add(call)

    def _keep(self, message: _Record) -> None:
        if message.type != "gemini" or not (tokens := message.tokens) or not tokens.input:
            return
        output = (tokens.output or 0) + (tokens.thoughts or 0)
        call = inclusive(tokens.input + (tokens.tool or 0), tokens.cached or 0, None, None, output)
        call.started_at, call.model = seconds(message.timestamp), message.model or None
        call.request_id = str(message.id) if message.id else f"{self._session}/{call.started_at}"
        call.conversation, call.service, call.source_line = self._session, "Gemini CLI", self.batch.line
        call.client = "gemini-cli"
        call.tool_calls = len(message.tool_calls) if isinstance(message.tool_calls, list) else 0
        self._calls[call.request_id] = call
