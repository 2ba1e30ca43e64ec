"""Findings that the user has chosen to live with."""

from datetime import datetime
from typing import TypedDict, cast

from cachewhy.store.connection import Connection


class Acceptance(TypedDict):
    finding_id: str
    note: str
    accepted_at: datetime
    ends_at: datetime | None
    accepted_usd_per_day: float | None
    has_grown: bool
    is_in_force: bool


def acceptances(stored: Connection) -> dict[str, Acceptance]:
    if not stored.value("select exists (from internal.acceptances)"):  # which spares working out the findings
        return {}
    return {row["finding_id"]: cast(Acceptance, row) for row in stored.records("select * from acceptances")}


def add(store: Connection, finding_id: str, note: str, ends_at: float | None) -> bool:
    """Accept a finding. Returns False if there is no such finding."""
    remove(store, finding_id)
    return bool(
        store.value(
            """insert into internal.acceptances (finding_id, note, accepted_at, ends_at, usd_per_day)
            select finding_id, $note, epoch(now()), $ends_at, saving_usd_per_day
            from findings where finding_id = $id""",
            id=finding_id,
            note=note,
            ends_at=ends_at,
        )
    )


def remove(store: Connection, finding_id: str) -> bool:
    """Take an acceptance back. Returns False if there was none."""
    return bool(store.value("delete from internal.acceptances where finding_id = $id", id=finding_id))


def note_first_paces(store: Connection) -> None:
    """Record the daily cost of findings that were accepted before they had one, so that its doubling can be seen."""
    if store.value("select exists (from internal.acceptances where usd_per_day is null)"):
        store.rows(
            """update internal.acceptances set usd_per_day = saving_usd_per_day from findings
            where usd_per_day is null and findings.finding_id = acceptances.finding_id"""
        )
