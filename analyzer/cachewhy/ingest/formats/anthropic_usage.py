"""Anthropic's aggregate exports: the Console's CSV and the Admin API's usage reports."""

from cachewhy.calls import REGIONAL, Bucket
from cachewhy.config import Config
from cachewhy.ingest.apis.usage import tier_named
from cachewhy.ingest.batch import Batch
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.formats.cost_export import is_cost
from cachewhy.ingest.rows import Row
from cachewhy.ingest.secrets import key_name
from cachewhy.ingest.sources import Source
from cachewhy.times import DAY, HOUR

_LONG_CONTEXT_TOKENS = 200_001


class AnthropicConsole(Format):
    name = "anthropic-console"
    reads_in_parts = False

    def __init__(self, batch: Batch, source: Source) -> None:
        super().__init__(batch, source)
        self._buckets: list[Bucket] = []

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return row.has("usage_date_utc", "usage_input_tokens_no_cache")

    def read(self, record: bytes) -> None:
        row = Row(record)
        if not (start := row.time("usage_date_utc")):
            raise ValueError("it has no usage_date_utc")
        counts = (
            row.count("usage_input_tokens_no_cache"),
            row.count("usage_input_tokens_cache_read"),
            row.count("usage_input_tokens_cache_write_5m", "usage_input_tokens_cache_write"),
            row.count("usage_input_tokens_cache_write_1h"),
            row.count("usage_output_tokens"),
        )
        bucket = _bucket(start, start + DAY, row, *counts)
        bucket.web_searches = row.count("web_search_count")
        self._buckets.append(bucket)
        self.batch.add_bucket(bucket)

    def finish(self) -> None:
        """Rows have no end. A spreadsheet may add 00:00 to a date, so only another hour shows that they are hourly."""
        if any(bucket.started_at % DAY for bucket in self._buckets):
            for bucket in self._buckets:
                bucket.ended_at = bucket.started_at + HOUR


class AnthropicAdminReport(Format):
    name = "anthropic-admin"

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return row.has("starting_at", "ending_at") and not is_cost(row)

    def read(self, record: bytes) -> None:
        period = Row(record)
        start, end = period.time("starting_at"), period.time("ending_at")
        if not start or not end:
            raise ValueError("it has no starting_at or ending_at")
        flat = period.fields | period.row("group").fields | period.row("usage").fields
        for row in map(Row, period.json("results") or () if period.has("results") else [flat]):
            if not row.has("uncached_input_tokens"):
                if row.has("amount"):  # a cost report that opens with an idle period
                    continue
                raise ValueError("it has no uncached_input_tokens; fetch the usage report for messages")
            writes = row.row("cache_creation")
            counts = (
                row.count("uncached_input_tokens"),
                row.count("cache_read_input_tokens"),
                writes.count("ephemeral_5m_input_tokens"),
                writes.count("ephemeral_1h_input_tokens"),
                row.count("output_tokens"),
            )
            bucket = _bucket(start, end, row, *counts)
            bucket.requests = row.count("requests")
            bucket.web_searches = row.row("server_tool_use").count("web_search_requests")
            self.batch.add_bucket(bucket)


def _bucket(start: float, end: float, row: Row, *counts: int | None) -> Bucket:
    plain, read, short_write, long_write, output = counts
    write = None if short_write is None and long_write is None else (short_write or 0) + (long_write or 0)
    if plain is None and not (read or write or output):
        raise ValueError("it has no token counts")
    prompt = (plain or 0) + (read or 0) + (write or 0)
    model = row.text("model_version", "model")
    bucket = Bucket(start, end, "anthropic", model, None, prompt, read, write, long_write, output)
    is_batch = "batch" in (row.text("usage_type", "service_tier") or "").lower()
    bucket.tier = "batch" if is_batch else tier_named(row.text("speed"))
    bucket.flags = REGIONAL if row.text("inference_geo") == "us" else 0
    is_long = (row.text("context_window") or "").lower().startswith(("200k", ">"))
    bucket.context_tokens = _LONG_CONTEXT_TOKENS if is_long else 0
    bucket.api_key, bucket.scope = key_name(row.text("api_key", "api_key_id")), row.text("workspace", "workspace_id")
    return bucket
