"""The figures that budgets are checked against."""

from typing import NamedTuple

from cachewhy.store.connection import Connection, query


class Spending(NamedTuple):
    """The calls of a budget's period in sum. Each share is the part of their input tokens that a budget can judge."""

    calls: int
    newest_rejects: int  # the records with which the latest logs end, if many of them could not be used
    hit_ratio: float | None
    share_with_reads: float
    wasted_usd: float | None
    share_with_waste: float
    unpriced_writers: int
    share_judged: float
    worst_new_finding_usd: float | None  # a day, or so far where there is less than a day of traffic
    projected_finding_usd: float | None  # a day, if a finding without a daily cost went on as it began
    unpriced_findings: int
    undated_findings: int


def spending(stored: Connection, seconds: float, until: float | None = None, with_strays: bool = False) -> Spending:
    """In the period that ends at `until`, or else with the newest call whose time is not stray."""
    return Spending(**stored.records(query("spending"), seconds=seconds, until=until, with_strays=with_strays)[0])


def has_strays(stored: Connection) -> bool:
    return bool(stored.value("select count(started_at) > count(usual_time(started_at, flags)) from internal.calls"))
