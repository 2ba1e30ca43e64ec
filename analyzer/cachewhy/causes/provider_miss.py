from collections.abc import Sequence

from cachewhy.causes.cause import LEAST_EVENTS, Cause, Edit, Evidence, Habit, Judged, Profile, without_shortfall
from cachewhy.causes.situation import Loss, Situation

# Every automatic cache misses now and then. It is a fault where this share of the calls do,
COMMON_SHARE = 0.25
# or where this many misses lose this share of all prompt tokens.
COSTLY_MISSES, COSTLY_SHARE = 10, 0.05
_NO_TIMES = "The log has no times, so the entry may simply have expired. Log a timestamp to tell."


def detect(situation: Situation) -> Loss | None:
    if not (repeat := situation.blocked_by(None)):
        return None
    request, earlier = situation.request, repeat.reference
    is_first_repeat = not earlier.call.read_tokens and repeat.end < len(earlier.ids)
    if request.setup.rules.cold_calls > 1 and is_first_repeat:
        return None  # this provider stores a shared prefix only once it has seen it twice
    return repeat.loss(None if request.call.is_timed else _NO_TIMES)


def describe(evidence: Evidence) -> str:
    state, doubt = ("intact", f" {_NO_TIMES}") if evidence.verdict.detail == _NO_TIMES else ("intact and alive", "")
    return (
        f"The prefix is {state}, and nothing else in the log differs, but about {evidence.lost} are paid "
        f"for again. The saving is the most that a cure could bring.{doubt}"
    )


def advise(evidence: Evidence) -> str:
    rules, tries = evidence.rules, []
    if rules.routing_key:
        tries.append(f"send the same {rules.routing_key} with all requests that share a prefix")
    if rules.has_explicit_cache:
        tries.append("use the provider's explicit cache, which guarantees the read")
    tries.append("log the deployment and the request's headers, and take the request ids to the provider")
    return f"Things to try: {'; '.join(tries)}."


def reliable(_: Profile) -> Edit:
    return lambda request, verdict: without_shortfall(request) if verdict.cause == CAUSE.slug else request


def is_beyond_chance(misses: int, lost_tokens: int, calls: int, prompt_tokens: int) -> bool:
    """Whether misses that nothing explains are common or costly enough to be a finding."""
    is_common = misses >= max(LEAST_EVENTS, COMMON_SHARE * calls)
    return is_common or (misses >= COSTLY_MISSES and lost_tokens >= COSTLY_SHARE * prompt_tokens)


def _is_worth_trying(calls: Sequence[Judged]) -> bool:
    lost = [verdict.lost_tokens or 0 for _, verdict in calls if verdict.cause == CAUSE.slug]
    return is_beyond_chance(len(lost), sum(lost), len(calls), sum(request.prompt_tokens for request, _ in calls))


CAUSE = Cause(
    "provider_miss",
    "The provider missed",
    explanation="The prefix was intact and alive, nothing else in the record differs from the calls that hit, and the "
    "request still missed. Automatic caches are best effort: entries are evicted, and requests are routed to cold "
    "machines.",
    not_to_confuse="A change that the log does not show, such as a header, looks the same. It is a finding only where "
    "a quarter of the calls miss in this way, or ten or more misses lose 5% of all prompt tokens.",
    remedy="Send a routing key where the provider has one, or use its explicit cache. Otherwise, take the request ids "
    "to the provider.",
    detect=detect,
    describe=describe,
    habits=(Habit("one-route", advise, reliable, _is_worth_trying),),
    what_ifs=("one-route",),
    comes_with_the_pace=True,
)
