import polars as pl

from cachewhy.analysis.changes import UNMARK_LAST
from cachewhy.analysis.findings.cause import IS_NEXT_TURN, Advice, Cause, Evidence
from cachewhy.prompts.layout import WIDTH, block_path, markers

_LEAST_UNREAD_TOKENS = 256
_IS_FIRST_CALL = (pl.col("cause") == "cold_start") & pl.col("idle_seconds").is_null() & ~pl.col("is_inferred")


def advise(evidence: Evidence) -> Advice:
    call = evidence.call
    summary = (
        f"Requests write about {call['unread_tokens']:,} tokens each that do not come back often enough to repay the "
        "write."
    )
    if call["is_inferred"]:
        return Advice(
            f"{summary} Counts alone cannot show whether that content is new or a changing value breaks its prefix.",
            "Log request bodies to find out: curing a broken prefix saves far more. If the content is new, remove "
            "its marker.",
        )
    if evidence.rules.style == "implicit":
        fix = "Turn off the breakpoint on the last message, and mark only the fixed prefix."
        return Advice(
            summary, fix, '"prompt_cache_options": {"mode": "implicit"}', '"prompt_cache_options": {"mode": "explicit"}'
        )
    end = max(markers(call["layout"]), default=len(call["blocks"]) // WIDTH)
    where = block_path(call["dialect"], call["layout"], end - 1)
    fix = f"Remove the cache breakpoint from {where}."
    return Advice(summary, fix, f"{where}: {evidence.marker()}", f"{where}: no marker")


CAUSE = Cause(
    "write_not_reused",
    "Writes are not read again",
    explanation="A marker caches content that does not come back often enough to repay the write. A default write "
    "needs one read to pay off, and a long-lived one needs two. This is only ever a finding: the requests themselves "
    "are hits or cold starts.",
    not_to_confuse="A conversation's last write is never read, and that is the price of the others. Writes that are "
    "still alive at the end of the log do not count. A partial log hides reads, so it never gets this finding.",
    remedy="Remove the marker from the content that is used once.",
    advise=advise,
    fixes=(UNMARK_LAST,),
    worth_pricing={UNMARK_LAST: ~_IS_FIRST_CALL},
    rests_on_absence=True,
    rests_on_later_calls=True,
    shows_in=pl.col("cause").is_in(["hit", "cold_start", "ttl_expired", "unknown"])
    & (pl.col("unread_tokens") >= _LEAST_UNREAD_TOKENS)
    & ~IS_NEXT_TURN,
)
