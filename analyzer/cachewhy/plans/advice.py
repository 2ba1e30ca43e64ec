"""Says in words what a step of a plan changes, and how to make that change in the user's framework."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cachewhy.causes import HABITS
from cachewhy.causes.cause import Evidence
from cachewhy.causes.no_breakpoint import DROPPED_MARKERS
from cachewhy.plans.frameworks import Framework
from cachewhy.plans.plan import COMMON, EVERYWHERE, FIXED, INSTRUCTIONS, NOWHERE, OWN, PREVIOUS_TURN, TURN, Plan
from cachewhy.plans.stencil import Stencil
from cachewhy.plans.steps import LIFETIME, MOVE, PLACE, SORT
from cachewhy.words import counted, spoken

CHECK_ANSWERS = "This changes the prompt, so check the model's answers."
_PLACES = {
    COMMON: "the end of the text that other templates open with too",
    FIXED: "the end of the fixed text",
    INSTRUCTIONS: "the end of the tools and instructions",
    PREVIOUS_TURN: "the previous turn's last block",
    TURN: "the newest message",
}


class Action(NamedTuple):
    """One thing to do."""

    name: str  # as frameworks.toml knows it
    what_if: str  # the nearest change of `cachewhy whatif`
    words: str
    is_habit: bool = False


def actions_of(kinds: Iterable[str], plan: Plan, stencil: Stencil, evidence: Evidence) -> list[Action]:
    found: list[Action] = []
    for kind in kinds:
        if kind in HABITS:
            what_if = kind if kind not in ("fixed-tools", "keep-history", "steady-text") else "stable-prefix"
            found.append(Action(kind, what_if, HABITS[kind].advise(evidence), is_habit=True))
        else:
            found += {SORT: _sorting, MOVE: _moving, PLACE: _placing, LIFETIME: _lifetimes}[kind](
                plan, stencil, evidence
            )
    return found


def counted_actions(name: str, evidence: Evidence) -> list[Action]:
    """For a change that was priced from counts alone, by its name in `cachewhy whatif`."""
    if name == "remove-last-breakpoint":
        words = (
            "Log request bodies to find out: curing a broken prefix saves far more. If the content is new, remove its "
            "marker."
        )
        return [Action("remove-marker", name, words)]
    if name == "middle-breakpoint":
        return [Action("mark-turns", name, f"Keep a second breakpoint on {_PLACES[PREVIOUS_TURN]}.")]
    if name == "mark-each-turn":
        return [Action("mark-turns", name, f"Add a cache breakpoint to {_PLACES[TURN]} on every turn.")]
    if name in ("long-ttl", "short-ttl"):
        return list(_lifetimes(Plan(long_through=EVERYWHERE if name == "long-ttl" else NOWHERE), Stencil(), evidence))
    return actions_of(["keep-history" if name == "stable-prefix" else name], Plan(), Stencil(), evidence)


def worded(actions: list[Action], framework: Framework | None, provider: str | None) -> str:
    """A coding agent's user cannot edit requests, and so gets only settings and habits."""
    own = list(dict.fromkeys(filter(None, (framework.advice(one.name, provider) for one in actions if framework))))
    if framework and not framework.can_edit_requests:
        if own:
            return " ".join(own)
        unknown = f"{framework.name} builds these requests, and we know of no setting of it for this."
        return f"{unknown} For its makers: {_plain(actions)}"
    return _plain(actions) + (f" In {framework.name}: {' '.join(own)}" if framework and own else "")


def _plain(actions: list[Action]) -> str:
    check = [CHECK_ANSWERS] * any(action.name == "move-text" for action in actions)
    return " ".join([*dict.fromkeys(action.words for action in actions if action.words), *check])


def _sorting(plan: Plan, _: Stencil, __: Evidence) -> Iterator[Action]:
    if plan.sorts_tools:
        yield Action("sort-tools", "sort-tools", "Sort the tools by name before every request.")
    if plan.sorts_keys:
        yield Action("sort-tools", "sort-tools", "Serialise the tools with their keys in one fixed order.")


def _moving(plan: Plan, stencil: Stencil, evidence: Evidence) -> Iterator[Action]:
    last = [rank for rank in plan.moved if rank in stencil.goes_last]
    what = "the changing text" if len(plan.moved) == 1 else f"each of the {len(plan.moved)} changing parts"
    own_block = "" if evidence.rules.style == "automatic" else " into a block of its own,"
    if len(last) == len(plan.moved):
        words = f"Move {what} to the very end of the prompt, after the newest message."
    else:
        words = f"Move {what}{own_block} behind the text that outlasts it."
        words += " What changes on every call goes to the very end, after the newest message." * bool(last)
    yield Action("move-text", "stable-prefix", words)


def _placing(plan: Plan, stencil: Stencil, evidence: Evidence) -> Iterator[Action]:
    if evidence.verdict.detail == DROPPED_MARKERS:
        yield Action(
            "", "mark-each-turn", "Check that the gateway passes cache markers on for this model's name or alias."
        )
        return
    places = [place for place in plan.places if place != OWN]
    if not places:
        yield Action("remove-marker", "no-caching", "Remove the cache breakpoints.")
    else:
        only = "" if OWN in plan.places else ". Remove any other"
        listed = [_place(place, plan) for place in places]
        listing = ", and at ".join(listed)
        names = dict.fromkeys(_marking(place, stencil) for place in places)
        is_removal = evidence.verdict.cause in ("hit", "cold_start")
        what_if = (
            "remove-last-breakpoint" if is_removal else "mark-each-turn" if TURN in places else "mark-shared-prefix"
        )
        what_if = "middle-breakpoint" if evidence.verdict.cause == "lookback_exceeded" else what_if
        for name in ["remove-marker"] if is_removal else names:
            yield Action(name, what_if, f"Put a cache breakpoint at {listing}{only}.")
    if plan.is_explicit:
        yield Action(
            "explicit-mode", "remove-last-breakpoint", "Turn the provider's own breakpoint off, with explicit mode."
        )


def _marking(place: int, stencil: Stencil) -> str:
    return "mark-turns" if place >= PREVIOUS_TURN else "mark-shared" if stencil.message_count else "mark-instructions"


def _place(place: int, plan: Plan) -> str:
    if place == TURN and plan.passing_blocks:
        return f"the last block that the next turn repeats ({counted(plan.passing_blocks, 'block')} before the end)"
    return _PLACES.get(place, "the end of the text that several calls share (a tenant's, or a document)")


def _lifetimes(plan: Plan, _: Stencil, evidence: Evidence) -> Iterator[Action]:
    rules = evidence.rules
    if plan.long_through == NOWHERE:
        if plan.places:
            yield Action("short-lifetime", "short-ttl", "Use the default lifetime.")
    elif rules.style == "automatic":
        yield Action(
            "retention", "long-ttl", 'Set prompt_cache_retention to "24h". It is free, but promises no lifetime.'
        )
    elif plan.long_through is not None:
        is_all = plan.long_through == EVERYWHERE
        where = "" if is_all else f" up to {_place(plan.long_through, plan)}, and the default one after it"
        lifetime = spoken(rules.long_lifetime_seconds or 0)
        words = f"Use the lifetime of {lifetime}{where}. The saving is net of its dearer writes."
        words += " Only the Responses API offers it." * (rules.style == "implicit")
        yield Action("long-lifetime", "long-ttl" if is_all else "long-ttl-instructions", words)
