"""Every provider's usage object, read into one convention: prompt = uncached + read + write.

Whether the input count includes the cache follows from the shape of the object, never from the model.
"""

from functools import lru_cache
from typing import Annotated, Any, TypeVar

import msgspec

from cachewhy.calls import CONTRADICTORY, MULTI_PASS, REGIONAL, Call

T = TypeVar("T")
MOST_TOKENS = 10**14
Count = Annotated[int, msgspec.Meta(ge=0, le=MOST_TOKENS)] | None
COUNTS = ("prompt_tokens", "read_tokens", "write_tokens", "long_write_tokens", "output_tokens")
_FILLED = ("output_tokens", "tier", "request_id", "model", "billed_usd", "tool_calls", "diagnostic", "route", "scope")
_PRICE_TIERS = ("batch", "flex", "priority", "ultrafast", "fast")


class _Lifetimes(msgspec.Struct, gc=False):
    ephemeral_5m_input_tokens: Count = None
    ephemeral_1h_input_tokens: Count = None
    ttl_12h_tokens: Count = None


class _Details(msgspec.Struct, gc=False):
    cached_tokens: Count = None
    cache_write_tokens: Count = None
    cache_creation_tokens: Count = None
    created_cache_tokens: Count = None
    cache_creation_input_tokens: Count = None
    cache_write_tokens_details: _Lifetimes | None = None
    cache_creation_token_details: _Lifetimes | None = None
    reasoning_tokens: Count = None


class _LangChainDetails(_Lifetimes, gc=False):
    cache_read: Count = None
    cache_creation: Count = None
    # The name of a price tier goes in front of the key
    priority_cache_read: Count = None
    priority_cache_creation: Count = None
    priority: Count = None
    flex_cache_read: Count = None
    flex_cache_creation: Count = None
    flex: Count = None


class _ConverseLifetime(msgspec.Struct, gc=False, rename="camel"):
    ttl: str = ""
    input_tokens: Count = None


class Usage(msgspec.Struct, gc=False):
    # Anthropic Messages and OpenAI Responses
    input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation: _Lifetimes | None = None
    output_tokens: Count = None
    # OpenAI Chat and its imitators
    prompt_tokens: Count = None
    completion_tokens: Count = None
    total_tokens: Count = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None
    input_tokens_details: _Details | None = None
    prompt_cache_hit_tokens: Count = None
    cached_tokens: Count = None
    num_cached_tokens: Count = None
    cached_prompt_text_tokens: Count = None
    cost: float | dict[str, Any] | None = None
    is_byok: bool | None = None
    cost_in_usd_ticks: Count = None
    # Anthropic's extras
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    server_tool_use: dict[str, Any] | None = None
    iterations: "list[Usage] | None" = None
    type: str | None = None
    model: str | None = None
    # LangChain's `usage_metadata`
    input_token_details: _LangChainDetails | None = None
    # Bedrock Converse
    inputTokens: Count = None
    outputTokens: Count = None
    cacheReadInputTokens: Count = None
    cacheWriteInputTokens: Count = None
    cacheDetails: list[_ConverseLifetime] | None = None
    # Bedrock's stream trailer and invocation log
    inputTokenCount: Count = None
    outputTokenCount: Count = None
    cacheReadInputTokenCount: Count = None
    cacheWriteInputTokenCount: Count = None
    # Gemini, as sent and as its Python SDK dumps it, then its Interactions API
    promptTokenCount: Count = None
    cachedContentTokenCount: Count = None
    candidatesTokenCount: Count = None
    thoughtsTokenCount: Count = None
    toolUsePromptTokenCount: Count = None
    serviceTier: str | None = None
    trafficType: str | None = None
    traffic_type: str | None = None
    prompt_token_count: Count = None
    cached_content_token_count: Count = None
    candidates_token_count: Count = None
    thoughts_token_count: Count = None
    tool_use_prompt_token_count: Count = None
    total_input_tokens: Count = None
    total_cached_tokens: Count = None
    total_output_tokens: Count = None
    total_thought_tokens: Count = None


def call_from(usage: Usage) -> Call | None:
    """None when the object has no input count."""
    if usage.prompt_tokens is not None:
        return _openai(usage, usage.prompt_tokens, usage.prompt_tokens_details, usage.completion_tokens)
    if usage.input_tokens is not None:
        if usage.input_tokens_details:
            return _openai(usage, usage.input_tokens, usage.input_tokens_details, usage.output_tokens)
        if usage.input_token_details:
            call = _langchain(usage.input_tokens, usage.input_token_details, usage.output_tokens)
            call.tier = _langchain_tier(usage.input_token_details)
            return call
        return _anthropic_passes(usage, usage.iterations) if usage.iterations else _anthropic(usage)
    if usage.inputTokens is not None or usage.inputTokenCount is not None:
        return _bedrock(usage)
    return _gemini(usage)


def inclusive(prompt: int, read: int | None, write: int | None, long_write: int | None, output: int | None) -> Call:
    """A call whose input count is meant to include the cache. Counts that cannot all be true are flagged."""
    call = exclusive(prompt - (read or 0) - (write or 0), read, write, long_write, output)
    if (read or 0) + (write or 0) > prompt:
        call.flags = CONTRADICTORY
        if max(read or 0, write or 0) > prompt:
            call.prompt_tokens += (read or 0) + (write or 0)  # the count was exclusive after all
        else:
            call.write_tokens, call.long_write_tokens = prompt - (read or 0), None
    return call


def exclusive(plain: int, read: int | None, write: int | None, long_write: int | None, output: int | None) -> Call:
    """A call whose input count leaves the cache out."""
    if long_write and long_write > (write or 0):
        long_write = write or 0
    return Call(plain + (read or 0) + (write or 0), read, write, long_write, output)


def reconciled(logged: Call | None, original: Call | None) -> Call | None:
    """One call from a logger's own counts and the provider's response beside them, each filling the other's gaps.

    The response decides the input counts if it has cache counts, since a logger may have changed what they mean.
    """
    if not (logged and original):
        return logged or original
    has_cache_counts = original.read_tokens is not None or original.write_tokens is not None
    kept, other = (original, logged) if has_cache_counts else (logged, original)
    for name in _FILLED:
        if getattr(kept, name) is None:
            setattr(kept, name, getattr(other, name))
    if kept.write_tokens is None and (kept.read_tokens or 0) + (other.write_tokens or 0) <= kept.prompt_tokens:
        kept.write_tokens = other.write_tokens
    if kept.long_write_tokens is None and kept.write_tokens == other.write_tokens:
        kept.long_write_tokens = other.long_write_tokens
    if (other.output_tokens or 0) > (kept.output_tokens or 0):  # a stream's first usage has next to no output
        kept.output_tokens = other.output_tokens
    return kept


@lru_cache(64)
def tier_named(name: str | None) -> str | None:
    """The price tier in a name such as `flex` or Vertex's `ON_DEMAND_PRIORITY`. The standard one is None."""
    words = (name or "").lower().split("_")
    return next((tier for tier in _PRICE_TIERS if tier in words), None)


def first(*values: T | None) -> T | None:
    for value in values:
        if value is not None:
            return value
    return None


def _anthropic(usage: Usage) -> Call:
    write, long_write = usage.cache_creation_input_tokens, None
    if split := usage.cache_creation:
        long_write = split.ephemeral_1h_input_tokens
        if not write:
            write = (split.ephemeral_5m_input_tokens or 0) + (long_write or 0)
    call = exclusive(usage.input_tokens or 0, usage.cache_read_input_tokens, write, long_write, usage.output_tokens)
    if usage.service_tier or usage.speed:
        call.tier = tier_named(usage.speed) or tier_named(usage.service_tier)
    if usage.cost is not None:  # OpenRouter's Messages route
        call.billed_usd = _billed_usd(usage)
    if usage.inference_geo == "us":
        call.flags |= REGIONAL
    if usage.server_tool_use and any(usage.server_tool_use.values()):
        call.flags |= MULTI_PASS
        call.web_searches = msgspec.convert(usage.server_tool_use.get("web_search_requests"), Count)
    return call


def _anthropic_passes(usage: Usage, iterations: list[Usage]) -> Call:
    """Compaction and advisor passes are billed, but left out of the top-level counts."""
    call = _anthropic(usage)
    if len(iterations) == 1 and iterations[0].type in ("message", "fallback_message"):
        return call
    passes = [_anthropic(iteration) for iteration in iterations]
    for count in COUNTS:
        setattr(call, count, sum(getattr(one, count) or 0 for one in passes))
    call.flags |= MULTI_PASS
    fell_back = any(iteration.type == "fallback_message" for iteration in iterations)
    others = [
        [iteration.model, *(count or 0 for count in msgspec.structs.astuple(one)[:5])]
        for iteration, one in zip(iterations, passes, strict=True)
        if iteration.model and (fell_back or iteration.type != "message")
    ]
    call.other_passes = msgspec.json.encode(others).decode() if others else None
    return call


def _openai(usage: Usage, prompt: int, details: _Details | None, output: int | None) -> Call:
    read, write, long_write = usage.cache_read_input_tokens, usage.cache_creation_input_tokens, None
    if details:
        read = read or (read if details.cached_tokens is None else details.cached_tokens)
        write = write or details.cache_write_tokens
        if write is None:
            write = details.cache_creation_tokens or details.created_cache_tokens or details.cache_creation_input_tokens
            if write is None and (details.cache_creation_tokens == 0 or details.created_cache_tokens == 0):
                write = 0
        if split := details.cache_write_tokens_details or details.cache_creation_token_details:
            long_write = split.ttl_12h_tokens or split.ephemeral_1h_input_tokens or 0
    if read is None:
        read = first(
            usage.prompt_cache_hit_tokens, usage.cached_tokens, usage.num_cached_tokens, usage.cached_prompt_text_tokens
        )
    reasoning = usage.completion_tokens_details and usage.completion_tokens_details.reasoning_tokens
    if reasoning and output is not None and usage.total_tokens == prompt + output + reasoning:
        output += reasoning  # xAI counts reasoning outside the completion
    call = inclusive(prompt, read, write, long_write, output)
    if usage.cost is not None or usage.cost_in_usd_ticks:
        call.billed_usd = _billed_usd(usage)
    if usage.service_tier:
        call.tier = tier_named(usage.service_tier)
    return call


def _billed_usd(usage: Usage) -> float | None:
    """With the user's own key (BYOK), a gateway's `cost` is only its fee."""
    if usage.cost_in_usd_ticks:
        return usage.cost_in_usd_ticks / 1e10
    return usage.cost if isinstance(usage.cost, float) and 0 <= usage.cost < 1e9 and not usage.is_byok else None


def _langchain(prompt: int, details: _LangChainDetails, output: int | None) -> Call:
    """LangChain zeroes `cache_creation` when it fills the counts per lifetime."""
    by_lifetime = (details.ephemeral_5m_input_tokens or 0) + (details.ephemeral_1h_input_tokens or 0)
    total = first(details.priority_cache_creation, details.flex_cache_creation, details.cache_creation)
    write = max(by_lifetime, total or 0) or total
    read = first(details.priority_cache_read, details.flex_cache_read, details.cache_read)
    if prompt >= (read or 0) + (write or 0):
        return inclusive(prompt, read, write, details.ephemeral_1h_input_tokens, output)
    call = exclusive(prompt, read, write, details.ephemeral_1h_input_tokens, output)  # as older wrappers logged it
    call.flags = CONTRADICTORY
    return call


def _langchain_tier(details: _LangChainDetails) -> str | None:
    if first(details.priority, details.priority_cache_read) is not None:
        return "priority"
    return None if first(details.flex, details.flex_cache_read) is None else "flex"


def _bedrock(usage: Usage) -> Call:
    lifetimes = usage.cacheDetails
    return exclusive(
        first(usage.inputTokens, usage.inputTokenCount) or 0,
        first(usage.cacheReadInputTokens, usage.cacheReadInputTokenCount),
        first(usage.cacheWriteInputTokens, usage.cacheWriteInputTokenCount),
        sum(part.input_tokens or 0 for part in lifetimes if part.ttl == "1h") if lifetimes else None,
        first(usage.outputTokens, usage.outputTokenCount),
    )


def _gemini(usage: Usage) -> Call | None:
    """Gemini leaves out counts that are zero, and counts thoughts and tool prompts apart."""
    prompt = first(usage.promptTokenCount, usage.prompt_token_count, usage.total_input_tokens)
    if prompt is None:
        return None
    read = usage.cachedContentTokenCount or usage.cached_content_token_count or usage.total_cached_tokens or 0
    answer = usage.candidatesTokenCount or usage.candidates_token_count or usage.total_output_tokens or 0
    thoughts = usage.thoughtsTokenCount or usage.thoughts_token_count or usage.total_thought_tokens or 0
    tool_prompts = usage.toolUsePromptTokenCount or usage.tool_use_prompt_token_count or 0
    call = inclusive(prompt + tool_prompts, read, None, None, answer + thoughts)
    call.tier = tier_named(usage.serviceTier or usage.trafficType or usage.traffic_type or usage.service_tier)
    call.flags |= MULTI_PASS if tool_prompts else 0
    return call
