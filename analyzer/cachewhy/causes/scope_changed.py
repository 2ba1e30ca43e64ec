from collections.abc import Sequence

from cachewhy.cache.model import Obstacle
from cachewhy.causes.cause import Cause, Evidence, Habit, Judged, changes_between_turns, one_setup, recurs
from cachewhy.causes.situation import ROUTE, Loss, Situation


def detect(situation: Situation) -> Loss | None:
    request, now = situation.request, situation.request.setup
    if repeat := situation.blocked_by(Obstacle.OTHER_SETUP):
        was = repeat.reference.setup
        if was.model == now.model and (was.provider, was.scope) != (now.provider, now.scope):
            detail = f"scope: {was.scope or was.provider} to {now.scope or now.provider}"
            return repeat.loss(detail, is_in_head=repeat.end <= request.head_blocks)
    if (repeat := situation.blocked_by(None)) and ROUTE in repeat.suspects:
        return repeat.loss(f"route: {repeat.reference.setup.route} to {now.route}")
    return None


def describe(evidence: Evidence) -> str:
    is_route = (evidence.verdict.detail or "").startswith("route")
    what = "deployment or host" if is_route else "workspace, region, upstream or cache key"
    return (
        f"The same text goes to different caches, because the {what} changes. About {evidence.lost} are paid for "
        "again each time."
    )


def advise(evidence: Evidence) -> str:
    key = f", with one stable {evidence.rules.routing_key}" if evidence.rules.routing_key else ""
    return f"Send requests that share a prefix to one deployment{key}."


def _is_worth_trying(calls: Sequence[Judged]) -> bool:
    return recurs(CAUSE.slug, calls) or changes_between_turns(calls, lambda setup: setup.scope)


CAUSE = Cause(
    "scope_changed",
    "Requests land on different caches",
    explanation="The request sent text that was cached in another workspace, organisation or region, at another "
    "upstream of a router, or under another `prompt_cache_key`. A deployment or host counts too, unless calls hit "
    "across them.",
    not_to_confuse="An API key is not a cache boundary. Keys that separate tenants on purpose miss once each.",
    remedy="Turn on session affinity in the gateway, and derive the cache key from the template, not from the request.",
    detect=detect,
    describe=describe,
    habits=(Habit("one-scope", advise, one_setup("scope_changed", "scope"), _is_worth_trying),),
    what_ifs=("one-scope",),
    diagnostics=("prompt_cache_key_changed",),
)
