"""Finds stray times: the few calls that a wrong clock has put far before or after all the others."""

import time
from bisect import bisect_right
from itertools import accumulate, pairwise
from typing import NamedTuple

import polars as pl

from cachewhy.calls import STRAY_TIME

_HOUR, _DAY = 3600, 86_400
_LEAST_GAP_SECONDS = 12 * _HOUR
_TIMES_THE_USUAL_GAP = 1.5
_FIRST_POSSIBLE = 1_577_836_800  # 2020, before any such API
_FEW_CALLS, _MOST_CALLS = 3, 20
_CALLS_PER_STRAY = 10  # so that a short log has none
_DOUBTFUL_CALLS, _DOUBTFUL_SHARE = 50, 0.1  # the larger of the two may still be the work of one wrong clock
_DOUBTFUL_LEAD = 0.75  # of a period: a clock that is less far ahead leaves enough of the real calls in it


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
    """The period that is left without impossible times, and without a few calls beyond a wide gap at either end."""
    if not hours:
        return UsualPeriod()
    hours = sorted(hours)
    total = _calls(hours)
    if _calls(possible := _possible(hours)) * 2 > total:
        hours = possible
    few = min(total // _CALLS_PER_STRAY, max(_FEW_CALLS, min(_MOST_CALLS, total // 100)))
    early, late = _outer_hours(hours, few), _outer_hours(hours[::-1], few)
    gaps = [later.first_at - earlier.last_at for earlier, later in pairwise(hours)]
    usual_gap = max(gaps[early : len(gaps) - late], default=0)
    is_wide = [gap > max(_LEAST_GAP_SECONDS, _TIMES_THE_USUAL_GAP * usual_gap) for gap in gaps]
    first = max((number + 1 for number in range(early) if is_wide[number]), default=0)
    last = min((number for number in range(len(gaps) - late, len(gaps)) if is_wide[number]), default=len(gaps))
    return UsualPeriod(hours[first].first_at, max(hour.last_at for hour in hours[: last + 1]))


def earlier_ends(hours: list[Hour], period_seconds: float) -> list[float]:
    """The times at which the traffic really ends if its newest calls have a wrong clock, although they are not stray.

    That may be so where most calls lie in the future, and where a trickle of calls runs far ahead of the busy hours.
    """
    hours = sorted(hours)
    newest_at = usual_period(hours).last_at
    hours = [hour for hour in hours if hour.last_at <= newest_at]
    if not (hours := _possible(hours) or hours):
        return []
    ends = (hours[-1].last_at, _end_before_trickle(hours, max(_LEAST_GAP_SECONDS, _DOUBTFUL_LEAD * period_seconds)))
    return [end for end in ends if end is not None and end < newest_at]


def _end_before_trickle(hours: list[Hour], least_lead_seconds: float) -> float | None:
    """The time after which only a few calls follow, at under half the pace of the day before it."""
    ends, calls_until = [hour.last_at for hour in hours], [0, *accumulate(hour.calls for hour in hours)]
    drops = []
    for number, end in enumerate(ends, 1):
        lead, later = ends[-1] - end, calls_until[-1] - calls_until[number]
        daily = calls_until[number] - calls_until[bisect_right(ends, end - _DAY)]
        few = min(daily, daily * lead / _DAY / 2, max(_DOUBTFUL_CALLS, _DOUBTFUL_SHARE * daily))
        if lead > least_lead_seconds and later < few:
            suddenness = hours[number - 1].calls * (hours[number].first_at - end)  # a busy hour, then a long pause
            drops.append((suddenness, end))
    return max(drops)[1] if drops else None


def _possible(hours: list[Hour]) -> list[Hour]:
    """The hours from 2020 until tomorrow, and later ones that follow without a gap, as in a generated log."""
    tomorrow = time.time() + _DAY
    kept = [hour for hour in hours if _FIRST_POSSIBLE <= hour.first_at <= tomorrow]
    for hour in hours:
        if kept and hour > kept[-1] and hour.first_at - kept[-1].last_at <= _LEAST_GAP_SECONDS:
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
