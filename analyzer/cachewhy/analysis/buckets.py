"""Where aggregate exports overlap, decides which one counts for each period."""

from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

import polars as pl


class Period(NamedTuple):
    """One export's rows for one period."""

    provider: str
    started_at: float
    ended_at: float
    source_file: str
    format: str
    run_id: int
    tokens: int
    scopes: list[str | None]
    api_keys: list[str | None]
    models: list[str | None]


def superseded(periods: list[Period]) -> pl.DataFrame:
    """The periods to leave out. The newest and finest export wins, unless it holds only part of a coarser row."""
    periods = sorted(periods, key=lambda period: (period.provider, period.started_at))
    starts = [(period.provider, period.started_at) for period in periods]
    dropped: set[int] = set()
    for number in sorted(range(len(periods)), key=lambda n: periods[n].started_at - periods[n].ended_at):
        own, rivals = periods[number], defaultdict(list)
        for other in range(bisect_left(starts, starts[number]), bisect_left(starts, (own.provider, own.ended_at))):
            if other not in dropped and periods[other].ended_at <= own.ended_at and _overlap(own, periods[other]):
                rivals[periods[other].source_file].append(other)
        for within in rivals.values() if number not in dropped else ():
            if _wins([periods[other] for other in within], own):
                dropped.add(number)
                break
            dropped.update(within)
    kept = [(periods[number].source_file, periods[number].started_at) for number in dropped]
    return pl.DataFrame(kept, {"source_file": pl.String, "started_at": pl.Float64}, orient="row")


def _overlap(a: Period, b: Period) -> bool:
    """Exports of different workspaces, keys or models add up. Across formats, names and ids cannot be compared."""

    def are_apart(ours: list[str | None], theirs: list[str | None]) -> bool:
        return None not in ours and None not in theirs and set(ours).isdisjoint(theirs)

    filters = ((a.scopes, b.scopes), (a.api_keys, b.api_keys), (a.models, b.models))
    is_apart = a.format == b.format and any(are_apart(*sides) for sides in filters)
    return a.source_file != b.source_file and not is_apart


def _wins(rival: list[Period], own: Period) -> bool:
    tokens = sum(period.tokens for period in rival)
    if (rival[0].started_at, rival[0].ended_at) == (own.started_at, own.ended_at):
        return (rival[0].run_id, tokens, rival[0].source_file) > (own.run_id, own.tokens, own.source_file)
    return tokens >= own.tokens
