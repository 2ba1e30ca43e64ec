"""The causes that are never findings."""

from cachewhy.analysis.findings.cause import Cause

HIT = Cause(
    "hit",
    "Hit",
    explanation="The request read what there was to read.",
    not_to_confuse="New text after the cached part is no miss, nor is a loss of under 128 tokens. A cache that was "
    "warmed before the log began is a hit.",
    remedy="Nothing to fix.",
)
COLD_START = Cause(
    "cold_start",
    "Cold start",
    explanation="The request read nothing, and no earlier request had anything that it could have read.",
    not_to_confuse="A prompt that is too short to cache, and did not ask to be, is a cold start every time.",
    remedy="Nothing to fix.",
)
PROVIDER_MISS = Cause(
    "provider_miss",
    "The provider missed",
    explanation="The prefix was intact and alive, with the same model, scope and settings, and the request still "
    "missed. Automatic caches are best effort: entries are evicted, and requests are routed to cold machines.",
    not_to_confuse="A change that the log does not show, such as a beta header, looks the same.",
    remedy="On OpenAI models before GPT-5.6, a stable `prompt_cache_key` steers requests to the same machine. "
    "Otherwise, take the request ids to the provider.",
)
UNKNOWN = Cause(
    "unknown",
    "Cannot be judged from this log",
    explanation="The log lacks what is needed: the cache counts, the request body, or a part of the body that the "
    "logger cut or the provider holds.",
    not_to_confuse="It does not mean that the request missed.",
    remedy="Log the whole request body and the provider's usage object. A `conversation` id helps where bodies "
    "cannot be kept.",
)
