"""Markers that the provider would answer with an error."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from cachewhy.cache.policies import MOST_MARKERS
from cachewhy.cache.request import LoggedCall
from cachewhy.calls import TOP_LEVEL_MARKER
from cachewhy.plans.items import can_carry_marker
from cachewhy.prompts.layout import (
    KIND_MASK,
    LONG_LIVED,
    SHORT_LIVED,
    TEXT,
    block_ids,
    block_path,
    block_traits,
    markers,
)
from cachewhy.prompts.pages import Texts, role_and_body

CAUSE = "invalid_markers"


class Refusal(NamedTuple):
    path: str
    summary: str
    fix: str


def refusals(call: LoggedCall, texts: Texts) -> Iterator[Refusal]:
    if call.setup.rules.style != "markers":
        return  # OpenAI ignores the markers that it has no use for
    marks, ids, traits = markers(call.layout), block_ids(call.blocks), block_traits(call.layout)

    def path(end: int) -> str:
        return block_path(call.dialect, call.layout, end - 1)

    if len(marks) > MOST_MARKERS:
        summary = f"The request has {len(marks)} cache markers, and the provider takes {MOST_MARKERS}."
        yield Refusal(path(list(marks)[MOST_MARKERS]), summary, "Take the old markers off earlier turns.")
    first_short = min((end for end, code in marks.items() if code == SHORT_LIVED), default=len(ids))
    if late := [end for end, code in marks.items() if code == LONG_LIVED and end > first_short]:
        summary = "A marker with the long lifetime comes after one with the default lifetime."
        yield Refusal(path(late[0]), summary, "Give the long lifetime to the earlier markers, or to none after them.")
    is_top_level = call.flags & TOP_LEVEL_MARKER
    for end in marks:
        content = role_and_body(texts(ids[end - 1]) or b"")[1]
        item = {"text": content.decode()} if traits[end - 1] & KIND_MASK == TEXT else msgspec.json.decode(content)
        # A top-level marker finds the last block that can carry it.
        if not can_carry_marker(item) and not (is_top_level and end == len(ids)):
            yield Refusal(path(end), "A thinking block or an empty text has a marker.", "Mark the block before it.")
    if is_top_level and call.dialect == "converse":
        yield Refusal("cache_control", "Converse takes no top-level marker.", "Add a cachePoint to the last message.")
