"""Prices many plans on one sample of a template's calls."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

from cachewhy.cache.calibration import serve_logged
from cachewhy.cache.model import Cache
from cachewhy.cache.request import Request
from cachewhy.calls import MULTI_PASS
from cachewhy.causes.below_minimum import WORTH_LENGTHENING
from cachewhy.causes.cause import Judged, Profile
from cachewhy.plans.arrangement import Arrangement, ends_of
from cachewhy.plans.cutter import Cutter
from cachewhy.plans.editor import Editor, Workshop, marked
from cachewhy.plans.plan import AS_LOGGED, Plan
from cachewhy.plans.pricing import PricedCall, usd_of
from cachewhy.plans.slots import evenly, learn_stencil
from cachewhy.plans.stencil import Stencil
from cachewhy.plans.tools import Toolbox
from cachewhy.prompts.layout import WIDTH
from cachewhy.prompts.pages import Texts

SMALL_SAMPLE, LARGE_SAMPLE = 80, 2000
_LATE_SHARE = 0.01  # of the calls. With fewer after a long pause, a short stretch shows all that matters
_LONE_SHARE = 0.9  # with more groups than this for each call, there are hardly any conversations or shared documents
_SPREAD_CALLS, _TYPICAL_CALLS = 48, 9


class Trials:
    def __init__(self, calls: Sequence[PricedCall], texts: Texts, stencil: Stencil | None = None) -> None:
        """`stencil` is one that was learnt earlier, for calls whose text is no longer kept."""
        self.seconds = calls[-1].call.at - calls[0].call.at
        self._use(calls[:SMALL_SAMPLE])
        spread = _calibrated(evenly(calls, _SPREAD_CALLS)) if len(calls) > SMALL_SAMPLE else self.judged
        cutter = Cutter(stencil, texts) if stencil else learn_stencil(self.judged, spread, texts)
        if len(calls) > SMALL_SAMPLE and (cutter.stencil.shared or _needs_more_time(calls)):
            self._use(_thinned(calls))
            cutter = cutter if stencil else learn_stencil(self.judged, self.judged, texts)
        self.stencil = cutter.stencil
        self.requests = [request for request, _ in self.judged]
        self.profile = Profile(
            Toolbox(texts).all_of([request for request, _ in (*self.judged, *spread)]), self._padding()
        )
        self.workshop = Workshop(self.stencil, self.profile, texts)
        self.workshop.cutter = cutter
        self._arranged: dict[tuple[object, ...], list[tuple[Request, Arrangement]]] = {}
        self._costs: dict[Plan, float] = {}

    def usd(self, plan: Plan) -> float:
        if plan not in self._costs:
            cache, total, is_marked = Cache(), 0.0, plan.keeps_markers
            for one, (request, where) in zip(self.calls, self._arrange(plan), strict=True):
                outcome = cache.serve(request if is_marked else marked(request, where, plan, self.workshop))
                total += 0 if one.call.flags & MULTI_PASS else usd_of(outcome, one.rates)
            self._costs[plan] = total
        return self._costs[plan]

    def tokens_at(self, place: int, plan: Plan) -> float:
        """In a typical request. 0 where it lacks the place."""
        typical = evenly(self._arrange(plan), _TYPICAL_CALLS)
        return median(request.tokens_at(max(ends_of(place, plan, where), default=0)) for request, where in typical)

    def _use(self, calls: Sequence[PricedCall]) -> None:
        self.calls, self.judged = calls, _calibrated(calls)

    def _arrange(self, plan: Plan) -> list[tuple[Request, Arrangement]]:
        key = (plan.habits, plan.sorts_tools, plan.sorts_keys, plan.moved)
        if key not in self._arranged:
            editor = Editor(plan, self.workshop, always_cuts=True)
            self._arranged[key] = [editor.arrange(request, verdict) for request, verdict in self.judged]
        return self._arranged[key]

    def _padding(self) -> int:
        short = [(request, verdict) for request, verdict in self.judged if verdict.cause == "below_minimum"]
        if not short:
            return 0
        minimum, repeated = short[-1][0].setup.rules.minimum_tokens, median(v.repeated_tokens for _, v in short)
        return max(1, round(minimum - repeated)) if repeated >= WORTH_LENGTHENING * minimum else 0

    @property
    def logged_usd(self) -> float:
        return self.usd(AS_LOGGED)


def _calibrated(calls: Sequence[PricedCall]) -> list[Judged]:
    cache = Cache()
    return [(serve_logged(cache, one.call)[0], one.verdict) for one in calls]


def _needs_more_time(calls: Sequence[PricedCall]) -> bool:
    """Whether lifetimes, turns or a kind of miss matter more in all the calls than the first few would show."""
    late = sum((one.verdict.idle_seconds or 0) > one.call.setup.short_seconds for one in calls)
    if late > _LATE_SHARE * len(calls):
        return True
    first, every = (
        Counter((one.verdict.cause, one.verdict.added_blocks is None) for one in some)
        for some in (calls[:SMALL_SAMPLE], calls)
    )
    return any(count / len(calls) > 2 * first[kind] / SMALL_SAMPLE + _LATE_SHARE for kind, count in every.items())


def _thinned(calls: Sequence[PricedCall]) -> Sequence[PricedCall]:
    """Whole conversations, with all the others on the same document, so that the pauses between their calls stay."""
    if len(calls) <= LARGE_SAMPLE:
        return calls
    opened_with: dict[int, bytes] = {}
    for one in calls:
        opened_with.setdefault(one.verdict.thread_id, one.call.blocks[WIDTH * one.call.head_blocks :][:WIDTH])
    sizes = Counter(opened_with[one.verdict.thread_id] for one in calls)
    groups: dict[object, list[int]] = defaultdict(list)
    for index, one in enumerate(calls):
        opening = opened_with[one.verdict.thread_id]
        groups[opening if 10 * sizes[opening] < LARGE_SAMPLE else one.verdict.thread_id].append(index)
    if len(groups) > _LONE_SHARE * len(calls) and not _needs_more_time(calls):
        return calls[:LARGE_SAMPLE]  # what recurs is in the instructions, and thinning would stretch its pauses
    chosen = evenly(list(groups.values()), max(2, len(groups) * LARGE_SAMPLE // len(calls)))
    return [calls[index] for index in sorted(index for group in chosen for index in group)[: 2 * LARGE_SAMPLE]]
