from cachewhy.causes.cause import Cause, Evidence
from cachewhy.causes.situation import Loss, Situation


def detect(situation: Situation) -> Loss | None:
    loss, compared = situation.unmarked_prefix(), situation.comparison
    if not (loss and compared) or min(situation.request.last_mark, compared.reference.last_mark) <= compared.block:
        return None
    loss.divergence = compared.divergence(may_be_history=False)
    loss.is_in_head = compared.is_in_head
    return loss


def describe(evidence: Evidence) -> str:
    verdict = evidence.verdict
    if verdict.cause != CAUSE.slug or not verdict.path:
        return (
            f"About {evidence.lost} are paid for again, because no breakpoint lies at the end of what requests share."
        )
    is_implicit = evidence.rules.style == "implicit"
    whose = "the provider's own breakpoint is on the last message" if is_implicit else "the breakpoint lies after them"
    return (
        f"Requests share about {verdict.lost_tokens:,} more tokens than they read, but {whose}, and "
        f"{verdict.path.removesuffix('.text')} does not last."
    )


CAUSE = Cause(
    "breakpoint_misplaced",
    "The breakpoint is on text that never comes back",
    explanation="The request shares a cacheable prefix with earlier ones, but every breakpoint lies after it, on a "
    "block that is new each time. Entries exist only at breakpoints, so each request writes one that nothing can "
    "read. From GPT-5.6 on, OpenAI does this by default to a fixed system prompt followed by a changing question.",
    not_to_confuse="A breakpoint on a document or a turn that later requests do read is well placed.",
    remedy="Mark the last block that stays the same.",
    detect=detect,
    describe=describe,
    what_ifs=("mark-shared-prefix", "mark-each-turn"),
    rests_on_absence=True,
)
