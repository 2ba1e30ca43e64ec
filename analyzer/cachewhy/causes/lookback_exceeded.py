from cachewhy.cache.model import Obstacle
from cachewhy.causes.cause import Cause, Evidence
from cachewhy.causes.situation import Loss, Situation


def detect(situation: Situation) -> Loss | None:
    repeat = situation.blocked_by(Obstacle.OUT_OF_REACH)
    return repeat.loss() if repeat else None


def describe(evidence: Evidence) -> str:
    if reach := evidence.rules.lookback_blocks:
        why = f"A turn adds {reach} blocks or more, so the provider likely does not look back far enough to find"
    else:
        why = "In explicit mode the provider looks only at the request's own breakpoints, and none lies on"
    return f"{why} the previous entry. About {evidence.lost} are paid for again each time."


CAUSE = Cause(
    "lookback_exceeded",
    "A turn adds too many blocks",
    explanation="The request only appended to a cached prefix, but so many blocks that the earlier entry was not "
    "found. Claude looks 20 positions back from each breakpoint.",
    not_to_confuse="On Anthropic's own API, a run of tool calls or of tool results is one position. Reports differ on "
    "this, so the cause is likely and never certain.",
    remedy="Keep a breakpoint where the previous turn had one.",
    detect=detect,
    describe=describe,
    what_ifs=("middle-breakpoint",),
    rests_on_absence=True,
)
