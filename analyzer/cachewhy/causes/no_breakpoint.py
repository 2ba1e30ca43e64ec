from cachewhy.causes.cause import Cause, Evidence
from cachewhy.causes.situation import Loss, Situation
from cachewhy.prompts.layout import has_markers

DROPPED_MARKERS = "The markers in the log did not reach the provider."


def detect(situation: Situation) -> Loss | None:
    loss, compared, request = situation.unmarked_prefix(), situation.comparison, situation.request
    if not (loss and compared) or min(request.last_mark, compared.reference.last_mark) > compared.block:
        return None
    if not request.marks and has_markers(request.call.layout):
        loss.detail = DROPPED_MARKERS
    return loss


def describe(evidence: Evidence) -> str:
    repeated = f"Requests repeat about {evidence.lost} at the full price"
    if evidence.verdict.detail == DROPPED_MARKERS:
        return f"{repeated}. {DROPPED_MARKERS}"
    if evidence.is_inferred:
        return f"{repeated}: reads stay at a fixed prefix and nothing is written while the conversation grows."
    return f"{repeated}, because no cache breakpoint covers them."


CAUSE = Cause(
    "no_breakpoint",
    "Caching is not turned on",
    explanation="The request repeats a cacheable prefix, or a history, that no marker covers, at a provider that "
    "caches only at markers. The cause is the same where a gateway drops the markers on the way.",
    not_to_confuse="It is a finding only where the prefix comes back soon enough to repay the write.",
    remedy="Mark the last block of the fixed prefix, and in a conversation also the newest message.",
    detect=detect,
    describe=describe,
    what_ifs=("mark-shared-prefix", "mark-each-turn"),
)
