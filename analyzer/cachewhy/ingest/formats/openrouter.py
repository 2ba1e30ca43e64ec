"""OpenRouter's activity CSV. It has no write count, so writes are worked out from the signed cache cost."""

from collections.abc import Callable
from functools import cache, cached_property

from cachewhy.calls import ESTIMATED_WRITES, Call
from cachewhy.config import Config
from cachewhy.ingest.apis.usage import inclusive
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.formats.fields import apply_mapping
from cachewhy.ingest.rows import Row
from cachewhy.ingest.secrets import key_name
from cachewhy.providers.prices import Band, PriceList, band_for
from cachewhy.times import HOUR

_ROUNDING_USD = 2e-6


class OpenRouterActivity(Format):
    name = "openrouter-activity"

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return row.has("generation_id", "model_permaslug")

    def read(self, record: bytes) -> None:
        row = Row(record)
        if not row.has("tokens_prompt"):
            raise ValueError("it has no tokens_prompt; export the activity with all its columns")
        if not (prompt := row.count("tokens_prompt")):
            self.batch.tally.failed_calls += 1
            return
        call = inclusive(prompt, row.count("tokens_cached"), None, None, row.count("tokens_completion"))
        call.request_id, call.started_at = row.text("generation_id"), row.time("created_at")
        call.provider, call.model, call.scope = "openrouter", row.text("model_permaslug"), row.text("provider_name")
        call.route, call.end_user = call.scope, row.text("user")
        call.first_token_ms, call.duration_ms = map(row.whole_ms, ("time_to_first_token_ms", "generation_time_ms"))
        call.service, call.api_key = row.text("app_name"), key_name(row.text("api_key_name"))
        if (cost := row.number("cost_total")) is not None:
            call.billed_usd = cost + (row.number("byok_usage_inference") or 0)
        if call.read_tokens is not None and row.has("cost_cache"):
            fees = (row.number("cost_web_search") or 0) + (row.number("cost_file_processing") or 0)
            self._estimate_writes(call, row.number("cost_cache") or 0, (call.billed_usd or 0) - fees)
        apply_mapping(call, record, self.batch)
        self.batch.add(call)

    @cached_property
    def _bands(self) -> Callable[[str, str | None, float, None, bool], list[Band]]:
        return cache(PriceList(self.batch.config).bands)

    def _estimate_writes(self, call: Call, cache_usd: float, token_usd: float) -> None:
        """cache cost = writes x premium - reads x discount. The row's own cost gives the upstream's price level."""
        bands = self._bands("openrouter", call.model, (call.started_at or 0) // HOUR * HOUR, None, False)
        band = band_for(bands, call.prompt_tokens)
        if not band or band.write_price <= band.input_price:
            return
        list_usd = (call.prompt_tokens * band.input_price + (call.output_tokens or 0) * band.output_price) / 1e6
        level = ((token_usd - cache_usd) / list_usd if token_usd > cache_usd else 1) / 1e6
        read = call.read_tokens or 0
        premium_usd = cache_usd + read * (band.input_price - band.read_price) * level
        written = premium_usd / ((band.write_price - band.input_price) * level) if premium_usd > _ROUNDING_USD else 0
        call.write_tokens = min(round(written), call.prompt_tokens - read)
        call.flags |= ESTIMATED_WRITES
