"""A provider's response, whole or streamed, reduced to the fields that matter here."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from cachewhy.calls import ESTIMATED_PRICE, Call
from cachewhy.ingest.apis.streams import USAGE_KEYS, events_in, merged_events
from cachewhy.ingest.apis.usage import Usage, call_from, tier_named
from cachewhy.ingest.reasons import UNUSABLE
from cachewhy.times import seconds_if_any

_ANSWER_KEYS = ("content", "choices", "candidates")  # which a stream sends in pieces
# Anthropic bills a refusal that comes before any output only in these categories. Checked 2027-01-04 at
# https://platform.claude.com/docs/en/build-with-claude/refusals-and-fallback/pricing
_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")
_BESIDE_THE_COUNTS = ("service_tier", "speed", "inference_geo", "server_tool_use", "cost", "is_byok", "type", "model")
_TYPED_COUNT = re.compile(r'\{"intValue": ?"?(\d+)"?\}')  # as OTLP writes a number
_SHORT_ID = 20
_PLACEHOLDER_ID = re.compile(r"[\[<].*[\]>]|\*+|redacted|__fake_id__|unknown|null|none|n/a", re.IGNORECASE)


class _Part(msgspec.Struct, gc=False):
    """One part of a message. Its text is skipped."""

    type: str | None = None
    trigger: dict[str, Any] | None = None  # why a model declined, in a `fallback` block


class _Block(_Part, gc=False):
    """A part of an answer, or what holds such parts, in the APIs that nest them."""

    toolUse: "_Block | None" = None
    functionCall: "_Block | None" = None
    message: "_Block | None" = None
    content: "list[_Block] | _Block | str | None" = None
    parts: "list[_Block] | None" = None
    tool_calls: "list[_Block] | None" = None


class Response(msgspec.Struct, gc=False):
    id: str | int | None = None
    model: str | None = None
    usage: Usage | None = None
    usageMetadata: Usage | None = None
    usage_metadata: Usage | None = None
    responseId: str | None = None
    response_id: str | None = None
    modelVersion: str | None = None
    model_version: str | None = None
    created: Any = None
    created_at: Any = None
    createTime: Any = None
    service_tier: str | None = None
    serviceTier: dict[str, Any] | None = None
    provider: str | None = None  # the upstream that OpenRouter chose
    diagnostics: dict[str, Any] | None = None
    prompt_cache_diagnostics: dict[str, Any] | None = None
    metrics: dict[str, Any] | None = None
    content: list[_Part] | str | None = None
    choices: list[_Block] | None = None
    candidates: list[_Block] | None = None
    output: list[_Block] | _Block | str | None = None
    stop_details: dict[str, Any] | None = None
    error: Any = None
    body: Any = None  # where a logger kept the body beside the status and headers


_TOOL_CALLS = frozenset(("tool_use", "function_call", "custom_tool_call", "local_shell_call", "shell_call"))
_MERGED_KEYS = tuple(key for key in Response.__struct_fields__ if key not in _ANSWER_KEYS)
_decode = msgspec.json.Decoder(Response | list[Any], strict=False).decode


def as_response(logged: object) -> Response:
    """From an object, a list of stream events, or either of those as JSON or server-sent-event text."""
    if isinstance(logged, str | bytes):
        text = logged if isinstance(logged, str) else logged.decode(errors="replace")
        try:
            logged = _decode(text) if text.lstrip().startswith(("{", "[")) else list(events_in(text))
        except msgspec.ValidationError:
            logged = msgspec.json.decode(text)
    if isinstance(logged, list):
        logged = merged_events(logged, _MERGED_KEYS)
    response = logged if isinstance(logged, Response) else _converted(logged or {})
    return as_response(response.body) if response.body and not response.usage else response


def as_usage(fields: object) -> Usage:
    """From a usage object that a logger keeps apart from the response."""
    return _converted({"usage": fields}).usage or Usage()


def _as_it_is(fields: object) -> Response:
    return msgspec.convert(fields, Response, strict=False)


def _converted(fields: Any) -> Response:
    try:
        return _as_it_is(fields)
    except msgspec.ValidationError:
        if not isinstance(fields, dict):
            raise
    return _as_it_is(without_odd_fields(fields, _as_it_is))


def without_odd_fields(fields: dict[str, Any], read: Callable[[dict[str, Any]], object]) -> dict[str, Any]:
    """The fields that `read` accepts, each tried alone. A call cannot do without its counts, so an odd count raises."""
    kept = {}
    for name, value in fields.items():
        if _accepts(read, {name: value}):
            kept[name] = value
        elif name in USAGE_KEYS:
            kept[name] = _mended_usage(name, msgspec.json.decode(msgspec.json.encode(value)))
    return kept


def _mended_usage(name: str, usage: object) -> dict[str, Any]:
    if not isinstance(usage, dict):
        raise ValueError(f"its {name} should be an object")
    kept = {}
    for key, value in usage.items():
        if _accepts(_as_it_is, {"usage": {key: value}}):
            kept[key] = value
        elif key in _BESIDE_THE_COUNTS or value == []:  # PHP and Lua write an empty object as a list
            continue
        elif count := _TYPED_COUNT.fullmatch(value if isinstance(value, str) else msgspec.json.encode(value).decode()):
            kept[key] = int(count[1])
        else:
            raise ValueError(f"its {name}.{key} should hold token counts, as whole numbers of zero or more")
    return kept


def _accepts(read: Callable[[dict[str, Any]], object], fields: dict[str, Any]) -> bool:
    try:
        read(fields)
    except msgspec.ValidationError:
        return False
    return True


def call_of(response: Response) -> Call | None:
    """None when the response reports no usage."""
    usage = response.usage or response.usageMetadata or response.usage_metadata
    is_billing_known = not (usage and usage.iterations) or _drop_free_attempts(usage, response)
    if not usage or not (call := call_from(usage)):
        return None
    if not is_billing_known:
        call.flags |= ESTIMATED_PRICE
    refusal = response.stop_details
    if refusal and refusal.get("type") == "refusal" and _is_free(call.output_tokens, refusal) and not call.other_passes:
        call.billed_usd = 0.0
    call.request_id = str(response.id) if response.id else response.responseId or response.response_id
    if call.request_id and len(call.request_id) < _SHORT_ID and _PLACEHOLDER_ID.fullmatch(call.request_id):
        call.request_id = None  # or all calls with equal counts would be taken for one
    call.model = response.model or response.modelVersion or response.model_version
    if created := response.created or response.created_at or response.createTime:
        call.started_at = seconds_if_any(created)
    if response.service_tier:
        call.tier = call.tier or tier_named(response.service_tier)
    elif response.serviceTier:
        call.tier = tier_named(_text(response.serviceTier.get("type")))
    if response.diagnostics:
        call.diagnostic = _text((response.diagnostics.get("cache_miss_reason") or {}).get("type"))
    elif response.prompt_cache_diagnostics:
        call.diagnostic = _text(response.prompt_cache_diagnostics.get("reason"))
    if response.metrics and (latency := response.metrics.get("latencyMs")):
        call.duration_ms = float(latency)
        call.first_token_ms = float(response.metrics.get("firstByteLatency") or 0) or None
    call.scope = call.route = response.provider
    if answer := response.content or response.choices or response.output or response.candidates:
        call.tool_calls = tool_calls_in(answer)
    return call


def call_in(response: object) -> Call | None:
    """Like `call_of`, but for a response as logged, and None if that is cut or unreadable."""
    try:
        return call_of(as_response(response)) if response else None
    except UNUSABLE:
        return None


def _drop_free_attempts(usage: Usage, response: Response) -> bool:
    """Take the declined attempts that were not billed out of the usage. False if the response does not say which."""
    passes = usage.iterations or []
    if len(passes) < 2 or passes[-1].type != "fallback_message":
        return True
    blocks = response.content if isinstance(response.content, list) else []
    triggers = [block.trigger for block in blocks if block.trigger is not None]
    if len(triggers) != len(passes) - 1:
        return all(attempt.output_tokens for attempt in passes[:-1])
    billed = [one for one, why in zip(passes, triggers, strict=False) if not _is_free(one.output_tokens, why)]
    usage.iterations = [*billed, passes[-1]]
    return True


def _is_free(output_tokens: int | None, refusal: dict[str, Any]) -> bool:
    return not output_tokens and refusal.get("category") not in _BILLED_REFUSALS


def tool_calls_in(answer: list[_Part] | list[_Block] | _Block | str | None) -> int:
    if not answer or isinstance(answer, str):
        return 0
    count = 0
    for part in answer if isinstance(answer, list) else [answer]:
        if part.type in _TOOL_CALLS:
            count += 1
        elif isinstance(part, _Block):
            own = len(part.tool_calls or ()) + bool(part.toolUse or part.functionCall)
            count += own or tool_calls_in(part.message or part.parts or part.content)
    return count


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None
