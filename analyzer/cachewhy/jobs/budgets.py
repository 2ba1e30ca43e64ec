"""Checks the stored calls against the user's budgets, and notices sources that have gone quiet."""

import fnmatch
import logging
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from cachewhy.config import Budget
from cachewhy.ingest.sources import without_login
from cachewhy.pipeline.outcome import Check
from cachewhy.store.connection import Connection
from cachewhy.times import duration
from cachewhy.words import spoken, usd

DEFAULT_SILENCE = "20h"  # a nightly run that finds nothing new is past it, and a rerun on the same day is not
_NAMED_FILES = "the files given"


def note_feeds(store: Connection, paths: Sequence[str | Path], logs_with_calls: list[str]) -> dict[str, float]:
    """When each folder, glob or bucket last brought anything. Files named one by one count as one feed."""
    now, last_new = time.time(), dict(store.rows("select * from internal.feeds"))
    busy = _with_holders(logs_with_calls)
    feeds: dict[str, float] = {}
    for feed, place in map(_feed, map(str, paths)):
        is_glob = not set(place).isdisjoint("*?[")
        has_new = place in busy or (is_glob and fnmatch.filter(busy, place.replace(f"**{os.sep}", "*")))
        feeds[feed] = now if has_new else feeds.get(feed) or last_new.get(feed) or now
    for feed, at in feeds.items():
        store.rows("delete from internal.feeds where feed = $feed", feed=feed)
        store.rows("insert into internal.feeds values ($feed, $at)", feed=feed, at=at)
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
    since, period = _period_start(store, budget), f"in the {spoken(duration(budget.period))} up to the newest call"
    hit_ratio, waste = _totals(store, since)
    if (least := budget.min_hit_ratio) is not None:
        if hit_ratio is None:
            _unchecked("min_hit_ratio", f"no call {period} reports cache reads")
        else:
            message = f"The hit ratio is {hit_ratio:.1%} {period}; the budget is at least {least:.1%}."
            yield Check("min_hit_ratio", hit_ratio < least, message)
    if (most := budget.max_waste_usd) is not None:
        if waste is None:
            _unchecked("max_waste_usd", f"no single call {period} has a price and a write count")
        else:
            message = f"Wasted writes cost {usd(waste)} {period}; the budget is at most {usd(most)}."
            yield Check("max_waste_usd", waste > most, message)
    if (most := budget.max_new_finding_usd) is not None:
        worst = _worst_new_finding(store, since)
        message = f"The largest new finding {period} costs {usd(worst)} a day; the budget is at most {usd(most)}."
        yield Check("max_new_finding_usd", worst > most, message)


def _unchecked(budget: str, reason: str) -> None:
    logging.getLogger("cachewhy").warning("The budget %s was not checked: %s.", budget, reason)


def _worst_new_finding(store: Connection, since: float) -> float:
    """One that began earlier counts if it has only now been found, unless this is the first run to find anything."""
    worst = store.value(
        """select max(coalesce(saving_usd_per_day, saving_usd)) from findings
        where status != 'resolved' and coalesce(
            epoch(first_seen_at) >= $since or (
                epoch(last_seen_at) >= $since and status != 'ongoing'
                and (select count(*) > 1 from internal.runs where new_requests > 0)
            ),
            status != 'ongoing'
        )""",
        since=since,
    )
    return float(worst or 0)


def _period_start(store: Connection, budget: Budget) -> float:
    newest = store.value(
        "select coalesce(newest_at, (select max(ended_at) from internal.buckets), 0) from internal.state"
    )
    return float(newest) - duration(budget.period)


def _totals(store: Connection, since: float) -> tuple[float | None, float | None]:
    """From the requests, or from the aggregate exports where there are none."""
    hit_ratio, waste = store.rows(
        """select hit_ratio(read_tokens, prompt_tokens), sum(wasted_write_usd)
        from requests where coalesce(started_at >= to_timestamp($since), true)""",
        since=since,
    )[0]
    if hit_ratio is None:
        in_period = "from usage_buckets where ended_at > to_timestamp($since)"
        hit_ratio = store.value(f"select hit_ratio(read_tokens, prompt_tokens) {in_period}", since=since)
    return hit_ratio, waste
