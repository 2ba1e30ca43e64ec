from cachewhy.analysis.changes import ONE_MODEL
from cachewhy.analysis.findings.cause import Advice, Cause, Evidence


def advise(evidence: Evidence) -> Advice:
    call = evidence.call
    summary = (
        f"Text that one model has cached is sent to another ({call['model']}), which pays for about "
        f"{call['lost_tokens'] or 0:,} tokens again."
    )
    fix = (
        "Choose the model at the start of a conversation and stay on it. The saving leaves the models' prices as "
        "they are."
    )
    return Advice(summary, fix, call["detail"], "model: one per conversation")


CAUSE = Cause(
    "model_changed",
    "The model changes",
    explanation="The request sent text that was cached for another model. Each model has a cache of its own.",
    not_to_confuse="A lasting switch to a new model misses once and is no finding. A cheaper model can be worth the "
    "miss.",
    remedy="Route by conversation, not by request, or hand the side task to a subagent with a short prompt.",
    advise=advise,
    fixes=(ONE_MODEL,),
)
