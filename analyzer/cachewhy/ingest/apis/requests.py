"""Reads a request body of any API into a `Prompt`."""

from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Raw
from xxhash import xxh3_64_intdigest

from cachewhy.calls import EXPLICIT_ONLY, PREWARM, SERVER_STATE, TOP_LEVEL_MARKER, Call, Prompt
from cachewhy.ingest.apis.blocks import Part, Splitter, joined, lifetime
from cachewhy.ingest.apis.settings import PARAMETERS, settings_of
from cachewhy.ingest.apis.wordings import Wordings
from cachewhy.prompts import layout as at
from cachewhy.providers.rules import Rules

_NULL = Raw(b"null")
_NOTHING = Part()
_parameters = attrgetter(*PARAMETERS)


class _ToolConfig(msgspec.Struct, gc=False):
    tools: Raw = _NULL
    toolChoice: Raw = _NULL


class Request(msgspec.Struct, gc=False):
    model: str | None = None
    modelId: str | None = None
    max_tokens: Any = None
    system: Raw = _NULL
    messages: list[Raw] | str | None = None
    tools: Raw = _NULL
    functions: Raw = _NULL
    toolConfig: _ToolConfig | None = None
    inferenceConfig: Raw = _NULL
    instructions: Raw = _NULL
    input: list[Raw] | str | None = None
    systemInstruction: Raw = _NULL
    system_instruction: Raw = _NULL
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
    # PARAMETERS
    tool_choice: Raw = _NULL
    thinking: Raw = _NULL
    output_config: Raw = _NULL
    speed: Raw = _NULL
    parallel_tool_calls: Raw = _NULL
    response_format: Raw = _NULL
    text: Raw = _NULL
    reasoning: Raw = _NULL
    reasoning_effort: Raw = _NULL
    verbosity: Raw = _NULL
    service_tier: Raw = _NULL
    additionalModelRequestFields: Raw = _NULL
    # Where a logger kept the body beside the URL and headers
    body: Raw = _NULL
    url: str | None = None


_decode = msgspec.json.Decoder(Request | str | list[Raw] | None).decode


def as_request(logged: object) -> Request | None:
    """From a body, a bare list of messages, or either of those as JSON text."""
    if isinstance(logged, Request):
        if logged.body is _NULL:
            return logged
        if inner := as_request(logged.body):
            inner.url = logged.url
        return inner
    if not logged:
        return None
    if isinstance(logged, str) and not logged.lstrip().startswith(("{", "[")):
        return None
    decoded = _decode(logged if isinstance(logged, str | bytes | Raw) else msgspec.json.encode(logged))
    return Request(messages=decoded) if isinstance(decoded, list) else as_request(decoded)


class PromptReader:
    """Collects the text and the instruction sketches of the prompts that it reads."""

    def __init__(self) -> None:
        self.splitter = Splitter()
        self.wordings = Wordings(self.splitter.payloads)

    def attach(self, call: Call, request: Request, rules: Rules) -> None:
        split = self.splitter
        dialect, raw_system, raw_messages = _dialect(request)
        if not raw_messages:
            return
        raw_tools = request.functions if request.tools is _NULL else request.tools
        if request.toolConfig and request.toolConfig.tools is not _NULL:
            dialect, raw_tools = "converse", request.toolConfig.tools
            request.tool_choice = request.toolConfig.toolChoice
        tools = _NOTHING if raw_tools is _NULL else split.tools(raw_tools)
        system = [] if raw_system is _NULL else [split.system(raw_system)]
        messages = [split.input_string(raw_messages)] if isinstance(raw_messages, str) else split.messages(raw_messages)
        opening = 0
        while opening < len(messages) and messages[opening].instructs:
            opening += 1
        system += messages[:opening]
        head = [*system, tools] if rules.system_before_tools and dialect == "messages" else [tools, *system]
        whole, instructions = joined(head + messages[opening:]), joined(system).blocks
        blocks, layout = whole.blocks, whole.layout
        if request.cache_control:
            layout = at.with_marker(layout, lifetime(request.cache_control))
        head_bytes = len(tools.blocks) + len(instructions)
        first = messages[opening] if opening < len(messages) else _NOTHING
        options = request.prompt_cache_options or {}
        retention = options.get("ttl") or request.prompt_cache_retention
        call.prompt = Prompt(
            dialect,
            blocks,
            layout,
            len(tools.blocks) // at.WIDTH,
            head_bytes // at.WIDTH,
            retention and str(retention),
            self.wordings.key(instructions, first, tools),
            xxh3_64_intdigest(blocks[:head_bytes]),
            xxh3_64_intdigest(blocks[: head_bytes + len(first.blocks)]),
            xxh3_64_intdigest(blocks[: at.WIDTH * len(layout[at.MARKER_BYTE :: at.WIDTH].rstrip(b"\0"))] or blocks),
            int.from_bytes(blocks[-at.WIDTH :], "little"),
        )
        call.settings = settings_of(msgspec.json.encode(_parameters(request)))
        call.flags |= _flags(request, options)
        if call.write_tokens and call.long_write_tokens is None:
            call.long_write_tokens = call.write_tokens if retention == "12h" else _long_writes(call, layout)
        if request.prompt_cache_key:
            call.cache_key = request.prompt_cache_key
            call.scope = f"{call.scope}/{request.prompt_cache_key}" if call.scope else request.prompt_cache_key


def _dialect(request: Request) -> tuple[str, Raw, list[Raw] | str | None]:
    if request.messages:
        return "messages" if request.inferenceConfig is _NULL else "converse", request.system, request.messages
    if request.system_instruction is not _NULL:
        dialect = "gemini_snake" if request.contents else "interactions"
        return dialect, request.system_instruction, request.contents or request.input
    if request.contents:
        return "gemini", request.systemInstruction, request.contents
    return "responses", request.instructions, request.input


def _flags(request: Request, options: dict[str, Any]) -> int:
    held = (
        request.previous_response_id
        or request.previous_interaction_id
        or request.conversation
        or request.thread
        or request.cachedContent
        or request.cached_content
    )
    return (
        (SERVER_STATE if held else 0)
        | (PREWARM if request.max_tokens == 0 or options.get("prewarm") else 0)
        | (TOP_LEVEL_MARKER if request.cache_control else 0)
        | (EXPLICIT_ONLY if options.get("mode") == "explicit" else 0)
    )


def _long_writes(call: Call, layout: bytes) -> int | None:
    """Where the usage has no split by lifetime, the markers show it: the long-lived ones come first."""
    marks = at.markers(layout)
    if not (long_ends := [end for end, lifetime in marks.items() if lifetime == at.LONG_LIVED]):
        return None
    sizes, read = at.block_sizes(layout), call.read_tokens or 0
    share = sum(sizes[: long_ends[-1]]) / sum(sizes[: max(marks)])
    return max(0, round(share * (read + (call.write_tokens or 0))) - read)
