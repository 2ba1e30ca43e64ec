from cachewhy.cache.model import Obstacle
from cachewhy.causes.cause import Cause, Evidence
from cachewhy.causes.situation import Loss, Situation
from cachewhy.words import spoken


def detect(situation: Situation) -> Loss | None:
    request, compared = situation.request, situation.comparison
    if compared and compared.continues_conversation and compared.shared_tokens > situation.covered_tokens:
        previous = compared.reference
        # No lifetime would have kept the previous turn, so what differs from it is beside the point.
        is_resumed = request.call.at - previous.call.at > request.setup.long_seconds
        cached = min(compared.shared_tokens, previous.tokens_at(previous.last_mark))
        if is_resumed and cached >= max(previous.minimum_tokens, compared.shared_tokens / 2):
            return Loss(compared.shared_tokens - request.call.read_tokens, cached, previous, compared.block)
    repeat = situation.blocked_by(Obstacle.EXPIRED)
    return repeat.loss() if repeat else None


def describe(evidence: Evidence) -> str:
    idle = evidence.verdict.idle_seconds
    return (
        f"The same prefix comes back {f'after {spoken(idle)}' if idle else 'too late'}, when the cache has let it go. "
        f"About {evidence.lost} are paid for again each time."
    )


CAUSE = Cause(
    "ttl_expired",
    "The cache expires between calls",
    explanation="The request sent a prefix that had been cached, but too late. A lifetime runs from the start of the "
    "last request that used the entry, so a long generation or a slow tool uses it up.",
    not_to_confuse="It is a finding only where the long lifetime would have cost less. Its writes cost 2 times the "
    "input price on Claude and 2.5 times on OpenAI, so it often loses money.",
    remedy="Use the long lifetime, on the tools and instructions alone if only they come back, or send the calls "
    "closer together. Before GPT-5.6, OpenAI's `prompt_cache_retention` of `24h` is free. It promises no lifetime, "
    "and is priced at the usual 30 minutes.",
    detect=detect,
    describe=describe,
    what_ifs=("long-ttl", "long-ttl-instructions"),
    comes_with_the_pace=True,
)
