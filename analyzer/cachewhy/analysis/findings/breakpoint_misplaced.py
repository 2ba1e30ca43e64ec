from cachewhy.analysis.changes import MARK_SHARED, MARK_TURNS
from cachewhy.analysis.findings.cause import IS_NEXT_TURN, Advice, Cause, Evidence
from cachewhy.analysis.findings.no_breakpoint import last_shared_block


def advise(evidence: Evidence) -> Advice:
    call, where = evidence.call, last_shared_block(evidence)
    changing = call["path"].removesuffix(".text")
    is_implicit = evidence.rules.style == "implicit"
    whose = "the provider's own breakpoint is on the last message" if is_implicit else "the breakpoint lies after them"
    summary = (
        f"Requests share about {call['lost_tokens']:,} more tokens than they read, but {whose}, and {changing} is new "
        "each time. What is written is never read."
    )
    fix = f"{'Add a' if is_implicit else 'Move the'} breakpoint to {where}."
    before = f"{where}: no marker\n{changing}: {'cached by default' if is_implicit else evidence.marker()}"
    return Advice(summary, fix, before, f"{where}: {evidence.marker()}\n{changing}: no marker")


CAUSE = Cause(
    "breakpoint_misplaced",
    "The breakpoint is on text that never comes back",
    explanation="The request shares a cacheable prefix with earlier ones, but every breakpoint lies after it, on a "
    "block that is new each time. Entries exist only at breakpoints, so each request writes one that nothing can "
    "read. From GPT-5.6 on, OpenAI does this by default to a fixed system prompt followed by a changing question.",
    not_to_confuse="A breakpoint on a document or a turn that later requests do read is well placed.",
    remedy="Mark the last block that stays the same.",
    advise=advise,
    fixes=(MARK_SHARED, MARK_TURNS),
    worth_pricing={MARK_TURNS: IS_NEXT_TURN},
    rests_on_absence=True,
)
