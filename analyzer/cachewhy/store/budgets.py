"""The figures that budgets are checked against."""

from typing import NamedTuple

from cachewhy.store.connection import Connection, query


class Spending(NamedTuple):
    """In a budget's period. Each share is of its input tokens."""

    calls: int
    newest_rejects: int  # the records with which the latest logs end, if many of them could not be used
    hit_ratio: float | None
    share_with_reads: float
    wasted_usd: float | None
    share_with_waste: float
    unpriced_writers: int
    share_judged: float
    worst_new_finding_usd: float | None
    unpriced_findings: int


def spending(stored: Connection, seconds: float) -> Spending:
    return Spending(**stored.records(query("spending"), seconds=seconds)[0])
