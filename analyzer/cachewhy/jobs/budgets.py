"""Checks the stored calls against the user's budgets, and notices sources that have gone quiet."""

import fnmatch
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from cachewhy.config import Budget
from cachewhy.ingest.sources import without_login
from cachewhy.pipeline.outcome import Check
from cachewhy.store import runs
from cachewhy.store.budgets import Spending, spending
from cachewhy.store.connection import Connection
from cachewhy.times import duration
from cachewhy.words import percent, spoken, usd

DEFAULT_SILENCE = "20h"  # a nightly run that finds nothing new is past it, and a rerun on the same day is not
_LEAST_SHARE = 0.5  # of a period's input tokens, for a budget to be judged on them
_MANY_REJECTS = 100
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


def check_budgets(store: Connection, budget: Budget, feeds: dict[str, float]) -> list[Check]:
    checks = []
    for feed, last_new_at in feeds.items():
        quiet = time.time() - last_new_at
        is_quiet = quiet > duration(budget.max_silence or DEFAULT_SILENCE)
        message = f"No new logs in {feed} for {spoken(quiet)}." if is_quiet else f"New logs are arriving in {feed}."
        checks.append(Check(f"silence {feed}", is_quiet, message, is_budget=bool(budget.max_silence)))
    return [*checks, *_limits(store, budget)]


def _feed(given: str) -> tuple[str, str]:
    """A path's feed, and what the names of its logs begin with or match."""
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


def _limits(store: Connection, budget: Budget) -> Iterator[Check]:
    if (budget.min_hit_ratio, budget.max_waste_usd, budget.max_new_finding_usd) == (None, None, None):
        return
    seconds = duration(budget.period)
    found, period = spending(store, seconds), f"in the {spoken(seconds)} up to the newest call"
    limits = (
        (_hit_ratio, budget.min_hit_ratio),
        (_waste, budget.max_waste_usd),
        (_new_finding, budget.max_new_finding_usd),
    )
    for check_of, limit in limits:
        if limit is not None:
            yield _unless_outdated(check_of(found, limit, period), found)


def _unless_outdated(check: Check, found: Spending) -> Check:
    """The period ends with the newest call that could be read, so it would pass on the days before a logger broke."""
    if check.is_broken or not found.newest_rejects or found.newest_rejects < min(_MANY_REJECTS, found.calls / 2):
        return check
    reason = f"the newest logs end in {found.newest_rejects:,} records that could not be used. See the `rejects` view"
    return Check(check.subject, True, f"{check.subject} cannot be checked: {reason}.", is_checked=False)


def _hit_ratio(found: Spending, least: float, period: str) -> Check:
    if found.share_with_reads < _LEAST_SHARE:
        return _unchecked("min_hit_ratio", found.share_with_reads, f"{period} has a count of cache reads")
    if found.hit_ratio is None:
        return Check("min_hit_ratio", False, f"Every call {period} belongs to an accepted finding.")
    message = f"The hit ratio is {found.hit_ratio:.1%} {period}; the budget is at least {least:.1%}."
    return Check("min_hit_ratio", found.hit_ratio < least, message)


def _waste(found: Spending, most: float, period: str) -> Check:
    is_broken = (found.wasted_usd or 0) > most
    if not is_broken and (found.unpriced_writers or found.share_with_waste < _LEAST_SHARE):
        lack = f"{period} is of single calls with a price and cache counts"
        return _unchecked("max_waste_usd", found.share_with_waste, lack)
    message = f"Wasted writes cost {usd(found.wasted_usd or 0)} {period}; the budget is at most {usd(most)}."
    return Check("max_waste_usd", is_broken, message)


def _new_finding(found: Spending, most: float, period: str) -> Check:
    worst = found.worst_new_finding_usd or 0
    if worst <= most and found.unpriced_findings:
        reason = "a new finding is on a model with no price. Add one in cachewhy.toml"
        return Check("max_new_finding_usd", True, f"max_new_finding_usd cannot be checked: {reason}.", is_checked=False)
    if worst <= most and found.share_judged < _LEAST_SHARE:
        lack = f"{period} is of single calls with a price and a known cause"
        return _unchecked("max_new_finding_usd", found.share_judged, lack)
    message = f"The largest new finding {period} costs {usd(worst)} a day; the budget is at most {usd(most)}."
    return Check("max_new_finding_usd", worst > most, message)


def _unchecked(budget: str, share: float, lack: str) -> Check:
    part = f"only {percent(share)}" if share else "none"
    return Check(budget, True, f"{budget} cannot be checked: {part} of the input {lack}.", is_checked=False)
