"""OpenAI's aggregate usage: the Usage API's pages and the dashboard's JSON and CSV."""

from cachewhy.calls import Bucket
from cachewhy.config import Config
from cachewhy.ingest.apis.usage import inclusive, tier_named
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.formats.cost_export import is_cost
from cachewhy.ingest.rows import Row

_OTHER_PRODUCT = "An OpenAI usage export of embeddings or another product was left out: only completions are cached."


class OpenAiUsage(Format):
    name = "openai-usage"

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        is_period = row.has("start_time", "end_time") and not is_cost(row)
        return is_period and row.has_any("results", "result", "start_time_iso", "num_model_requests")

    def read(self, record: bytes) -> None:
        period = Row(record)
        start, end = period.time("start_time"), period.time("end_time")
        if not start or not end:
            raise ValueError("it has no start_time or end_time")
        is_nested = period.has_any("results", "result")
        for row in map(Row, period.json("results", "result") or ()) if is_nested else [period]:
            if (prompt := row.count("input_tokens")) is None:
                continue  # an idle period
            if not row.has("output_tokens"):
                self.batch.tally.notes.add(_OTHER_PRODUCT)
                continue
            read, write = row.count("input_cached_tokens"), row.count("input_cache_write_tokens")
            call = inclusive(prompt, read, write, row.count("input_cache_write_12h_tokens"), row.count("output_tokens"))
            counts = (call.prompt_tokens, read, call.write_tokens, call.long_write_tokens, call.output_tokens)
            bucket = Bucket(start, end, "openai", row.text("model"), row.count("num_model_requests"), *counts)
            bucket.tier = "batch" if row.is_true("batch") else tier_named(row.text("service_tier"))
            bucket.flags, bucket.api_key, bucket.scope = call.flags, row.text("api_key_id"), row.text("project_id")
            self.batch.add_bucket(bucket)
