"""Splits the tools, system prompt and messages of any API into blocks.

A chat log repeats its history on every line, so each part is normalised once and then recognised by its bytes.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from cachewhy.ingest.json_values import first_byte, raw_items
from cachewhy.prompts import layout as at

D = TypeVar("D", bytes, msgspec.Raw)
T = TypeVar("T")
BILLING_LINE = "x-anthropic-billing-header:"
MEDIA_BYTES = 5000  # weighs an image or file like some 1,300 tokens of text, whatever its encoded size
LONG_LIFETIMES = ("1h", "12h")
TOOLS_ROLE = "tools"

_CLAUDE_CODE_VERSION = re.compile(r"cc_version=(\d+\.\d+\.\d+)|$")
_OWN_TOOL_TYPES = (None, "function", "custom", "namespace")
_INSTRUCTION_ROLES = ("system", "developer")
_KINDS = {
    **dict.fromkeys(("tool_use", "toolUse"), at.TOOL_USE),
    **dict.fromkeys(("tool_result", "toolResult"), at.TOOL_RESULT),
    **dict.fromkeys(
        "image image_url input_image input_file input_audio file video inlineData inline_data fileData".split(),
        at.MEDIA,
    ),
}
_NOT_PROMPT = frozenset(("role", "content", "parts", "type", "id", "status", "annotations", "refusal", "prefix"))
_ENCODED = re.compile(rb':"((?<="data":")|(?<="bytes":")|data:[^";]{0,100};base64,)([A-Za-z0-9+/=_-]{512,})')
_VERCEL_MARKERS = ("cacheControl", "cache_control", "cachePoint", "promptCacheBreakpoint")
_TOOL_SECRETS = ("authorization", "authorization_token", "headers")

_decode, _encode = msgspec.json.decode, msgspec.json.encode


class Part(msgspec.Struct, gc=False):
    """Consecutive blocks of one request."""

    blocks: bytes = b""
    layout: bytes = b""
    role: str = ""
    hides_text: bool = False  # has a tool that the provider runs or loads, whose text is counted and not in the body
    claude_code_version: str | None = None  # from the billing line that opens it; empty if the line names none

    @property
    def instructs(self) -> bool:
        return self.role in _INSTRUCTION_ROLES


def once(known: dict[int, T], data: D, work_out: Callable[[D], T]) -> T:
    """Remembers results by a hash of the data, which is much quicker than Python's own."""
    key = xxh3_64_intdigest(data)
    if key not in known:
        known[key] = work_out(data)
    return known[key]


class Splitter:
    def __init__(self, payloads: dict[int, bytes] | None = None, keeps_billing_line: bool = False) -> None:
        self.payloads = {} if payloads is None else payloads
        self._keeps_billing_line = keeps_billing_line
        self._known_tools: dict[int, Part] = {}
        self._known_tool_lists: dict[int, Part] = {}
        self._known_systems: dict[int, Part] = {}
        self._known_messages: dict[int, Part] = {}

    def tools(self, raw: msgspec.Raw) -> Part:
        return once(self._known_tool_lists, raw, self._split_tools)

    def system(self, raw: msgspec.Raw) -> Part:
        return once(self._known_systems, raw, self._split_system)

    def messages(self, raws: list[msgspec.Raw]) -> list[Part]:
        known = self._known_messages
        return [known.get(xxh3_64_intdigest(raw)) or once(known, raw, self._split_message) for raw in raws]

    def input_string(self, text: str) -> Part:
        return self._text("user", text, 0, at.UNMARKED, at.INPUT_STRING | at.OPENS_MESSAGE)

    def _split_tools(self, raw: msgspec.Raw) -> Part:
        """Anything but a list, such as a logger's "[redacted]", holds no tools."""
        blocks, layout, hides_text = b"", b"", False
        for index, tool in enumerate(raw_items(raw) if first_byte(raw) == b"[" else ()):
            part = once(self._known_tools, tool, self._split_tool)
            hides_text |= part.hides_text
            if part.blocks:
                blocks += part.blocks
                layout += part.layout[:4] + (index & 0xFFFF).to_bytes(2, "little") + part.layout[6:]
            elif part.layout:
                layout = at.with_marker(layout, part.layout[at.MARKER_BYTE])
        return Part(blocks, layout, TOOLS_ROLE, hides_text)

    def _split_tool(self, raw: msgspec.Raw) -> Part:
        """A Bedrock cache point is no block: it comes back as a marker alone."""
        tool = _decode(raw)
        if not isinstance(tool, dict):
            tool = {"name": tool}
        if "cachePoint" in tool:
            return Part(layout=at.SLOT.pack(0, 0, lifetime(tool["cachePoint"]), 0))
        if tool.get("defer_loading"):
            return Part(hides_text=True)
        for secret in _TOOL_SECRETS:
            if tool.get(secret):
                tool[secret] = "hidden"
        part = self._data("tool", tool, 0, _take_marker(tool), at.TOOL | at.DATA)
        part.hides_text = tool.get("type") not in _OWN_TOOL_TYPES
        return part

    def _split_system(self, raw: msgspec.Raw) -> Part:
        system = _decode(raw)
        if isinstance(system, dict):
            system = system.get("parts", [system])
        whole = joined(self._content("system", system, at.SYSTEM_STRING, at.SYSTEM_ITEM), "system")
        whole.claude_code_version = _claude_code_version(system)
        return whole

    def _split_message(self, raw: msgspec.Raw) -> Part:
        message = _decode(raw)
        if not isinstance(message, dict):
            message = {"role": "user", "text": message}
        if message.get("type") == "additional_tools":
            tools = self._split_tools(msgspec.Raw(_encode(message.get("tools"))))
            if tools.blocks:
                return _as_message(tools, at.UNMARKED)
        role = str(message.get("role") or "")
        content = message.get("content") or message.get("parts") if role or "type" not in message else None
        parts = self._content(role, content, at.MESSAGE_STRING, at.MESSAGE_ITEM)
        marker = at.UNMARKED
        if len(message) > 2 or not parts:
            marker = _take_marker(message)
            if "call_id" in message or "encrypted_content" in message:  # a client may send these back without either
                message.pop("id", None)
                message.pop("status", None)
            rest = {k: v for k, v in message.items() if v and (k not in _NOT_PROMPT or not role)}
            if rest or not parts:
                parts.append(self._data(role, rest, 0, at.UNMARKED, at.MESSAGE_FIELDS | at.DATA))
        whole = _as_message(joined(parts, role), marker)
        if role == "system":
            whole.claude_code_version = _claude_code_version(content)
        return whole

    def _content(self, role: str, content: Any, string_form: int, item_form: int) -> list[Part]:
        if not content:
            return []
        if isinstance(content, str):
            return [self._text(role, content, 0, at.UNMARKED, string_form)]
        if not isinstance(content, list):
            return [self._data(role, content, 0, at.UNMARKED, string_form | at.DATA)]
        parts: list[Part] = []
        for index, item in enumerate(content):
            if not isinstance(item, dict):
                item = {"text": str(item)}
            marker = _take_marker(item)
            if isinstance(text := item.get("text"), str):
                if self._keeps_billing_line or not text.startswith(BILLING_LINE):
                    parts.append(self._text(role, text, index, marker, item_form))
            elif "cachePoint" not in item:
                kind = _KINDS.get(str(item.get("type") or next(iter(item), "")), at.DATA)
                parts.append(self._data(role, item, index, marker, item_form | kind))
            elif parts:
                parts[-1].layout = at.with_marker(parts[-1].layout, lifetime(item["cachePoint"]))
        return parts

    def _text(self, role: str, text: str, index: int, marker: int, traits: int) -> Part:
        payload = f"{role}\0{text}".encode()
        return self._block(payload, len(payload), index, marker, traits)

    def _data(self, role: str, value: Any, index: int, marker: int, traits: int) -> Part:
        payload, files = role.encode() + b"\0" + _encode(value), 0
        if len(payload) > 512:
            payload, files = _ENCODED.subn(_digest, payload)
        if files and traits & at.KIND_MASK == at.DATA:
            traits += at.MEDIA - at.DATA
        files = files or traits & at.KIND_MASK == at.MEDIA
        return self._block(payload, len(payload) + files * MEDIA_BYTES, index, marker, traits)

    def _block(self, payload: bytes, size: int, index: int, marker: int, traits: int) -> Part:
        block_id = xxh3_64_intdigest(payload)
        self.payloads[block_id] = payload
        return Part(at.ID.pack(block_id), at.SLOT.pack(size, index & 0xFFFF, marker, traits))


def joined(parts: list[Part], role: str = "") -> Part:
    if len(parts) == 1:
        return Part(parts[0].blocks, parts[0].layout, role)
    return Part(b"".join([part.blocks for part in parts]), b"".join([part.layout for part in parts]), role)


def _as_message(part: Part, marker: int) -> Part:
    layout = bytearray(at.with_marker(part.layout, marker) if marker else part.layout)
    layout[at.TRAITS_BYTE] |= at.OPENS_MESSAGE
    part.layout = bytes(layout)
    return part


def _claude_code_version(content: Any) -> str | None:
    text = content[0].get("text") if content and isinstance(content, list) and isinstance(content[0], dict) else None
    found = _CLAUDE_CODE_VERSION.search(text) if isinstance(text, str) and text.startswith(BILLING_LINE) else None
    return found and (found[1] or "")


def _take_marker(item: dict[str, Any]) -> int:
    """Remove a block's cache marker, since moving a marker changes no text. One inside it counts as its own."""
    marker = item.pop("cache_control", None) or item.pop("prompt_cache_breakpoint", None)
    if "providerOptions" in item:
        marker = _vercel_marker(item.pop("providerOptions")) or marker
    found = lifetime(marker) if marker else at.UNMARKED
    inner = item.get("tool_calls") or item.get("content") or item.get("output") or item.get("function")
    if not inner or isinstance(inner, str):
        return found
    for part in inner if isinstance(inner, list) else [inner]:
        if isinstance(part, dict):
            found = max(found, _take_marker(part))
    match item:
        case {"output": [{"type": "input_text", "text": str(text)}]}:
            item["output"] = text  # clients turn a tool's string into a list only to mark it
    return found


def _vercel_marker(options: Any) -> Any:
    """The Vercel AI SDK keeps a marker among each provider's options."""
    by_provider = [own for own in options.values() if isinstance(own, dict)] if isinstance(options, dict) else []
    return next((own[key] for own in by_provider for key in _VERCEL_MARKERS if own.get(key)), None)


def lifetime(marker: Any) -> int:
    return at.LONG_LIVED if isinstance(marker, dict) and marker.get("ttl") in LONG_LIFETIMES else at.SHORT_LIVED


def _digest(encoded: re.Match[bytes]) -> bytes:
    return b':"%s(file %s)' % (encoded[1], xxh3_64_hexdigest(encoded[2]).encode())
