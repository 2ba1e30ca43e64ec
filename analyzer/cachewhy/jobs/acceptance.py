"""Accepts a finding, so that it leaves alerts and budgets, and takes that back."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta

from cachewhy.errors import ConfigError
from cachewhy.store import acceptances
from cachewhy.store.acceptances import Acceptance
from cachewhy.store.connection import Connection
from cachewhy.store.database import Location, reading, writing
from cachewhy.times import end_time


def accept(db: Location, finding_id: str, note: str, until: str | date | timedelta | None) -> Acceptance:
    if not note.strip():
        raise ConfigError("Say in a note why the finding is accepted, for whoever sees it next.")
    if (ends_at := end_time(until)) is not None and ends_at <= time.time():
        raise ConfigError(f"{until} is in the past. Give a later date, or a length such as 30d.")
    with _changing(db) as store:
        if not acceptances.add(store, finding_id, note.strip(), ends_at):
            raise ConfigError(f"No finding is called {finding_id!r}. `cachewhy report` lists their ids.")
        return acceptances.acceptances(store)[finding_id]


def withdraw(db: Location, finding_id: str) -> None:
    with _changing(db) as store:
        if not acceptances.remove(store, finding_id):
            raise ConfigError(
                f'{finding_id!r} was not accepted. `cachewhy sql "from acceptances"` lists those that were.'
            )


@contextmanager
def _changing(db: Location) -> Iterator[Connection]:
    """A transaction on a database that must already exist."""
    with reading(db):  # raises where there is none, whereas a writer would create it
        pass
    with writing(db) as writer, writer.reading():  # brings an older format up to date
        pass
    with writing(db) as writer, writer.committing() as store:
        yield store
