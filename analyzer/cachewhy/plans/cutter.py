"""Cuts the opening blocks of requests into fixed text and slots, by their template's stencil."""

from functools import lru_cache
from itertools import groupby

import msgspec

from cachewhy.cache.edits import tool_range
from cachewhy.cache.request import Request
from cachewhy.plans.plan import FIXED
from cachewhy.plans.stencil import (
    FIELDS_KEY,
    FIXED_KEY,
    SENTENCE_ENDS,
    UNKNOWN,
    Piece,
    Stencil,
    block_key,
    hashed,
    lead_of,
    opening_end,
    sentence_hashes,
    sentences,
    text_of,
)
from cachewhy.prompts.layout import FORM_MASK, KIND_MASK, MESSAGE_FIELDS, TEXT, TOOL, TOOL_RESULT, TOOL_USE
from cachewhy.prompts.pages import Texts

CHANCE_BYTES = 200  # a slot's value can hold this much of the fixed text by chance
_LAST_LINE_KEY = hashed(b"the last line")
_ANCHOR_BYTES, _LONG_VALUE_BYTES, _REMEMBERED_BLOCKS = 64, 1000, 20_000


class Cutter:
    """Cuts the opening blocks of one template's requests into pieces."""

    def __init__(self, stencil: Stencil, texts: Texts) -> None:
        self.stencil, self._texts = stencil, texts
        self._known: dict[tuple[int, int, bool], tuple[Piece, ...]] = {}
        self._last_cuts: dict[int, list[tuple[bytes, Piece]]] = {}  # by position

    def cut(self, request: Request) -> list[tuple[Piece, ...]]:
        """The pieces of each opening block."""
        cuts, known = [], self._known
        if len(known) > _REMEMBERED_BLOCKS:
            known.clear()
        positions = self._positions(request)
        for block, position in enumerate(positions):
            key = (request.ids[block], position, is_last := position < 0 and block == len(positions) - 1)
            if (pieces := known.get(key)) is None:
                pieces = known[key] = self._cut_block(request, block, position, is_last)
                if len(pieces) == 1 and (sizes := self.stencil.size_ranges.get(pieces[0].key)):
                    pieces[0].rank = pieces[0].rank if sizes[0] <= pieces[0].size <= sizes[1] else UNKNOWN
            cuts.append(pieces)
        return cuts

    def adopt(self, stencil: Stencil) -> None:
        """Go on with a stencil that has the same fixed text, and ranks for its slots."""
        self.stencil = stencil
        for piece in (piece for pieces in self._known.values() for piece in pieces if piece.key != FIXED_KEY):
            piece.rank = stencil.ranks.get(piece.key, UNKNOWN)

    def shapes(self, request: Request) -> dict[int, tuple[Piece, ...]]:
        """How the request's blocks of several pieces are cut, without the ids of the slots' values."""
        return {
            position: tuple(one if one.key == FIXED_KEY else msgspec.structs.replace(one, id=0) for one in pieces)
            for position, pieces in zip(self._positions(request), self.cut(request), strict=True)
            if len(pieces) > 1
        }

    def _positions(self, request: Request) -> list[int]:
        head, message_count = request.head_blocks, self.stencil.message_count
        messages = opening_end(request.traits, head, message_count) - head if message_count else 0
        return _positions(tool_range(request), head, messages)

    def _cut_block(self, request: Request, block: int, position: int, is_last: bool) -> tuple[Piece, ...]:
        stencil, block_id, traits = self.stencil, request.ids[block], request.traits[block]
        size, anchor = request.sizes_to[block + 1] - request.sizes_to[block], hashed(b"block %d" % position)
        is_fixed = traits & FORM_MASK == TOOL or block_key(block_id) in stencil.fixed_blocks
        if not is_fixed and (traits & FORM_MASK == MESSAGE_FIELDS or traits & KIND_MASK in (TOOL_USE, TOOL_RESULT)):
            return (Piece(block_id, size, UNKNOWN, key=FIELDS_KEY),)
        is_cut = traits & KIND_MASK == TEXT and (position > 0 or stencil.cuts_messages)
        if is_cut and (not is_fixed or stencil.common_end):
            if payload := self._texts(block_id):
                pieces = self._cut_text(text := text_of(payload), position, anchor)
                if is_last and stencil.cuts_last_line and pieces:
                    pieces[-1:] = self._without_last_line(text, pieces[-1])
                return _sized(pieces, block_id, size)
            if not is_fixed and (shape := stencil.shapes.get(position)):
                return _in_shape(shape, block_id, size)
        if is_fixed:
            return (Piece(block_id, size, FIXED, ends_common=block_key(block_id) == stencil.common_end),)
        return (Piece(block_id, size, stencil.ranks.get(anchor, UNKNOWN), key=anchor, anchor=anchor),)

    def _without_last_line(self, text: bytes, piece: Piece) -> list[Piece]:
        """A slot's piece in two, of which the second is its last line."""
        cut = text.rfind(b"\n", piece.start, len(text.rstrip())) + 1
        if piece.key == FIXED_KEY or not text[piece.start : cut].strip():
            return [piece]
        first = self._piece(text, piece.start, cut, piece.key, piece.anchor, False)
        return [first, self._piece(text, cut, piece.end, _LAST_LINE_KEY, 0, False)]

    def _cut_text(self, text: bytes, position: int, anchor: int) -> list[Piece]:
        if pieces := self._cut_like_the_last(text, self._last_cuts.get(position, []), anchor):
            return pieces
        pieces = self._by_sentence(text, 0, len(text), anchor)
        self._last_cuts[position] = [(text[one.start : one.end], one) for one in pieces]
        return pieces

    def _cut_like_the_last(self, text: bytes, last: list[tuple[bytes, Piece]], anchor: int) -> list[Piece] | None:
        """Finding the last block's fixed pieces in this one gives the same cut, and is many times quicker."""
        pieces: list[Piece] = []
        slots: list[Piece] = []  # those of the last block, since its previous fixed piece
        done = 0
        for wanted, piece in last:
            if piece.key != FIXED_KEY:
                slots.append(piece)
                continue
            start = text.find(wanted[:_ANCHOR_BYTES], done)
            if (
                start < 0
                or not text.startswith(wanted, start)
                or (start and not text.endswith(SENTENCE_ENDS, 0, start))
            ):
                return None
            if (between := self._slots_between(text, done, start, slots, anchor)) is None:
                return None
            done, anchor, slots = start + len(wanted), piece.anchor, []
            if done < len(text) and not wanted.endswith(SENTENCE_ENDS):
                return None
            pieces += [*between, Piece(piece.id, 0, FIXED, start, done, FIXED_KEY, anchor, piece.ends_common)]
        rest = self._slots_between(text, done, len(text), slots, anchor) if pieces else None
        return None if rest is None else pieces + rest

    def _slots_between(self, text: bytes, start: int, stop: int, last: list[Piece], anchor: int) -> list[Piece] | None:
        """None if the text there holds more than slots. Where the last block had one long value, so has this."""
        if start == stop:
            return []
        if text[start : start + 1].isspace():
            return None  # a blank line belongs to the fixed text before it
        if len(last) == 1 and min(stop - start, last[0].end - last[0].start) > _LONG_VALUE_BYTES:
            return [self._piece(text, start, stop, last[0].key, last[0].anchor, False)]
        pieces = self._by_sentence(text, start, stop, anchor)
        return None if any(piece.key == FIXED_KEY for piece in pieces) else pieces

    def _by_sentence(self, text: bytes, start: int, stop: int, anchor: int) -> list[Piece]:
        """A fixed piece's `anchor` is its last sentence, which names the slot after it."""
        if start == stop:
            return []
        stencil, pieces = self.stencil, list[Piece]()
        key, own_anchor, end, follows_label, ends_common = None, anchor, start, False, False
        split = sentences(text[start:stop])
        hashes = sentence_hashes(split)
        for sentence, own, is_fixed in zip(split, hashes, self._are_fixed(split, hashes), strict=True):
            if own:
                next_key = key
                if is_fixed:
                    next_key = FIXED_KEY
                elif own in stencil.labels:
                    next_key = own
                elif stencil.openers and not follows_label and (lead := lead_of(sentence.strip())) in stencil.openers:
                    next_key = lead
                elif not key:
                    next_key = anchor
                if key is not None and (next_key != key or ends_common):
                    pieces.append(self._piece(text, start, end, key, own_anchor, ends_common))
                    start, own_anchor = end, anchor if key == FIXED_KEY else 0
                key, follows_label, ends_common = next_key, own in stencil.labels, own == stencil.common_end
                if key == FIXED_KEY:
                    anchor = own_anchor = own
            end += len(sentence)
        return [*pieces, self._piece(text, start, end, key or FIXED_KEY, own_anchor, ends_common)]

    def _are_fixed(self, split: list[bytes], hashes: list[int]) -> list[bool]:
        """A blank line, whose hash is 0, goes with the sentence before it."""
        fixed, flags = self.stencil.fixed, list[bool]()
        if fixed.isdisjoint(hashes):
            return [False] * len(hashes)
        for own in hashes:
            flags.append(own in fixed if own else bool(flags) and flags[-1])
        start = 0
        for is_fixed, run in groupby(flags.copy()):
            stop = start + len(list(run))
            if (
                is_fixed
                and hashes[start] not in self.stencil.run_starts
                and sum(map(len, split[start:stop])) < CHANCE_BYTES
            ):
                flags[start:stop] = [False] * (stop - start)
            start = stop
        return flags

    def _piece(self, text: bytes, start: int, end: int, key: int, anchor: int, ends_common: bool) -> Piece:
        rank = FIXED if key == FIXED_KEY else self.stencil.ranks.get(key, UNKNOWN)
        return Piece(hashed(text[start:end]), 0, rank, start, end, key, anchor, ends_common)


@lru_cache(1024)
def _positions(tools: range, head_blocks: int, message_blocks: int) -> list[int]:
    """Tools are at 0. Instructions count up from 1 and messages down from -1, whatever stands before them."""
    instructions = list(range(1, head_blocks - len(tools) + 1))
    instructions[tools.start : tools.start] = [0] * len(tools)
    return [*instructions, *range(-1, -message_blocks - 1, -1)]


def _sized(pieces: list[Piece], block_id: int, size: int) -> tuple[Piece, ...]:
    """The pieces share out the block's size. A block in one piece keeps its id, which other templates know it by."""
    if len(pieces) < 2:
        whole = pieces[0] if pieces else Piece(0, 0, FIXED)
        return (msgspec.structs.replace(whole, id=block_id, size=size),)
    length = pieces[-1].end
    for piece in pieces:
        piece.size = size * piece.end // length - size * piece.start // length
    return tuple(pieces)


def _in_shape(shape: tuple[Piece, ...], block_id: int, size: int) -> tuple[Piece, ...]:
    """An estimate: the block has the example's fixed text, and its slots make up the rest."""
    slots = [piece for piece in shape if piece.key != FIXED_KEY]
    rest = size - sum(piece.size for piece in shape if piece.key == FIXED_KEY)
    if rest < 0 or not slots:
        return (Piece(block_id, size, UNKNOWN),)
    sizes = [rest * piece.size // max(1, sum(slot.size for slot in slots)) for piece in slots]
    sizes[0] += rest - sum(sizes)
    own = (
        msgspec.structs.replace(slot, id=block_id ^ slot.rank, size=size)
        for slot, size in zip(slots, sizes, strict=True)
    )
    return tuple(piece if piece.key == FIXED_KEY else next(own) for piece in shape)
