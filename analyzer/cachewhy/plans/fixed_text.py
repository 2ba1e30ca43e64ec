"""Finds, in some requests of a template, the sentences that are fixed and those that introduce its slots."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, islice
from typing import NamedTuple

from cachewhy.cache.request import Request
from cachewhy.plans.stencil import Stencil, block_key, lead_of, opening_end, sentence_hashes, sentences, text_of
from cachewhy.prompts.layout import FORM_MASK, KIND_MASK, TEXT, TOOL, messages_opened
from cachewhy.prompts.pages import Texts

FIXED_SHARE = 0.9  # of the examples have a fixed sentence
LABEL_BYTES, FRAGMENT_BYTES = 60, 24  # the longest heading, and start or end of a line, that go with a slot
_MOST_FIXED_BLOCKS = 200
_RUN = re.compile(b"\x00+|\x01+")


class Block(NamedTuple):
    """A block's sentences, without blank lines."""

    hashes: list[int]
    texts: list[bytes]

    def runs(self, fixed: frozenset[int]) -> Iterator[tuple[bool, int, int]]:
        """Each stretch of sentences that are all fixed or all not, with its start and stop."""
        flags = bytes(map(fixed.__contains__, self.hashes))
        return ((bool(flags[run.start()]), *run.span()) for run in _RUN.finditer(flags))


Prompt = list[Block]
_NO_TEXT = Block([], [])


class Sentences:
    """Splits each distinct block once."""

    def __init__(self, texts: Texts) -> None:
        self._texts = texts
        self._known: dict[int, Block] = {}

    def of(self, request: Request, start: int, stop: int) -> Prompt:
        """A block that is not text, or whose text is not kept, has none."""
        blocks = zip(request.ids[start:stop], request.traits[start:stop], strict=True)
        return [
            self._split(block) if traits & KIND_MASK == TEXT and traits & FORM_MASK != TOOL else _NO_TEXT
            for block, traits in blocks
        ]

    def _split(self, block: int) -> Block:
        if block not in self._known:
            split = sentences(text_of(payload)) if (payload := self._texts(block)) else []
            hashes = sentence_hashes(split)
            self._known[block] = Block(list(filter(None, hashes)), list(compress(split, hashes)))
        return self._known[block]


def with_fixed_text(examples: Sequence[Request], may_fix_messages: bool, texts: Texts) -> Stencil:
    """A stencil that knows no ranks yet. It reaches to the first message that is not all fixed."""
    fixed_blocks = _in_most(
        [map(block_key, one.ids[: one.head_blocks + _MOST_FIXED_BLOCKS * may_fix_messages]) for one in examples]
    )
    message_count = min(_fixed_messages(example, fixed_blocks) for example in examples) + 1
    split = Sentences(texts)
    heads = [split.of(one, 0, one.head_blocks) for one in examples]
    messages = [
        split.of(one, one.head_blocks, opening_end(one.traits, one.head_blocks, message_count) * may_fix_messages)
        for one in examples
    ]
    in_messages = _in_most([_hashes(prompt) for prompt in messages])
    fixed = _in_most([_hashes(prompt) for prompt in heads]) | in_messages
    message_openers = _openers(messages, fixed)
    prompts = [head + own for head, own in zip(heads, messages, strict=True)]
    labels, closers = _labels_and_closers(prompts, fixed)
    openers, fixed = _openers(heads, fixed) | message_openers, fixed - labels - closers
    has_fixed_message = not fixed_blocks.isdisjoint(map(block_key, examples[0].ids[examples[0].head_blocks :]))
    return Stencil(
        fixed,
        fixed_blocks,
        _run_starts(prompts, fixed),
        labels,
        openers,
        message_count=message_count,
        cuts_messages=bool(in_messages or message_openers or has_fixed_message),
    )


def common_end(stencils: Sequence[Stencil], examples: Sequence[Request], texts: Texts) -> int | None:
    """The last sentence or block of the fixed text that these templates all open with. Each gives one example."""
    openings = [_fixed_opening(stencil, one, Sentences(texts)) for stencil, one in zip(stencils, examples, strict=True)]
    common = []
    for keys in zip(*openings, strict=False):
        if len(set(keys)) > 1:
            break
        common.append(keys[0])
    counts = Counter(common)
    return next((key for key in reversed(common) if counts[key] == 1), None)


def _hashes(prompt: Prompt) -> list[int]:
    return list(chain.from_iterable(block.hashes for block in prompt))


def _in_most(sets: Sequence[Iterable[int]]) -> frozenset[int]:
    counts = Counter[int]()
    for members in sets:
        counts.update(set(members))
    least = FIXED_SHARE * len(sets)
    return frozenset([member for member, count in counts.items() if count >= least])


def _fixed_messages(request: Request, fixed_blocks: frozenset[int]) -> int:
    blocks = range(request.head_blocks, len(request.ids))
    others = (block for block in blocks if block_key(request.ids[block]) not in fixed_blocks)
    return max(0, messages_opened(request.traits[blocks.start : next(others, blocks.stop - 1) + 1]) - 1)


def _openers(prompts: list[Prompt], fixed: frozenset[int]) -> frozenset[int]:
    """The leads that one changing sentence of nearly every prompt has, and never two."""
    leads = [Counter(map(lead_of, map(bytes.strip, _changing(one, fixed)))) for one in prompts]
    return _in_most(leads) - {lead for counts in leads for lead, count in counts.items() if count > 1}


def _changing(prompt: Prompt, fixed: frozenset[int]) -> Iterator[bytes]:
    for block in prompt:
        for is_fixed, start, stop in block.runs(fixed):
            yield from () if is_fixed else block.texts[start:stop]


def _labels_and_closers(prompts: list[Prompt], fixed: frozenset[int]) -> tuple[frozenset[int], frozenset[int]]:
    """The fixed sentences that make no sense without the slot after them, and before them."""
    labels, closers = set[int](), set[int]()
    for prompt in prompts:
        every = _hashes(prompt)
        for block in prompt:
            for is_fixed, start, _ in islice(block.runs(fixed), 1, None):
                (one, other), (before, after) = block.hashes[start - 1 : start + 1], block.texts[start - 1 : start + 1]
                if not is_fixed and _introduces(before) and every.count(one) == 1:
                    labels.add(one)
                elif is_fixed and _closes(before, after) and every.count(other) == 1:
                    closers.add(other)
    return frozenset(labels), frozenset(closers)


def _introduces(sentence: bytes) -> bool:
    core = sentence.strip()
    if core.endswith(b":") or core.startswith(b"#") or (core.startswith(b"<") and not core.startswith(b"</")):
        return len(core) <= LABEL_BYTES
    return len(core) <= FRAGMENT_BYTES and not sentence.endswith(b"\n")


def _closes(value: bytes, sentence: bytes) -> bool:
    core = sentence.strip()
    if core.startswith(b"</"):
        return len(core) <= LABEL_BYTES
    return len(core) <= FRAGMENT_BYTES and not value.endswith(b"\n")


def _run_starts(prompts: list[Prompt], fixed: frozenset[int]) -> frozenset[int]:
    starts = Counter[int]()
    for prompt in prompts:
        starts.update({block.hashes[start] for block in prompt for is_fixed, start, _ in block.runs(fixed) if is_fixed})
    return frozenset(start for start, count in starts.items() if 2 * count >= len(prompts))


def _fixed_opening(stencil: Stencil, request: Request, split: Sentences) -> list[int]:
    keys = []
    for block, own in zip(request.ids, split.of(request, 0, request.head_blocks), strict=False):
        keys += [] if own.hashes else [block_key(block)]
        for sentence in own.hashes:
            if sentence not in stencil.fixed:
                return keys
            keys.append(sentence)
    return keys
