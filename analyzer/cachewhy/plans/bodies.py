"""Reads a bare request body as the model sees it, and builds a stored call's body again."""

from collections.abc import Iterator
from typing import Any

import msgspec

from cachewhy.cache.request import LoggedCall
from cachewhy.cache.setup import setup_of
from cachewhy.calls import EXPLICIT_ONLY, SERVER_STATE, TOP_LEVEL_MARKER, Call
from cachewhy.ingest.apis.blocks import BILLING_LINE
from cachewhy.ingest.apis.requests import PromptReader, as_request
from cachewhy.prompts import layout
from cachewhy.prompts.pages import Texts, role_and_body
from cachewhy.providers.rules import Rulebook

Json = dict[str, Any]
EDITABLE_DIALECTS = ("messages", "converse", "responses")
SIZE_PER_TOKEN = 4


def call_of(
    body: Json, reader: PromptReader, rulebook: Rulebook, provider: str | None = None, model: str | None = None
) -> tuple[LoggedCall, Call] | None:
    """With no usage: its length is an estimate. None for what is no request, or leaves its prompt with the provider.

    `model` is for a body that names none.
    """
    try:
        request = as_request(body)
    except msgspec.ValidationError:
        return None
    if not request:
        return None
    model = request.model or request.modelId or model
    provider = provider or ("aws" if request.modelId else "anthropic" if "claude" in (model or "") else None)
    call, rules = Call(0, provider=provider, model=model), rulebook[provider, model]
    reader.attach(call, request, rules)
    if not (prompt := call.prompt) or call.flags & SERVER_STATE or not prompt.blocks:
        return None
    settings = msgspec.json.decode(call.settings or "{}")
    setup = setup_of(rules, provider, model, call.scope, None, settings, prompt.retention)
    tokens = max(1, sum(layout.block_sizes(prompt.layout)) // SIZE_PER_TOKEN)
    blocks = (prompt.blocks, prompt.layout, prompt.tool_blocks, prompt.head_blocks, prompt.wording)
    return LoggedCall(
        setup, "", prompt.dialect, "", False, 0, 0, tokens, 0, None, None, call.flags, None, *blocks
    ), call


def marker_for(dialect: str, style: str, code: int) -> Json:
    """What a request gets for a breakpoint: keys of the marked item, or in Converse an item after it."""
    lifetime = {"ttl": "1h"} if code == layout.LONG_LIVED else {}
    if dialect == "converse":
        return {"cachePoint": {"type": "default", **lifetime}}
    if style == "implicit":
        return {"prompt_cache_breakpoint": {"mode": "explicit"}}
    return {"cache_control": {"type": "ephemeral", **lifetime}}


def text_item(dialect: str, role: str, text: str) -> Json:
    if dialect == "converse":
        return {"text": text}
    kind = "text" if dialect == "messages" else "output_text" if role == "assistant" else "input_text"
    return {"type": kind, "text": text}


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
        if form == layout.SYSTEM_ITEM and index == 1 and not system and call.dialect == "messages":
            system.append(text_item(call.dialect, role, BILLING_LINE + " ..."))
        if form in (layout.SYSTEM_STRING, layout.INPUT_STRING):
            body[names.system if form == layout.SYSTEM_STRING else names.messages] = value
        elif form == layout.MESSAGE_FIELDS:
            messages[-1] |= value | (marker_for(call.dialect, call.setup.rules.style, code) if code else {})
        elif form == layout.MESSAGE_STRING and not code:
            messages[-1]["content"] = value
        else:
            items = (
                tools
                if form == layout.TOOL
                else system
                if form == layout.SYSTEM_ITEM
                else messages[-1].setdefault("content", [])
            )
            items.extend(_marked(text_item(call.dialect, role, value) if is_text else value, call, code))
    lists = {"toolConfig": {"tools": tools}} if call.dialect == "converse" else {"tools": tools}
    body = (lists if tools else {}) | ({names.system: system} if system else {}) | body
    return body | ({names.messages: messages} if messages else {}) | _options(call)


def _marked(item: Json, call: LoggedCall, code: int) -> Iterator[Json]:
    marker = marker_for(call.dialect, call.setup.rules.style, code) if code else {}
    yield from (item, marker) if "cachePoint" in marker else (item | marker,)


def _options(call: LoggedCall) -> Json:
    retention = call.setup.retention
    if call.setup.rules.style == "automatic":
        return {"prompt_cache_retention": retention} if retention else {}
    options = ({"mode": "explicit"} if call.flags & EXPLICIT_ONLY else {}) | ({"ttl": retention} if retention else {})
    return {"prompt_cache_options": options} if options else {}
