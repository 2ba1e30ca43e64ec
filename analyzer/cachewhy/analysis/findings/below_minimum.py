import polars as pl

from cachewhy.analysis.changes import PAD
from cachewhy.analysis.findings.cause import Advice, Cause, Evidence

_WORTH_LENGTHENING = 0.3  # of the minimum


def advise(evidence: Evidence) -> Advice:
    call, minimum = evidence.call, evidence.rules.minimum_tokens
    summary = (
        f"The marked prefix has about {call['lost_tokens']:,} tokens, and {call['model']} caches nothing shorter than "
        f"{minimum:,}. The provider ignores the marker without an error."
    )
    fix = (
        f"Bring the fixed prefix to {minimum:,} tokens, with examples or reference text that helps, or move the "
        "breakpoint later. The saving is net of the added tokens."
    )
    return Advice(
        summary, fix, f"{call['lost_tokens']:,} fixed tokens, breakpoint", f"{minimum:,} fixed tokens, breakpoint"
    )


CAUSE = Cause(
    "below_minimum",
    "The prefix is too short to cache",
    explanation="The request asked to cache a prefix shorter than the model's minimum, which is 512 to 4,096 tokens. "
    "The provider raises no error and caches nothing. It often begins with a change of model.",
    not_to_confuse="No write is billed, so this is a missed saving and not waste. A prefix far below the minimum makes "
    "no finding.",
    remedy="Move the breakpoint later, add fixed content that helps the task, or accept it.",
    advise=advise,
    fixes=(PAD,),
    shows_in=(pl.col("cause") == "below_minimum") & (pl.col("lost_tokens") >= _WORTH_LENGTHENING * pl.col("minimum")),
)
