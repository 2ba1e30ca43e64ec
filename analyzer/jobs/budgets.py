"""Checks the stored calls against the user's budgets, and notices sources that have gone quiet."""

import time
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from analyzer.config import Budget
from analyzer.ingest.sources import without_login
from analyzer.store.connection import Connection
from analyzer.times import duration
from analyzer.words import spoken

DEFAULT_SILENCE = "20h"  # a nightly run that finds nothing new is past it, and a rerun on the same day is not
_NAMED_FILES = "the files given"


class Check(NamedTuple):
    subject: str
    is_broken: bool
    message: str
    is_budget: bool = True


def note_feeds(store: Connection, paths: Sequence[str | Path], logs_with_calls: list[str]) -> dict[str, float]:
    """When each folder, glob or bucket last brought anything. Files named one by one count as one feed."""
    now, last_new = time.time(), dict(store.rows("select * from internal.feeds"))
    feeds = {}
    for path in map(str, paths):
        if "://" in path:
            feed = without_login(path).rstrip("/")
        else:
            feed = _NAMED_FILES if path == "-" or Path(path).is_file() else str(Path(path).expanduser().resolve())
        if feed in feeds:
            continue
        has_new = any(feed == _NAMED_FILES or log.startswith(feed) or fnmatch(log, feed) for log in logs_with_calls)
        feeds[feed] = now if has_new else last_new.get(feed, now)
        store.rows("delete from internal.feeds where feed = $feed", feed=feed)
        store.rows("insert into internal.feeds values ($feed, $at)", feed=feed, at=feeds[feed])
    return feeds


def check_budgets(store: Connection, budget: Budget, feeds: dict[str, float]) -> list[Check]:
    checks = []
    for feed, last_new_at in feeds.items():
        quiet = time.time() - last_new_at
        is_quiet = quiet > duration(budget.max_silence or DEFAULT_SILENCE)
        message = f"No new logs in {feed} for {spoken(quiet)}." if is_quiet else f"New logs are arriving in {feed}."
        checks.append(Check(f"silence {feed}", is_quiet, message, is_budget=bool(budget.max_silence)))
    if (budget.min_hit_ratio, budget.max_waste_usd, budget.max_new_finding_usd) == (None, None, None):
        return checks
    since, period = _period_start(store, budget), f"in the {spoken(duration(budget.period))} up to the newest call"
    hit_ratio, waste = _totals(store, since)
    if budget.min_hit_ratio is not None and hit_ratio is not None:
        message = f"The hit ratio is {hit_ratio:.1%} {period}; the budget is at least {budget.min_hit_ratio:.1%}."
        checks.append(Check("min_hit_ratio", hit_ratio < budget.min_hit_ratio, message))
    if budget.max_waste_usd is not None and waste is not None:
        message = f"Wasted writes cost ${waste:,.2f} {period}; the budget is at most ${budget.max_waste_usd:,.2f}."
        checks.append(Check("max_waste_usd", waste > budget.max_waste_usd, message))
    if budget.max_new_finding_usd is not None:
        worst = store.value(
            """select coalesce(max(saving_usd_per_day), 0) from findings where status != 'resolved'
            and (status = 'reopened' or coalesce(first_seen_at >= to_timestamp($since), status = 'new'))""",
            since=since,
        )
        message = (
            f"The largest finding that began {period} costs ${worst:,.2f} a day; "
            f"the budget is at most ${budget.max_new_finding_usd:,.2f}."
        )
        checks.append(Check("max_new_finding_usd", worst > budget.max_new_finding_usd, message))
    return checks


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
