import polars as pl

from cachewhy.analysis.changes import LONG_TTL, LONG_TTL_INSTRUCTIONS
from cachewhy.analysis.findings.cause import Advice, Cause, Evidence
from cachewhy.words import spoken


def advise(evidence: Evidence) -> Advice:
    call, rules = evidence.call, evidence.rules
    gap = f"after {spoken(call['idle_seconds'])}" if call["idle_seconds"] else "too late"
    summary = (
        f"The same prefix comes back {gap}, but the cache keeps it for {spoken(rules.lifetime_seconds)}. "
        f"About {call['lost_tokens'] or 0:,} tokens are paid for again each time."
    )
    where = " on the tools and instructions only" if evidence.fix is LONG_TTL_INSTRUCTIONS else ""
    fix = (
        f"Use the lifetime of {spoken(rules.long_lifetime_seconds or 0)}{where}. The saving is net of its dearer "
        "writes."
    )
    if rules.style == "implicit":
        fix += " Only the Responses API offers it."
        return Advice(summary, fix, '"prompt_cache_options": {"ttl": "30m"}', '"prompt_cache_options": {"ttl": "12h"}')
    return Advice(summary, fix, evidence.marker(), evidence.marker(is_long=True))


CAUSE = Cause(
    "ttl_expired",
    "The cache expires between calls",
    explanation="The request sent a prefix that had been cached, but too late. A lifetime runs from the start of the "
    "last request that used the entry, so a long generation or a slow tool uses it up.",
    not_to_confuse="It is a finding only where the long lifetime would have cost less. Its writes cost 2 times the "
    "input price on Claude and 2.5 times on OpenAI, so it often loses money.",
    remedy="Use the long lifetime, on the tools and instructions alone if only they come back, or send the calls "
    "closer together. Before GPT-5.6, OpenAI's `prompt_cache_retention` of `24h` is free, but promises no lifetime, "
    "so it is not priced.",
    advise=advise,
    fixes=(LONG_TTL, LONG_TTL_INSTRUCTIONS),
    worth_pricing={LONG_TTL_INSTRUCTIONS: pl.col("shared_blocks") <= pl.col("head_blocks")},
)
