"""A stored prompt as a list of blocks."""

from typing import NamedTuple

from cachewhy.divergence.locating import tool_name
from cachewhy.prompts import layout as at
from cachewhy.prompts.pages import Texts, role_and_body
from cachewhy.store import Row

_KINDS = {at.TOOL_USE: "tool call", at.TOOL_RESULT: "tool result", at.MEDIA: "image or file"}


class Block(NamedTuple):
    number: int
    block_id: int
    section: str  # tools, system or messages
    path: str
    label: str  # a tool's name, else the role and the kind of content
    size: int
    marker: int | None
    text: str | None  # None where no text is kept


def blocks_of(call: Row, texts: Texts) -> list[Block]:
    layout, found = call["layout"], []
    markers, sizes, traits = at.markers(layout), at.block_sizes(layout), at.block_traits(layout)
    for number, block_id in enumerate(at.block_ids(call["blocks"])):
        payload = texts(block_id)
        role, body = role_and_body(payload) if payload else ("", None)
        if traits[number] & at.FORM_MASK == at.TOOL:
            section, label = "tools", tool_name(payload) or "tool"
        else:
            section = "system" if number < call["head_blocks"] else "messages"
            label = " ".join(filter(None, (role, _KINDS.get(traits[number] & at.KIND_MASK)))) or section
        path, text = at.block_path(call["dialect"], layout, number), body and body.decode(errors="replace")
        found.append(
            Block(number, block_id, section, path, label, sizes[number], markers.get(number + 1), text or None)
        )
    return found
