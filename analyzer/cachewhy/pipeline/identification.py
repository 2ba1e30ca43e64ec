"""The stage that turns a run's records into new calls, and into changes to the calls that are stored.

A large run's records are dealt into shares, so that all the records that could be of one call are in the same share.
"""

from typing import NamedTuple

import polars as pl

from cachewhy.analysis.holdings import (
    FORMER_NAME,
    FORMER_PATTERN,
    REREAD_COLUMNS,
    Matched,
    Reread,
    corrected_in,
    holdings_of,
    matched,
)
from cachewhy.analysis.identity import share_of
from cachewhy.analysis.strays import Hour, UsualPeriod, hours_of, usual_period
from cachewhy.ingest.formats.trees import outer_spans
from cachewhy.ingest.intake import Intake
from cachewhy.ingest.logs import EMPTY
from cachewhy.piles import Pile, part_count
from cachewhy.pipeline.read import RunPlan
from cachewhy.store import calls, records
from cachewhy.store.connection import Connection

c = pl.col
_MATCHED_LOAD = 3  # what a stored record takes while it is matched with new ones
_MOVED_AT_A_TIME = 500_000
_KEY_COLUMNS = {"request_id": pl.String(), "started_at": pl.Float64()}


class Identified(NamedTuple):
    """The first five are those of `Holdings`, for the whole run. `new` and `copies` have `has_text`."""

    new: Pile
    replaced: pl.DataFrame
    moved: pl.DataFrame
    copies: Pile
    revised: Pile
    spans: pl.DataFrame
    usual_period: UsualPeriod
    new_calls: int
    duplicates: int
    too_old: int  # records from a pruned period
    is_large: bool


class _Shares:
    def __init__(self, intake: Intake, plan: RunPlan, stored: Connection | None) -> None:
        self._stored, self._stores_text = stored, bool(plan.config.store_text)
        pruned: tuple[float, float] = records.pruned_before(stored) if stored else (0, 0)
        self._pruned_before, self._text_pruned_before = pruned
        self.reread = pl.DataFrame(_reread_logs(intake, plan, stored), REREAD_COLUMNS, orient="row")
        self._outer = pl.Series(dtype=pl.String)
        if stored and len(intake.spans):
            self._outer = outer_spans(intake.spans, records.related_spans(stored, intake.spans))
        outdated = int(self.reread["outdated_records"].sum())
        related = max(outdated, min(intake.calls.rows, records.call_count(stored))) if stored else 0
        self.count = part_count(intake.calls.load + _MATCHED_LOAD * related)
        keys = Pile(intake.calls.folder, _KEY_COLUMNS)
        if stored and self.count > 1:
            stored.limit_memory()
        for part in range(self.count if stored and outdated else 0):
            assert stored
            keys.add(records.outdated_records(stored, self.reread, part, self.count))
        self._outdated, self.records = (pile.deal(self.count, self._share_of) for pile in (keys, intake.calls))
        self.too_old, self.recent = [0] * self.count, [0] * self.count

    def matched(self, share: int) -> Matched:
        read, outdated = self.records[share].whole(), self._outdated[share].whole()["request_id"]
        if not read["read_no"].is_sorted():
            read = read.sort("read_no")
        recent = read.filter(_is_from(self._pruned_before)) if self._pruned_before else read
        self.too_old[share] = len(read) - len(recent)
        recent = recent.with_columns(has_text=pl.lit(self._stores_text) & _is_from(self._text_pruned_before))
        outer = self._outer
        if len(outer):
            recent = recent.filter(~c("request_id").is_in(outer.implode()).fill_null(False))
            outer = outer.filter(self._share_of(outer.to_frame("request_id").with_columns(started_at=0.0)) == share)
        self.recent[share], fresh = len(recent), recent.drop("read_no")
        if self._stored:
            related = records.related_records(self._stored, fresh, pl.concat([outdated, outer]))
        else:
            related = fresh.clear().with_columns(call_no=pl.lit(None, pl.Int64), is_counted=True)
        return matched(recent, related, self.reread, outer, share)

    def _share_of(self, some: pl.DataFrame) -> pl.Series:
        return share_of(some, self.count)


def identify(intake: Intake, plan: RunPlan, stored: Connection | None) -> Identified:
    """Takes the calls out of `intake`."""
    folder, columns = intake.calls.folder, intake.calls.columns | {"has_text": pl.Boolean()}
    new, copies, revised = Pile(folder, columns), Pile(folder, columns), Pile(folder, {"request_id": pl.String()})
    shares = _Shares(intake, plan, stored)
    is_large, corrected = shares.count > 1, None
    if is_large and shares.reread["outdated_records"].sum():
        corrected = corrected_in(map(shares.matched, range(shares.count)))  # which only whole logs can show
    replaced, moved, hours = [], [], []
    for share in range(shares.count):
        holdings = holdings_of(shares.matched(share), corrected)
        shares.records[share].clear()
        for pile, found in ((new, holdings.new), (copies, holdings.copies), (revised, holdings.revised.to_frame())):
            pile.add(found)
            if is_large:
                pile.spill()
        replaced.append(holdings.replaced)
        moved.append(holdings.moved.cast({"source_file": pl.Categorical}))
        hours += hours_of(holdings.new)
        del holdings, found
    period = usual_period([*_joined(hours), *(_stored_hours(stored) if stored else ())])
    new_calls = max(0, new.rows - sum(map(len, replaced)))
    counts = (new_calls, sum(shares.recent) - new_calls, sum(shares.too_old))
    changes = (pl.concat(replaced), pl.concat(moved), copies, revised)
    return Identified(new, *changes, intake.spans, period, *counts, is_large)


def store_identified(store: Connection, identified: Identified) -> None:
    """To be called before the new calls are stored."""
    calls.drop_calls(store, identified.replaced["call_no"])
    calls.drop_versions(store, identified.replaced["call_no"])
    for moved in identified.moved.iter_slices(_MOVED_AT_A_TIME):
        records.move_calls(store, moved)
        store.free_memory()
    for revised in identified.revised.parts():
        records.drop_copies(store, revised)
    for copies in identified.copies.parts():
        records.add_copies(store, copies.drop("read_no"))
    records.add_spans(store, identified.spans)


def list_former_logs(store: Connection, identified: Identified) -> None:
    """To be called once the new calls are stored."""
    if identified.revised.rows:
        records.list_former_logs(store, FORMER_PATTERN)


def _joined(hours: list[Hour]) -> list[Hour]:
    """One for each hour of the clock."""
    joined: dict[float, Hour] = {}
    for hour in sorted(hours):
        first = joined.get(hour.first_at // 3600, hour._replace(calls=0))
        joined[hour.first_at // 3600] = Hour(first.first_at, max(first.last_at, hour.last_at), first.calls + hour.calls)
    return list(joined.values())


def flag_stray_times(store: Connection) -> None:
    """A time that was stray no longer is once other calls have caught up with it."""
    records.flag_stray_times(store, *usual_period(_stored_hours(store)))


def _stored_hours(stored: Connection) -> list[Hour]:
    return [Hour(*row) for row in records.busy_hours(stored)]


def _reread_logs(intake: Intake, plan: RunPlan, stored: Connection | None) -> list[Reread]:
    found, remapped = [], set(plan.remapped_logs(intake))
    for name, run_id, outdated in records.read_before(stored, intake.resumed_after) if stored else ():
        tally = intake.tallies[name]
        former_name = FORMER_NAME.format(name, run_id) if tally.problem in ("", EMPTY) else None
        found.append(Reread(name, intake.resumed_after[name], former_name, name in remapped, outdated))
    return found


def _is_from(at: float) -> pl.Expr:
    """A call without a time is never too old."""
    return (c("started_at") >= at).fill_null(True)
