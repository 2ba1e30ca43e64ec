"""Says why a period cost more or less than the one of equal length before it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from cachewhy.analysis.drivers import split
from cachewhy.errors import ConfigError
from cachewhy.store import comparison, figures
from cachewhy.store.comparison import Extent, Spent, Version
from cachewhy.store.connection import Connection
from cachewhy.store.selection import Selection, grouping, narrow
from cachewhy.words import moment, number, percent, usd
from cachewhy.workers import collector_paused

_DAY = 86_400
_JUST_AFTER = 0.001  # a period leaves its end out, and the newest call must be in it
_UNCOVERED_SHARE = 0.1  # of a period, past which a gap in the logs is pointed out
_SWITCH_SHARE = 0.01
_NOISE_USD = 1e-9  # above the error of a large float sum, and below the price of any token
_SAME_RATIO = 0.01
# The drivers that a new version can explain, by what changed in it.
_MOVED_BY_AN_EDIT = ("caching", "prompt_size", "output_size")
_MOVED_BY: dict[str | None, tuple[str, ...]] = {"model": (*_MOVED_BY_AN_EDIT, "model"), "markers": ("caching",)}


class DriverChange(NamedTuple):
    """One driver's part in the change of one template's spend."""

    group: str | None  # the value of `by`
    template_id: str | None  # None for aggregate exports
    template: str  # its name, or an export's provider
    driver: str
    change_usd: float
    reason: str | None
    finding_id: str | None
    version: int | None
    is_estimate: bool


@dataclass
class Comparison:
    earlier_at: datetime
    since: datetime
    until: datetime
    earlier_usd: float
    later_usd: float
    grouped_by: str
    changes: list[DriverChange]  # the largest first
    notes: list[str]


class _Events(NamedTuple):
    """What happened to each template, as far as it can explain a driver."""

    names: dict[str, str]
    findings: tuple[dict[str, tuple[str, str]], ...]  # in the earlier period, and in the later
    versions: dict[str, Version]


def compare_periods(stored: Connection, selection: Selection, by: str | None) -> Comparison:
    """Compares the selected period with the one before. By default it is the 24 hours up to the newest call."""
    grouped = grouping(by)
    extent, (first, since, until) = _periods(stored, selection)
    findings = []
    for start, end in ((first, since), (since, until)):
        narrow(stored, selection._replace(since=start, until=end))
        findings.append(comparison.dearest_findings(stored))
    narrow(stored, selection._replace(since=first, until=until))
    rows = comparison.spent(stored, (first, since, until), grouped, extent.from_exports)
    unpriced = comparison.unpriced(stored, first, until, extent.from_exports)
    if not rows:
        advice = "Add a price or an alias in cachewhy.toml." if unpriced else "Check --since, --until and the filters."
        raise ConfigError(f"No call with a price lies between {_moment(first)} and {_moment(until)}. {advice}")
    events = _Events(comparison.template_names(stored), tuple(findings), comparison.newest_versions(stored))
    subjects = defaultdict(list)
    for row in rows:
        subjects[row.group, row.subject].append(row)
    with collector_paused():
        changes = [change for own in subjects.values() for change in _changes(own, events)]
    changes.sort(key=lambda change: -abs(change.change_usd))
    earlier_usd, later_usd = (sum(sum(row.usd) for row in rows if row.is_later == later) for later in (False, True))
    notes = list(_notes(stored, extent, (first, since, until), unpriced, changes))
    return Comparison(_at(first), _at(since), _at(until), earlier_usd, later_usd, grouped.title, changes, notes)


def _periods(stored: Connection, selection: Selection) -> tuple[Extent, tuple[float, float, float]]:
    """The source to compare, and the periods' bounds. Usage exports are taken only if they cover far more of them."""
    options = []
    for extent in comparison.extents(stored):
        until = selection.until or extent.last_at + _JUST_AFTER * (not extent.from_exports)
        since = selection.since or until - _DAY
        if since < until:
            options.append((extent, (2 * since - until, since, until)))
    if not options:
        raise ConfigError("No stored call has a time in or after that period. Check --since, and the log's timestamps.")

    def covered_share(option: tuple[Extent, tuple[float, float, float]]) -> float:
        extent, (first, _, until) = option
        share = (min(extent.last_at, until) - max(extent.first_at, first)) / (until - first)
        return share if extent.from_exports else share + 0.5

    return max(options, key=covered_share)


def _changes(rows: list[Spent], events: _Events) -> Iterator[DriverChange]:
    earlier, later = ([row for row in rows if row.is_later == is_later] for is_later in (False, True))
    found, (group, template_id, subject, *_) = split(earlier, later), rows[0]
    about = (group, template_id, events.names.get(subject, subject))
    for driver, amount in found.change_usd.items():
        if abs(amount) <= _NOISE_USD:
            yield DriverChange(*about, driver, 0.0, None, None, None, False)
            continue
        reasons, finding_id, version_no = [_reason(driver, earlier, later)], None, None
        if driver == "caching" and (finding := events.findings[amount > 0].get(subject)):
            finding_id, cause = finding
            reasons.append(f"finding {finding_id} ({cause})")
        if (version := events.versions.get(subject)) and driver in _MOVED_BY.get(version.change, _MOVED_BY_AN_EDIT):
            version_no = version.number
            reasons.append(f"version {version_no} since {_moment(version.started_at)}{_edit(version)}")
        is_estimate = found.is_estimate and driver in ("caching", "prompt_size")
        yield DriverChange(*about, driver, amount, "; ".join(reasons), finding_id, version_no, is_estimate)


def _edit(version: Version) -> str:
    if version.path:
        return f", edited at {version.path}"
    return f", when the {version.change} changed" if version.change else ""


def _reason(driver: str, earlier: list[Spent], later: list[Spent]) -> str:
    both = (earlier, later)
    has_requests = all(row.requests for row in (*earlier, *later))
    prompts = [sum(sum(row.tokens[:-1]) for row in rows) for rows in both]
    calls = [sum(row.requests or 0 for row in rows) for rows in both]
    if driver == "volume":
        before, after = calls if has_requests else prompts
        return f"{number(before)} to {number(after)} {'calls' if has_requests else 'input tokens'}"
    if driver == "caching":
        return _avoidable(earlier, later)
    if driver == "model":
        return _switch(earlier, later)
    if driver == "price":
        return "another price, tier or billed cost for the same model"
    tokens = prompts if driver == "prompt_size" else [sum(row.tokens[-1] for row in rows) for rows in both]
    units, unit = (calls, "a call") if has_requests else ([count / 1000 for count in prompts], "per 1,000 of input")
    was, now = (number(count / per if per else None) for count, per in zip(tokens, units, strict=True))
    is_same_model = {row.model for row in earlier} & {row.model for row in later}
    doubt = "" if is_same_model else ", as counted by different models"
    return f"{was} to {now} {'input' if driver == 'prompt_size' else 'output'} tokens {unit}{doubt}"


def _avoidable(earlier: list[Spent], later: list[Spent]) -> str:
    """The reason for the `caching` driver. It can move with no change in the hit ratio, as when traffic grows."""
    before, after = _hit_ratio(earlier), _hit_ratio(later)
    was, now = (usd(sum(row.avoidable_usd for row in rows)) for rows in (earlier, later))
    if before is None or after is None:
        return f"avoidable spend {was} to {now}, as its traffic {'began' if before is None else 'ended'}"
    if abs(after - before) < _SAME_RATIO and was != now:
        return f"avoidable spend {was} to {now}, with the hit ratio still at {percent(after)}"
    return f"hit ratio {percent(before)} to {percent(after)}"


def _hit_ratio(rows: list[Spent]) -> float | None:
    prompt = sum(sum(row.tokens[:-1]) for row in rows)
    return sum(row.tokens[-2] for row in rows) / prompt if prompt else None


def _switch(earlier: list[Spent], later: list[Spent]) -> str:
    gains: defaultdict[str | None, float] = defaultdict(float)
    for sign, rows in ((-1, earlier), (1, later)):
        total = sum(sum(row.tokens) for row in rows) or 1
        for row in rows:
            gains[row.model] += sign * sum(row.tokens) / total
    old, new = min(gains, key=gains.__getitem__), max(gains, key=gains.__getitem__)
    if gains[new] < _SWITCH_SHARE:
        return "another mix of the same models"
    return f"{percent(gains[new])} of tokens moved from {old} to {new}"


def _notes(
    stored: Connection, extent: Extent, bounds: tuple[float, float, float], unpriced: int, changes: list[DriverChange]
) -> Iterator[str]:
    first, since, until = bounds
    slack = _UNCOVERED_SHARE * (until - since)
    if extent.first_at > first + slack:
        yield f"What is stored begins only at {_moment(extent.first_at)}, so some of the volume may be missing logs."
    if extent.last_at < until - slack:
        yield f"What is stored ends at {_moment(extent.last_at)}, so some of the volume may be missing logs."
    if extent.from_exports:
        yield "From usage exports, whose rows count where they begin. Without request counts, volume is input tokens."
    if any(change.is_estimate for change in changes):
        yield "Where the logs cannot show what was avoidable, caching is an estimate from the tokens no longer read."
    if unpriced:
        yield f"Left out, as they have no known price: {unpriced:,} {'rows' if extent.from_exports else 'calls'}."
    if not extent.from_exports and (untimed := figures.left_out(stored).untimed_calls):
        yield f"Left out, as they have no time: {untimed:,} calls."


def _at(seconds: float) -> datetime:
    return datetime.fromtimestamp(max(0, seconds), UTC)


def _moment(seconds: float) -> str:
    return moment(_at(seconds))
