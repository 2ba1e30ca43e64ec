"""Finds stray times: the few calls that a wrong clock has put far before or after all the others."""

import time
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from cachewhy.calls import STRAY_TIME

_HOUR = 3600
_LEAST_GAP_SECONDS = 12 * _HOUR
_TIMES_THE_USUAL_GAP = 1.5
_FIRST_POSSIBLE = 1_577_836_800  # 2020, before any such API
_FEW_CALLS, _MOST_CALLS = 3, 20
_CALLS_PER_STRAY = 10  # so that a short log has none


class Hour(NamedTuple):
    """The calls that began within one hour of the clock."""

    first_at: float
    last_at: float
    calls: int


class UsualPeriod(NamedTuple):
    """A time outside it is stray."""

    first_at: float = 0
    last_at: float = 1e18

    def flagged(self, calls: pl.DataFrame) -> pl.DataFrame:
        is_stray = ~pl.col("started_at").is_between(self.first_at, self.last_at)
        flags = pl.col("flags")
        return calls.with_columns(pl.when(is_stray).then(flags | STRAY_TIME).otherwise(flags & ~STRAY_TIME))


def hours_of(calls: pl.DataFrame) -> list[Hour]:
    at = pl.col("started_at")
    hours = calls.select(at.drop_nulls()).group_by(hour=(at // _HOUR).cast(pl.Int64))
    return [Hour(*row[1:]) for row in hours.agg(first=at.min(), last=at.max(), calls=pl.len()).iter_rows()]


def usual_period(hours: list[Hour]) -> UsualPeriod:
    if not hours:
        return UsualPeriod()
    hours = sorted(hours)
    total = _calls(hours)
    possible = [hour for hour in hours if _FIRST_POSSIBLE <= hour.first_at <= time.time() + 24 * _HOUR]
    if _calls(possible) * 2 > total:
        hours = _run_on(possible, hours)
    few = min(total // _CALLS_PER_STRAY, max(_FEW_CALLS, min(_MOST_CALLS, total // 100)))
    early, late = _outer_hours(hours, few), _outer_hours(hours[::-1], few)
    gaps = [later.first_at - earlier.last_at for earlier, later in pairwise(hours)]
    usual_gap = max(gaps[early : len(gaps) - late], default=0)
    is_wide = [gap > max(_LEAST_GAP_SECONDS, _TIMES_THE_USUAL_GAP * usual_gap) for gap in gaps]
    first = max((number + 1 for number in range(early) if is_wide[number]), default=0)
    last = min((number for number in range(len(gaps) - late, len(gaps)) if is_wide[number]), default=len(gaps))
    return UsualPeriod(hours[first].first_at, max(hour.last_at for hour in hours[: last + 1]))


def _run_on(possible: list[Hour], hours: list[Hour]) -> list[Hour]:
    """With the later hours that follow without a gap, as in a generated log that runs past today."""
    kept = list(possible)
    for hour in hours:
        if hour > kept[-1] and hour.first_at - kept[-1].last_at <= _LEAST_GAP_SECONDS:
            kept.append(hour)
    return kept


def _outer_hours(hours: list[Hour], few: int) -> int:
    """How many of the first hours hold no more than `few` calls together."""
    for number, hour in enumerate(hours):
        if (few := few - hour.calls) < 0:
            return number
    return 0


def _calls(hours: list[Hour]) -> int:
    return sum(hour.calls for hour in hours)
