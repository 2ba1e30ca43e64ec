"""Reads a bare request body as the model sees it, and builds a stored call's body again."""

from typing import Any, NamedTuple

import msgspec

from cachewhy.cache.request import LoggedCall
from cachewhy.cache.setup import setup_of
from cachewhy.calls import EXPLICIT_ONLY, SERVER_STATE, TOP_LEVEL_MARKER, Call
from cachewhy.ingest.apis.blocks import BILLING_LINE
from cachewhy.ingest.apis.requests import PromptReader, as_request
from cachewhy.plans.items import Json, marker_for, text_item, with_marker
from cachewhy.prompts import layout
from cachewhy.prompts.pages import Texts, role_and_body
from cachewhy.providers.rules import Rulebook

EDITABLE_DIALECTS = ("messages", "converse", "responses")
SIZE_PER_TOKEN = 4


class ReadBody(NamedTuple):
    call: LoggedCall  # with no usage, and with an estimate for its length
    ingested: Call  # as ingest would store it


def plain_copy(value: Any) -> Any:
    """A deep copy in which tuples are lists and an SDK's models are dicts. Other values, such as bytes, are shared."""
    if isinstance(value, dict):
        return {key: plain_copy(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain_copy(inner) for inner in value]
    return _dumped(value) if _is_sdk_model(value) else value


def _is_sdk_model(value: object) -> bool:
    return hasattr(value, "model_dump") and not isinstance(value, type)


def _dumped(model: Any) -> Any:
    return model.model_dump(mode="json", by_alias=True, exclude_unset=True)


def _as_json_value(value: object) -> Any:
    """For what JSON has no form for. The SDKs' marks for an omitted argument are false, and so read as null."""
    return _dumped(value) if _is_sdk_model(value) else repr(value) if value else None


def read_body(
    body: object, reader: PromptReader, rulebook: Rulebook, provider: str | None = None, model: str | None = None
) -> ReadBody | None:
    """None for what is no request, or leaves its prompt with the provider. `model` is for a body that names none."""
    if not isinstance(body, dict):
        return None
    try:
        request = as_request(msgspec.json.encode(body, enc_hook=_as_json_value))
    except (ValueError, TypeError, RecursionError):
        return None
    if not request:
        return None
    model = request.model or request.modelId or model
    is_bedrock = request.modelId or str(body.get("anthropic_version")).startswith("bedrock")
    provider = provider or ("aws" if is_bedrock else "anthropic" if "claude" in (model or "") else None)
    call, rules = Call(0, provider=provider, model=model), rulebook[provider, model]
    reader.attach(call, request, rules)
    if not (prompt := call.prompt) or call.flags & SERVER_STATE or not prompt.blocks:
        return None
    settings = msgspec.json.decode(call.settings or "{}")
    unsent = LoggedCall(
        setup=setup_of(rules, provider, model, call.scope, None, settings, prompt.retention),
        template_id="",
        dialect=prompt.dialect,
        request_id="",
        is_timed=False,
        at=0,
        ready_at=0,
        prompt_tokens=max(1, sum(layout.block_sizes(prompt.layout)) // SIZE_PER_TOKEN),
        read_tokens=0,
        write_tokens=None,
        long_write_tokens=None,
        flags=call.flags,
        diagnostic=None,
        blocks=prompt.blocks,
        layout=prompt.layout,
        tool_blocks=prompt.tool_blocks,
        head_blocks=prompt.head_blocks,
        wording=prompt.wording,
    )
    return ReadBody(unsent, call)


def body_of(call: LoggedCall, texts: Texts) -> Json | None:
    """The parts of the body that bear on the cache. None where its text was not kept, or its API is not one we edit."""
    payloads = [texts(block) for block in layout.block_ids(call.blocks)]
    if call.dialect not in EDITABLE_DIALECTS or not all(payloads):
        return None
    names, tools, system, messages = layout.DIALECTS[call.dialect], list[Json](), list[Json](), list[Json]()
    body: Json = {"modelId" if call.dialect == "converse" else "model": call.setup.model}
    for block, (role, data) in enumerate(role_and_body(payload or b"") for payload in payloads):
        _, index, code, traits = layout.SLOT.unpack_from(call.layout, layout.WIDTH * block)
        form, is_text = traits & layout.FORM_MASK, traits & layout.KIND_MASK == layout.TEXT
        value: Any = data.decode() if is_text else msgspec.json.decode(data)
        if code and call.flags & TOP_LEVEL_MARKER and block == len(payloads) - 1:
            body |= marker_for(call.dialect, "markers", code)
            code = layout.UNMARKED
        if traits & layout.OPENS_MESSAGE and form != layout.INPUT_STRING:
            messages.append({"role": role} if role else {})
        # The billing line is no block, but the indices of the others count it.
        if form == layout.SYSTEM_ITEM and index == 1 and not system and call.dialect == "messages":
            system.append(text_item(call.dialect, role, BILLING_LINE + " ..."))
        if form in (layout.SYSTEM_STRING, layout.INPUT_STRING):
            body[names.system if form == layout.SYSTEM_STRING else names.messages] = value
        elif form == layout.MESSAGE_FIELDS:
            messages[-1] |= value | (marker_for(call.dialect, call.setup.rules.style, code) if code else {})
        elif form == layout.MESSAGE_STRING and not (code and is_text):
            messages[-1]["content"] = value
        else:
            lists = {layout.TOOL: tools, layout.SYSTEM_ITEM: system}
            items = lists[form] if form in lists else messages[-1].setdefault("content", [])
            item = text_item(call.dialect, role, value) if is_text else value
            items.extend(with_marker(item, call.dialect, call.setup.rules.style, code))
    listed = {"toolConfig": {"tools": tools}} if call.dialect == "converse" else {"tools": tools}
    body = (listed if tools else {}) | ({names.system: system} if system else {}) | body
    return body | ({names.messages: messages} if messages else {}) | _options(call)


def _options(call: LoggedCall) -> Json:
    retention = call.setup.retention
    if call.setup.rules.style == "automatic":
        return {"prompt_cache_retention": retention} if retention else {}
    options = ({"mode": "explicit"} if call.flags & EXPLICIT_ONLY else {}) | ({"ttl": retention} if retention else {})
    return {"prompt_cache_options": options} if options else {}
