"""Describes the first difference between a prompt and its reference: path, character and kind of change."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import msgspec

from cachewhy.divergence.text import CONTEXT_CHARACTERS, first_change
from cachewhy.divergence.values import first_value_change
from cachewhy.prompts import layout as at
from cachewhy.prompts.pages import Texts, role_and_body

_EXCERPT = 2 * CONTEXT_CHARACTERS
_LOGGER_CUT = b"... (litellm_truncated"
_NOT_THERE = -1


class Body(Protocol):
    @property
    def dialect(self) -> str: ...
    @property
    def ids(self) -> list[int]: ...
    @property
    def layout(self) -> bytes: ...


class StoredBody(NamedTuple):
    dialect: str
    ids: list[int]
    layout: bytes


def body_of(call: Mapping[str, Any]) -> StoredBody:
    return StoredBody(call["dialect"], at.block_ids(call["blocks"]), call["layout"])


class Divergence(NamedTuple):
    path: str
    change: str
    was: str | None = None
    now: str | None = None
    char_offset: int | None = None
    caret: int | None = None
    same_bytes: int = 0  # of the block, before the difference

    def described(self) -> dict[str, object]:
        return {name: value for name, value in self._asdict().items() if name != "same_bytes"}


def locate(now: Body, was: Body, block: int, is_history: bool, texts: Texts) -> Divergence:
    """`block` is the first that differs. `is_history` says that it belongs to earlier turns of one conversation."""
    new_traits, old_traits = _traits(now, block), _traits(was, block)
    if at.TOOL in (new_traits & at.FORM_MASK, old_traits & at.FORM_MASK):
        return _in_tools(now, was, block, texts)
    plain = "history_edited" if is_history else "text"
    if new_traits == _NOT_THERE or now.ids[block] in was.ids[block + 1 :]:
        resumes = len(was.ids) if new_traits == _NOT_THERE else was.ids.index(now.ids[block], block + 1)
        excerpt = _excerpt(was.ids[block], texts)
        if old_traits & _traits(was, resumes) & at.OPENS_MESSAGE:
            change = "history_truncated" if is_history else plain
            return Divergence(at.message_path(was.dialect, was.layout, block), change, excerpt, excerpt and "")
        return Divergence(at.block_path(was.dialect, was.layout, block), plain, excerpt, excerpt and "")
    if old_traits == _NOT_THERE or was.ids[block] in now.ids[block + 1 :]:
        excerpt = _excerpt(now.ids[block], texts)
        return Divergence(at.block_path(now.dialect, now.layout, block), plain, excerpt and "", excerpt)
    found = _in_block(now, was, block, texts)
    return found._replace(change=plain) if found.change == "text" else found


def tool_name(payload: bytes | None) -> str | None:
    return None if payload is None else name_of_tool(msgspec.json.decode(role_and_body(payload)[1]))


def name_of_tool(tool: dict[str, Any]) -> str:
    inner = tool.get("function") or tool.get("toolSpec")
    return str((inner if isinstance(inner, dict) else tool).get("name") or tool.get("type") or next(iter(tool), ""))


def _traits(body: Body, block: int) -> int:
    return body.layout[at.WIDTH * block + at.TRAITS_BYTE] if block < len(body.ids) else _NOT_THERE


def _tool_ids(body: Body) -> list[int]:
    traits = at.block_traits(body.layout)
    start = traits.find(at.TOOL | at.DATA)
    return body.ids[start : traits.rfind(at.TOOL | at.DATA) + 1] if start >= 0 else []


def _in_tools(now: Body, was: Body, block: int, texts: Texts) -> Divergence:
    is_new_tool, is_old_tool = (_traits(body, block) & at.FORM_MASK == at.TOOL for body in (now, was))
    new_name = tool_name(texts(now.ids[block])) if is_new_tool else ""
    old_name = tool_name(texts(was.ids[block])) if is_old_tool else ""
    new_tools, old_tools = _tool_ids(now), _tool_ids(was)
    is_same_set = sorted(new_tools) == sorted(old_tools)
    if is_new_tool and is_old_tool and new_name == old_name and new_name and not is_same_set:
        return _in_block(now, was, block, texts)
    if not is_same_set and len(new_tools) == len(old_tools) and new_name and old_name:
        is_same_set = {tool_name(texts(tool)) for tool in new_tools} == {tool_name(texts(tool)) for tool in old_tools}
    holder = now if is_new_tool else was
    path = at.block_path(holder.dialect, holder.layout, block)
    return Divergence(path, "tool_order" if is_same_set else "tool_set", old_name, new_name)


def _in_block(now: Body, was: Body, block: int, texts: Texts) -> Divergence:
    new_kind, old_kind = _traits(now, block) & at.KIND_MASK, _traits(was, block) & at.KIND_MASK
    new, old = texts(now.ids[block]), texts(was.ids[block])
    if new_kind == old_kind == at.TEXT and new and old:
        (new_role, new_text), (old_role, old_text) = role_and_body(new), role_and_body(old)
        if new_role == old_role and new_text != old_text:
            return _in_text(at.text_path(now.dialect, now.layout, block), old_text, new_text)
    path = at.block_path(now.dialect, now.layout, block)
    if new_kind == old_kind != at.TEXT and new and old:
        return _in_data(path, _traits(now, block), role_and_body(old)[1], role_and_body(new)[1])
    change = "media" if at.MEDIA in (new_kind, old_kind) else "text"
    return Divergence(path, change, _excerpt(was.ids[block], texts), _excerpt(now.ids[block], texts))


def _in_text(path: str, was: bytes, now: bytes) -> Divergence:
    found = first_change(was, now)
    if now.find(_LOGGER_CUT, 0, found.same_bytes + len(_LOGGER_CUT)) >= 0:
        # The logger dropped the middle, so an offset past the cut would be its own, not the prompt's.
        is_in_note = "skipped" in found.now[: found.caret]
        return Divergence(path, "text" if is_in_note else found.kind, found.was, found.now, None, found.caret)
    return Divergence(path, found.kind, found.was, found.now, found.char_offset, found.caret, found.same_bytes)


def _in_data(path: str, traits: int, was: bytes, now: bytes) -> Divergence:
    found = first_value_change(msgspec.json.decode(was), msgspec.json.decode(now), path)
    if not found:
        return Divergence(path, "text")
    if traits & at.KIND_MASK == at.MEDIA or (isinstance(found.now, str) and "(file " in found.now[:60]):
        return Divergence(found.path, "media", _brief(found.was), _brief(found.now))
    if isinstance(found.was, str) and isinstance(found.now, str) and not found.is_reordering:
        return _in_text(found.path, found.was.encode(), found.now.encode())
    is_declaration = found.path.rpartition("[")[0].endswith("eclarations") and found.path.endswith("]")
    if found.is_reordering:
        change = "tool_order" if is_declaration else "key_order"
    elif isinstance(found.was, int | float) and isinstance(found.now, int | float):
        change = "timestamp" if 1.5e9 < found.now < 2e9 or 1.5e12 < found.now < 2e12 else "number"
    else:
        change = "tool_set" if traits & at.FORM_MASK == at.TOOL else "text"
    return Divergence(found.path, change, _brief(found.was), _brief(found.now))


def _brief(value: Any) -> str:
    return (value if isinstance(value, str) else msgspec.json.encode(value).decode())[:_EXCERPT]


def _excerpt(block_id: int, texts: Texts) -> str | None:
    payload = texts(block_id)
    return role_and_body(payload[: 5 * _EXCERPT])[1].decode(errors="ignore")[:_EXCERPT] if payload else None
