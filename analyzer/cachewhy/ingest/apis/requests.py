"""Reads a request body of any API into a `Prompt`."""

from typing import Any

from msgspec import Raw
from xxhash import xxh3_64_intdigest

from cachewhy.calls import (
    BODY_TOO_SMALL,
    EXPLICIT_ONLY,
    PREWARM,
    SERVER_STATE,
    TOP_LEVEL_MARKER,
    TRUNCATED,
    UNCLEAR,
    Call,
    Prompt,
)
from cachewhy.ingest.apis.blocks import LONG_LIFETIMES, TOOLS_ROLE, Part, Splitter, joined, lifetime
from cachewhy.ingest.apis.bodies import Request, as_request
from cachewhy.ingest.apis.settings import NULL, settings_of
from cachewhy.ingest.apis.sizes import is_too_small, remove_doubled_cache
from cachewhy.ingest.apis.wordings import Wordings
from cachewhy.prompts import layout as at
from cachewhy.providers.rules import Rules

__all__ = ["PromptReader", "Request", "as_request"]

_NOTHING = Part()


class PromptReader:
    """Collects the text and the instruction sketches of the prompts that it reads."""

    def __init__(self, makes_sketches: bool = True) -> None:
        self.splitter = Splitter()
        self._verbatim = Splitter(self.splitter.payloads, keeps_billing_line=True)
        self._token_counts: dict[int, int] = {}
        self.wordings = Wordings(self.splitter.payloads, makes_sketches)

    def attach(self, call: Call, request: Request, rules: Rules) -> None:
        """Give the call its settings and cache key, and its prompt unless the body is far too small for its count."""
        dialect, raw_system, raw_messages = _dialect(request)
        raw_tools = request.functions if request.tools is NULL else request.tools
        if config := request.toolConfig:
            request.tool_choice = config.functionCallingConfig if config.toolChoice is NULL else config.toolChoice
            if config.tools is not NULL:
                dialect, raw_tools = "converse", config.tools
        options = request.prompt_cache_options or {}
        retention = options.get("ttl") or request.prompt_cache_retention
        call.settings = settings_of(request, call.settings)
        call.flags |= _flags(request, options)
        if key := request.prompt_cache_key or call.cache_key:
            call.cache_key, call.scope = key, f"{call.scope}/{key}" if call.scope else key
        if call.write_tokens and call.long_write_tokens is None and retention in LONG_LIFETIMES:
            call.long_write_tokens = call.write_tokens
        if not raw_messages:
            return

        split = self.splitter if rules.strips_billing_line else self._verbatim
        tools = _NOTHING if raw_tools is NULL else split.tools(raw_tools)
        system = [] if raw_system is NULL else [split.system(raw_system)]
        messages = [split.input_string(raw_messages)] if isinstance(raw_messages, str) else split.messages(raw_messages)
        hides_text = tools.hides_text
        if messages[0].role == TOOLS_ROLE:  # Codex sends its tools as the first input item
            hides_text |= messages[0].hides_text
            tools = joined([tools, messages.pop(0)])
        opening = 0
        while opening < len(messages) and messages[opening].instructs:
            opening += 1
        system += messages[:opening]
        head = [*system, tools] if rules.system_before_tools and dialect == "messages" else [tools, *system]
        whole, instructions = joined(head + messages[opening:]), joined(system).blocks
        blocks, layout = whole.blocks, whole.layout
        head_bytes = len(tools.blocks) + len(instructions)
        if system and (version := system[0].claude_code_version) is not None:
            call.client, call.client_version = "claude-code", version or call.client_version
            if not rules.strips_billing_line:
                instructions = instructions[at.WIDTH :]  # the line is in the prompt, but tells no template from another
        if not hides_text and is_too_small(call, layout):
            call.flags |= TRUNCATED | BODY_TOO_SMALL
            return
        if call.convention == UNCLEAR and instructions and not hides_text:
            remove_doubled_cache(call, whole, split.payloads, self._token_counts)

        if request.cache_control:
            layout = at.with_marker(layout, lifetime(request.cache_control))
        first = messages[opening] if opening < len(messages) else _NOTHING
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
        if call.write_tokens and call.long_write_tokens is None:
            call.long_write_tokens = _long_writes(call, layout)


def _dialect(request: Request) -> tuple[str, Raw, list[Raw] | str | None]:
    if request.messages:
        is_converse = request.inferenceConfig is not NULL or request.modelId
        return "converse" if is_converse else "messages", request.system, request.messages
    if request.system_instruction is not NULL:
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
        or (request.thread and request.thread != {"type": "create"})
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
    """The written tokens that are long-lived, estimated from the markers. The long-lived ones always come first."""
    marks = at.markers(layout)
    if not (long_ends := [end for end, lifetime in marks.items() if lifetime == at.LONG_LIVED]):
        return None
    sizes, read = at.block_sizes(layout), call.read_tokens or 0
    share = sum(sizes[: long_ends[-1]]) / sum(sizes[: max(marks)])
    return max(0, round(share * (read + (call.write_tokens or 0))) - read)
