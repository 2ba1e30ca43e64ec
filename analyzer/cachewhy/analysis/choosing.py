"""Decides which recurring causes are findings, which fix each gets, and whether it still goes on.

A false alarm costs more trust than a small miss, so each test here errs towards silence.
"""

from collections import defaultdict
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from cachewhy.analysis.changes import LONG_TTL_INSTRUCTIONS, UNMARK_LAST, Change
from cachewhy.analysis.findings import CAUSES

LEAST_EVENTS = 3
LEAST_SAVING_SHARE = 0.03  # of the template's input cost while the cause was active
LARGE_SAVING_USD, LARGE_SAVING_SHARE = 25, 0.005
UNPRICED_LOST_SHARE = 0.1
GUESSED_REQUEST_SHARE = 0.25
SURELY_UNREAD_SHARE = 0.8
SIMPLER_FIX_MARGIN = 1.25
QUIET_REQUESTS, QUIET_GAPS = 10, 5
_HOUR, _DAY = 3600, 86_400
ACTIVE = ("new", "ongoing", "reopened")


class Candidate(NamedTuple):
    """A cause in a template, over the period in which it occurred. See queries/candidates.sql."""

    template_id: str
    cause: str
    events: int
    affected_requests: int
    first_at: float | None
    last_at: float | None
    lost_tokens: int
    is_guessed: bool  # from counts, with no conversation to follow
    is_partial: bool
    requests: int
    prompt_tokens: int
    input_usd: float | None
    unread_share: float | None
    requests_since: int
    achieved_usd: float | None
    template_last_at: float | None
    template_requests_per_second: float | None
    template_lifespan: float | None
    savings: dict[str, float | None]
    example_call_no: int


class Selected(NamedTuple):
    candidate: Candidate
    fix: Change
    saving_usd: float | None

    @property
    def finding_id(self) -> str:
        return "f_" + xxh3_64_hexdigest(f"{self.candidate.template_id} {self.candidate.cause}".encode())[:10]


def select(candidates: list[Candidate]) -> list[Selected]:
    by_template: dict[str, dict[str, Selected]] = defaultdict(dict)
    for candidate in candidates:
        selected = _with_best_fix(candidate)
        if _is_proven(candidate) and _is_worth_fixing(selected):
            by_template[candidate.template_id][candidate.cause] = selected
    for own in by_template.values():
        # Not caching is also an answer to writes that another fault leaves unread. Only the better answer is given.
        rivals = [one for one in own.values() if one.fix not in (UNMARK_LAST, LONG_TTL_INSTRUCTIONS)]
        if (unread := own.get("write_not_reused")) and rivals:
            is_better = all((unread.saving_usd or 0) > (rival.saving_usd or 0) for rival in rivals)
            own.pop("ttl_expired" if is_better else "write_not_reused", None)
    return [selected for own in by_template.values() for selected in own.values()]


def status(candidate: Candidate, before: str | None, has_new_calls: bool) -> str:
    """Resolved once the cause has stayed away for five times its usual gap, counted in requests."""
    usual_gap = candidate.requests / candidate.affected_requests
    if candidate.requests_since >= max(QUIET_REQUESTS, QUIET_GAPS * usual_gap):
        return "resolved"
    if before in ACTIVE:
        return "ongoing" if has_new_calls else before
    return "reopened" if before else "new"


def counted_until(candidate: Candidate, status: str) -> float | None:
    return candidate.template_last_at if status in ACTIVE else candidate.last_at


def pace(candidate: Candidate, status: str) -> float:
    """How much busier than usual the template was, so that a fault's first busy hour is not taken for a whole day."""
    seconds = (counted_until(candidate, status) or 0) - (candidate.first_at or 0)
    if seconds >= _DAY or (candidate.template_lifespan or 0) < _DAY or not candidate.template_requests_per_second:
        return 1
    requests = candidate.requests + (candidate.requests_since if status in ACTIVE else 0)
    return requests / max(seconds, _HOUR) / candidate.template_requests_per_second


def _with_best_fix(candidate: Candidate) -> Selected:
    best, *others = CAUSES[candidate.cause].fixes
    for fix in others:
        saving, to_beat = candidate.savings.get(fix.name), candidate.savings.get(best.name) or 0
        if saving is not None and saving > max(to_beat, SIMPLER_FIX_MARGIN * to_beat):
            best = fix
    return Selected(candidate, best, candidate.savings.get(best.name))


def _is_proven(candidate: Candidate) -> bool:
    if candidate.events < LEAST_EVENTS:
        return False
    if candidate.is_partial and (CAUSES[candidate.cause].rests_on_absence or candidate.is_guessed):
        return False
    if not candidate.is_guessed:
        return True
    if candidate.cause == "write_not_reused":
        return (candidate.unread_share or 0) >= SURELY_UNREAD_SHARE
    return candidate.cause == "ttl_expired" or candidate.events >= GUESSED_REQUEST_SHARE * candidate.requests


def _is_worth_fixing(selected: Selected) -> bool:
    candidate, saving = selected.candidate, selected.saving_usd
    if saving is None or not candidate.input_usd:
        is_free_fix = not selected.fix.lifetime and selected.fix.breakpoints not in ("without_last", "padded")
        return is_free_fix and candidate.lost_tokens >= UNPRICED_LOST_SHARE * candidate.prompt_tokens
    return saving >= (LARGE_SAVING_SHARE if saving >= LARGE_SAVING_USD else LEAST_SAVING_SHARE) * candidate.input_usd
