"""Checks the stored calls against the user's budgets. A budget that the logs cannot answer counts as broken."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from cachewhy.config import Budget
from cachewhy.pipeline.outcome import Check
from cachewhy.store.budgets import Spending, has_strays, spending
from cachewhy.store.connection import Connection
from cachewhy.times import duration
from cachewhy.words import moment, percent, spoken, usd

_LEAST_SHARE = 0.5  # of a period's input tokens, for a budget to be judged on them
_MANY_REJECTS = 100


def check_budgets(store: Connection, budget: Budget) -> list[Check]:
    limits: dict[Callable[[Spending, float, str], Check], float | None] = {
        _hit_ratio: budget.min_hit_ratio,
        _waste: budget.max_waste_usd,
        _new_finding: budget.max_new_finding_usd,
    }
    if all(limit is None for limit in limits.values()):
        return []
    seconds = duration(budget.period)
    found, period = spending(store, seconds), f"in the {spoken(seconds)} up to the newest call"
    doubts = list(_periods_if_a_clock_is_wrong(store, seconds))
    checks = []
    for check_of, limit in limits.items():
        if limit is not None:
            check = _unless_outdated(check_of(found, limit, period), found)
            checks.append(_unless_in_doubt(check, [check_of(other, limit, words) for other, words in doubts]))
    return checks


def ends_if_a_clock_is_wrong(store: Connection, period_seconds: float) -> list[float]:
    """The times at which the traffic really ends, if its newest calls have a wrong clock. Usually there is none."""
    # These load Polars, which most runs without new logs do not need.
    from cachewhy.analysis.strays import Hour, earlier_ends
    from cachewhy.store.records import busy_hours

    return earlier_ends([Hour(*row) for row in busy_hours(store)], period_seconds)


def _periods_if_a_clock_is_wrong(store: Connection, seconds: float) -> Iterator[tuple[Spending, str]]:
    """The other sets of calls that may really be the newest period, each with the words for it."""
    for end in ends_if_a_clock_is_wrong(store, seconds):
        until = moment(datetime.fromtimestamp(end, UTC))
        words = f"in the {spoken(seconds)} up to {until} (later calls are few or dated in the future)"
        yield spending(store, seconds, until=end), words
    if has_strays(store):
        yield spending(store, seconds, with_strays=True), "in the period and the calls with a stray time together"


def _unless_in_doubt(check: Check, others: list[Check]) -> Check:
    """A budget holds only if it does whichever times are right."""
    broken = next((other for other in others if other.is_broken), None)
    if check.is_broken or not broken:
        return check
    doubt = "It holds up to the newest call, but a wrong clock may have moved that period."
    return Check(check.subject, True, f"{broken.message} {doubt}", is_checked=False)


def _unless_outdated(check: Check, found: Spending) -> Check:
    """The period ends with the newest call that could be read, so it would pass on the days before a logger broke."""
    if check.is_broken or not found.newest_rejects or found.newest_rejects < min(_MANY_REJECTS, found.calls / 2):
        return check
    reason = f"the newest logs end in {found.newest_rejects:,} records that could not be used. See the `rejects` view"
    return _unchecked(check.subject, reason)


def _hit_ratio(found: Spending, least: float, period: str) -> Check:
    name = "min_hit_ratio"
    if found.share_with_reads < _LEAST_SHARE:
        return _unchecked(name, f"{_part(found.share_with_reads)} {period} has a count of cache reads")
    if found.hit_ratio is None:
        return Check(name, False, f"Every call {period} belongs to an accepted finding.")
    message = f"The hit ratio is {found.hit_ratio:.1%} {period}; the budget is at least {least:.1%}."
    return Check(name, found.hit_ratio < least, message)


def _waste(found: Spending, most: float, period: str) -> Check:
    name, wasted = "max_waste_usd", found.wasted_usd or 0
    if wasted <= most and (found.unpriced_writers or found.share_with_waste < _LEAST_SHARE):
        lack = f"{_part(found.share_with_waste)} {period} is of single calls with a price and cache counts"
        return _unchecked(name, lack)
    return Check(name, wasted > most, f"Wasted writes cost {usd(wasted)} {period}; the budget is at most {usd(most)}.")


def _new_finding(found: Spending, most: float, period: str) -> Check:
    name, worst = "max_new_finding_usd", found.worst_new_finding_usd or 0
    if worst <= most and (reason := _why_findings_may_cost_more(found, most, period)):
        return _unchecked(name, reason)
    message = f"The largest new finding {period} costs {usd(worst)} a day; the budget is at most {usd(most)}."
    return Check(name, worst > most, message)


def _why_findings_may_cost_more(found: Spending, most: float, period: str) -> str | None:
    if found.unpriced_findings:
        return "a new finding is on a model with no price. Add one in cachewhy.toml"
    if found.undated_findings:
        return "a new finding's calls have no times, so it has no cost per day. Try --field timestamp=NAME"
    if found.share_judged < _LEAST_SHARE:
        return f"{_part(found.share_judged)} {period} is of single calls with a price, a usual time and a known cause"
    if (projected := found.projected_finding_usd or 0) > most:
        pace = f"at its pace so far it would cost {usd(projected)} a day; the budget is at most {usd(most)}"
        return f"a new finding {period} has too little traffic for a daily cost, but {pace}"
    return None


def _part(share: float) -> str:
    return f"only {percent(share)} of the input" if share else "none of the input"


def _unchecked(budget: str, reason: str) -> Check:
    return Check(budget, True, f"{budget} cannot be checked: {reason}.", is_checked=False)
