"""Learns a template's stencil from its requests: which text is fixed, and how long each slot's value lasts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TypeVar

from msgspec.structs import replace

from cachewhy.cache.request import LEAST_LOSS_TOKENS, Request
from cachewhy.causes.cause import Judged
from cachewhy.plans.arrangement import sections
from cachewhy.plans.cutter import Cutter
from cachewhy.plans.plan import FIXED
from cachewhy.plans.stencil import (
    FIXED_KEY,
    UNKNOWN,
    Piece,
    Stencil,
    block_key,
    hashed,
    lead_of,
    opening_end,
    sentences,
    text_of,
)
from cachewhy.prompts.layout import FORM_MASK, KIND_MASK, TEXT, TOOL, messages_opened
from cachewhy.prompts.pages import Texts

T = TypeVar("T")
FIXED_SHARE = 0.9  # of the conversations have a fixed sentence
SHARED_SHARE = 0.7  # a slot with fewer values than this, for each conversation, is shared between them
CHANGING_SHARE = 0.1  # a slot that changes in more of the turns than this changes on every call
LEAST_CONVERSATIONS = 3  # fewer cannot show that a message is fixed
_EXAMPLES, _LAST_TURNS, _MOST_FIXED_BLOCKS = 24, 8, 200
_LABEL_BYTES, _FRAGMENT_BYTES = 60, 24


@dataclass
class _Slot:
    anchors: set[int] = field(default_factory=set)
    values: set[int] = field(default_factory=set)
    by_thread: dict[int, int] = field(default_factory=dict)
    turns: int = 0
    changes: int = 0
    is_in_last_message: bool = False

    @property
    def is_per_call(self) -> bool:
        return self.changes > CHANGING_SHARE * self.turns

    @property
    def is_shared(self) -> bool:
        return not self.is_per_call and len(self.values) < SHARED_SHARE * len(self.by_thread)


def learn_stencil(calls: Sequence[Judged], spread: Sequence[Judged], texts: Texts) -> Stencil:
    """`calls` follow each other in time. `spread` covers the whole period, in which slower slots change too."""
    examples, conversations = _examples(spread)
    stencil = _with_fixed_text(examples, conversations >= LEAST_CONVERSATIONS, texts)
    slots = _slots_in(calls, Cutter(stencil, texts))
    for key, slot in _slots_in([(example, spread[0][1]) for example in examples], Cutter(stencil, texts)).items():
        slots.setdefault(key, _Slot(slot.anchors, slot.values))
    in_order = sorted(slots, key=lambda key: (slots[key].is_per_call, len(slots[key].values)))
    ranks = {key: rank for rank, key in enumerate(in_order, 1)}
    is_last_shared = any(slot.is_in_last_message and slot.is_shared for slot in slots.values())
    stencil = replace(
        stencil,
        ranks={anchor: ranks[key] for key in in_order for anchor in slots[key].anchors if anchor} | ranks,
        message_count=stencil.message_count - (not stencil.cuts_messages and not is_last_shared),
        shared=tuple(ranks[key] for key in in_order if slots[key].is_shared),
        per_call=tuple(ranks[key] for key in in_order if slots[key].is_per_call),
    )
    return _with_moves(stencil, evenly(examples, _LAST_TURNS), texts)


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


def _in_most(sets: Sequence[Iterable[int]]) -> frozenset[int]:
    counts = Counter(member for members in sets for member in set(members))
    return frozenset(member for member, count in counts.items() if count >= FIXED_SHARE * len(sets))


def _with_fixed_text(examples: list[Request], may_fix_messages: bool, texts: Texts) -> Stencil:
    reach = [one.head_blocks + _MOST_FIXED_BLOCKS * may_fix_messages for one in examples]
    fixed_blocks = _in_most([map(block_key, one.ids[:end]) for one, end in zip(examples, reach, strict=True)])
    message_count = min(_fixed_messages(example, fixed_blocks) for example in examples) + 1
    split: dict[int, list[bytes]] = {}
    heads = [_sentences_in(one, range(one.head_blocks), texts, split) for one in examples]
    messages = [
        _sentences_in(
            one, range(one.head_blocks, opening_end(one.traits, one.head_blocks, message_count)), texts, split
        )
        for one in examples
    ]
    hashes = {id(block): [hashed(sentence.strip()) for sentence in block] for block in split.values()}
    in_messages = _in_most([[own for block in one for own in hashes[id(block)]] for one in messages])
    in_messages = in_messages if may_fix_messages else frozenset()
    fixed = _in_most([[own for block in one for own in hashes[id(block)]] for one in heads]) | in_messages
    blocks = [head + (message if in_messages else []) for head, message in zip(heads, messages, strict=True)]
    labels, closers, leads = set[int](), set[int](), list[Counter[int]]()
    for own_blocks in blocks:
        lines = [[*zip(block, hashes[id(block)], strict=True)] for block in own_blocks]
        once = {own for own, count in Counter(own for block in lines for _, own in block).items() if count == 1}
        for (before, one), (after, other) in (pair for block in lines for pair in pairwise(block)):
            if one in fixed and other not in fixed and one in once and _introduces(before):
                labels.add(one)
            elif one not in fixed and other in fixed and other in once and _closes(before, after):
                closers.add(other)
        leads.append(Counter(lead_of(text.strip()) for block in lines for text, own in block if own not in fixed))
    repeated = {lead for counts in leads for lead, count in counts.items() if count > 1}
    has_fixed_message = any(block_key(block) in fixed_blocks for block in examples[0].ids[examples[0].head_blocks :])
    fixed -= labels | closers
    starts = Counter(
        start for own_blocks in blocks for start in _run_starts([hashes[id(one)] for one in own_blocks], fixed)
    )
    return Stencil(
        fixed,
        fixed_blocks,
        frozenset(start for start, count in starts.items() if 2 * count >= len(examples)),
        frozenset(labels),
        _in_most(leads) - repeated,
        message_count=message_count,
        cuts_messages=bool(in_messages) or has_fixed_message,
    )


def _run_starts(blocks: list[list[int]], fixed: frozenset[int]) -> set[int]:
    return {own for block in blocks for before, own in pairwise([0, *block]) if own in fixed and before not in fixed}


def _fixed_messages(request: Request, fixed_blocks: frozenset[int]) -> int:
    blocks = range(request.head_blocks, len(request.ids))
    first_other = next(
        (block for block in blocks if block_key(request.ids[block]) not in fixed_blocks), blocks.stop - 1
    )
    return max(0, messages_opened(request.traits[blocks.start : first_other + 1]) - 1)


def _sentences_in(request: Request, blocks: range, texts: Texts, known: dict[int, list[bytes]]) -> list[list[bytes]]:
    """Of each text block, without the blank ones."""
    found = []
    for block in blocks:
        block_id, traits = request.ids[block], request.traits[block]
        if traits & KIND_MASK == TEXT and traits & FORM_MASK != TOOL:
            if block_id not in known:
                payload = texts(block_id)
                known[block_id] = [one for one in sentences(text_of(payload)) if one.strip()] if payload else []
            found.append(known[block_id])
    return found


def _introduces(sentence: bytes) -> bool:
    """Whether a fixed sentence makes no sense without the slot after it."""
    core = sentence.strip()
    is_heading = core.endswith(b":") or core.startswith(b"#") or (core.startswith(b"<") and not core.startswith(b"</"))
    return len(core) <= (_LABEL_BYTES if is_heading else 0 if sentence.endswith(b"\n") else _FRAGMENT_BYTES)


def _closes(value: bytes, sentence: bytes) -> bool:
    core = sentence.strip()
    return len(core) <= (_LABEL_BYTES if core.startswith(b"</") else 0 if value.endswith(b"\n") else _FRAGMENT_BYTES)


def _slots_in(calls: Sequence[Judged], cutter: Cutter) -> dict[int, _Slot]:
    slots: dict[int, _Slot] = defaultdict(_Slot)
    for request, verdict in calls:
        values: dict[int, int] = defaultdict(int)
        for block, pieces in enumerate(cutter.cut(request)):
            for piece in pieces:
                if piece.key != FIXED_KEY:
                    values[piece.key] ^= piece.id
                    slots[piece.key].anchors.add(piece.anchor)
                    slots[piece.key].is_in_last_message = block >= request.head_blocks
        for key, value in values.items():
            slot = slots[key]
            if (before := slot.by_thread.get(verdict.thread_id)) is not None:
                slot.turns += 1
                slot.changes += before != value
            slot.by_thread[verdict.thread_id] = value
            slot.values.add(value)
    return dict(slots)


def _with_moves(stencil: Stencil, examples: list[Request], texts: Texts) -> Stencil:
    cutter, movable, goes_last = Cutter(stencil, texts), set[int](), set[int]()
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


def with_common_lead(stencils: Sequence[Stencil], examples: Sequence[Request], texts: Texts) -> list[Stencil]:
    """The stencils of templates that open alike, each told where that ends. One example of each is given."""
    openings = [_opening_keys(stencil, example, texts) for stencil, example in zip(stencils, examples, strict=True)]
    common = [keys[0] for keys in _while_equal(openings)]
    unique = [key for key in common if common.count(key) == 1]
    return [replace(stencil, common_end=unique[-1] if unique else None) for stencil in stencils]


def _while_equal(lists: list[list[int]]) -> Iterable[tuple[int, ...]]:
    for keys in zip(*lists, strict=False):
        if len(set(keys)) > 1:
            return
        yield keys


def _opening_keys(stencil: Stencil, request: Request, texts: Texts) -> list[int]:
    keys = []
    for block in range(request.head_blocks):
        split = _sentences_in(request, range(block, block + 1), texts, {})
        own = [hashed(sentence.strip()) for sentence in split[0]] if split else []
        keys += own or [block_key(request.ids[block])]
        if not stencil.fixed.issuperset(own):
            return keys[: len(keys) - len(own)] + own[: [key in stencil.fixed for key in own].index(False)]
    return keys
