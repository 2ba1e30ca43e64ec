from cachewhy.analysis.changes import FIXED_SETTINGS
from cachewhy.analysis.findings.cause import Advice, Cause, Evidence


def advise(evidence: Evidence) -> Advice:
    call = evidence.call
    changes = (call["detail"] or "a setting").split("; ")
    names = " and ".join(change.partition(":")[0] for change in changes)
    summary = (
        f"The text is the same, but {names} changes between requests, and about {call['lost_tokens'] or 0:,} tokens "
        "are paid for again each time."
    )
    hint = " To force a tool, ask for it in the newest message instead." if "tool_choice" in names else ""
    return Advice(
        summary, f"Keep {names} the same for a whole conversation.{hint}", call["detail"], f"{names}: one value"
    )


CAUSE = Cause(
    "parameter_changed",
    "A setting changes",
    explanation="The request sent cached text with another setting that is part of the cache key. On Claude, "
    "`tool_choice`, `thinking` and the effort lose the messages, and `speed` and the output format also lose the "
    "system prompt. On OpenAI, the output format, effort, verbosity, `parallel_tool_calls` and `service_tier` lose "
    "everything.",
    not_to_confuse="Sampling settings such as the temperature and `max_tokens` do not matter.",
    remedy="Choose these settings at the start of a conversation and keep them.",
    advise=advise,
    fixes=(FIXED_SETTINGS,),
)
