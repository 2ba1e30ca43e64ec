"""Where aggregate exports overlap, decides which one counts for each period."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple


class Total(NamedTuple):
    """One row of an export."""

    row: int
    provider: str
    started_at: float
    ended_at: float
    source_file: str
    run_id: int
    tokens: int
    dimensions: dict[tuple[str, str], str]  # by format and name, as one format's ids are another's names


class _Period(NamedTuple):
    """One export's rows for one period."""

    started_at: float
    ended_at: float
    source_file: str
    run_id: int
    tokens: int
    rows: list[int]
    values: dict[tuple[str, str], set[str | None]]


def superseded(totals: list[Total]) -> list[int]:
    """The rows to leave out. Only rows that agree in every dimension that all exports have can replace each other."""
    in_file = defaultdict[tuple[str, str], set[tuple[str, str]]](set)
    for total in totals:
        in_file[total.provider, total.source_file].update(total.dimensions)
    shared: dict[str, set[tuple[str, str]]] = {}
    for (provider, _), names in in_file.items():
        shared[provider] = shared.get(provider, names) & names
    alike = defaultdict(list)
    for total in totals:
        alike[total.provider, *(total.dimensions.get(name) for name in shared[total.provider])].append(total)
    return [row for group in alike.values() for period in _outdone(_periods(group)) for row in period.rows]


def _periods(totals: list[Total]) -> list[_Period]:
    grouped = defaultdict(list)
    for total in totals:
        grouped[total.started_at, total.ended_at, total.source_file].append(total)
    return [
        _Period(
            *key,
            max(row.run_id for row in rows),
            sum(row.tokens for row in rows),
            [row.row for row in rows],
            {name: {row.dimensions.get(name) for row in rows} for name in rows[0].dimensions},
        )
        for key, rows in sorted(grouped.items())
    ]


def _outdone(periods: list[_Period]) -> Iterator[_Period]:
    """The newest and finest export wins, unless it holds only part of a coarser row."""
    starts = [period.started_at for period in periods]
    dropped: set[int] = set()
    for number in sorted(range(len(periods)), key=lambda n: periods[n].started_at - periods[n].ended_at):
        own, rivals = periods[number], defaultdict(list)
        for other in range(bisect_left(starts, own.started_at), bisect_left(starts, own.ended_at)):
            if other not in dropped and periods[other].ended_at <= own.ended_at and _overlap(own, periods[other]):
                rivals[periods[other].source_file].append(other)
        if number in dropped or not rivals:
            continue
        if _is_beaten(own, [periods[other] for within in rivals.values() for other in within]):
            dropped.add(number)
        else:
            dropped.update(*rivals.values())
    return (periods[number] for number in dropped)


def _overlap(a: _Period, b: _Period) -> bool:
    """Exports of different workspaces, keys, models or services add up."""
    both = ((a.values[name], b.values[name]) for name in a.values.keys() & b.values.keys())
    is_apart = any(None not in ours | theirs and ours.isdisjoint(theirs) for ours, theirs in both)
    return a.source_file != b.source_file and not is_apart


def _is_beaten(own: _Period, rivals: list[_Period]) -> bool:
    """By a newer export of the same period, or by finer ones that together hold as much, in however many files."""
    finer = []
    for rival in rivals:
        if (rival.started_at, rival.ended_at) != (own.started_at, own.ended_at):
            finer.append(rival)
        elif (rival.run_id, rival.tokens, rival.source_file) > (own.run_id, own.tokens, own.source_file):
            return True
    if not finer:
        return False
    lost = {row for period in _outdone(finer) for row in period.rows}
    return sum(period.tokens for period in finer if period.rows[0] not in lost) >= own.tokens
