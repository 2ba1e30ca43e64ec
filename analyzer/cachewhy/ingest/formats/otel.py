"""OpenTelemetry spans of model calls, under the current and older `gen_ai` names and OpenInference's."""

import re
from collections import defaultdict
from typing import Any

import msgspec
import polars as pl

from cachewhy.call_frames import CACHED_TOKENS
from cachewhy.calls import EXCLUDES, MULTI_PASS, REMAPPED, TRUNCATED, UNCLEAR
from cachewhy.config import Config
from cachewhy.ingest.batch import Tally
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.formats.span_usage import span_call
from cachewhy.ingest.formats.spans import Span, holds_spans, spans_in
from cachewhy.ingest.formats.trees import innermost
from cachewhy.ingest.rows import Row, as_dict, dig, parsed
from cachewhy.providers.names import provider_named
from cachewhy.times import elapsed_ms

_COUNTS_UNCACHED_ONLY = re.compile(r"instrumentation\.bedrock|claude.?agent")
_PROVIDERS = ("anthropic", "openai", "aws", "azure", "google", "x-ai", "mistral", "deepseek", "groq", "openrouter")


class OpenTelemetry(Format):
    name = "opentelemetry"
    has_span_trees = True
    resumes = False  # a later span can show what the counts mean, or be the parent of an earlier one

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return holds_spans(row)

    def read(self, record: bytes) -> None:
        for read_span in spans_in(msgspec.json.decode(record, type=dict[str, Any])):
            with self.part("a span"):
                span = read_span()
                if span.parent_id:
                    self.batch.links[span.span_id] = span.parent_id
                self._add(span, Row(span.attributes))

    def _add(self, span: Span, row: Row) -> None:
        kind = (row.text("gen_ai.operation.name", "openinference.span.kind", "llm.request.type") or "").lower()
        if kind.startswith("embed"):
            return
        model = row.text("gen_ai.response.model", "llm.model_name", "gen_ai.request.model", "ai.model.id", "model")
        call, is_exclusive = span_call(row, bool(_COUNTS_UNCACHED_ONLY.search(span.library)))
        if not call:
            self.batch.tally.failed_calls += span.has_failed and kind in ("chat", "llm", "generate_content")
            return
        output = Row(as_dict(row.get("output.value")))
        call.link, call.counted_by = span.span_id, span.library or None
        call.convention = EXCLUDES if is_exclusive else UNCLEAR
        call.request_id = row.text("gen_ai.response.id") or (output.has("usage") and output.text("id")) or span.span_id
        call.model = model
        provider = provider_named(row.text("gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system"))
        call.provider = provider if provider in _PROVIDERS else None
        call.started_at, call.duration_ms = span.started_at, elapsed_ms(span.started_at, span.ended_at)
        if first_chunk := row.number("gen_ai.response.time_to_first_chunk"):
            call.first_token_ms = 1000 * first_chunk
        call.label, call.service = row.text("gen_ai.prompt.name"), span.service
        call.conversation = row.text("gen_ai.conversation.id", "session.id")
        call.flags |= REMAPPED | (MULTI_PASS if "agent" in kind else 0)
        if isinstance(row.json("gen_ai.input.messages"), str):
            call.flags |= TRUNCATED
        self.add(call, _body(row, span.attributes), row.text("gen_ai.openai.api_base"))

    @staticmethod
    def combine(calls: pl.DataFrame, links: dict[str, str], tallies: list[Tally]) -> pl.DataFrame:
        """Where one call shows that its library leaves the cache out of the input count, so do its others."""
        excludes = pl.col("convention") == EXCLUDES
        is_shown = excludes.any().over("source_file", "counted_by", "model") & pl.col("counted_by").is_not_null()
        calls = calls.with_columns(
            pl.col("prompt_tokens") + pl.when(is_shown & ~excludes).then(CACHED_TOKENS).otherwise(0)
        )
        return innermost(calls, links, OpenTelemetry.name)


def _body(row: Row, attributes: dict[str, Any]) -> dict[str, Any] | None:
    sent = as_dict(row.get("input.value"))
    if isinstance(dig(sent, "messages", 0), dict) and dig(sent, "messages", 0, "role"):
        return sent
    messages = row.json("gen_ai.input.messages", "ai.prompt.messages")
    if not isinstance(messages, list):
        messages = _numbered(attributes, "gen_ai.prompt.") or _numbered(attributes, "llm.input_messages.", "message.")
    tools = row.json("gen_ai.tool.definitions")
    if not isinstance(tools, list):
        tools = _numbered(attributes, "llm.request.functions.") or _numbered(attributes, "llm.tools.")
    system = row.json("gen_ai.system_instructions")
    plain = [{"role": m.get("role"), **m, "parts": _texts(m.get("parts"))} for m in map(as_dict, messages)]
    return {"tools": tools, "system": _texts(system), "messages": plain} if plain else None


def _texts(parts: Any) -> Any:
    """The conventions keep a text part's string in `content`."""
    if not isinstance(parts, list):
        return parts
    return [{"text": part["content"]} if dig(part, "type") == "text" and "content" in part else part for part in parts]


def _numbered(attributes: dict[str, Any], prefix: str, inner: str = "") -> list[dict[str, Any]]:
    """A list that was flattened into attributes such as gen_ai.prompt.3.role."""
    items: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in attributes.items():
        number, _, field = key.removeprefix(prefix).partition(".")
        if key.startswith(prefix) and number.isdecimal():
            field = field.removeprefix(inner)
            if field.endswith("message_content.text"):
                items[int(number)].setdefault("content", []).append({"text": value})
            elif not field.endswith("message_content.type"):
                is_blocks = field == "content" and isinstance(dig(value, 0, "type"), str)
                items[int(number)][field] = parsed(value) if is_blocks else value
    return [items[number] for number in sorted(items)]
