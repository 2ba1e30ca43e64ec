"""Attaches unit prices to rows. The views multiply them out."""

import json
import time

import polars as pl

from cachewhy.calls import REGIONAL
from cachewhy.frames import distinct_keys
from cachewhy.providers.prices import Band, PriceList, band_for
from cachewhy.store import Row
from cachewhy.times import DAY

PRICE_COLUMNS = pl.Schema(dict.fromkeys(Band._fields[1:-1], pl.Float64()) | {"is_price_estimated": pl.Boolean()})
_HALF_HOUR = 1800
_NO_PRICE = (None,) * len(PRICE_COLUMNS)


def with_prices(rows: pl.DataFrame, prices: PriceList, prompt_size: str = "prompt_tokens") -> pl.DataFrame:
    """Prices are null for an unknown model. A row without a time is priced as of now."""
    models = distinct_keys(rows.select("provider", "model"))[0].iter_rows()
    step = _HALF_HOUR if any(prices.changes_within_a_day(*model) for model in models) else DAY
    period = pl.col("started_at").fill_null(time.time()).cast(pl.Int64) // step * step
    keys = rows.select("provider", "model", period, "tier", regional=pl.col("flags") & REGIONAL != 0)
    distinct, places = distinct_keys(keys)
    table: list[tuple[object, ...]] = [_NO_PRICE]
    firsts, thresholds = [], []
    for key in distinct.iter_rows():
        bands = prices.bands(*key)
        firsts.append(len(table) if bands else 0)
        thresholds.append([band.above_tokens for band in bands[1:]])
        table += [band[1:] for band in bands]
    steps = [
        pl.Series(f"above {number}", [above[number] if number < len(above) else None for above in thresholds], pl.Int64)
        for number in range(max(map(len, thresholds), default=0))
    ]
    found = pl.DataFrame([pl.Series("first", firsts, pl.UInt32), *steps])[places]
    band = found.select(pl.sum_horizontal("first", *(pl.col(above.name) < rows[prompt_size] for above in steps)))
    priced = rows.drop(*PRICE_COLUMNS, strict=False).hstack(
        pl.DataFrame(table, PRICE_COLUMNS, orient="row")[band.to_series()]
    )
    return priced.with_columns(other_usd=_other_passes_usd(priced, prices))


def _other_passes_usd(priced: pl.DataFrame, prices: PriceList) -> pl.Expr:
    """What the passes on another model cost beyond the call's own prices, at which its totals are charged."""
    if "other_passes" not in priced or not priced["other_passes"].count():
        return pl.lit(None, pl.Float64)
    rows = priced.with_row_index().filter(pl.col("other_passes").is_not_null())
    extra = [_extra_usd(row, prices) for row in rows.iter_rows(named=True)]
    return pl.lit(pl.Series(dtype=pl.Float64).clear(len(priced)).scatter(rows["index"], extra))


def _extra_usd(call: Row, prices: PriceList) -> float:
    usd = 0.0
    for model, prompt, read, write, long_write, output in json.loads(call["other_passes"]):
        bands = prices.bands(call["provider"], model, call["started_at"] or time.time(), call["tier"], False)
        if band := band_for(bands, prompt):
            tokens = (prompt - read - write, read, write - long_write, long_write, output)
            for count, name in zip(tokens, PRICE_COLUMNS, strict=False):
                usd += count * (getattr(band, name) - (call[name] or 0)) / 1e6
    return usd
