"""Accepts a finding, so that it leaves alerts and budgets, and takes that back."""

import time
from datetime import date, timedelta

from cachewhy.errors import ConfigError
from cachewhy.store import acceptances
from cachewhy.store.acceptances import Acceptance
from cachewhy.store.database import Location, reading, writing
from cachewhy.times import end_time


def accept(db: Location, finding_id: str, note: str, until: str | date | timedelta | None) -> Acceptance:
    if not note.strip():
        raise ConfigError("Say in a note why the finding is accepted, for whoever sees it next.")
    if (ends_at := end_time(until)) is not None and ends_at <= time.time():
        raise ConfigError(f"{until} is in the past. Give a later date, or a length such as 30d.")
    _bring_up_to_date(db)
    with writing(db) as writer, writer.committing() as store:
        if not acceptances.add(store, finding_id, note.strip(), ends_at):
            raise ConfigError(f"No finding is called {finding_id!r}. `cachewhy report` lists their ids.")
        return acceptances.acceptances(store)[finding_id]


def withdraw(db: Location, finding_id: str) -> None:
    _bring_up_to_date(db)
    with writing(db) as writer, writer.committing() as store:
        if not acceptances.remove(store, finding_id):
            raise ConfigError(
                f'{finding_id!r} was not accepted. `cachewhy sql "from acceptances"` lists those that were.'
            )


def _bring_up_to_date(db: Location) -> None:
    """Raises where there is no database, which a writer would create."""
    with reading(db):
        pass
    with writing(db) as writer, writer.reading():
        pass
