"""The folder that Claude Code writes under OTEL_LOG_RAW_API_BODIES: an index, and a file for each body."""

from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec

from cachewhy.calls import REMAPPED, Call
from cachewhy.config import Config
from cachewhy.ingest.apis.responses import as_response, call_of
from cachewhy.ingest.batch import Batch
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.formats.deltas import Histories, fields_of
from cachewhy.ingest.json_values import as_dict
from cachewhy.ingest.rows import Row
from cachewhy.ingest.side_files import body_beside
from cachewhy.ingest.sources import Source
from cachewhy.times import elapsed_ms

_LONGEST_CALL_SECONDS = 1800
_MISSING = "Some of Claude Code's requests could not be rebuilt, as a request file is missing. They have counts only."


class ClaudeCodeBodies(Format):
    name = "claude-code-bodies"
    reads_in_parts = False

    def __init__(self, batch: Batch, source: Source) -> None:
        super().__init__(batch, source)
        self._threads = Histories("messages", held_keys=("system", "tools"))

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return row.has("request_file", "response_file", "session_id")

    def read(self, record: bytes) -> None:
        entry = Row(record)
        request_file, response_file = (
            PureWindowsPath(entry.text(key) or "").name for key in ("request_file", "response_file")
        )
        if not (answer := body_beside(self.source, self.batch.tally.name, response_file)):
            raise ValueError("its response file is not beside the index; copy the whole folder")
        if not (call := call_of(as_response(answer))):
            raise ValueError("its response has no usage")
        answered_at = entry.time("timestamp")
        call.started_at = self._asked_at(request_file, answered_at) or answered_at
        call.duration_ms = elapsed_ms(call.started_at, answered_at) or None
        call.service, call.client, call.agent = "Claude Code", "claude-code", entry.text("query_source")
        # Subagents and side calls share the session's id, and several may run at once.
        is_main = (call.agent or "sdk").startswith(("repl_main", "sdk", "compact"))
        call.conversation = entry.text("session_id") if is_main else None
        if not (body := self._request(call, request_file, answer)):
            self.batch.tally.notes.add(_MISSING)
        self.add(call, body)

    def _request(self, call: Call, name: str, answer: bytes) -> dict[str, Any] | None:
        sent = fields_of(body_beside(self.source, self.batch.tally.name, name))
        if not sent or "thread" not in sent:
            return sent
        previous_id = Row(as_dict(msgspec.json.decode(sent.pop("thread")))).text("previous_message_id")
        call.flags |= REMAPPED if previous_id else 0
        reply = {"role": "assistant", "content": Row(answer).get("content")}
        return self._threads.whole(sent, previous_id, call.request_id, [reply])

    def _asked_at(self, request_file: str, answered_at: float | None) -> float | None:
        """The index has the time of the answer. The request's file has the start, unless a copy has lost it."""
        try:
            written_at = Path(self.source.location).with_name(request_file).stat().st_mtime
        except (OSError, ValueError):
            return None
        return written_at if answered_at and 0 <= answered_at - written_at <= _LONGEST_CALL_SECONDS else None
