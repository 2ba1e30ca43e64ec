"""Langfuse observations: UI exports, blob storage exports, trace downloads and the public API."""

from datetime import UTC, datetime

import polars as pl

from cachewhy.calls import REMAPPED, Call
from cachewhy.config import Config
from cachewhy.ingest.apis.usage import exclusive, inclusive
from cachewhy.ingest.batch import Tally
from cachewhy.ingest.formats.base import Format, call_in
from cachewhy.ingest.formats.span_usage import span_call
from cachewhy.ingest.formats.trees import innermost
from cachewhy.ingest.rows import Row, as_dict, dig, folded
from cachewhy.ingest.secrets import joined_tags
from cachewhy.times import elapsed_ms

_READS = (
    "input_cached_tokens",
    "input_cache_read",
    "cache_read_input_tokens",
    "cached_content_token_count",
    "prompt_details.cache_read",
    "cache_read_tokens",
    "cache_read.input_tokens",
    "cached_tokens",
    "input_cached",
    "cached_input_tokens",
    "input_priority_cache_read",
    "input_flex_cache_read",
    "prompt_cache_hit_tokens",
)
_WRITES = (
    "cache_creation_input_tokens",
    "input_cache_write",
    "input_cache_write_tokens",
    "cache_write_tokens",
    "cache_creation_tokens",
    "prompt_details.cache_write",
)
_LONG_WRITES = ("input_cache_creation_1h", "input_ephemeral_1h_input_tokens")
_WRITE_PARTS = (("input_cache_creation",), ("input_cache_creation_5m", "input_ephemeral_5m_input_tokens"), _LONG_WRITES)
_INPUTS = ("input", "input_tokens", "prompt_tokens", "prompt_token_count")
_OUTPUTS = ("output", "output_tokens", "completion_tokens", "candidates_token_count")
_KNOWN = {folded(key) for keys in (_INPUTS, _OUTPUTS, _READS, _WRITES, *_WRITE_PARTS) for key in keys}
_OTEL_EXCLUSIVE_SINCE = datetime(2026, 4, 13, tzinfo=UTC).timestamp()
_TRACE = "\0trace "  # marks a conversation that is only known by its trace, until `combine` has looked it up


class Langfuse(Format):
    name = "langfuse"
    has_span_trees = True

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        is_observation = row.has("trace_id", "type", "start_time") and not row.has_any("run_type", "attributes")
        return _is_trace(row) or (
            is_observation and row.has_any("level", "usage_details", "parent_observation_id", "project_id")
        )

    def read(self, record: bytes) -> None:
        row = Row(record)
        own_id = row.text("id")
        if _is_trace(row):  # its usage is a sum, but older observations have their session only here
            self.batch.links[f"{_TRACE}{own_id}"] = row.text("session_id") or ""
            return
        if own_id and (parent := row.text("parent_observation_id")):
            self.batch.links[own_id] = parent
        if (row.text("type") or "").upper() != "GENERATION":
            return
        metadata, output = row.row("metadata"), as_dict(row.get("output"))
        # The provider's usage and the span's attributes are as they were before Langfuse adjusted them.
        originals = (call_in(output), span_call(metadata.row("attributes"))[0])
        original = next((call for call in originals if call and (call.read_tokens or call.write_tokens)), None)
        call = original or self._call(_usage(row), row, metadata)
        if not call or not call.prompt_tokens:
            if row.text("level") != "ERROR":
                raise ValueError("the generation has no usage; export the usage columns too")
            self.batch.tally.failed_calls += 1
            return
        provider_id = metadata.text("response_id") or metadata.row("attributes").text("gen_ai.response.id")
        call.request_id = provider_id or (originals[0].request_id if originals[0] else None) or own_id
        call.link, call.model = own_id, row.text("provided_model_name", "model")
        call.provider = "openrouter" if (call.request_id or "").startswith("gen-") else None
        call.started_at = row.time("start_time")
        call.duration_ms = elapsed_ms(call.started_at, row.time("end_time"))
        call.first_token_ms = elapsed_ms(call.started_at, row.time("completion_start_time"))
        call.conversation = row.text("session_id") or f"{_TRACE}{row.text('trace_id')}"
        call.service = row.text("trace_name")
        call.tags = joined_tags(row.json("tags"))
        call.flags |= REMAPPED
        body = row.json("input")
        is_body = isinstance(body, list) or dig(body, "messages") or dig(body, "contents")
        call.label = row.text("prompt_name") or (None if is_body else row.text("name"))
        self.add(call, body if is_body else None)

    def _call(self, usage: Row, row: Row, metadata: Row) -> Call | None:
        """The keys are meant not to overlap, but many clients leave the cache in `input`."""
        if (given := usage.count(*_INPUTS)) is None:
            return None
        others = [key for key in usage.fields if key not in _KNOWN and "cost" not in key]
        for key in (key for key in others if "cache" in key and usage.count(key) and "miss" not in key):
            self.batch.tally.notes.add(f"Langfuse usage has a cache count that is not understood: {key}.")
        parts = [count for names in _WRITE_PARTS if (count := usage.count(*names)) is not None]
        read, write, long_write = usage.count(*_READS), usage.count(*_WRITES), usage.count(*_LONG_WRITES)
        if not write and parts:
            write = sum(parts)
        cached, total = (read or 0) + (write or 0), usage.count("total", "total_tokens", "total_token_count")
        output = usage.count(*_OUTPUTS)
        is_whole = total == given + (output or 0)  # nothing was split out of either count
        if not is_whole and (outputs := [key for key in others if key.startswith(("output", "thoughts"))]):
            output = sum(usage.count(key) or 0 for key in outputs) + (output or 0)
        is_named_inclusive = not usage.has_any("input", "input_tokens")
        if given >= cached and (total == given + (output or 0) or is_named_inclusive or _is_early_otel(row, metadata)):
            return inclusive(given, read, write, long_write, output)
        from_litellm = "litellm" in (row.text("name") or "") or metadata.has("litellm_response_cost")
        if write and given >= write and (from_litellm or total == given + (read or 0) + (output or 0)):
            given -= write  # LiteLLM's callback takes only the reads out
        media = sum(usage.count(key) or 0 for key in others if key.startswith("input") and "cache" not in key)
        fits = total is None or given + media + cached + (output or 0) <= total
        return exclusive(given + media * fits, read, write, long_write, output)

    @staticmethod
    def combine(calls: pl.DataFrame, links: dict[str, str], tallies: list[Tally]) -> pl.DataFrame:
        sessions = {trace: session for trace, session in links.items() if session and trace.startswith(_TRACE)}
        named = pl.col("conversation").cast(pl.String).replace(sessions)
        calls = calls.with_columns(conversation=pl.when(~named.str.starts_with(_TRACE)).then(named))
        return innermost(calls, links, Langfuse.name)


def _is_trace(row: Row) -> bool:
    return row.has("id", "timestamp", "bookmarked") and not row.has("start_time")


def _usage(row: Row) -> Row:
    for name in ("usage_details", "provided_usage_details", "usage"):
        if (usage := row.row(name)).fields:
            return usage
    given, output = row.get("input_usage", "prompt_tokens"), row.get("output_usage", "completion_tokens")
    return Row({"input": given, "output": output})


def _is_early_otel(row: Row, metadata: Row) -> bool:
    """Whether it came from another library's spans, before Langfuse began to take the cache out of their input."""
    library = metadata.row("scope").text("name") or "langfuse"
    return not library.startswith("langfuse") and (row.time("start_time") or 0) < _OTEL_EXCLUSIVE_SINCE
