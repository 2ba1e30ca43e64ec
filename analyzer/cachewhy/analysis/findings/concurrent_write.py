from cachewhy.analysis.changes import WARM_FIRST
from cachewhy.analysis.findings.cause import Advice, Cause, Evidence


def advise(evidence: Evidence) -> Advice:
    call = evidence.call
    summary = (
        "Requests with the same prefix start before the first of them has begun to answer, so each pays for the "
        f"same {call['lost_tokens'] or 0:,} tokens."
    )
    if call["tier"] == "batch":
        return Advice(summary, "A batch runs concurrently. Warm the prefix with one request before you submit it.")
    fix = "Send one request first, and start the rest when its first token arrives."
    return Advice(summary, fix, "start all requests at once", "start one, wait for its first token, start the rest")


CAUSE = Cause(
    "concurrent_write",
    "A burst starts on a cold cache",
    explanation="The request started before the request that was writing its prefix began to answer. An entry can be "
    "read only from then on, so every request of a cold burst writes it.",
    not_to_confuse="Without `first_token_ms`, an entry counts as readable once its writer has finished.",
    remedy="Send one request first, or a pre-warming call, and start the rest when it begins to answer.",
    advise=advise,
    fixes=(WARM_FIRST,),
)
