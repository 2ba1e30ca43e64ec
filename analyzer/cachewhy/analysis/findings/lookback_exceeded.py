from cachewhy.analysis.changes import MIDDLE_BREAKPOINT
from cachewhy.analysis.findings.cause import Advice, Cause, Evidence


def advise(evidence: Evidence) -> Advice:
    reach = evidence.rules.lookback_blocks or 20
    summary = (
        f"A turn adds {reach} blocks or more, so the provider likely does not look back far enough to find the "
        f"previous entry. About {evidence.call['lost_tokens']:,} tokens are paid for again each time."
    )
    fix = (
        f"Keep a second breakpoint on the previous turn's last block, or join blocks so that a turn adds under {reach}."
    )
    new_turn = f"new turn, last block: {evidence.marker()}"
    return Advice(summary, fix, new_turn, f"previous turn, last block: {evidence.marker()}\n{new_turn}")


CAUSE = Cause(
    "lookback_exceeded",
    "A turn adds too many blocks",
    explanation="The request only appended to a cached prefix, but so many blocks that the earlier entry was not "
    "found. Claude looks 20 positions back from each breakpoint.",
    not_to_confuse="On Anthropic's own API, a run of tool calls or of tool results is one position. Reports differ on "
    "this, so the cause is likely and never certain.",
    remedy="Keep a breakpoint where the previous turn had one.",
    advise=advise,
    fixes=(MIDDLE_BREAKPOINT,),
    rests_on_absence=True,
)
