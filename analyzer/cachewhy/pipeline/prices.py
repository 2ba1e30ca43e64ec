"""Gives stored calls today's prices. No verdict rests on a price, so nothing is replayed."""

from collections.abc import Iterator

import polars as pl

from cachewhy.analysis.pricing import PRICE_COLUMNS, with_prices
from cachewhy.config import Config
from cachewhy.frames import with_categories
from cachewhy.providers.prices import PriceList
from cachewhy.store import prices
from cachewhy.store.connection import Connection

_CALLS_AT_A_TIME = 500_000


def current_prices(stored: Connection, config: Config) -> Iterator[pl.DataFrame]:
    """The `call_no` and prices of the selected calls, in parts."""
    listed = PriceList(config)
    for first in range(0, prices.last_call_no(stored) + 1, _CALLS_AT_A_TIME):
        calls = with_categories(prices.priced_by(stored, range(first, first + _CALLS_AT_A_TIME)))
        if len(calls):
            yield with_prices(calls, listed).select("call_no", *PRICE_COLUMNS, "other_usd")


def reprice(store: Connection, config: Config) -> None:
    for some in current_prices(store, config):
        prices.set_prices(store, some)
        store.free_memory()
