"""Tells a prompt's fixed text from its slots: the places that the application fills with something that changes.

Text is compared sentence by sentence, and by hash, so that a stencil holds no prompt text.
"""

from itertools import groupby

import msgspec
from xxhash import xxh3_64_intdigest

from cachewhy.cache.edits import tool_range
from cachewhy.cache.request import Request
from cachewhy.plans.plan import FIXED
from cachewhy.prompts.layout import FORM_MASK, KIND_MASK, MESSAGE_FIELDS, OPENS_MESSAGE, TEXT, TOOL
from cachewhy.prompts.pages import Texts

UNKNOWN = 999  # the rank of text that the stencil has never seen. It stays where it is
FIXED_KEY = 0
CHANCE_BYTES = 200  # a slot's value can hold this much of the fixed text by chance
_SENTENCE_ENDS = (b". ", b"? ", b"! ", "。".encode())
_CUT = b"\xff"  # occurs in no UTF-8
_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_LEAD_BYTES, _ANCHOR_BYTES, _REMEMBERED_BLOCKS = 8, 64, 20_000


class Piece(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """Fixed text, one slot's value, or a whole block that is not text."""

    id: int
    size: int
    rank: int  # FIXED, or the slot's place in the order from the steadiest
    start: int = 0  # in the bytes of the block's text
    end: int = 0
    key: int = FIXED_KEY  # names the slot
    anchor: int = 0  # names it by what stands before it, for a value that opens in a new way
    ends_common: bool = False


class Stencil(msgspec.Struct, frozen=True, omit_defaults=True):
    fixed: frozenset[int] = frozenset()  # sentences
    fixed_blocks: frozenset[int] = frozenset()
    run_starts: frozenset[int] = frozenset()  # the fixed sentences that usually open a block, or follow a slot
    labels: frozenset[int] = frozenset()  # sentences that introduce a slot, and go where it goes
    openers: frozenset[int] = frozenset()  # the first bytes of slots that always open alike
    ranks: dict[int, int] = {}  # by a slot's key
    message_count: int = 0  # the leading messages that hold fixed or shared text
    cuts_messages: bool = False
    common_end: int | None = None  # the last sentence or block that other templates open with too
    # Ranks
    shared: tuple[int, ...] = ()  # values that recur across conversations
    per_call: tuple[int, ...] = ()  # values that change within a conversation
    movable: tuple[int, ...] = ()  # slots that stand before much that outlasts them
    goes_last: tuple[int, ...] = ()  # if moved, to the end of the prompt and not just of their part
    shapes: dict[int, tuple[Piece, ...]] = {}  # by position, how blocks are cut whose text was not kept


def sentences(text: bytes) -> list[bytes]:
    """Together they are the whole text."""
    for end in (*_SENTENCE_ENDS, b"\n"):
        text = text.replace(end, end + _CUT)
    return text.removesuffix(_CUT).split(_CUT)


def hashed(text: bytes) -> int:
    return xxh3_64_intdigest(text) >> 16 or 1  # short enough for any JSON reader


def block_key(block_id: int) -> int:
    return block_id >> 16


def lead_of(sentence: bytes) -> int:
    return hashed(sentence[:_LEAD_BYTES].translate(_ZEROS))


def opening_end(traits: bytes, head_blocks: int, message_count: int) -> int:
    """The end of the head and of this many messages."""
    end = head_blocks
    while end < len(traits) and (message_count or not traits[end] & OPENS_MESSAGE):
        message_count -= bool(traits[end] & OPENS_MESSAGE)
        end += 1
    return end


def text_of(payload: bytes) -> bytes:
    return payload[payload.index(b"\0") + 1 :]


class Cutter:
    """Cuts the opening blocks of one template's requests into pieces."""

    def __init__(self, stencil: Stencil, texts: Texts) -> None:
        self.stencil, self._texts = stencil, texts
        self._known: dict[tuple[int, int], tuple[Piece, ...]] = {}
        self._last_fixed: dict[int, list[tuple[bytes, Piece]]] = {}  # by position

    def cut(self, request: Request) -> list[tuple[Piece, ...]]:
        """The pieces of each opening block."""
        cuts, known = [], self._known
        if len(known) > _REMEMBERED_BLOCKS:
            known.clear()
        for block, position in enumerate(self._positions(request)):
            key = (request.ids[block], position)
            if (pieces := known.get(key)) is None:
                pieces = known[key] = self._cut_block(request, block, position)
            cuts.append(pieces)
        return cuts

    def shapes(self, request: Request) -> dict[int, tuple[Piece, ...]]:
        """How the request's blocks of several pieces are cut, without the ids of the slots' values."""
        return {
            position: tuple(one if one.key == FIXED_KEY else msgspec.structs.replace(one, id=0) for one in pieces)
            for position, pieces in zip(self._positions(request), self.cut(request), strict=True)
            if len(pieces) > 1
        }

    def _positions(self, request: Request) -> list[int]:
        """Tools are at 0. Instructions count up from 1 and messages down from -1, whatever stands before them."""
        head, tools = request.head_blocks, tool_range(request)
        messages = opening_end(request.traits, head, self.stencil.message_count) - head
        return [
            *range(1, tools.start + 1),
            *[0] * len(tools),
            *range(tools.start + 1, head - len(tools) + 1),
            *range(-1, -messages - 1, -1),
        ]

    def _cut_block(self, request: Request, block: int, position: int) -> tuple[Piece, ...]:
        stencil, block_id, traits = self.stencil, request.ids[block], request.traits[block]
        size, anchor = request.sizes_to[block + 1] - request.sizes_to[block], hashed(b"block %d" % position)
        is_fixed = traits & FORM_MASK == TOOL or block_key(block_id) in stencil.fixed_blocks
        if not is_fixed and traits & FORM_MASK == MESSAGE_FIELDS:  # they cannot be moved
            return (Piece(block_id, size, UNKNOWN, key=anchor),)
        is_cut = traits & KIND_MASK == TEXT and (position > 0 or stencil.cuts_messages)
        if is_cut and (not is_fixed or stencil.common_end):
            if payload := self._texts(block_id):
                return _sized(self._cut_text(text_of(payload), position, anchor), block_id, size)
            if not is_fixed and (shape := stencil.shapes.get(position)):
                return _in_shape(shape, block_id, size)
        if is_fixed:
            return (Piece(block_id, size, FIXED, ends_common=block_key(block_id) == stencil.common_end),)
        return (Piece(block_id, size, stencil.ranks.get(anchor, UNKNOWN), key=anchor, anchor=anchor),)

    def _cut_text(self, text: bytes, position: int, anchor: int) -> list[Piece]:
        if pieces := self._cut_like_the_last(text, self._last_fixed.get(position, []), anchor):
            return pieces
        pieces = self._by_sentence(text, 0, len(text), anchor)
        self._last_fixed[position] = [(text[one.start : one.end], one) for one in pieces if one.key == FIXED_KEY]
        return pieces

    def _cut_like_the_last(self, text: bytes, fixed: list[tuple[bytes, Piece]], anchor: int) -> list[Piece] | None:
        """Finding the last block's fixed pieces in this one gives the same cut, and is many times quicker."""
        pieces: list[Piece] = []
        done = 0
        for wanted, piece in fixed:
            start = text.find(wanted[:_ANCHOR_BYTES], done)
            is_whole = start + len(wanted) == len(text) or wanted.endswith((b"\n", *_SENTENCE_ENDS))
            if start < 0 or not is_whole or not text.startswith(wanted, start):
                return None
            if start and not text.endswith((b"\n", *_SENTENCE_ENDS), 0, start):
                return None
            pieces += self._by_sentence(text, done, start, anchor)
            done, anchor = start + len(wanted), piece.anchor
            pieces.append(Piece(piece.id, 0, FIXED, start, done, FIXED_KEY, anchor, piece.ends_common))
        pieces += self._by_sentence(text, done, len(text), anchor)
        slots = [piece for piece in pieces if piece.key != FIXED_KEY]
        is_same = len(slots) + len(fixed) == len(pieces) and not any(
            text[one.start : one.start + 1].isspace() for one in slots
        )
        return pieces if fixed and is_same else None

    def _by_sentence(self, text: bytes, start: int, stop: int, anchor: int) -> list[Piece]:
        """A fixed piece's `anchor` is its last sentence, which names the slot after it."""
        if start == stop:
            return []
        stencil, pieces = self.stencil, list[Piece]()
        key, own_anchor, end, follows_label, ends_common = None, anchor, start, False, False
        split = sentences(text[start:stop])
        hashes = [hashed(core) if (core := sentence.strip()) else 0 for sentence in split]
        for sentence, own, is_fixed in zip(split, hashes, self._are_fixed(split, hashes), strict=True):
            if own:
                next_key = key
                if is_fixed:
                    next_key = FIXED_KEY
                elif own in stencil.labels:
                    next_key = own
                elif not follows_label and (lead := lead_of(sentence.strip())) in stencil.openers:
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


def _sized(pieces: list[Piece], block_id: int, size: int) -> tuple[Piece, ...]:
    """The pieces share out the block's size. A block in one piece keeps its id, which other templates know it by."""
    if len(pieces) < 2:
        whole = pieces[0] if pieces else Piece(0, 0, FIXED)
        return (msgspec.structs.replace(whole, id=block_id, size=size),)
    length = pieces[-1].end
    return tuple(msgspec.structs.replace(p, size=size * p.end // length - size * p.start // length) for p in pieces)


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
