"""The folder that Codex writes under CODEX_ROLLOUT_TRACE_ROOT: events, and a file for each body."""

from pathlib import PureWindowsPath
from typing import Any

import msgspec

from cachewhy.calls import PREWARM, REMAPPED, Call
from cachewhy.config import Config
from cachewhy.ingest.apis.responses import as_response, tool_calls_in
from cachewhy.ingest.apis.usage import inclusive, tier_named
from cachewhy.ingest.batch import Batch
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.formats.deltas import Histories, fields_of
from cachewhy.ingest.json_values import as_dict
from cachewhy.ingest.rows import Row
from cachewhy.ingest.side_files import body_beside
from cachewhy.ingest.sources import Source
from cachewhy.providers.names import known_provider
from cachewhy.times import elapsed_ms

_MISSING = (
    "Some of Codex's requests could not be rebuilt, as an earlier one is not in the trace. They have counts only."
)
_OF_THE_WEBSOCKET = ("type", "generate", "previous_response_id")


class CodexTrace(Format):
    name = "codex-trace"
    reads_in_parts = False

    def __init__(self, batch: Batch, source: Source) -> None:
        super().__init__(batch, source)
        self._started: dict[str | None, Row] = {}
        self._histories = Histories("input", held_keys=())

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        # In an archive the response files come by as well. They must not be taken for a table of further calls.
        return row.has("wall_time_unix_ms", "payload") or row.has("token_usage", "output_items")

    def read(self, record: bytes) -> None:
        event = Row(record)
        payload = event.row("payload")
        kind, attempt = payload.text("type"), payload.text("inference_call_id")
        if kind == "inference_started":
            self._started[attempt] = event
        elif kind in ("inference_failed", "inference_cancelled"):
            self.batch.tally.failed_calls += 1
        elif kind == "inference_completed":
            self._add(self._started.pop(attempt, event), event)

    def _add(self, started: Row, completed: Row) -> None:
        if not (answered := self._payload(completed, "response_payload")):
            raise ValueError("its response file is not in the payloads folder beside it; copy the whole folder")
        answer, asked = Row(answered), started.row("payload")
        usage, items = answer.row("token_usage"), answer.json("output_items") or []
        write = usage.count("cache_write_input_tokens") or None  # Codex logs 0 for models that report no writes
        given, read = usage.count("input_tokens"), usage.count("cached_input_tokens")
        call = inclusive(given or 0, read, write, None, usage.count("output_tokens"))
        call.request_id, call.model = answer.text("response_id"), asked.text("model")
        call.provider = known_provider(asked.text("provider_name"))
        call.started_at = started.time("wall_time_unix_ms")
        call.duration_ms = elapsed_ms(call.started_at, completed.time("wall_time_unix_ms"))
        call.service, call.client, call.conversation = "Codex", "codex", started.text("thread_id")
        call.tool_calls = tool_calls_in(as_response({"output": items}).output)
        body = self._request(call, started, items)
        if given is None:
            raise ValueError("its response has no token_usage")
        if not body:
            self.batch.tally.notes.add(_MISSING)
        self.add(call, body)

    def _request(self, call: Call, started: Row, items: list[Any]) -> dict[str, Any] | None:
        if not (sent := fields_of(self._payload(started, "request_payload"))):
            return None
        socket = Row({key: msgspec.json.decode(sent.pop(key)) for key in _OF_THE_WEBSOCKET if key in sent})
        previous_id = socket.text("previous_response_id")
        call.flags |= (REMAPPED if previous_id else 0) | (PREWARM if socket.get("generate") is False else 0)
        if "service_tier" in sent:
            call.tier = tier_named(str(msgspec.json.decode(sent["service_tier"])))
        return self._histories.whole(sent, previous_id, call.request_id, list(map(_as_sent_back, items)))

    def _payload(self, event: Row, key: str) -> bytes | None:
        name = PureWindowsPath(event.row("payload").row(key).text("path") or "").name
        return body_beside(self.source, self.batch.tally.name, f"payloads/{name}")


def _as_sent_back(item: Any) -> Any:
    """The trace keeps the readable reasoning, which Codex leaves out of later requests."""
    fields = as_dict(item)
    return {key: value for key, value in fields.items() if key != "content" or fields.get("type") != "reasoning"}
