"""Tells which prompts open alike for long enough to share a cache entry, whatever their templates."""

from bisect import bisect_left

from xxhash import xxh3_64_intdigest

from cachewhy.cache.request import Request
from cachewhy.prompts.layout import WIDTH
from cachewhy.prompts.pages import Texts

_SIZE_PER_TOKEN = 3  # on the low side, so that no prompts that can share an entry are kept apart


class Leads:
    def __init__(self, texts: Texts) -> None:
        self._texts = texts
        self._known: dict[tuple[bytes, int], int] = {}

    def of(self, request: Request) -> int:
        """A hash of the shortest prefix that could be cached. It ends inside a block."""
        size = _SIZE_PER_TOKEN * request.setup.rules.minimum_tokens
        end = min(bisect_left(request.sizes_to, size), len(request.ids))
        if not 0 < end <= request.head_blocks + 1:
            return 0
        key = (request.blocks[: WIDTH * end], size)
        if (lead := self._known.get(key)) is None:
            text = self._texts(request.ids[end - 1])
            start = key[0][:-WIDTH] + text[: (size - request.sizes_to[end - 1]) * 3 // 4] if text else key[0]
            lead = self._known[key] = xxh3_64_intdigest(start) >> 1
        return lead
