"""Packs a log's block text into pages.

A broken prefix makes a near-copy of a large block on every request. Blocks that open or end alike are
packed side by side. There the compressor stores little but their differences, and one template's text is in few pages.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from cachewhy.prompts.keys import without_keys
from cachewhy.prompts.pages import Page, page_of

PAGE_BYTES = 1 << 18
_LONG_BYTES, _END_BYTES = 1024, 64
_SORTED_BYTES = 24 << 20  # less would part near-copies where many templates interleave


def pack(payloads: Mapping[int, bytes]) -> Iterator[Page]:
    """`payloads` are in the order of the log. Sorting only stretches of it keeps a period's text in few pages."""
    for stretch in _runs(payloads.items(), _SORTED_BYTES):
        for blocks in _runs(_alike_together(without_keys(dict(stretch))), PAGE_BYTES):
            yield page_of(dict(blocks))


def _alike_together(payloads: dict[int, bytes]) -> list[tuple[int, bytes]]:
    """In order of start, end and length. A start or an end counts only if another long block has it too."""
    long = [block for block in payloads.items() if len(block[1]) >= _LONG_BYTES]
    short = [block for block in payloads.items() if len(block[1]) < _LONG_BYTES]
    holders = Counter(end for _, text in long for end in (text[:_END_BYTES], text[-_END_BYTES:]))

    def likeness(block: tuple[int, bytes]) -> tuple[bytes, bytes, int]:
        start, end = block[1][:_END_BYTES], block[1][-_END_BYTES:]
        return start if holders[start] > 1 else b"", end if holders[end] > 1 else b"", len(block[1])

    return sorted(short, key=lambda block: len(block[1])) + sorted(long, key=likeness)


def _runs(blocks: Iterable[tuple[int, bytes]], least_bytes: int) -> Iterator[list[tuple[int, bytes]]]:
    run, size = [], 0
    for block in blocks:
        run.append(block)
        if (size := size + len(block[1])) >= least_bytes:
            yield run
            run, size = [], 0
    if run:
        yield run
