"""Langfuse observations: UI exports, blob storage exports, trace downloads and the public API."""

from datetime import UTC, datetime
from typing import Any

import polars as pl

from cachewhy.calls import REMAPPED, UNCLEAR, Call
from cachewhy.config import Config
from cachewhy.ingest.apis.bodies import known_fields
from cachewhy.ingest.apis.responses import call_in
from cachewhy.ingest.apis.usage import exclusive, inclusive, reconciled, tier_named
from cachewhy.ingest.batch import Batch, Tally
from cachewhy.ingest.completion import end_user_named
from cachewhy.ingest.formats import langchain
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.formats.fields import apply_mapping
from cachewhy.ingest.formats.span_bodies import span_body
from cachewhy.ingest.formats.span_pairs import with_outer_details
from cachewhy.ingest.formats.span_usage import describe_span, fill_in_zeros, span_call
from cachewhy.ingest.formats.trees import innermost
from cachewhy.ingest.json_values import as_dict, dig
from cachewhy.ingest.rows import Row, folded
from cachewhy.ingest.secrets import joined_tags
from cachewhy.ingest.sources import Source
from cachewhy.providers.clients import client_of_scope
from cachewhy.providers.names import real_model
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
    "input_priority_cache_creation",
    "input_flex_cache_creation",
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

    def __init__(self, batch: Batch, source: Source) -> None:
        super().__init__(batch, source)
        self._long_lived: set[str] = set()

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
        attributes = _attributes(metadata)
        # The provider's usage and the span's attributes are as they were before Langfuse adjusted them.
        original = reconciled(span_call(Row(attributes)), call_in(output))
        call = self._call(_usage(row), row, metadata)
        if call and (call.read_tokens or call.write_tokens) and not (original and _uses_the_cache(original)):
            if original:  # its zeros are of a library that does not count the cache
                original.read_tokens = original.write_tokens = None
            call.convention = UNCLEAR
        call = reconciled(call if call and call.prompt_tokens else None, original)
        if not call or not call.prompt_tokens:
            if row.text("level") != "ERROR":
                raise ValueError("the generation has no usage; export the usage columns too")
            self.batch.tally.failed_calls += 1
            return
        call.request_id = metadata.text("response_id") or call.request_id or own_id
        call.link, call.model = own_id, real_model(row.text("provided_model_name", "model"), call.model, None)
        library = metadata.row("scope").text("name") or metadata.text("scope.name") or ""
        call.client = client_of_scope(library, None).name
        call.end_user = end_user_named(row.text("user_id"))
        describe_span(call, Row(attributes))
        langchain.describe_run(call, metadata)
        fill_in_zeros(call, library, self.batch.rules)
        call.provider = "openrouter" if (call.request_id or "").startswith("gen-") else call.provider
        call.started_at = row.time("start_time")
        call.duration_ms = elapsed_ms(call.started_at, row.time_if_any("end_time"))
        call.first_token_ms = elapsed_ms(call.started_at, row.time_if_any("completion_start_time"))
        call.conversation = row.text("session_id") or f"{_TRACE}{row.text('trace_id')}"
        call.service = row.text("trace_name")
        call.tags = joined_tags(row.json("tags"))
        call.flags |= REMAPPED
        parameters = known_fields(as_dict(row.get("model_parameters")))
        if not (call.tier or call_in(output)):
            call.tier = _tier(_usage(row)) or tier_named(Row(parameters).text("service_tier"))
        body = span_body(attributes, call, self._long_lived) or _body(row.json("input"), parameters)
        call.label = row.text("prompt_name") or (None if body else row.text("name"))
        apply_mapping(call, record, self.batch)
        self.add(call, body)

    def _call(self, usage: Row, row: Row, metadata: Row) -> Call | None:
        """From Langfuse's own counts. They are meant not to overlap, but many clients leave the cache in `input`."""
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
        return innermost(with_outer_details(calls, links), links)


def _uses_the_cache(call: Call) -> bool:
    return bool(call.read_tokens or call.write_tokens)


def _attributes(metadata: Row) -> dict[str, Any]:
    """The attributes of the observation's span. Newer exports flatten them into the metadata."""
    flat = {key.removeprefix("attributes"): value for key, value in metadata.fields.items() if "attributes" in key[:10]}
    return as_dict(flat.pop("", None)) or flat


def _tier(usage: Row) -> str | None:
    return next((tier for tier in ("priority", "flex") if any(tier in key for key in usage.fields)), None)


def _body(logged: Any, parameters: dict[str, Any]) -> dict[str, Any] | None:
    if isinstance(logged, list):
        # LangChain's handler appends the tools to the messages.
        tools = [item["content"] for item in logged if dig(item, "role") == "tool" and dig(item, "content", "type")]
        messages = [item for item in logged if not (dig(item, "role") == "tool" and dig(item, "content", "type"))]
        return parameters | {"messages": messages} | ({"tools": tools} if tools else {})
    return parameters | logged if dig(logged, "messages") or dig(logged, "contents") else None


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
