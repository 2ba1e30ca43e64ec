"""Makes a plan of named changes, for one template."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from cachewhy.causes import HABITS
from cachewhy.plans.plan import (
    AS_LOGGED,
    EVERYWHERE,
    FIXED,
    INSTRUCTIONS,
    NOWHERE,
    OWN,
    OWN_BUT_LAST,
    PREVIOUS_TURN,
    TURN,
    Plan,
)
from cachewhy.plans.search import lasting_places, passing_counts
from cachewhy.plans.trials import Trials

# The changes that are the same for every template
_PLAIN: dict[str, dict[str, Any]] = {
    "long-ttl": {"long_through": EVERYWHERE},
    "long-ttl-instructions": {"long_through": INSTRUCTIONS},
    "short-ttl": {"long_through": NOWHERE},
    "middle-breakpoint": {"places": (OWN, PREVIOUS_TURN)},
    "remove-last-breakpoint": {"places": (OWN_BUT_LAST,)},
    "no-caching": {"places": (), "is_explicit": True},
}


def plan_for(names: Iterable[str], trials: Callable[[], Trials]) -> Plan:
    """`trials` is called only for a change that depends on the template."""
    plan = AS_LOGGED
    for name in names:
        if name in HABITS:
            plan = replace(plan, habits=(*plan.habits, name))
        elif name in _PLAIN:
            plan = replace(plan, **_PLAIN[name])
        elif name == "sort-tools":
            plan = _sorted(plan, trials())
        elif name.startswith("stable-prefix"):
            plan = _stable(plan, trials())
            plan = replace(plan, long_through=EVERYWHERE) if name.endswith("long-ttl") else plan
        else:
            plan = _marked(plan, trials(), marks_turns=name == "mark-each-turn")
    return plan


def _sorted(plan: Plan, trials: Trials) -> Plan:
    disorder = trials.workshop.toolbox.disorder(trials.requests)
    return replace(plan, sorts_tools=disorder.sorts_tools, sorts_keys=disorder.sorts_keys)


def _stable(plan: Plan, trials: Trials) -> Plan:
    """All that keeps a prefix from changing, as far as the template needs it."""
    if not any(verdict.cause == "prefix_changed" for _, verdict in trials.judged):
        return plan
    stencil = trials.stencil
    fleeting = {*stencil.ranks.values()} - {*stencil.shared} if not stencil.message_count else set()
    options = [
        replace(_sorted(plan, trials), moved=tuple(sorted({*stencil.movable, *more}))) for more in ((), fleeting)
    ]
    best = min(options, key=trials.usd)
    for habit in ("fixed-tools", "same-head", "keep-history"):
        if HABITS[habit].is_worth_trying(trials.judged):
            best = min(best, replace(best, habits=(*best.habits, habit)), key=trials.usd)
    return best


def _marked(plan: Plan, trials: Trials, marks_turns: bool) -> Plan:
    passing = passing_counts(trials)
    turn = (TURN,) if marks_turns and passing else ()
    options = [
        replace(plan, places=(place, *turn), passing_blocks=passing[0] if turn else 0)
        for place in lasting_places(trials, plan) or [FIXED]
    ]
    return min(options, key=trials.usd)
