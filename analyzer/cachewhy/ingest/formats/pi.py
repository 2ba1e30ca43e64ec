"""Sessions of the pi coding agent. Its four counts do not overlap, whatever the provider."""

from cachewhy.calls import COMPACTED, PREWARM
from cachewhy.config import Config
from cachewhy.ingest.apis.settings import with_setting
from cachewhy.ingest.apis.usage import exclusive
from cachewhy.ingest.batch import Batch
from cachewhy.ingest.completion import folder_name
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.json_values import dig
from cachewhy.ingest.rows import Row
from cachewhy.ingest.sources import Source
from cachewhy.providers.names import known_provider
from cachewhy.times import elapsed_ms

_SUMMARIES = ("compaction", "branch_summary")


class Pi(Format):
    name = "pi"
    reads_in_parts = False

    def __init__(self, batch: Batch, source: Source) -> None:
        super().__init__(batch, source)
        self._header = self._last_answer = Row({})
        self._effort: str | None = None
        self._flags = 0

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        is_header = row.text("type") == "session" and row.has("id", "timestamp") and row.has_any("cwd", "version")
        return (is_header and len(row.fields) < 9) or (
            row.text("type") == "message" and row.row("message").row("usage").has("input", "cacheRead")
        )

    def read(self, record: bytes) -> None:
        entry = Row(record)
        kind, message = entry.text("type"), entry.row("message")
        if kind == "session":
            self._header = entry
        elif kind == "thinking_level_change":
            self._effort = entry.text("thinkingLevel")
        elif kind == "message" and message.text("role") == "assistant":
            self._last_answer = message
            self._add(entry, message, None)
        elif kind in (*_SUMMARIES, "usage"):  # calls that pi makes beside the conversation
            self._add(entry, entry, entry.text("kind") or kind)
            self._flags |= COMPACTED if kind in _SUMMARIES else 0

    def _add(self, entry: Row, message: Row, purpose: str | None) -> None:
        usage = message.row("usage")
        counts = [usage.count(name) for name in ("cacheRead", "cacheWrite", "cacheWrite1h", "output")]
        call = exclusive(usage.count("input") or 0, *counts)
        if not call.prompt_tokens:
            self.batch.tally.failed_calls += message.text("stopReason") in ("error", "aborted")
            return
        served = message if message.has("model") else self._last_answer
        call.model, call.provider = served.text("responseModel", "model"), known_provider(served.text("provider"))
        if not call.write_tokens and "claude" not in (call.model or ""):
            call.write_tokens = None  # pi logs 0 for models that report no writes
        call.started_at = message.time("timestamp")
        call.duration_ms = elapsed_ms(call.started_at, entry.time("timestamp")) or None
        # A fork copies its parent's entries with their ids and times.
        call.request_id = message.text("responseId") or f"{entry.text('id')}/{entry.text('timestamp')}"
        call.service, call.client, call.project = "pi", "pi", folder_name(self._header.text("cwd"))
        call.settings = with_setting(None, "effort", message.text("thinkingLevel") or self._effort)
        session = self._header.text("id") or self.batch.tally.name
        if purpose == "cache_warm":
            call.conversation, call.flags = session, PREWARM
        elif purpose:
            call.agent = purpose
        else:
            call.tool_calls = sum(dig(block, "type") == "toolCall" for block in message.json("content") or ())
            call.conversation, call.flags, self._flags = session, self._flags, 0
        self.batch.add(call)
