from cachewhy.calls import REMAPPED, TRUNCATED
from cachewhy.causes.cause import Cause, Evidence
from cachewhy.causes.situation import Loss, Situation


def detect(situation: Situation) -> Loss | None:
    """A miss that would be the provider's, but for what the log or the rules do not show."""
    if not (repeat := situation.blocked_by(None)):
        return None
    call, rules = situation.request.call, situation.request.setup.rules
    if (call.flags | repeat.reference.call.flags) & TRUNCATED:
        return repeat.loss("The logger cut the body.")
    if call.flags & REMAPPED and rules.style != "automatic":
        return repeat.loss("The logger rebuilt the body, so its markers and key order may not be those sent.")
    return None if rules.is_known else repeat.loss("The cache rules of this model are not known.")


def describe(evidence: Evidence) -> str:
    if evidence.read_tokens is None:
        return "The log has no cache counts for these calls, so it cannot show whether they hit."
    if evidence.is_inferred and evidence.verdict.lost_tokens:
        return (
            f"Turns pay again for about {evidence.lost} that the turn before sent. Counts alone cannot show whether "
            "the prompt changed or the provider missed."
        )
    if evidence.is_inferred and evidence.rules.style == "markers":
        return "These calls are long enough to cache and read nothing. If they write nothing, no marker arrives."
    if evidence.is_inferred:
        return "These calls are long enough to cache and read nothing. Counts alone cannot show why."
    return f"About {evidence.lost} are sent again and not read. {evidence.verdict.detail}"


def what_to_log(evidence: Evidence) -> str:
    if evidence.read_tokens is None:
        return "Log the provider's whole usage object."
    if evidence.is_inferred or evidence.rules.is_known:
        return "Log the request bodies as they are sent, for example with cachewhy's recorder."
    return "Name the real model with an alias, or give its rules, in cachewhy.toml."


CAUSE = Cause(
    "unknown",
    "Cannot be judged from this log",
    explanation="The log lacks what is needed: the cache counts, the request body, or a part of the body that the "
    "logger cut or the provider holds. Or the model's cache rules are not known.",
    not_to_confuse="It does not mean that the request missed. It is a finding, with no saving, where most of a "
    "template's calls have it, or where it loses as much as a `provider_miss` must.",
    remedy="Log the whole request body and the provider's usage object. A `conversation` id helps where bodies "
    "cannot be kept.",
    detect=detect,
    describe=describe,
)
