"""Finds the cheapest way to send one template's requests, and of those that cost about the same, the simplest."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import TypeVar

from msgspec.structs import replace

from cachewhy.cache.policies import MOST_MARKERS, has_long_lifetime
from cachewhy.causes import HABITS
from cachewhy.plans.plan import AS_LOGGED, EVERYWHERE, FIXED, INSTRUCTIONS, NOWHERE, OWN, PREVIOUS_TURN, TURN, Plan
from cachewhy.plans.trials import Trials
from cachewhy.prompts.layout import LONG_LIVED

T = TypeVar("T")
HAIR = 0.01  # plans whose costs differ by less than this share are as good as each other
# What a change of behaviour must save, as a share of today's input cost
HABIT_SHARE = 0.025
LAST_RESORT_SHARE = 0.1
MINIMUM_MARGIN = 1.05  # a prefix whose length is an estimate is marked only if it is this far above the minimum
TELLING_SECONDS = 2700  # less traffic cannot show that the long lifetime is not needed
_MOST_SLOT_PLACES, _MOST_SLOTS_TRIED = 3, 12


def best_plan(trials: Trials, markers_only: bool = False) -> Plan:
    return _Search(trials).best(markers_only)


def lasting_places(trials: Trials, plan: Plan) -> list[int]:
    """The ends of the fixed text and of the slots that last, where they differ and are long enough to cache."""
    stencil = trials.stencil
    has_turns = any(verdict.added_blocks for _, verdict in trials.judged)
    ranks = sorted({*stencil.ranks.values()} - {*stencil.per_call}) if has_turns else stencil.shared
    least = MINIMUM_MARGIN * min(request.minimum_tokens for request in trials.requests)
    by_tokens: dict[float, int] = {}
    for place in (FIXED, *ranks[:_MOST_SLOTS_TRIED]):
        by_tokens.setdefault(trials.tokens_at(place, plan), place)
    # One tenant's text can fall into many slots. Those that add the most to the prefix get a place.
    gains = {by_tokens[tokens]: tokens - before for before, tokens in pairwise(by_tokens)}
    chosen = {FIXED, *sorted(gains, key=gains.__getitem__, reverse=True)[:_MOST_SLOT_PLACES]}
    return [place for tokens, place in by_tokens.items() if tokens >= least and place in chosen]


def passing_counts(trials: Trials) -> list[int]:
    """How many blocks at the end of a request usually do not come back. Empty if no messages ever do."""
    counts = Counter(verdict.passing_blocks or 0 for _, verdict in trials.judged if verdict.added_blocks)
    if not counts:
        unmarked = ((request, verdict.shared_blocks or 0) for request, verdict in trials.judged)
        counts = Counter(len(request.ids) - shared for request, shared in unmarked if shared > request.head_blocks)
    return [count for count, calls in counts.most_common(2) if 5 * calls >= counts.total()]


class _Search:
    def __init__(self, trials: Trials) -> None:
        self._trials, self._usd = trials, trials.usd
        self._passing = passing_counts(trials)
        requests, rules = trials.requests, trials.requests[-1].setup.rules
        self._style = rules.style
        self._reach = rules.lookback_blocks
        self._has_long = any(LONG_LIVED in request.marks.values() for request in requests)
        self._may_be_long = has_long_lifetime(requests[-1]) and requests[-1].call.is_timed and self._has_pauses()

    def best(self, markers_only: bool) -> Plan:
        if markers_only:
            return self._with_best_marks(AS_LOGGED)
        trials, logged = self._trials, self._trials.logged_usd
        habits = tuple(self._likely_habits(is_last_resort=False))
        tidy = trials.workshop.toolbox.disorder(trials.requests)
        best = self._with_best_marks(replace(tidy, habits=habits, moved=trials.stencil.movable))
        # What can be applied is worth more than what must be done by hand, so the habits are the first to go.
        for habit in habits:
            best = self._simplified(best, replace(best, habits=_without(best.habits, habit)), HABIT_SHARE * logged)
        best = self._simplified(best, replace(best, sorts_keys=False), HAIR * self._usd(best))
        best = self._simplified(best, replace(best, sorts_tools=False), HAIR * self._usd(best))
        for rank in best.moved:
            best = self._simplified(
                best, replace(best, moved=tuple(r for r in best.moved if r != rank)), HAIR * self._usd(best)
            )
        for habit in self._likely_habits(is_last_resort=True):
            steady = replace(best, habits=(*best.habits, habit))
            enough = self._usd(best) - LAST_RESORT_SHARE * logged
            if self._usd(steady) < enough:
                best = steady  # with the markers that `apply` can set today
            elif self._usd(Plan(habits=(habit,))) < enough:
                best = self._with_best_marks(steady)
        return best

    def _is_cheaper(self, plan: Plan, other: Plan, share: float) -> bool:
        return self._usd(plan) < (1 - share) * self._usd(other)

    def _likely_habits(self, is_last_resort: bool) -> Iterator[str]:
        for name, habit in HABITS.items():
            if habit.is_last_resort == is_last_resort and habit.is_worth_trying(self._trials.judged):
                yield name

    def _simplified(self, plan: Plan, simpler: Plan, margin: float) -> Plan:
        if simpler == plan:
            return plan
        simpler = self._with_best_marks(simpler)
        return simpler if self._usd(simpler) <= self._usd(plan) + margin else plan

    def _with_best_marks(self, plan: Plan) -> Plan:
        """In order of simplicity: the request's own markers, other lifetimes for those, and new markers."""
        best = own = replace(plan, places=(OWN,), passing_blocks=0, is_explicit=False, long_through=None)
        options = [self._with_best_lifetimes(own)] if self._may_be_long or self._has_long else []
        if self._style != "automatic":
            for is_explicit in (False, True)[: 1 + (self._style == "implicit")]:
                start = replace(own, is_explicit=is_explicit, long_through=NOWHERE)
                options += [self._placed(replace(start, passing_blocks=count)) for count in self._passing or [0]]
        for option in options:
            if self._is_cheaper(option, best, HAIR):
                best = option
        return best

    def _placed(self, plan: Plan) -> Plan:
        """Start with a breakpoint in every place, and take away those that do not pay."""
        places = lasting_places(self._trials, plan)
        if self._passing:
            widest = max(verdict.added_blocks or 0 for _, verdict in self._trials.judged)
            is_out_of_reach = plan.is_explicit or (self._reach and widest >= self._reach)
            places += [PREVIOUS_TURN, TURN] if is_out_of_reach else [TURN]
        best = self._with_best_lifetimes(replace(plan, places=tuple(places)))
        most = MOST_MARKERS - (self._style == "implicit" and not plan.is_explicit)
        while best.places:
            fewer = min((replace(best, places=_without(best.places, place)) for place in best.places), key=self._usd)
            fewer = self._with_best_lifetimes(fewer)
            if len(best.places) <= most and self._is_cheaper(best, fewer, HAIR / 2):
                break
            best = fewer
        nothing = replace(best, places=(), long_through=NOWHERE)
        return nothing if self._may_be_long and self._usd(nothing) < self._usd(best) else best

    def _with_best_lifetimes(self, plan: Plan) -> Plan:
        best = replace(
            plan, long_through=None if self._has_long and self._trials.seconds < TELLING_SECONDS else NOWHERE
        )
        if self._may_be_long:
            inner = (INSTRUCTIONS,) if plan.places == (OWN,) else plan.places[:-1]
            for place in (EVERYWHERE, *inner) if self._style == "markers" else (EVERYWHERE,):
                if self._is_cheaper(longer := replace(plan, long_through=place), best, HAIR / 2):
                    best = longer
        return best

    def _has_pauses(self) -> bool:
        """Whether anything may come back after the default lifetime."""
        judged = self._trials.judged
        is_late = any((verdict.idle_seconds or 0) > request.setup.short_seconds for request, verdict in judged)
        return is_late or bool(self._trials.stencil.shared) or self._has_late_turns()

    def _has_late_turns(self) -> bool:
        last_at: dict[int, float] = {}
        for request, verdict in self._trials.judged:
            if request.call.at - last_at.get(verdict.thread_id, request.call.at) > request.setup.short_seconds:
                return True
            last_at[verdict.thread_id] = request.call.at
        return False


def _without(items: tuple[T, ...], item: T) -> tuple[T, ...]:
    return tuple(other for other in items if other != item)
