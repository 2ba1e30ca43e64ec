"""Says in words what a step of a plan changes, and how to make that change in the user's framework."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cachewhy.calls import TOP_LEVEL_MARKER
from cachewhy.causes import HABITS
from cachewhy.causes.cause import Evidence
from cachewhy.causes.no_breakpoint import DROPPED_MARKERS
from cachewhy.plans.frameworks import Framework
from cachewhy.plans.plan import COMMON, EVERYWHERE, FIXED, INSTRUCTIONS, NOWHERE, OWN, PREVIOUS_TURN, TURN, Plan
from cachewhy.plans.stencil import Stencil
from cachewhy.plans.steps import LIFETIME, MOVE, PLACE, SORT
from cachewhy.prompts.layout import FORM_MASK, SYSTEM_STRING, block_traits, has_markers
from cachewhy.words import counted, spoken

CHECK_ANSWERS = "This changes the prompt, so check the model's answers."
_STABILISING_HABITS = ("fixed-tools", "same-head", "keep-history", "steady-text")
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


class Shape(NamedTuple):
    """What about a request decides how a change can be made in it."""

    has_markers: bool = False
    has_top_level_marker: bool = False
    has_instructions_field: bool = False  # of the Responses API, which can hold no breakpoint


def shape_of(dialect: str, layout: bytes, flags: int) -> Shape:
    has_string = any(traits & FORM_MASK == SYSTEM_STRING for traits in block_traits(layout))
    return Shape(has_markers(layout), bool(flags & TOP_LEVEL_MARKER), has_string and dialect == "responses")


def actions_of(kinds: Iterable[str], plan: Plan, stencil: Stencil, evidence: Evidence, shape: Shape) -> list[Action]:
    found: list[Action] = []
    for kind in kinds:
        if kind == SORT:
            found += _sorting(plan)
        elif kind == MOVE:
            found.append(_moving(plan, stencil, evidence, shape))
        elif kind == PLACE:
            found += _placing(plan, stencil, evidence, shape)
        elif kind == LIFETIME:
            found += _lifetimes(plan, stencil, evidence)
        else:
            what_if = "stable-prefix" if kind in _STABILISING_HABITS else kind
            found.append(Action(kind, what_if, HABITS[kind].advise(evidence), is_habit=True))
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
    if name == "stable-prefix":
        name = "fixed-tools" if evidence.verdict.detail == "tools_changed" else "keep-history"
    return actions_of([name], Plan(), Stencil(), evidence, Shape())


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


def _sorting(plan: Plan) -> Iterator[Action]:
    if plan.sorts_tools:
        yield Action("sort-tools", "sort-tools", "Sort the tools by name before every request.")
    if plan.sorts_keys:
        yield Action("sort-tools", "sort-tools", "Serialise the tools with their keys in one fixed order.")


def _moving(plan: Plan, stencil: Stencil, evidence: Evidence, shape: Shape) -> Action:
    last = [rank for rank in plan.moved if rank in stencil.goes_last]
    what = "the changing text" if len(plan.moved) == 1 else "each changing part"
    keeps_markers = shape.has_markers and OWN in plan.places and evidence.rules.style != "automatic"
    if len(last) == len(plan.moved):
        words = f"Move {what} to the very end of the prompt, after the newest message"
        words += " and its breakpoint." if keeps_markers and not shape.has_top_level_marker else "."
    else:
        words = f"Move {what} behind the text that outlasts it"
        words += ", with the breakpoint between them." if keeps_markers and not shape.has_top_level_marker else "."
        if last:
            words += " What changes on every call goes to the very end, after the newest message."
    if last and keeps_markers and shape.has_top_level_marker:
        words += " The top-level cache_control would then mark it, so mark the newest message instead."
    return Action("move-text", "stable-prefix", words)


def _placing(plan: Plan, stencil: Stencil, evidence: Evidence, shape: Shape) -> Iterator[Action]:
    if evidence.verdict.detail == DROPPED_MARKERS:
        words = "Check that the gateway passes cache markers on for this model's name or alias."
        yield Action("", "mark-each-turn", words)
        return
    if places := [place for place in plan.places if place != OWN]:
        is_removal = evidence.verdict.cause in ("hit", "cold_start")  # nothing missed, so a write was never read
        if is_removal:
            what_if = "remove-last-breakpoint"
        elif evidence.verdict.cause == "lookback_exceeded":
            what_if = "middle-breakpoint"
        else:
            what_if = "mark-each-turn" if TURN in places else "mark-shared-prefix"
        names = ["remove-marker"] if is_removal else dict.fromkeys(_marking(place, stencil) for place in places)
        words = _placing_words(places, plan, stencil, evidence, shape)
        yield from (Action(name, what_if, words) for name in names)
    elif shape.has_markers and not plan.places:
        yield Action("remove-marker", "no-caching", "Remove the cache breakpoints.")
    if plan.is_explicit:
        words = 'Turn the provider\'s own breakpoint off: set prompt_cache_options.mode to "explicit".'
        yield Action("explicit-mode", "remove-last-breakpoint", words)


def _placing_words(places: list[int], plan: Plan, stencil: Stencil, evidence: Evidence, shape: Shape) -> str:
    listing = ", and at ".join(dict.fromkeys(_place(place, plan, stencil) for place in places))
    words = f"Put a cache breakpoint at {listing}."
    if min(places) < INSTRUCTIONS and evidence.verdict.char_offset and evidence.verdict.cause == "prefix_changed":
        words += " Where that is inside a block of text, split the block in two."
    if shape.has_markers and OWN not in plan.places:
        words += " Remove any other" + (", and the top-level cache_control." if shape.has_top_level_marker else ".")
    if shape.has_instructions_field and min(places) <= INSTRUCTIONS and not stencil.message_count:
        words += " The instructions field cannot hold one, so open the input with its text, as a developer message."
    return words


def _marking(place: int, stencil: Stencil) -> str:
    return "mark-turns" if place >= PREVIOUS_TURN else "mark-shared" if stencil.message_count else "mark-instructions"


def _place(place: int, plan: Plan, stencil: Stencil) -> str:
    if place == TURN and plan.passing_blocks:
        return f"the last block that the next turn repeats ({counted(plan.passing_blocks, 'block')} before the end)"
    if place in _PLACES:
        return _PLACES[place]
    if place in stencil.shared:
        return "the end of each part that recurs in some calls, such as a tenant's text or a document"
    return "the end of the text that stays the same within a conversation"


def _lifetimes(plan: Plan, stencil: Stencil, evidence: Evidence) -> Iterator[Action]:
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
        where = "" if is_all else f" up to {_place(plan.long_through, plan, stencil)}, and the default one after it"
        lifetime = spoken(rules.long_lifetime_seconds or 0)
        words = f"Use the lifetime of {lifetime}{where}. The saving is net of its dearer writes."
        words += " Only the Responses API offers it." * (rules.style == "implicit")
        yield Action("long-lifetime", "long-ttl" if is_all else "long-ttl-instructions", words)
