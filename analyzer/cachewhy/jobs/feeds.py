"""Notices feeds that have gone quiet. A feed is a folder, glob or bucket that runs are given."""

import fnmatch
import os
import time
from collections.abc import Sequence
from pathlib import Path

from cachewhy.config import Budget
from cachewhy.ingest.remote import without_login
from cachewhy.pipeline.outcome import Check
from cachewhy.store import runs
from cachewhy.store.connection import Connection
from cachewhy.times import duration
from cachewhy.words import spoken

DEFAULT_SILENCE = "20h"  # a nightly run that finds nothing new is past it, and a rerun on the same day is not
_NAMED_FILES = "the files given"


def note_feeds(store: Connection, paths: Sequence[str | Path], logs_with_calls: list[str]) -> dict[str, float]:
    """When each folder, glob or bucket last brought anything. Files named one by one count as one feed."""
    now, last_new = time.time(), runs.feeds(store)
    busy = _with_holders(logs_with_calls)
    feeds: dict[str, float] = {}
    for feed, place in map(_feed, map(str, paths)):
        is_glob = not set(place).isdisjoint("*?[")
        has_new = place in busy or (is_glob and fnmatch.filter(busy, place.replace(f"**{os.sep}", "*")))
        feeds[feed] = now if has_new else feeds.get(feed) or last_new.get(feed) or now
    runs.set_feeds(store, feeds)
    return feeds


def check_feeds(feeds: dict[str, float], budget: Budget) -> list[Check]:
    """One check for each feed. Silence is always worth an alert, but breaks a budget only if the user set one."""
    checks = []
    for feed, last_new_at in feeds.items():
        quiet = time.time() - last_new_at
        is_quiet = quiet > duration(budget.max_silence or DEFAULT_SILENCE)
        message = f"No new logs in {feed} for {spoken(quiet)}." if is_quiet else f"New logs are arriving in {feed}."
        checks.append(Check(f"silence {feed}", is_quiet, message, is_budget=bool(budget.max_silence)))
    return checks


def _feed(given: str) -> tuple[str, str]:
    """The name of the feed that a path belongs to, and the prefix or glob that the names of its logs have."""
    if "://" in given:
        return (without_login(given).rstrip("/"),) * 2
    path = Path(given).expanduser()
    if given == "-" or path.is_fifo():
        return _NAMED_FILES, "stdin-*"
    place = os.fsencode(path.resolve()).decode(errors="replace")
    return _NAMED_FILES if path.is_file() else place, place


def _with_holders(logs: list[str]) -> set[str]:
    """The logs, and every folder and archive that holds one."""
    places: set[str] = set()
    for place in logs:
        while place and place not in places:
            places.add(place)
            place = place[: max(0, *map(place.rfind, "/\\!"))]
    return places
