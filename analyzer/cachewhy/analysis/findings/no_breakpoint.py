from cachewhy.analysis.changes import MARK_SHARED, MARK_TURNS
from cachewhy.analysis.findings.cause import IS_NEXT_TURN, Advice, Cause, Evidence
from cachewhy.prompts.layout import block_path


def last_shared_block(evidence: Evidence) -> str:
    call = evidence.call
    if evidence.fix is MARK_TURNS:
        return "the last block that the next turn repeats"
    is_turn = call["unshared_tail_blocks"] is not None
    end = (call["head_blocks"] if is_turn else call["shared_blocks"]) or 1
    return block_path(call["dialect"], call["layout"], end - 1)


def advise(evidence: Evidence) -> Advice:
    call, where = evidence.call, last_shared_block(evidence)
    repeated = f"Requests repeat about {call['lost_tokens']:,} tokens at the full price"
    if call["detail"]:
        fix = "Check that the gateway passes cache markers on for this model's name or alias."
        return Advice(f"{repeated}. {call['detail']}", fix)
    summary = f"{repeated}, because they have no cache breakpoint."
    second = ", and one after the instructions" if evidence.fix is MARK_TURNS else ""
    fix = f"Add a cache breakpoint to {where}{second}."
    return Advice(summary, fix, f"{where}: no marker", f"{where}: {evidence.marker()}")


CAUSE = Cause(
    "no_breakpoint",
    "Caching is not turned on",
    explanation="The request repeats a prefix that is long enough to cache, but has no marker, at a provider that "
    "caches only at markers. The cause is the same where a gateway drops the markers on the way.",
    not_to_confuse="It is a finding only where the prefix comes back soon enough to repay the write.",
    remedy="Mark the last block of the fixed prefix, and in a conversation also the newest message.",
    advise=advise,
    fixes=(MARK_SHARED, MARK_TURNS),
    worth_pricing={MARK_TURNS: IS_NEXT_TURN},
)
