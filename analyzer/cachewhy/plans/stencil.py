"""Tells a prompt's fixed text from its slots: the places that the application fills with something that changes.

Text is compared sentence by sentence, and by hash, so that a stencil holds no prompt text.
"""

from collections.abc import Iterable

import msgspec
from xxhash import xxh3_64_intdigest

from cachewhy.prompts.layout import OPENS_MESSAGE

UNKNOWN = 999  # the rank of text that the stencil has never seen. It stays where it is
FIXED_KEY = 0
FIELDS_KEY = 1  # of tool calls, their results and a message's other fields. They are no slot, and never move
SENTENCE_ENDS = (b"\n", b". ", b"? ", b"! ", "。".encode())
_CUT = b"\xff"  # occurs in no UTF-8
_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_LEAD_BYTES = 8


class Piece(msgspec.Struct, gc=False, array_like=True):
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
    cuts_last_line: bool = False  # of a message, as a slot of its own
    common_end: int | None = None  # the last sentence or block that other templates open with too
    # Ranks
    shared: tuple[int, ...] = ()  # values that recur across conversations
    per_call: tuple[int, ...] = ()  # values that change within a conversation
    movable: tuple[int, ...] = ()  # slots that stand before much that outlasts them
    goes_last: tuple[int, ...] = ()  # if moved, to the end of the prompt and not just of their part
    # A message block that is all slot is known only by its place, and by its size once others have moved there.
    size_ranges: dict[int, tuple[int, int]] = {}
    shapes: dict[int, tuple[Piece, ...]] = {}  # by position, how blocks are cut whose text was not kept


def sentences(text: bytes) -> list[bytes]:
    """Together they are the whole text."""
    for end in SENTENCE_ENDS:
        if end[0] in text:  # a search for one byte is many times quicker
            text = text.replace(end, end + _CUT)
    return text.removesuffix(_CUT).split(_CUT)


def hashed(text: bytes) -> int:
    return xxh3_64_intdigest(text) >> 16 or 1  # short enough for any JSON reader


def sentence_hashes(split: Iterable[bytes]) -> list[int]:
    """Without the space around them. A blank line has 0."""
    return [hashed(core) if core else 0 for core in map(bytes.strip, split)]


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
