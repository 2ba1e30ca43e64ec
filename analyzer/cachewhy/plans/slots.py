"""Learns a template's stencil from its requests: which text is fixed, and how long each slot's value lasts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from msgspec.structs import replace

from cachewhy.cache.request import LEAST_LOSS_TOKENS, Request
from cachewhy.causes.cause import Judged
from cachewhy.plans.arrangement import sections
from cachewhy.plans.cutter import Cutter
from cachewhy.plans.fixed_text import with_fixed_text
from cachewhy.plans.plan import FIXED
from cachewhy.plans.stencil import (
    FIELDS_KEY,
    FIXED_KEY,
    UNKNOWN,
    Piece,
    Stencil,
    opening_end,
    text_of,
)
from cachewhy.prompts.pages import Texts

T = TypeVar("T")
SHARED_SHARE = 0.7  # a slot with fewer values than this, for each conversation, is shared between them
CHANGING_SHARE = 0.1  # a slot that changes in more of the turns than this changes on every call
LEAST_CONVERSATIONS = 3  # fewer cannot show that a message is fixed
_EXAMPLES, _LAST_TURNS, _OPENING_CALLS = 24, 8, 40
_DOCUMENT_BYTES, _SIZE_SLACK = 1000, 4


@dataclass
class _Slot:
    anchors: set[int] = field(default_factory=set)
    values: set[int] = field(default_factory=set)
    by_thread: dict[int, int] = field(default_factory=dict)
    sizes: set[int] = field(default_factory=set)
    turns: int = 0
    changes: int = 0
    is_in_last_message: bool = False

    @property
    def is_per_call(self) -> bool:
        return self.changes > CHANGING_SHARE * self.turns

    @property
    def is_shared(self) -> bool:
        return not self.is_per_call and len(self.values) < SHARED_SHARE * len(self.by_thread)


def learn_stencil(calls: Sequence[Judged], spread: Sequence[Judged], texts: Texts) -> Cutter:
    """A cutter with the stencil, which has cut these calls already.

    `calls` follow each other in time. `spread` covers the whole period, in which slower slots change too.
    """
    examples, conversations = _examples(spread)
    stencil = with_fixed_text(examples, conversations >= LEAST_CONVERSATIONS, texts)
    if _shares_all_but_the_last_line(calls, stencil.message_count, texts):
        stencil = replace(stencil, cuts_messages=True, cuts_last_line=True)
    cutter = Cutter(stencil, texts)
    slots = _slots_in(calls, cutter)
    if spread is not calls:
        for key, slot in _slots_in(spread, cutter).items():
            slots.setdefault(key, _Slot(slot.anchors, slot.values))
    in_order = sorted(slots, key=lambda key: (slots[key].is_per_call, len(slots[key].values)))
    ranks = {key: rank for rank, key in enumerate(in_order, 1)}
    is_last_shared = any(slot.is_in_last_message and slot.is_shared for slot in slots.values())
    cutter.adopt(
        replace(
            stencil,
            ranks={anchor: ranks[key] for key in in_order for anchor in slots[key].anchors if anchor} | ranks,
            message_count=stencil.message_count - (not stencil.cuts_messages and not is_last_shared),
            shared=tuple(ranks[key] for key in in_order if slots[key].is_shared),
            per_call=tuple(ranks[key] for key in in_order if slots[key].is_per_call),
        )
    )
    stencil = _with_moves(cutter, evenly(examples, _LAST_TURNS))
    in_messages = {key: slot for key, slot in slots.items() if slot.is_in_last_message}
    if any(ranks[key] in stencil.movable for key in in_messages):
        ranges = {
            key: (min(one.sizes) // _SIZE_SLACK, max(one.sizes) * _SIZE_SLACK) for key, one in in_messages.items()
        }
        stencil = replace(stencil, size_ranges=ranges)
    cutter.stencil = stencil
    return cutter


def evenly(items: Sequence[T], most: int) -> list[T]:
    if len(items) <= most:
        return list(items)
    return [items[number * (len(items) - 1) // (most - 1)] for number in range(most)]


def _examples(calls: Sequence[Judged]) -> tuple[list[Request], int]:
    """First turns, and some last ones. Also the number of conversations."""
    threads: dict[int, list[Request]] = defaultdict(list)
    for request, verdict in calls:
        threads[verdict.thread_id].append(request)
    chosen = evenly(list(threads.values()), _EXAMPLES)
    lasts = [turns[-1] for turns in evenly(chosen, _LAST_TURNS) if len(turns) > 1]
    return [*(turns[0] for turns in chosen), *lasts], len(threads)


def _shares_all_but_the_last_line(calls: Sequence[Judged], message_count: int, texts: Texts) -> bool:
    """As where a document and a question about it are one string."""
    opening = [request for request, verdict in calls[:_OPENING_CALLS] if verdict.added_blocks is None]
    blocks = {one.ids[opening_end(one.traits, one.head_blocks, message_count) - 1] for one in opening}
    starts = [text_of(payload).rstrip().rpartition(b"\n")[0] for block in blocks if (payload := texts(block))]
    documents = [start for start in starts if len(start) >= _DOCUMENT_BYTES]
    return len(set(documents)) < SHARED_SHARE * len(documents) and len(set(documents)) > 1


def _slots_in(calls: Sequence[Judged], cutter: Cutter) -> dict[int, _Slot]:
    slots: dict[int, _Slot] = defaultdict(_Slot)
    for request, verdict in calls:
        values: dict[int, int] = defaultdict(int)
        for block, pieces in enumerate(cutter.cut(request)):
            for piece in pieces:
                if piece.key not in (FIXED_KEY, FIELDS_KEY):
                    values[piece.key] ^= piece.id
                    slots[piece.key].anchors.add(piece.anchor)
                    slots[piece.key].sizes.add(piece.size)
                    slots[piece.key].is_in_last_message = block >= request.head_blocks
        for key, value in values.items():
            slot = slots[key]
            if (before := slot.by_thread.get(verdict.thread_id)) is not None:
                slot.turns += 1
                slot.changes += before != value
            slot.by_thread[verdict.thread_id] = value
            slot.values.add(value)
    return dict(slots)


def _with_moves(cutter: Cutter, examples: list[Request]) -> Stencil:
    stencil, movable, goes_last = cutter.stencil, set[int](), set[int]()
    shapes: dict[int, tuple[Piece, ...]] = {}
    lasting = {FIXED, *stencil.shared}
    for request in examples:
        cuts = cutter.cut(request)
        worth_size = LEAST_LOSS_TOKENS * request.sizes_to[-1] // max(1, request.prompt_tokens)
        parts = [[piece for block in section for piece in cuts[block]] for section in sections(request, len(cuts))]
        for number, part in enumerate(parts):
            for index, piece in enumerate(part):
                if piece.rank in (FIXED, UNKNOWN):
                    continue
                later_parts = (other for later in parts[number + 1 :] for other in later if other.rank in lasting)
                if piece.rank in stencil.per_call or _size_outlasting(piece, later_parts) >= 4 * worth_size:
                    goes_last.add(piece.rank)
                elif _size_outlasting(piece, part[index + 1 :]) >= worth_size:
                    movable.add(piece.rank)
        shapes |= cutter.shapes(request)
    return replace(
        stencil, movable=tuple(sorted(movable | goes_last)), goes_last=tuple(sorted(goes_last)), shapes=shapes
    )


def _size_outlasting(slot: Piece, others: Iterable[Piece]) -> int:
    return sum(other.size for other in others if other.rank < slot.rank)
