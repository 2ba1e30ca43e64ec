from cachewhy.analysis.changes import ONE_SCOPE
from cachewhy.analysis.findings.cause import Advice, Cause, Evidence


def advise(evidence: Evidence) -> Advice:
    call = evidence.call
    summary = (
        "The same text goes to different caches, because the workspace, region, upstream or cache key changes. About "
        f"{call['lost_tokens'] or 0:,} tokens are paid for again each time."
    )
    fix = "Send requests that share a prefix to one deployment, with one stable prompt_cache_key."
    return Advice(summary, fix, call["detail"], "scope: the same for every request of this template")


CAUSE = Cause(
    "scope_changed",
    "Requests land on different caches",
    explanation="The request sent text that was cached in another workspace, organisation or region, at another "
    "upstream of a router, or under another `prompt_cache_key`.",
    not_to_confuse="An API key is not a cache boundary. Keys that separate tenants on purpose miss once each.",
    remedy="Turn on session affinity in the gateway, and derive the cache key from the template, not from the request.",
    advise=advise,
    fixes=(ONE_SCOPE,),
)
