"""OpenTelemetry spans and log records of model calls."""

import re
from typing import Any

import msgspec
import polars as pl

from cachewhy.call_frames import CACHED_TOKENS
from cachewhy.calls import EXCLUDES, MULTI_PASS, REMAPPED, TRUNCATED, Call
from cachewhy.config import Config
from cachewhy.ingest.batch import Batch, Tally
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.formats.fields import apply_mapping, describe_maker
from cachewhy.ingest.formats.span_bodies import span_body
from cachewhy.ingest.formats.span_markers import DroppedMarkers
from cachewhy.ingest.formats.span_pairs import with_outer_details, with_shared_usage
from cachewhy.ingest.formats.span_usage import describe_span, fill_in_zeros, span_call
from cachewhy.ingest.formats.spans import Span, holds_spans, spans_in
from cachewhy.ingest.formats.trees import innermost
from cachewhy.ingest.reasons import UNUSABLE
from cachewhy.ingest.rows import Row
from cachewhy.ingest.sources import Source
from cachewhy.providers.clients import client_of_scope
from cachewhy.times import elapsed_ms

_COUNTS_UNCACHED_ONLY = re.compile(r"instrumentation\.bedrock|claude.?agent")
_MODEL_CALLS = ("chat", "llm", "generate_content", "text_completion")
_MESSAGE_KEYS = ("llm.input_messages.", "gen_ai.prompt.")
_LOST_COUNTS = (
    "it lost its token counts to the tracer's limit on attributes. Set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000 in the "
    "application"
)
_NO_COUNTS = (
    "Some spans of model calls have no token counts, and count only if a span inside them has. An OpenAI stream has "
    "them only with stream_options.include_usage."
)


class OpenTelemetry(Format):
    name = "opentelemetry"
    has_span_trees = True
    resumes = False  # a later span can show what the counts mean, or be the parent of an earlier one

    def __init__(self, batch: Batch, source: Source) -> None:
        super().__init__(batch, source)
        self._long_lived: set[str] = set()
        self._dropped_markers = DroppedMarkers()

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return holds_spans(row)

    def read(self, record: bytes) -> None:
        for read_span in spans_in(msgspec.json.decode(record, type=dict[str, Any])):
            with self.part("a span"):
                span = read_span()
                if span.parent_id and not span.is_log_record:
                    self.batch.links[span.span_id] = span.parent_id
                self._add(span, Row(span.attributes))

    def _add(self, span: Span, row: Row) -> None:
        kind = (row.text("gen_ai.operation.name", "openinference.span.kind", "llm.request.type") or "").lower()
        if kind.startswith("embed"):
            return
        is_exclusive = bool(_COUNTS_UNCACHED_ONLY.search(span.origin.library))
        call = span_call(row, is_exclusive, is_one_call=kind in (*_MODEL_CALLS, ""))
        is_a_call = kind in _MODEL_CALLS or (not kind and any(key.startswith(_MESSAGE_KEYS) for key in span.attributes))
        if not call and span.has_failed:
            self.batch.tally.failed_calls += is_a_call or span.is_log_record
        elif is_a_call and span.lost_attributes and not (call and _is_whole(call)):
            raise ValueError(_LOST_COUNTS)
        elif call:
            self._describe(call, span, row)
            call.flags |= REMAPPED | (MULTI_PASS if "agent" in kind else 0)
            if isinstance(row.json("gen_ai.input.messages"), str) or (
                span.lost_attributes and not row.has("input.value")
            ):
                call.flags |= TRUNCATED
            self.add(call, self._body(call, span), row.text("gen_ai.openai.api_base"))
        elif is_a_call and not span.is_log_record:
            self.batch.tally.notes.add(_NO_COUNTS)

    def _describe(self, call: Call, span: Span, row: Row) -> None:
        library, version, resource = span.origin
        if span.is_log_record and span.parent_id and not call.request_id:
            self.batch.links[span.span_id] = span.parent_id  # with no id, only the tree shows that they are one call
        call.link, call.request_id = span.span_id, call.request_id or span.span_id
        call.counted_by = library or None
        call.started_at, call.duration_ms = span.started_at, elapsed_ms(span.started_at, span.ended_at)
        if first_chunk := row.number("gen_ai.response.time_to_first_chunk"):
            call.first_token_ms = 1000 * first_chunk
        service = resource.text("service.name")
        call.service = None if not service or service.startswith("unknown_service") else service
        call.label, call.conversation = row.text("gen_ai.prompt.name"), row.text("gen_ai.conversation.id", "session.id")
        if not call.client:
            call.client, call.client_version = client_of_scope(library, version)
        describe_span(call, row)
        describe_maker(call, resource)
        if not span.lost_attributes:
            fill_in_zeros(call, library, self.batch.rules)
        apply_mapping(call, resource.fields | span.attributes, self.batch)

    def _body(self, call: Call, span: Span) -> dict[str, Any] | None:
        try:
            body = span_body(span.attributes, call, self._long_lived)
            if body and body.get("messages"):
                self._dropped_markers.restore(body, span.attributes, call)
            return body
        except UNUSABLE:
            call.flags |= TRUNCATED
            return None

    @staticmethod
    def combine(calls: pl.DataFrame, links: dict[str, str], tallies: list[Tally]) -> pl.DataFrame:
        """Where one call shows that its library leaves the cache out of the input count, so do its others."""
        excludes = pl.col("convention") == EXCLUDES
        is_shown = excludes.any().over("source_file", "counted_by", "model") & pl.col("counted_by").is_not_null()
        calls = calls.with_columns(
            pl.col("prompt_tokens") + pl.when(is_shown & ~excludes).then(CACHED_TOKENS).otherwise(0)
        )
        calls = innermost(with_outer_details(calls, links), links)
        calls = with_shared_usage(calls)
        return calls.with_columns(_with_zeros("read_tokens"), _with_zeros("write_tokens"))


def _is_whole(call: Call) -> bool:
    """Whether a span that lost attributes still has its counts. Those of the cache come after the others."""
    return call.convention is None or call.read_tokens is not None or call.write_tokens is not None


def _with_zeros(name: str) -> pl.Expr:
    """A library that gives a count for some calls of a model, and never as 0, leaves its zeros out."""
    count = pl.col(name)
    leaves_out = (count.min() > 0).over("source_file", "counted_by", "model") & pl.col("counted_by").is_not_null()
    return pl.when(leaves_out & count.is_null()).then(0).otherwise(count).alias(name)
