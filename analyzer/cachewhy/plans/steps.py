"""Splits a plan into the steps that become findings. Steps that pay only together stay together."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from cachewhy.causes import CAUSE_OF_HABIT, HABITS
from cachewhy.causes.cause import Profile
from cachewhy.plans.plan import AS_LOGGED, NOWHERE, Plan
from cachewhy.plans.search import HAIR
from cachewhy.plans.stencil import Stencil
from cachewhy.plans.trials import Trials

SORT, MOVE, PLACE, LIFETIME = "sort", "move", "place", "lifetime"  # the kinds of change, besides the habits
ALONE_SHARE = 0.25  # a change that brings less of its worth before the next is made pays only with that one

_FIELDS = {
    SORT: ("sorts_tools", "sorts_keys"),
    MOVE: ("moved",),
    PLACE: ("places", "passing_blocks", "is_explicit"),
    LIFETIME: ("long_through",),
}
_MARKER_CAUSES = ("breakpoint_misplaced", "no_breakpoint", "lookback_exceeded", "below_minimum", "write_not_reused")


class Step(msgspec.Struct, frozen=True):
    kinds: tuple[str, ...]
    plan: Plan  # with this step and all before it


class Layout(msgspec.Struct, frozen=True):
    """All that was found for a template over one stretch of time. It holds no prompt text."""

    steps: tuple[Step, ...] = ()
    stencil: Stencil = Stencil()
    profile: Profile = Profile()

    @property
    def plan(self) -> Plan:
        return self.steps[-1].plan if self.steps else AS_LOGGED


def encoded_layout(layout: Layout) -> str:
    return msgspec.json.encode(layout).decode()


def decoded_layout(text: str) -> Layout:
    return msgspec.json.decode(text, type=Layout)


def layout_of(plan: Plan, trials: Trials) -> Layout:
    usd, hair = trials.usd, HAIR * trials.usd(plan)
    if plan.long_through is not None and usd(kept := replace(plan, long_through=None)) <= usd(plan) + hair / 2:
        plan = kept
    steps: list[Step] = []
    before, waiting = AS_LOGGED, list[str]()
    for kind, so_far, without in _changes(plan):
        waiting.append(kind)
        gain = usd(before) - usd(so_far)
        if so_far == plan or (gain > hair and gain >= ALONE_SHARE * (usd(without) - usd(plan))):
            steps.append(Step(tuple(waiting), so_far))
            before, waiting = so_far, []
    needs_tools = "fixed-tools" in plan.habits
    return Layout(
        tuple(steps), trials.stencil, trials.profile if needs_tools else replace(trials.profile, all_tools=None)
    )


def causes_cured(step: Step) -> list[str]:
    """The causes that a finding for this step may be named after. The first is for when the calls show none of them."""
    found: list[str] = []
    for kind in step.kinds:
        if kind in CAUSE_OF_HABIT:
            found.append(CAUSE_OF_HABIT[kind])
        elif kind in (SORT, MOVE):
            found.append("prefix_changed")
        elif kind == PLACE:
            found += [*_MARKER_CAUSES, "prefix_changed"]
        elif not found:
            is_shorter = step.plan.long_through == NOWHERE
            found += ["write_not_reused"] * is_shorter + ["ttl_expired", *_MARKER_CAUSES, "prefix_changed"]
    return found


def _changes(plan: Plan) -> Iterator[tuple[str, Plan, Plan]]:
    """Each kind of change in the plan, the plan up to it, and the whole plan without it."""
    last_resorts = [habit for habit in plan.habits if HABITS[habit].is_last_resort]
    so_far = AS_LOGGED
    for kind in (*(habit for habit in plan.habits if habit not in last_resorts), *_FIELDS, *last_resorts):
        if kind in HABITS:
            so_far = replace(so_far, habits=(*so_far.habits, kind))
            yield kind, so_far, replace(plan, habits=tuple(other for other in plan.habits if other != kind))
        elif (without := replace(plan, **{name: getattr(AS_LOGGED, name) for name in _FIELDS[kind]})) != plan:
            so_far = replace(so_far, **{name: getattr(plan, name) for name in _FIELDS[kind]})
            yield kind, so_far, without
