"""A prompt as two byte strings, with eight bytes per block in each, in the provider's prompt order.

`blocks` holds each block's id, so that comparing or hashing a prefix is one operation on bytes.
`layout` holds what is not identity: size, cache marker, and where the block stood in the request.
"""

import struct
from array import array
from collections.abc import Iterable
from typing import NamedTuple

WIDTH = 8
ID = struct.Struct("<Q")
SLOT = struct.Struct("<IHBB")  # size, index in its list, marker, traits
MARKER_BYTE, TRAITS_BYTE = 6, 7

UNMARKED, SHORT_LIVED, LONG_LIVED = 0, 1, 2

# The traits byte: three bits of form, three of kind, and one flag.
TOOL, SYSTEM_STRING, SYSTEM_ITEM, MESSAGE_STRING, MESSAGE_ITEM, MESSAGE_FIELDS, INPUT_STRING = range(7)
TEXT, DATA, TOOL_USE, TOOL_RESULT, MEDIA = range(0, 40, 8)
FORM_MASK, KIND_MASK, OPENS_MESSAGE = 7, 56, 64

_OPENERS = bytes(bool(traits & OPENS_MESSAGE) for traits in range(256))
_KINDS = bytes(traits & KIND_MASK for traits in range(256))
_MARKED = bytes(map(bool, range(256)))


class Dialect(NamedTuple):
    """What one API calls the parts of a request."""

    tools: str
    system: str
    messages: str
    content: str = "content"


DIALECTS = {
    "messages": Dialect("tools", "system", "messages"),
    "converse": Dialect("toolConfig.tools", "system", "messages"),
    "responses": Dialect("tools", "instructions", "input"),
    "gemini": Dialect("tools", "systemInstruction.parts", "contents", "parts"),
    "gemini_snake": Dialect("tools", "system_instruction.parts", "contents", "parts"),
    "interactions": Dialect("tools", "system_instruction", "input"),
}


def block_ids(blocks: bytes) -> list[int]:
    return memoryview(blocks).cast("Q").tolist()


def pack_ids(ids: Iterable[int]) -> bytes:
    return array("Q", ids).tobytes()


def block_sizes(layout: bytes) -> list[int]:
    return memoryview(layout).cast("I")[::2].tolist()


def block_traits(layout: bytes) -> bytes:
    return layout[TRAITS_BYTE::WIDTH]


def block_kinds(layout: bytes) -> bytes:
    return block_traits(layout).translate(_KINDS)


def markers(layout: bytes) -> dict[int, int]:
    """The lifetime of each cache marker, by the number of blocks that it covers."""
    marks = layout[MARKER_BYTE::WIDTH]
    marked, found, end = marks.translate(_MARKED), {}, 0
    while end := marked.find(1, end) + 1:
        found[end] = marks[end - 1]
    return found


def has_markers(layout: bytes) -> bool:
    return bool(layout[MARKER_BYTE::WIDTH].strip(b"\0"))


def with_marker(layout: bytes, lifetime: int) -> bytes:
    """The same layout with its last block marked."""
    return layout[:-2] + bytes((lifetime, layout[-1])) if layout else layout


def messages_opened(traits: bytes) -> int:
    return traits.translate(_OPENERS).count(1)


def message_path(dialect: str, layout: bytes, block: int) -> str:
    return f"{DIALECTS[dialect].messages}[{messages_opened(block_traits(layout)[: block + 1]) - 1}]"


def block_path(dialect: str, layout: bytes, block: int) -> str:
    """Where a block stands in the request body as it was logged."""
    names = DIALECTS[dialect]
    _, index, _, traits = SLOT.unpack_from(layout, WIDTH * block)
    form = traits & FORM_MASK
    if form == TOOL:
        is_in_message = messages_opened(block_traits(layout)[: block + 1])  # OpenAI's `additional_tools` item
        return f"{message_path(dialect, layout, block)}.tools[{index}]" if is_in_message else f"{names.tools}[{index}]"
    if form == SYSTEM_STRING:
        return names.system.removesuffix(".parts")
    if form == SYSTEM_ITEM:
        return f"{names.system}[{index}]"
    if form == INPUT_STRING:
        return names.messages
    message = message_path(dialect, layout, block)
    if form == MESSAGE_FIELDS:
        return message
    return f"{message}.{names.content}" + (f"[{index}]" if form == MESSAGE_ITEM else "")


def text_path(dialect: str, layout: bytes, block: int) -> str:
    """The path of a text block's string."""
    is_item = layout[WIDTH * block + TRAITS_BYTE] & FORM_MASK in (SYSTEM_ITEM, MESSAGE_ITEM)
    return block_path(dialect, layout, block) + (".text" if is_item else "")
