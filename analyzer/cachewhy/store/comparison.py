"""The sums from which a change in spend is explained."""

from typing import NamedTuple

from cachewhy.store.connection import Connection, query
from cachewhy.store.selection import Grouping


class Spent(NamedTuple):
    """What one template spent on one model in one period. The lists go by uncached, write, long write, read, output."""

    group: str | None
    template_id: str | None  # None in aggregate exports
    subject: str  # the template, or an export's provider
    is_later: bool
    model: str | None
    requests: int | None
    tokens: list[int]
    usd: list[float]
    list_prices: list[float]  # of one token, for the kinds that it has none of
    avoidable_usd: float
    unexplained: int  # calls whose misses `avoidable_usd` does not account for


class Version(NamedTuple):
    number: int
    started_at: float
    path: str | None
    change: str | None  # `model` or `markers` where there is no path


class Extent(NamedTuple):
    first_at: float
    last_at: float
    from_exports: bool


def extents(stored: Connection) -> list[Extent]:
    """The times that the calls span, and then those of the aggregate exports, for each that there is."""
    rows = stored.rows(
        """select min(usual_time(started_at, flags)), max(usual_time(started_at, flags)), false from internal.calls
        union all select min(started_at), max(ended_at), true from internal.buckets where not is_superseded
        order by 3"""
    )
    return [Extent(*row) for row in rows if row[0] is not None]


def spent(stored: Connection, bounds: tuple[float, float, float], by: Grouping, from_exports: bool) -> list[Spent]:
    """`bounds` are the start of the earlier period, the start of the later one, and its end."""
    rows = (
        query("spent_exports").format(by=by.of_exports) if from_exports else query("spent_calls").format(by=by.of_calls)
    )
    first, middle, last = bounds
    summed = query("spent").replace("{rows}", rows)
    return [Spent(*row) for row in stored.rows(summed, first=first, middle=middle, last=last)]


def unpriced(stored: Connection, first: float, last: float, from_exports: bool) -> int:
    view = "usage_buckets" if from_exports else "selected_requests"
    in_period = "epoch(started_at) >= $first and epoch(started_at) < $last"
    return int(
        stored.value(f"select count(*) from {view} where cost_usd is null and {in_period}", first=first, last=last)
    )


def template_names(stored: Connection) -> dict[str, str]:
    return dict(stored.rows("select template_id, coalesce(name, template_id) from internal.templates"))


def dearest_findings(stored: Connection) -> dict[str, tuple[str, str]]:
    """For each template, the id and cause of its dearest finding in the selection."""
    rows = stored.rows(query("dearest_findings"))
    return {template_id: (finding_id, cause) for template_id, finding_id, cause in rows}


def newest_versions(stored: Connection) -> dict[str, Version]:
    """For each template whose version changed within the selection, the last one."""
    rows = stored.rows(
        """select template_id, version, epoch(started_at), path, change from versions
        qualify version = max(version) over (partition by template_id)
            and count(*) over (partition by template_id) > 1"""
    )
    return {template_id: Version(*version) for template_id, *version in rows}
