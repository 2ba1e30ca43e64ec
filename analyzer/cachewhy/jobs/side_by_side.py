"""A request beside its reference: block by block, and token by token where text changed."""

import os
import re
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from typing import NamedTuple

from cachewhy.divergence.blocks import Block, blocks_of
from cachewhy.divergence.locating import body_of
from cachewhy.divergence.spans import Span, changed_spans, paired_blocks
from cachewhy.store import Row
from cachewhy.store.connection import Connection
from cachewhy.store.lookups import call_named, known_call, request_of, stored_texts
from cachewhy.tokens import pieces

CONTEXT_CHARACTERS = 160
MOST_PASSAGES, MOST_HUNKS, MOST_BLOCK_ROWS = 5, 12, 120
_MOST_HUNK_CHARACTERS = 1500
_MOST_FOLDED_CHARACTERS = 6000
# No token reaches from a visible character over a space, so splitting can start there.
_TOKEN_START = re.compile(r".*\S(?= )", re.DOTALL)
_TOKEN_MARGIN = 500


class Token(NamedTuple):
    text: str
    tokens: int  # more than one where tokens split a character
    state: str  # same, first or changed


class Excerpt(NamedTuple):
    tokens: list[Token]
    cut_characters: int


class Fold(NamedTuple):
    """Equal text. Of a long one, only the end is kept."""

    characters: int
    text: str


class Hunk(NamedTuple):
    """One difference with its context, after the equal text that leads up to it."""

    before: Fold
    was: Excerpt
    now: Excerpt


class Passage(NamedTuple):
    """The differences within one block."""

    path: str
    hunks: list[Hunk]
    after: Fold | None  # None if differences were left out
    more_hunks: int


class BlockRow(NamedTuple):
    state: str  # same, changed, moved, added or removed
    was: Block | None
    now: Block | None
    blocks: int = 1  # a run of equal blocks is one row, which holds its last
    is_first: bool = False


@dataclass
class SideBySide:
    request: Row  # its row of `requests`, with its divergence
    reference: Row | None
    passages: list[Passage] = field(default_factory=list)
    blocks: list[BlockRow] = field(default_factory=list)
    more_blocks: int = 0


def side_by_side(stored: Connection, request_id: str) -> SideBySide:
    call = known_call(stored, request_id)
    reference = call_named(stored, call["reference_request_id"])
    request = request_of(stored, call) | {key: call[key] for key in ("path", "char_offset", "token_index", "change")}
    found = SideBySide(request, request_of(stored, reference) if reference else None)
    if reference and call["blocks"] and reference["blocks"]:
        texts = stored_texts(stored, [call["blocks"], reference["blocks"]])
        rows = _block_rows(call, reference, blocks_of(call, texts), blocks_of(reference, texts))
        found.blocks, found.more_blocks = rows[:MOST_BLOCK_ROWS], max(0, len(rows) - MOST_BLOCK_ROWS)
        found.passages = _passages(call, rows) if call["path"] else []
    return found


def passage(path: str, was: str, now: str, is_first: bool) -> Passage:
    """The differences between two texts. Only the text near them is split into tokens, so long prompts stay quick."""
    first = len(os.path.commonprefix([was, now])) if is_first else None
    groups: list[list[Span]] = []
    for span in changed_spans(was, now):
        if groups and span.start - groups[-1][-1].end <= 2 * CONTEXT_CHARACTERS:
            groups[-1].append(span)
        else:
            groups.append([span])
    hunks, shown_to = [], 0
    for spans in groups[:MOST_HUNKS]:
        lead = min(spans[0].start - shown_to, spans[0].old_start, CONTEXT_CHARACTERS)
        if first is not None:  # one changed span can be a long unbroken run, whose start is equal
            lead = min(lead, spans[0].start - first + CONTEXT_CHARACTERS)
        old, _, _ = _excerpt(was, [(s.old_start, s.old_end) for s in spans], lead, first)
        new, start, end = _excerpt(now, [(s.start, s.end) for s in spans], lead, first)
        hunks.append(Hunk(_fold(now[shown_to:start]), old, new))
        shown_to, first = end, None
    more = max(0, len(groups) - MOST_HUNKS)
    return Passage(path, hunks, None if more else _fold(now[shown_to:]), more)


def _fold(text: str) -> Fold:
    return Fold(len(text), text[-_MOST_FOLDED_CHARACTERS:])


def _excerpt(text: str, spans: list[tuple[int, int]], lead: int, first: int | None) -> tuple[Excerpt, int, int]:
    """The tokens around some changed spans, and where that excerpt starts and ends in the text."""
    start, wanted_end = spans[0][0] - lead, min(len(text), spans[-1][1] + CONTEXT_CHARACTERS)
    end = min(wanted_end, start + _MOST_HUNK_CHARACTERS)
    margin = max(0, start - _TOKEN_MARGIN)
    origin = boundary.end() if (boundary := _TOKEN_START.match(text, margin, start + 1)) else margin
    tokens, edges = [], []
    for piece in pieces(text[origin : end + _TOKEN_MARGIN]):
        begins, ends = origin + piece.start, origin + piece.start + len(piece.text)
        if ends > start and begins < end:
            is_changed = any(begins < to and since < ends for since, to in spans) and (first is None or ends > first)
            state = "first" if first is not None and begins <= first < ends else "changed" if is_changed else "same"
            tokens.append(Token(piece.text, piece.tokens, state))
            edges += [begins, ends]
    if first == len(text):
        tokens.append(Token("", 0, "first"))
    start, end = (edges[0], edges[-1]) if edges else (start, end)
    return Excerpt(tokens, max(0, wanted_end - end)), start, max(end, wanted_end)


def _block_rows(call: Row, reference: Row, now: list[Block], was: list[Block]) -> list[BlockRow]:
    pairs: list[tuple[Block | None, Block | None]]
    if call["change"] == "tool_order":  # by position, which is how the cache sees them
        pairs = list(zip_longest(was, now))
    else:
        numbers = paired_blocks(body_of(call), body_of(reference))
        pairs = [(None if old is None else was[old], None if new is None else now[new]) for old, new in numbers]
    old_ids, new_ids = {block.block_id for block in was}, {block.block_id for block in now}

    def state(pair: tuple[Block | None, Block | None]) -> str:
        old, new = pair
        if old and new and old.block_id == new.block_id:
            return "same"
        if (not new or new.block_id in old_ids) and (not old or old.block_id in new_ids):
            return "moved"
        return "changed" if old and new else "added" if new else "removed"

    rows: list[BlockRow] = []
    for kind, run in groupby(pairs, state):
        members = list(run)
        if kind == "same":
            rows.append(BlockRow(kind, *members[-1], len(members)))
        else:
            rows += [BlockRow(kind, old, new) for old, new in members]
    first = next((n for n, row in enumerate(rows) if row.state != "same"), None)
    return [row._replace(is_first=n == first and bool(call["path"])) for n, row in enumerate(rows)]


def _passages(call: Row, rows: list[BlockRow]) -> list[Passage]:
    is_turn = call["continues_conversation"]  # otherwise the messages are another conversation's
    found: list[Passage] = []
    for row in rows:
        old, new = row.was, row.now
        if not (row.state == "changed" and old and new and old.text and new.text and old.text != new.text):
            continue
        is_comparable = new.section != "tools" or old.label == new.label
        if is_comparable and (row.is_first or is_turn or new.section != "messages") and len(found) < MOST_PASSAGES:
            found.append(passage(new.path, old.text, new.text, row.is_first))
    return found
