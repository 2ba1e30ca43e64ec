"""Turns logged requests into those that a plan would have sent."""

from itertools import accumulate

from msgspec.structs import replace

from cachewhy.cache.policies import automatic_marks, has_long_lifetime, implicit_marks, is_explicit
from cachewhy.cache.request import Request
from cachewhy.cache.setup import Setup
from cachewhy.causes import HABITS
from cachewhy.causes.cause import Profile
from cachewhy.causes.verdict import Verdict
from cachewhy.plans.arrangement import Arrangement, arranged, markers_for
from cachewhy.plans.cutter import Cutter
from cachewhy.plans.plan import NOWHERE, OWN, OWN_BUT_LAST, Plan
from cachewhy.plans.stencil import Stencil
from cachewhy.plans.tools import Toolbox
from cachewhy.prompts.layout import LONG_LIVED, SHORT_LIVED, pack_ids
from cachewhy.prompts.pages import Texts


class Workshop:
    """What the editors of one template share."""

    def __init__(self, stencil: Stencil, profile: Profile, texts: Texts) -> None:
        self.cutter, self.toolbox, self.profile = Cutter(stencil, texts), Toolbox(texts), profile
        self._retained: dict[Setup, Setup] = {}

    def with_longest_retention(self, setup: Setup) -> Setup:
        if setup not in self._retained:
            offered = setup.rules.retention_seconds
            self._retained[setup] = setup.changed(retention=max(offered, key=offered.__getitem__))
        return self._retained[setup]


class Editor:
    """Give it a template's requests in order, as some habits remember the earlier ones."""

    def __init__(self, plan: Plan, workshop: Workshop, always_cuts: bool = False) -> None:
        self.plan, self._workshop = plan, workshop
        self._habits = [HABITS[name].edit_for(workshop.profile) for name in plan.habits]
        self._cutter = workshop.cutter if always_cuts or plan.cuts_text else None

    def edit(self, request: Request, verdict: Verdict) -> Request:
        return marked(*self.arrange(request, verdict), self.plan, self._workshop)

    def arrange(self, request: Request, verdict: Verdict) -> tuple[Request, Arrangement]:
        """All but the breakpoints, so that a search can try many of those."""
        for habit in self._habits:
            request = habit(request, verdict)
        if self.plan.sorts_tools or self.plan.sorts_keys:
            request = self._workshop.toolbox.in_order(request, self.plan)
        where = arranged(request, self.plan.moved, self._cutter, verdict.added_blocks)
        is_intact = not where.last and len(where.opening) == where.rest_start and not self.plan.moved
        return request if is_intact else _in_pieces(request, where), where


def marked(request: Request, where: Arrangement, plan: Plan, workshop: Workshop) -> Request:
    """An arranged request with the plan's breakpoints and lifetimes."""
    style, count = request.setup.rules.style, len(request.ids)
    if plan.keeps_markers:
        return request
    if style == "automatic":
        if not plan.places:
            return replace(request, marks={})
        is_retained = plan.long_through not in (None, NOWHERE) and has_long_lifetime(request)
        return replace(request, setup=workshop.with_longest_retention(request.setup)) if is_retained else request
    if style == "implicit" and plan.places == (OWN_BUT_LAST,) and not is_explicit(request):
        plan = Plan(is_explicit=True, long_through=plan.long_through)  # the last one is the provider's
    marks = markers_for(plan, where, request)
    if style == "implicit":
        is_long = LONG_LIVED in request.marks.values()
        if plan.long_through is not None:
            is_long = plan.long_through != NOWHERE and has_long_lifetime(request)
        marks = implicit_marks(marks, count, plan.is_explicit or is_explicit(request), is_long)
    return replace(request, marks=marks, guessed_mark=request.guessed_mark * (OWN in plan.places))


def _in_pieces(request: Request, where: Arrangement) -> Request:
    """Each piece is a block of its own."""
    start, old_to, style = where.rest_start, request.sizes_to, request.setup.rules.style
    sizes_to = list(accumulate([one.piece.size for one in where.opening], initial=0))
    if moved_out := old_to[start] - sizes_to[-1]:
        sizes_to += [size - moved_out for size in old_to[start + 1 :]]
    else:
        sizes_to += old_to[start + 1 :]
    for one in where.last:
        sizes_to.append(sizes_to[-1] + one.piece.size)
    ids = [*(one.piece.id for one in where.opening), *request.ids[start:], *(one.piece.id for one in where.last)]
    opening_traits = bytes([request.traits[one.host] for one in where.opening])
    marks = where.own_marks
    if style == "automatic":
        ends = {
            *range(max(1, request.tool_blocks), len(where.opening) + 1),
            *range(where.stay_end - 2, where.stay_end + 1),
        }
        ends |= automatic_marks(len(ids), request.tool_blocks, where.head_end).keys()
        marks = dict.fromkeys(sorted(end for end in ends if end > 0), SHORT_LIVED)
    elif style == "implicit":
        marks = implicit_marks(marks, len(ids), is_explicit(request), LONG_LIVED in request.marks.values())
    return replace(
        request,
        blocks=pack_ids(ids),
        ids=ids,
        traits=opening_traits + request.traits[start:] + bytes(len(where.last)),
        head_blocks=where.head_end,
        sizes_to=sizes_to,
        marks=marks,
    )
