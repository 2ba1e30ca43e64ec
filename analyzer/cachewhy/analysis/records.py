"""Turns frames of calls into the records that the model works on, and verdicts back into a frame."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import polars as pl

from cachewhy.cache.request import LoggedCall
from cachewhy.cache.setup import setup_of
from cachewhy.calls import SERVER_STATE
from cachewhy.causes.verdict import Verdict
from cachewhy.frames import distinct_keys
from cachewhy.plans.pricing import USUAL_RATES, PricedCall, Rates
from cachewhy.providers.rules import Rulebook

c = pl.col
HAS_BODY = c("blocks").is_not_null() & (c("flags") & SERVER_STATE == 0) & c("read_tokens").is_not_null()

_KINDS: dict[Any, pl.DataType] = {int: pl.Int64(), float: pl.Float64(), str: pl.String(), bool: pl.Boolean()}
_KINDS |= {kind | None: dtype for kind, dtype in _KINDS.items()}
_OF_BODIES = {field.name: _KINDS[field.type] for field in msgspec.structs.fields(Verdict)} | {"cause": pl.Categorical()}
# The columns of a verdict, whether it comes from bodies or from counts alone.
VERDICT_COLUMNS = pl.Schema(_OF_BODIES | {"is_inferred": pl.Boolean(), "continues_conversation": pl.Boolean()})

_SETUP_COLUMNS = ("provider", "model", "scope", "route", "settings", "retention")
_OWN_COLUMNS = LoggedCall.__struct_fields__[1:]
CALL_COLUMNS = (*_SETUP_COLUMNS, *_OWN_COLUMNS)
PLANNED_VERDICT_COLUMNS = Verdict.__struct_fields__[: Verdict.__struct_fields__.index("detail") + 1]
RATE_COLUMNS = ("input_price", "read_price", "write_price", "long_write_price")
RATES = Rates(*map(c, RATE_COLUMNS))
# For choosing between plans, where a model with no known price must count too.
RATES_OR_USUAL = Rates(*(c(name).fill_null(usual) for name, usual in zip(RATE_COLUMNS, USUAL_RATES, strict=True)))


def logged_calls(calls: pl.DataFrame, rulebook: Rulebook) -> Iterator[LoggedCall]:
    """From calls with bodies, as `in_replay_order` gives them."""
    distinct, places = distinct_keys(calls.select(_SETUP_COLUMNS))
    setups = [
        setup_of(rulebook[provider, model], provider, model, scope, route, msgspec.json.decode(sent or "{}"), retention)
        for provider, model, scope, route, sent, retention in distinct.iter_rows()
    ]
    return map(LoggedCall, map(setups.__getitem__, places.to_list()), *(calls[name].to_list() for name in _OWN_COLUMNS))


def priced_calls(calls: pl.DataFrame, rulebook: Rulebook) -> list[PricedCall]:
    """From judged calls that also have their prices and a `group`."""
    judged = calls.select(PLANNED_VERDICT_COLUMNS).with_columns(c("thread_id", "repeated_tokens").fill_null(0))
    distinct, places = distinct_keys(calls.select(*RATES_OR_USUAL))
    rates = [Rates(*row) for row in distinct.iter_rows()]
    return list(
        map(
            PricedCall,
            logged_calls(calls, rulebook),
            map(Verdict, *(column.to_list() for column in judged)),
            map(rates.__getitem__, places.to_list()),
            calls["group"].to_list(),
        )
    )


def verdict_frame(verdicts: Sequence[Verdict]) -> pl.DataFrame:
    columns = zip(_OF_BODIES.items(), zip(*map(msgspec.structs.astuple, verdicts), strict=True), strict=True)
    frame = pl.DataFrame([pl.Series(name, values, kind) for (name, kind), values in columns])
    return frame.with_columns(is_inferred=False, continues_conversation=c("added_blocks").is_not_null())
