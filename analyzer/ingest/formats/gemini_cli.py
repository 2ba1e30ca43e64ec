"""Gemini CLI chats: one JSON object, or JSON lines in which a changed message is appended again."""

from typing import Any

from analyzer.config import Config
from analyzer.ingest.apis.usage import inclusive
from analyzer.ingest.formats.base import Format
from analyzer.ingest.rows import Row


class GeminiCli(Format):
    name = "gemini-cli"
    reads_in_parts = False
    _session: str | None = None

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return row.has("session_id", "project_hash")

    def read(self, record: bytes) -> None:
        row = Row(record)
        self._session = row.text("session_id") or self._session
        messages: list[Any] = row.json("messages") or row.row("$set").json("messages") or [row.fields]
        for message in map(Row, messages):
            tokens = message.row("tokens")
            if message.text("type") != "gemini" or (given := tokens.count("input")) is None:
                continue
            output = (tokens.count("output") or 0) + (tokens.count("thoughts") or 0)
            call = inclusive(given + (tokens.count("tool") or 0), tokens.count("cached") or 0, None, None, output)
            call.request_id, call.model, call.started_at = (
                message.text("id"),
                message.text("model"),
                message.time("timestamp"),
            )
            call.conversation, call.service = self._session, "Gemini CLI"
            self.batch.add(call)
