"""Unit prices for a model at a time, from genai-prices, prices.toml and the user's own list."""

import re
from datetime import UTC, date, datetime
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from cachewhy.config import Config, UserPrice
from cachewhy.providers.data import shipped
from cachewhy.providers.rules import Rulebook

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_AFFIXES = re.compile(r"^(models/|.*publishers/[^/]+/models/)|\[1m\]$")
_RATES = ("input_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok", "output_mtok")
_WRITE_MULTIPLE = 1.25
_FRESH_DAYS = 45


class Band(NamedTuple):
    """USD per million tokens, for prompts longer than `above_tokens`."""

    above_tokens: int
    input_price: float
    read_price: float
    write_price: float
    long_write_price: float
    output_price: float
    search_price: float  # per thousand web searches
    is_price_estimated: bool


class _Release(msgspec.Struct):
    version: str
    on: date


class _EarlierRead(msgspec.Struct):
    model: str
    before: date
    multiple: float


class _Supplement(msgspec.Struct):
    """What genai-prices leaves out. prices.toml describes each field."""

    listed: _Release
    regional: float
    tiers: dict[str, float]
    provider_tiers: dict[str, dict[str, float]]
    earlier_reads: list[_EarlierRead]


def band_for(bands: list[Band], prompt_tokens: int) -> Band | None:
    return next((band for band in reversed(bands) if band.above_tokens < prompt_tokens), None)


class PriceList:
    def __init__(self, config: Config) -> None:
        self._config, self._rules = config, Rulebook(config)

    def changes_within_a_day(self, provider: str | None, model: str | None) -> bool:
        listed = _listed(provider, self._config.alias_of(model))
        prices = listed[0].prices if listed else None
        return isinstance(prices, list) and any(hasattr(price.constraint, "start_time") for price in prices)

    def bands(self, provider: str | None, model: str | None, at: float, tier: str | None, regional: bool) -> list[Band]:
        """A model's prices at a time, by length of prompt. Empty for a model with no known price."""
        rules = self._rules[provider, model]
        tier_multiple = (_supplement().tiers | _supplement().provider_tiers.get(provider or "", {})).get(
            tier or "", 1.0
        )
        if own := self._config.price_of(model):
            write_multiple = 1 if rules.style == "automatic" else _WRITE_MULTIPLE
            band = _own_band(own, write_multiple, rules.long_write_multiple or write_multiple)
            return [_scaled(band, tier_multiple, tier_multiple != 1)]
        if not (listed := _listed(provider, self._config.alias_of(model))):
            return []
        info, is_borrowed = listed
        when = datetime.fromtimestamp(at, UTC)
        price = info.get_prices(when, {"processing": tier, "service_tier": tier, "speed": tier} if tier else {})
        if getattr(price, "input_mtok", None) != getattr(info.get_prices(when), "input_mtok", None):
            tier_multiple = 1.0  # the price list has this tier itself
        multiple = tier_multiple * (_supplement().regional if regional else 1)
        is_estimate = is_borrowed or tier_multiple != 1 or self.changes_within_a_day(provider, model)
        bands = _listed_bands(info.id, price, when.date(), rules.long_write_multiple)
        if not bands and info.id.endswith(":free"):
            return [Band(-1, 0, 0, 0, 0, 0, 0, False)]
        return [_scaled(band, multiple, is_estimate) for band in bands]


def _listed_bands(model_id: str, price: "ModelPrice", day: date, long_write_multiple: float | None) -> list[Band]:
    """One band for each length of prompt at which a rate changes. Rates that the list lacks follow from the others."""
    rates = [getattr(price, rate, None) for rate in _RATES]
    searches = float(getattr(price, "web_searches_kcount", None) or 0)
    bands = []
    for above in sorted({-1, *(step.start for rate in rates for step in getattr(rate, "tiers", ()))}):
        plain, read, write, long_write, output = (_rate(rate, above) for rate in rates)
        if plain is None:
            return []
        for earlier in _supplement().earlier_reads:
            if earlier.model in model_id.replace(".", "-") and day < earlier.before:
                read = plain * earlier.multiple
        read, write = (plain if rate is None else rate for rate in (read, write))
        long_write = long_write or (plain * long_write_multiple if long_write_multiple else write)
        bands.append(Band(above, plain, read, write, long_write, output or 0, searches, False))
    return bands


def price_list_date() -> date:
    """The last day on which the installed price list is known to have been current."""
    installed, known = distribution("genai-prices"), _supplement().listed
    if installed.version == known.version:
        return known.on
    written_at = Path(str(installed.locate_file("genai_prices/data.py"))).stat().st_mtime
    return datetime.fromtimestamp(written_at, UTC).date()


def old_prices_note(last_call_at: datetime | None) -> str | None:
    """A warning for the report, if the calls are much newer than the prices."""
    listed_on = price_list_date()
    if not last_call_at or (days := (last_call_at.date() - listed_on).days) <= _FRESH_DAYS:
        return None
    return (
        f"The price list dates from {listed_on}, {days:,} days before the last call. Get newer prices with "
        "`pip install --upgrade genai-prices` (docs/configuration.md)."
    )


def load() -> None:
    """Import the price list now, which takes a quarter of a second, while something else is waited for."""
    _listed("openai", "gpt-4o")


@cache
def _listed(provider: str | None, model: str | None) -> "tuple[ModelInfo, bool] | None":
    """The price list's entry, and whether it is the model maker's price standing in for a reseller's."""
    from genai_prices.data_snapshot import get_snapshot

    name = _AFFIXES.sub("", model or "")
    bare = re.sub(r"^.*/|^(\w+\.)?anthropic\.|-v\d+:\d+$", "", name)
    attempts = [(name, provider), (name.removeprefix(f"{provider}/"), provider), (bare, provider), (bare, None)]
    for reference, seller in attempts if name else ():
        try:
            found, info = get_snapshot().find_provider_model(reference, None, seller, None)
        except LookupError:
            continue
        return info, provider is not None and found.id != provider
    return None


def _rate(rate: Any, above_tokens: int) -> float | None:
    if rate is None:
        return None
    steps = [step.price for step in getattr(rate, "tiers", ()) if step.start <= above_tokens]
    return float(steps[-1] if steps else getattr(rate, "base", rate))


def _own_band(own: UserPrice, write_multiple: float, long_write_multiple: float) -> Band:
    read = own.input if own.read is None else own.read
    write = own.input * write_multiple if own.write is None else own.write
    long_write = own.input * long_write_multiple if own.long_write is None else own.long_write
    return Band(-1, own.input, read, write, long_write, own.output, 0, False)


def _scaled(band: Band, multiple: float, is_estimate: bool) -> Band:
    plain, read, write, long_write, output = (price * multiple for price in band[1:6])
    return Band(band.above_tokens, plain, read, write, long_write, output, band.search_price, is_estimate)


@cache
def _supplement() -> _Supplement:
    return msgspec.convert(shipped("prices"), _Supplement)
