"""Plans and prices together the templates that open alike, and so can share a cache entry."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cachewhy.cache.model import Outcome
from cachewhy.plans.editor import Editor, Workshop
from cachewhy.plans.fixed_text import common_end
from cachewhy.plans.plan import AS_LOGGED, COMMON, NOWHERE
from cachewhy.plans.pricing import PricedCall, outcomes, usd_of
from cachewhy.plans.search import HAIR, best_plan
from cachewhy.plans.stencil import Stencil
from cachewhy.plans.steps import LIFETIME, PLACE, Layout, Step, layout_of
from cachewhy.plans.trials import LARGE_SAMPLE, Trials
from cachewhy.prompts.pages import Texts


class Order(NamedTuple):
    """What is to be done for one group of a family's calls."""

    sample_calls: int  # search on this many of its first calls. With 0, keep `layout`
    layout: Layout | None  # what an earlier run found


class Change(NamedTuple):
    """What one step does to one call's tokens."""

    call_index: int
    step_no: int
    prompt_tokens: int
    read_tokens: int
    write_tokens: int
    long_write_tokens: int


def plan_family(
    calls: Sequence[PricedCall], orders: Mapping[int, Order], texts: Texts, markers_only: bool = False
) -> dict[int, Layout]:
    by_group: dict[int, list[PricedCall]] = defaultdict(list)
    for one in calls:
        by_group[one.group].append(one)
    layouts, searched = {}, {}
    for group, order in orders.items():
        if order.sample_calls:
            sample = by_group[group][: order.sample_calls]
            searched[group] = trials = Trials(sample, texts, stencil_without_text(sample, order.layout, texts))
            layouts[group] = layout_of(best_plan(trials, markers_only), trials)
        elif order.layout:
            layouts[group] = order.layout
    return layouts | _with_common_breakpoint(calls, layouts, searched, texts)


def changes_of(calls: Iterable[PricedCall], layouts: Mapping[int, Layout], texts: Texts) -> Iterator[Change]:
    """Every template takes its first step in one replay, its second in the next, and so on."""
    planned = {group: layout for group, layout in layouts.items() if layout.steps}
    if not planned:
        return
    calls = list(calls)
    depth = max(len(layout.steps) for layout in planned.values())
    workshops = {group: Workshop(layout.stencil, layout.profile, texts) for group, layout in planned.items()}
    versions = [
        {group: Editor(layout.steps[: number + 1][-1].plan, workshops[group]) for group, layout in planned.items()}
        for number in range(depth)
    ]
    for index, found in enumerate(outcomes(calls, versions)):
        if layout := planned.get(calls[index].group):
            count = len(layout.steps)
            for number in range(count):
                if found[number] != (after := found[number + 1 if number + 1 < count else depth]):
                    yield change_between(index, number, found[number], after)


def change_between(index: int, step_no: int, before: Outcome, after: Outcome) -> Change:
    return Change(
        index,
        step_no,
        after.prompt_tokens - before.prompt_tokens,
        after.read_tokens - before.read_tokens,
        after.write_tokens - before.write_tokens,
        after.long_write_tokens - before.long_write_tokens,
    )


def stencil_without_text(sample: Sequence[PricedCall], earlier: Layout | None, texts: Texts) -> Stencil | None:
    """The stencil of an earlier run, where the text to learn one from is no longer kept."""
    has_text = texts(int.from_bytes(sample[0].call.blocks[-8:], "little")) is not None
    return earlier.stencil if earlier and not has_text else None


def _with_common_breakpoint(
    calls: Sequence[PricedCall], layouts: dict[int, Layout], searched: dict[int, Trials], texts: Texts
) -> dict[int, Layout]:
    """A breakpoint at the end of what they all open with pays only if all have it, so no search of one finds it."""
    marked = {
        group: trials for group, trials in searched.items() if trials.requests[0].setup.rules.style != "automatic"
    }
    if len({trials.calls[0].call.template_id for trials in marked.values()}) < 2:
        return {}
    examples = [trials.requests[0] for trials in marked.values()]
    if not (end := common_end([trials.stencil for trials in marked.values()], examples, texts)):
        return {}
    stencils = {group: replace(trials.stencil, common_end=end) for group, trials in marked.items()}
    options = [{group: layouts[group] for group in marked}]
    for long_through in (None, NOWHERE, COMMON):
        for keeps_places in (True, False):
            options.append({g: _sharing(layouts[g], stencils[g], keeps_places, long_through) for g in marked})
    versions = [
        {g: Editor(one.plan, Workshop(one.stencil, one.profile, texts)) for g, one in (layouts | option).items()}
        for option in options
    ]
    sample, costs = calls[:LARGE_SAMPLE], [0.0] * (len(options) + 1)
    for one, found in zip(sample, outcomes(sample, versions), strict=True):
        costs = [total + usd_of(outcome, one.rates) for total, outcome in zip(costs, found, strict=True)]
    logged, apart, *together = costs
    return options[1 + together.index(min(together))] if min(together) < apart - HAIR * logged else {}


def _sharing(layout: Layout, stencil: Stencil, keeps_places: bool, long_through: int | None) -> Layout:
    """The layout with a breakpoint on the common text, and its other changes to markers, as one last step."""
    plan = layout.plan
    places = (COMMON, *(place for place in plan.places if keeps_places))
    plan = replace(plan, places=places, long_through=plan.long_through if long_through is None else long_through)
    earlier = tuple(step for step in layout.steps if step.plan.keeps_markers)
    kinds = [kind for step in layout.steps[len(earlier) :] for kind in step.kinds if kind not in (PLACE, LIFETIME)]
    kinds += [PLACE] + [LIFETIME] * (plan.long_through != AS_LOGGED.long_through)
    return Layout((*earlier, Step(tuple(kinds), plan)), stencil, layout.profile)
