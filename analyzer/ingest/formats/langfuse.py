"""Langfuse observations: UI exports, blob storage exports, trace downloads and the public API."""

import polars as pl

from analyzer.calls import REMAPPED, Call
from analyzer.config import Config
from analyzer.ingest.apis.requests import as_request
from analyzer.ingest.apis.usage import exclusive, inclusive
from analyzer.ingest.batch import Tally
from analyzer.ingest.formats.base import Format
from analyzer.ingest.formats.trees import innermost
from analyzer.ingest.rows import Row, as_dict, dig, folded
from analyzer.ingest.secrets import joined_tags
from analyzer.times import elapsed_ms

_READS = (
    "input_cached_tokens",
    "input_cache_read",
    "cache_read_input_tokens",
    "cached_content_token_count",
    "prompt_details.cache_read",
    "cache_read_tokens",
    "cache_read.input_tokens",
    "cached_tokens",
)
_WRITES = (
    "cache_creation_input_tokens",
    "input_cache_write",
    "input_cache_write_tokens",
    "cache_write_tokens",
    "prompt_details.cache_write",
)
_WRITE_PARTS = ("input_cache_creation", "input_cache_creation_5m", "input_cache_creation_1h")
_KNOWN = {folded(key) for key in (*_READS, *_WRITES, *_WRITE_PARTS)}


class Langfuse(Format):
    name = "langfuse"

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return row.has("trace_id", "type", "start_time") and not row.has_any("run_type", "attributes")

    def read(self, record: bytes) -> None:
        row = Row(record)
        own_id = row.text("id")
        if own_id and (parent := row.text("parent_observation_id")):
            self.batch.links[own_id] = parent
        if (row.text("type") or "").upper() != "GENERATION":
            return
        usage = row.row("usage_details")
        call = self._call(usage if usage.fields else row.row("usage"), row)
        if not call or not call.prompt_tokens:
            if row.text("level") != "ERROR":
                raise ValueError("the generation has no usage; export the usage columns too")
            self.batch.tally.failed_calls += 1
            return
        metadata, output = row.row("metadata"), as_dict(row.get("output"))
        provider_id = metadata.text("response_id") or metadata.row("attributes").text("gen_ai.response.id")
        call.request_id = provider_id or ("usage" in output and Row(output).text("id")) or own_id
        call.link, call.model = own_id, row.text("provided_model_name", "model")
        call.provider = "openrouter" if (call.request_id or "").startswith("gen-") else None
        call.started_at = row.time("start_time")
        call.duration_ms = elapsed_ms(call.started_at, row.time("end_time"))
        call.first_token_ms = elapsed_ms(call.started_at, row.time("completion_start_time"))
        call.conversation, call.service = row.text("session_id"), row.text("trace_name")
        call.tags = joined_tags(row.json("tags"))
        call.flags |= REMAPPED
        body = row.json("input")
        request = as_request(body) if isinstance(body, list) or dig(body, "messages") or dig(body, "contents") else None
        call.label = row.text("prompt_name") or (None if request else row.text("name"))
        self.batch.add(call, request)

    def _call(self, usage: Row, row: Row) -> Call | None:
        given = usage.count("input", "input_tokens", "prompt_tokens")
        if given is None:
            return None
        for key in {key for key in usage.fields if "cache" in key} - _KNOWN:
            self.batch.tally.notes.add(f"Langfuse usage has a cache count that is not understood: {key}.")
        parts = [usage.count(name) for name in _WRITE_PARTS]
        read, write = usage.count(*_READS), usage.count(*_WRITES)
        if write is None and any(part is not None for part in parts):
            write = sum(part or 0 for part in parts)
        outputs = [usage.count(key) or 0 for key in usage.fields if key.startswith(("output", "completiontokens"))]
        output, cached = sum(outputs) if outputs else None, (read or 0) + (write or 0)
        total = usage.count("total", "total_tokens")
        if cached and given >= cached and total == given + (output or 0):
            return inclusive(given, read, write, parts[2], output)
        from_litellm = "litellm" in (row.text("name") or "") or row.row("metadata").has("litellm_response_cost")
        if write and given >= write and (from_litellm or total == given + (read or 0) + (output or 0)):
            given -= write  # LiteLLM's callback takes only the reads out
        return exclusive(given + (usage.count("input_audio_tokens", "input_audio") or 0), read, write, parts[2], output)

    @staticmethod
    def combine(calls: pl.DataFrame, links: dict[str, str], tallies: list[Tally]) -> pl.DataFrame:
        return innermost(calls, links, Langfuse.name)
