"""Gemini CLI chats: one JSON object, or JSON lines in which a changed message is appended again."""

from cachewhy.calls import Call
from cachewhy.config import Config
from cachewhy.ingest.apis.usage import inclusive
from cachewhy.ingest.batch import Batch
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.rows import Row
from cachewhy.ingest.sources import Source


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
        row = Row(record)
        if row.has("type"):
            self._keep(row)
            return
        self._session = row.text("session_id") or self._session
        for message in row.json("messages") or row.row("$set").json("messages") or ():
            with self.part("a message"):
                self._keep(Row(message))

    def finish(self) -> None:
        for call in self._calls.values():
            self.batch.add(call)

    def _keep(self, message: Row) -> None:
        if message.text("type") != "gemini" or not (given := (tokens := message.row("tokens")).count("input")):
            return
        output = (tokens.count("output") or 0) + (tokens.count("thoughts") or 0)
        call = inclusive(given + (tokens.count("tool") or 0), tokens.count("cached") or 0, None, None, output)
        call.started_at, call.model = message.time("timestamp"), message.text("model")
        call.request_id = message.text("id") or f"{self._session}/{call.started_at}"
        call.conversation, call.service, call.source_line = self._session, "Gemini CLI", self.batch.line
        call.client, call.tool_calls = "gemini-cli", len(message.json("toolCalls") or ())
        self._calls[call.request_id] = call
