"""Prices each cause's fixes, call by call, in the templates where that cause occurs."""

from itertools import compress

import polars as pl

from cachewhy.analysis.findings import FIXABLE
from cachewhy.analysis.replay.turn import Turn
from cachewhy.analysis.whatif import PREDICTION_INPUTS, predict

c = pl.col
_CARRIED = ("call_no", "template_id", "started_at", "lost_tokens")

Tried = set[tuple[str, str, str]]  # the templates, causes and fixes that earlier runs began to price


def savings_of(judged: pl.DataFrame, tried: Tried, turns: list[Turn] | None) -> pl.DataFrame:
    """`turns` are the same calls, where they have bodies."""
    inputs = judged.select(*dict.fromkeys((*_CARRIED, *PREDICTION_INPUTS)))
    found = []
    for cause in FIXABLE:
        is_affected = judged.select(cause.affected().fill_null(False)).to_series()
        for fix in cause.fixes:
            is_priced = is_affected
            if fix.needs_replay:  # it also changes the calls that did not miss
                hinted = judged.lazy().filter(is_affected, cause.worth_pricing.get(fix, True))
                templates = set(hinted.select(c("template_id").unique()).collect().to_series())
                templates |= {template for template, *priced in tried if priced == [cause.slug, fix.name]}
                is_priced = judged["template_id"].is_in(list(templates))
            if not is_priced.any() or (turns is None and not fix.works_from_counts):
                continue
            rows = inputs.with_columns(is_affected=is_affected).filter(is_priced)
            own_turns = turns and list(compress(turns, is_priced.to_list()))
            priced = rows.select(*_CARRIED, "is_affected", predict(rows, fix, own_turns)["saving_usd"])
            found.append(
                _named(priced.filter(c("is_affected") | (c("saving_usd").abs() > 1e-12)), cause.slug, fix.name)
            )
    nothing = inputs.select(_CARRIED).clear().with_columns(is_affected=False, saving_usd=0.0)
    return pl.concat([_named(nothing, "", ""), *found])


def _named(savings: pl.DataFrame, cause: str, fix: str) -> pl.DataFrame:
    return savings.with_columns(cause=pl.lit(cause, pl.Categorical), fix=pl.lit(fix, pl.Categorical))
