"""The token counts in a span's attributes, under each library's names."""

from cachewhy.calls import Call
from cachewhy.ingest.apis.usage import exclusive, first, inclusive
from cachewhy.ingest.rows import Row, as_dict, dig

_INPUT = (
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
    "ai.usage.inputTokens",
    "ai.usage.promptTokens",
)
_OUTPUT = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
    "ai.usage.outputTokens",
    "ai.usage.completionTokens",
)
_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "gen_ai.usage.details.cache_read_input_tokens",
    "gen_ai.usage.details.cached_tokens",
    "gen_ai.usage.details.cached_content_tokens",
    "gen_ai.usage.input_tokens.cached",
    "gen_ai.usage.input_tokens_details.cached_tokens",
    "gen_ai.usage.cached_tokens",
    "gen_ai.usage.cached_input_tokens",
    "llm.token_count.prompt_details.cache_read",
    "ai.usage.cachedInputTokens",
    "ai.usage.inputTokenDetails.cacheReadTokens",
)
_WRITE = (
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_write_tokens",
    "gen_ai.usage.cache_creation_tokens",
    "gen_ai.usage.input_tokens.cache_write",
    "gen_ai.usage.details.cache_write_tokens",
    "gen_ai.usage.details.cache_creation_input_tokens",
    "llm.token_count.prompt_details.cache_write",
    "ai.usage.inputTokenDetails.cacheWriteTokens",
)


def span_call(attributes: Row, is_exclusive: bool = False) -> tuple[Call | None, bool]:
    """The call, and whether its input count left the cache out, which is against the conventions."""
    if attributes.has("input_tokens", "cache_read_tokens", "cache_creation_tokens"):  # Claude Code's own spans
        read, write = attributes.count("cache_read_tokens"), attributes.count("cache_creation_tokens")
        plain, output = attributes.count("input_tokens") or 0, attributes.count("output_tokens")
        return exclusive(plain, read, write, None, output), False
    given, read = attributes.count(*_INPUT), attributes.count(*_READ)
    if not given and not read:
        return None, False
    raw = Row(as_dict(dig(attributes.get("ai.response.providerMetadata"), "anthropic")))
    read = first(read, raw.count("cacheReadInputTokens"))
    write = first(attributes.count(*_WRITE), raw.count("cacheCreationInputTokens"))
    is_exclusive = is_exclusive or (given or 0) < (read or 0) + (write or 0)
    convention = exclusive if is_exclusive else inclusive
    return convention(given or 0, read, write, None, attributes.count(*_OUTPUT)), is_exclusive
