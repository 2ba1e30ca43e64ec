"""A request body of any API, decoded only as far as its top-level fields."""

from typing import Any

import msgspec
from msgspec import Raw

from cachewhy.ingest.apis.settings import NULL, Parameters
from cachewhy.ingest.json_values import raw_fields


class ToolConfig(msgspec.Struct, gc=False):
    tools: Raw = NULL
    toolChoice: Raw = NULL
    functionCallingConfig: Raw = NULL


class Request(Parameters, gc=False):
    model: str | None = None
    modelId: str | None = None
    max_tokens: Any = None
    system: Raw = NULL
    messages: list[Raw] | str | None = None
    tools: Raw = NULL
    functions: Raw = NULL
    toolConfig: ToolConfig | None = None
    inferenceConfig: Raw = NULL
    instructions: Raw = NULL
    input: list[Raw] | str | None = None
    systemInstruction: Raw = NULL
    system_instruction: Raw = NULL
    contents: list[Raw] | str | None = None
    cache_control: Any = None
    prompt_cache_key: str | None = None
    prompt_cache_retention: str | None = None
    prompt_cache_options: dict[str, Any] | None = None
    # State that the provider holds
    previous_response_id: Any = None
    previous_interaction_id: Any = None
    conversation: Any = None
    thread: Any = None
    cachedContent: Any = None
    cached_content: Any = None
    # Who asked
    user: Any = None
    safety_identifier: Any = None
    metadata: Any = None
    # Where a logger kept the body beside the URL and headers
    body: Raw = NULL
    url: str | None = None
    headers: Any = None
    # Of no use here. They are named so that the usual bodies decode in one pass.
    method: Raw = NULL
    stream: Raw = NULL
    stream_options: Raw = NULL
    temperature: Raw = NULL
    top_p: Raw = NULL
    top_k: Raw = NULL
    frequency_penalty: Raw = NULL
    presence_penalty: Raw = NULL
    n: Raw = NULL
    seed: Raw = NULL
    stop: Raw = NULL
    stop_sequences: Raw = NULL
    max_completion_tokens: Raw = NULL
    max_output_tokens: Raw = NULL
    store: Raw = NULL
    include: Raw = NULL
    diagnostics: Raw = NULL
    client_metadata: Raw = NULL
    anthropic_version: Raw = NULL


_decode = msgspec.json.Decoder(Request | str | list[Raw] | None).decode
_FIELD_DECODERS = {
    field.name: msgspec.json.Decoder(field.type).decode
    for field in msgspec.structs.fields(Request)
    if field.name != "unlisted"
}


def as_request(logged: object) -> Request | None:
    """From a body, a bare list of messages, or either of those as JSON text."""
    if isinstance(logged, Request):
        if logged.body is NULL:
            return logged
        if inner := as_request(logged.body):
            inner.url, inner.headers = logged.url, logged.headers
        return inner
    if not logged:
        return None
    if isinstance(logged, str) and not logged.lstrip().startswith(("{", "[")):
        return None
    text = logged if isinstance(logged, str | bytes | Raw) else msgspec.json.encode(logged)
    try:
        decoded = _decode(text)
    except msgspec.ValidationError:
        decoded = request_from(raw_fields(text))
    return Request(messages=decoded) if isinstance(decoded, list) else as_request(decoded)


def known_fields(parameters: dict[str, Any]) -> dict[str, Any]:
    """The parameters that belong in a request body. A tracer logs its client's own options among them."""
    return {name: value for name, value in parameters.items() if name in _FIELD_DECODERS and value is not None}


def request_from(fields: dict[str, Raw], keeps_unlisted: bool = True) -> Request:
    """Reads a body field by field. One of an unknown name goes into `unlisted`, and one of an odd shape is left out."""
    known, unlisted = {}, {}
    for name, raw in fields.items():
        if decode := _FIELD_DECODERS.get(name):
            try:
                known[name] = decode(raw)
            except msgspec.ValidationError:
                continue
        elif keeps_unlisted:
            unlisted[name] = raw
    return Request(**known, unlisted=Raw(msgspec.json.encode(unlisted)))
