"""The token counts and other facts about a call in a span's attributes, under each library's names."""

import re

from cachewhy.calls import EXCLUDES, UNCLEAR, Call
from cachewhy.ingest.apis.responses import call_in
from cachewhy.ingest.apis.settings import with_setting
from cachewhy.ingest.apis.usage import exclusive, first, inclusive, reconciled, tier_named
from cachewhy.ingest.completion import end_user_named
from cachewhy.ingest.formats import langchain
from cachewhy.ingest.formats.fields import describe_maker
from cachewhy.ingest.json_values import as_dict
from cachewhy.ingest.rows import Row
from cachewhy.providers.clients import client_named
from cachewhy.providers.names import endpoint, known_provider, provider_of_model
from cachewhy.providers.rules import Rulebook

_LEAVES_ZEROS_OUT = re.compile(r"^pydantic.ai|openinference.instrumentation.(langchain|anthropic)")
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
_LONG_WRITE = (
    "gen_ai.usage.details.ephemeral_1h_input_tokens",
    "gen_ai.usage.details.ttl_12h_tokens",
    "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
)
_TIER = (
    "openai.response.service_tier",
    "gen_ai.openai.response.service_tier",
    "gen_ai.response.service_tier",
    "speed",
    "anthropic.response.service_tier",
    "openai.request.service_tier",
    "gen_ai.openai.request.service_tier",
)
_MODEL = (
    "gen_ai.response.model",
    "llm.response.model_name",
    "llm.model_name",
    "gen_ai.request.model",
    "ai.model.id",
    "model",
)
_PROVIDER = ("gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system", "ai.model.provider")
_EFFORT = ("gen_ai.request.reasoning.level", "gen_ai.request.reasoning_effort", "effort")
_LABEL_PREFIXES = ("aitelemetrymetadata", "aisettingscontext", "traceloopassociationproperties", "metadata")


def span_call(attributes: Row, is_exclusive: bool = False, is_one_call: bool = True) -> Call | None:
    """From the span's counts and, if it is one call and no sum, the provider's response where the span holds that.

    Where the counts are the span's own, `convention` says whether they were shown to leave the cache out.
    """
    call = _counted(attributes, is_exclusive)
    tier = attributes.text(*_TIER)
    if is_one_call:
        output = as_dict(attributes.get("output.value"))
        call = reconciled(call, langchain.call_in_result(output) or call_in(output))
        for own in as_dict(attributes.get("ai.response.providerMetadata")).values():
            call = reconciled(call, call_in({"usage": as_dict(own).get("usage") or as_dict(own).get("usageMetadata")}))
            tier = tier or Row(as_dict(own)).text("serviceTier")
    if call:
        call.tier = call.tier or tier_named(tier)
        call.request_id = attributes.text("gen_ai.response.id", "ai.response.id") or call.request_id
        call.model = attributes.text(_MODEL[0]) or call.model or attributes.text(*_MODEL)
    return call


def _counted(attributes: Row, is_exclusive: bool) -> Call | None:
    if attributes.has("input_tokens", "cache_read_tokens", "cache_creation_tokens"):  # Claude Code's own names
        read, write = attributes.count("cache_read_tokens"), attributes.count("cache_creation_tokens")
        call = exclusive(attributes.count("input_tokens") or 0, read, write, None, attributes.count("output_tokens"))
        call.request_id, call.client = attributes.text("request_id"), "claude-code"
        return call
    given, read = attributes.count(*_INPUT), attributes.count(*_READ)
    if not given and not read:
        return None
    by_provider = attributes.row("ai.response.providerMetadata")  # where older Vercel AI SDKs keep the cache counts
    raw = by_provider.row("anthropic")
    read = first(read, raw.count("cacheReadInputTokens"))
    converse = by_provider.row("bedrock").row("usage")
    write = first(
        attributes.count(*_WRITE), raw.count("cacheCreationInputTokens"), converse.count("cacheWriteInputTokens")
    )
    long_write = attributes.count(*_LONG_WRITE)
    if write and attributes.has("pydantic_ai.cache.applied_breakpoints"):  # such a version splits them, but for zeros
        long_write = long_write or 0
    is_exclusive = is_exclusive or (given or 0) < (read or 0) + (write or 0)
    call = (exclusive if is_exclusive else inclusive)(given or 0, read, write, long_write, attributes.count(*_OUTPUT))
    call.convention = EXCLUDES if is_exclusive else UNCLEAR
    return call


def fill_in_zeros(call: Call, library: str, rulebook: Rulebook) -> None:
    """Several tracers leave out a count of zero. Taken as unknown, it would hide every miss from the hit ratio."""
    if call.write_tokens and call.read_tokens is None:
        call.read_tokens = 0
    rules = rulebook[call.provider or provider_of_model(call.model), call.model]
    if rules.is_known and _LEAVES_ZEROS_OUT.search(library):
        call.read_tokens = call.read_tokens or 0
        if rules.style == "markers":
            call.write_tokens = call.write_tokens or 0


def describe_span(call: Call, attributes: Row) -> None:
    """Fill in the provider, the settings and who made the call."""
    address = attributes.text("gen_ai.openai.api_base", "server.address") or ""
    host = endpoint(address if "." in address else None)
    labels = (known_provider(attributes.text(name)) for name in _PROVIDER)
    call.provider = host.provider or next(filter(None, labels), None)  # a label may only name the SDK
    call.route = call.route or host.route
    call.settings = with_setting(call.settings, "effort", attributes.text(*_EFFORT))
    call.settings = with_setting(call.settings, "thinking", attributes.text("anthropic.thinking.budget_tokens"))
    call.scope = attributes.text("anthropic.workspace.id") or call.scope
    call.agent = attributes.text("gen_ai.agent.name", "agent.name", "ai.telemetry.functionId", "query_source")
    call.end_user = call.end_user or end_user_named(attributes.text("enduser.id", "user.id", "gen_ai.user"))
    if user_agent := attributes.text("ai.request.headers.user-agent", "user_agent.original"):
        call.client, call.client_version = client_named(user_agent)
    langchain.describe_run(call, attributes.row("metadata"))
    for prefix in _LABEL_PREFIXES:
        own = {key.removeprefix(prefix): value for key, value in attributes.fields.items() if key.startswith(prefix)}
        describe_maker(call, Row(own))
