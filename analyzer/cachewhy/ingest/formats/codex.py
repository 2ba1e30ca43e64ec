"""Codex CLI rollouts. Calls have no id, and a fork begins with a copy of its parent's events."""

import re
from typing import Any

import msgspec
import polars as pl
from xxhash import xxh3_64_hexdigest

from cachewhy.calls import COMPACTED, Call
from cachewhy.config import Config
from cachewhy.ingest.apis.settings import with_setting
from cachewhy.ingest.apis.usage import Count, inclusive, tier_named
from cachewhy.ingest.batch import Batch, Tally
from cachewhy.ingest.completion import folder_name
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.json_values import dig
from cachewhy.ingest.rows import Row
from cachewhy.ingest.sources import Source
from cachewhy.providers.names import known_provider
from cachewhy.times import seconds

_KINDS = ("session_meta", "turn_context", "compacted", "token_usage_record")
_EVENTS = (b'"token_count"', b'"thread_settings_applied"')
_TOOL_CALL = re.compile(rb'"type": ?"(function|custom_tool|local_shell)_call"')
_ITEM_TYPE_WITHIN_BYTES = 200
_NOTHING = msgspec.Raw(b"{}")
_ORPHAN = "A Codex fork was read without its parent, so the calls that it copied are counted at the time of the fork."


class _Tokens(msgspec.Struct, frozen=True):
    input_tokens: Count = None
    cached_input_tokens: Count = None
    cache_write_input_tokens: Count = None
    output_tokens: Count = None

    def key(self) -> tuple[int, int, int]:
        return self.input_tokens or 0, self.cached_input_tokens or 0, self.output_tokens or 0


class _Info(msgspec.Struct):
    total_token_usage: _Tokens = _Tokens()
    last_token_usage: _Tokens | None = None


class _Payload(msgspec.Struct):
    type: str | None = None
    id: str | None = None
    forked_from_id: str | None = None
    source: Any = None
    model: str | None = None
    model_provider: str | None = None
    cli_version: str | None = None
    cwd: Any = None
    effort: Any = None
    thread_settings: dict[str, Any] | None = None
    info: _Info | None = None
    response_id: str | None = None
    usage: _Tokens | None = None


class _Line(msgspec.Struct):
    type: str = ""
    timestamp: Any = None
    payload: msgspec.Raw = _NOTHING


_decode = msgspec.json.Decoder(_Line).decode
_decode_payload = msgspec.json.Decoder(_Payload).decode


def _name(identity: object) -> str:
    return xxh3_64_hexdigest(msgspec.json.encode(identity))


class Codex(Format):
    name = "codex"
    reads_in_parts = False

    def __init__(self, batch: Batch, source: Source) -> None:
        super().__init__(batch, source)
        self._session = ""
        self._model: str | None = None
        self._meta = _Payload()
        self._settings: str | None = None
        self._tier: str | None = None
        self._tool_calls = 0  # since the last count
        self._total = _Tokens()
        self._flags = 0
        self._recorded: Call | None = None  # from a token_usage_record, until its token_count comes
        self._counted = _Tokens().key()

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return row.has("payload") and row.text("type") in (*_KINDS, "event_msg", "response_item")

    def read(self, record: bytes) -> None:
        line = _decode(record)
        if line.type == "response_item" and _TOOL_CALL.search(record, 0, _ITEM_TYPE_WITHIN_BYTES):
            self._tool_calls += 1
        if line.type not in _KINDS and not (line.type == "event_msg" and any(kind in record for kind in _EVENTS)):
            return
        payload = _decode_payload(line.payload)
        if line.type == "session_meta" and payload.id:
            self._session = self._session or payload.id
            parent = payload.forked_from_id or dig(payload.source, "subagent", "thread_spawn", "parent_thread_id")
            if payload.id == self._session:
                self._meta = payload
                self.batch.links[f"read {payload.id}"] = payload.forked_from_id or ""
            if isinstance(parent, str):
                self.batch.links[payload.id] = parent
        elif line.type == "turn_context":
            self._model = payload.model or self._model
            self._settings = with_setting(None, "effort", payload.effort if isinstance(payload.effort, str) else None)
        elif payload.thread_settings is not None:
            self._tier = tier_named(Row(payload.thread_settings).text("service_tier"))
        elif line.type == "compacted":
            self._flags = COMPACTED
        elif line.type == "token_usage_record" and payload.usage and payload.usage.key() != self._counted:
            self._recorded = self._add(payload.usage, payload.response_id or payload.usage.key(), line)
        elif payload.info and payload.info.total_token_usage != self._total:
            self._count(payload.info, line)

    def _count(self, info: _Info, line: _Line) -> None:
        growth = (max(0, now - was) for now, was in zip(info.total_token_usage.key(), self._total.key(), strict=True))
        last = info.last_token_usage or _Tokens(next(growth), next(growth), None, next(growth))
        if not last.input_tokens:
            return
        self._total = info.total_token_usage
        identity = (self._total.key(), last.key())
        if self._recorded and last.key() == self._counted:
            self._recorded.request_id = _name(identity)  # a fork may copy the count without the record
        else:
            self._add(last, identity, line)
        self._recorded = None

    def _add(self, tokens: _Tokens, identity: object, line: _Line) -> Call:
        # Codex logs 0 writes for models that report none.
        write = tokens.cache_write_input_tokens or None
        call = inclusive(tokens.input_tokens or 0, tokens.cached_input_tokens, write, None, tokens.output_tokens)
        call.request_id = _name(identity)
        call.started_at, call.model, call.service = seconds(line.timestamp), self._model, "Codex"
        call.link = call.conversation = self._session or self.batch.tally.name
        call.flags |= self._flags
        call.settings, call.tier, call.tool_calls = self._settings, self._tier, self._tool_calls
        meta = self._meta
        call.client, call.client_version, call.project = "codex", meta.cli_version, folder_name(str(meta.cwd or ""))
        call.provider = known_provider(meta.model_provider) if meta.model_provider != "openai" else None
        call.agent = "subagent" if dig(meta.source, "subagent") else None
        self._flags, self._tool_calls, self._counted = 0, 0, tokens.key()
        self.batch.add(call)
        return call

    @staticmethod
    def combine(calls: pl.DataFrame, links: dict[str, str], tallies: list[Tally]) -> pl.DataFrame:
        """Name each call by its family's first session and its running totals, so that copies count once."""
        roots = {}
        for session in calls["link"].unique():
            family = [session]
            while (parent := links.get(family[-1])) and parent not in family:
                family.append(parent)
            roots[session] = family[-1]
            if (origin := links.get(f"read {session}")) and f"read {origin}" not in links:
                tallies[0].notes.add(_ORPHAN)
        return calls.with_columns(request_id=pl.format("{}/{}", pl.col("link").replace(roots), "request_id"))
