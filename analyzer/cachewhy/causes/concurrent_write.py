from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from cachewhy.cache.model import Obstacle
from cachewhy.cache.request import Request
from cachewhy.causes.cause import Cause, Edit, Evidence, Habit, Judged, Profile, recurs, without_shortfall
from cachewhy.causes.situation import Loss, Situation
from cachewhy.causes.verdict import Verdict

SAME_MOMENT_SECONDS = 1
_BURST_SHARE = 0.25  # of the calls. Fewer overlap by chance


def detect(situation: Situation) -> Loss | None:
    if repeat := situation.blocked_by(Obstacle.NOT_READY):
        return repeat.loss()
    if not (repeat := situation.blocked_by(None)):
        return None
    # A log without durations does not show when the writer began to answer, but it cannot have done so at once.
    call, writer = situation.request.call, repeat.reference.call
    is_at_once = call.is_timed and writer.ready_at == writer.at and call.at - writer.at < SAME_MOMENT_SECONDS
    return repeat.loss() if is_at_once and writer.write_tokens else None


def describe(evidence: Evidence) -> str:
    return (
        "Requests with the same prefix start before the first of them has begun to answer, so each pays for the "
        f"same {evidence.lost}."
    )


def advise(evidence: Evidence) -> str:
    if evidence.tier == "batch":
        return "A batch runs concurrently. Warm the prefix with one request before you submit it."
    return "Send one request first, and start the rest when its first token arrives."


def warmed(_: Profile) -> Edit:
    def edit(request: Request, verdict: Verdict) -> Request:
        ready = replace(request, ready_at=request.call.at)
        return without_shortfall(ready) if verdict.cause == CAUSE.slug else ready

    return edit


def _has_bursts(calls: Sequence[Judged]) -> bool:
    overlaps = sum(now.call.at < before.ready_at for (before, _), (now, _) in pairwise(calls))
    return overlaps >= _BURST_SHARE * len(calls) or recurs(CAUSE.slug, calls)


CAUSE = Cause(
    "concurrent_write",
    "A burst starts on a cold cache",
    explanation="The request started before the request that was writing its prefix began to answer. An entry can be "
    "read only from then on, so every request of a cold burst writes it.",
    not_to_confuse="Without `first_token_ms`, an entry counts as readable once its writer has finished.",
    remedy="Send one request first, or a pre-warming call, and start the rest when it begins to answer.",
    detect=detect,
    describe=describe,
    habits=(Habit("warm-first", advise, warmed, _has_bursts),),
    what_ifs=("warm-first",),
    comes_with_the_pace=True,
)
