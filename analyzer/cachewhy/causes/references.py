"""Chooses, among interleaved traffic, the earlier request that a request should be compared with."""

from collections import defaultdict, deque

import msgspec
from xxhash import xxh3_64_intdigest

from cachewhy.cache.request import Request
from cachewhy.divergence.text import common_prefix
from cachewhy.prompts.layout import WIDTH, messages_opened

RECENT_REQUESTS = 8
TELLING_SIZE = 48  # a smaller block, such as "yes", turns up in many conversations
DOCUMENT_SIZE = 1024
SHORTEST_HISTORY_BLOCKS = 3  # a question, its answer, and what comes next
TAIL_BLOCKS = 4  # the last ones are often reminders that the next turn leaves out


class Turn(msgspec.Struct, gc=False):
    """How a request goes on from the one before it in its conversation."""

    previous: Request
    added_blocks: int
    passing_blocks: int


class References:
    """The earlier requests of one template."""

    def __init__(self) -> None:
        self.latest: Request | None = None
        self._by_tail: dict[int, Request] = {}
        self._by_start: dict[int, Request] = {}
        self._by_wording: dict[int, Request] = {}
        self._recent: dict[str | None, deque[Request]] = defaultdict(lambda: deque(maxlen=RECENT_REQUESTS))

    def add(self, request: Request) -> None:
        ids, sizes, head = request.ids, request.sizes_to, request.head_blocks
        for block in range(max(head, len(ids) - TAIL_BLOCKS), len(ids)):
            if sizes[block + 1] - sizes[block] >= TELLING_SIZE:
                self._by_tail[ids[block]] = request
        self._by_start[_start(request, head)] = self._by_start[_start(request, head + 1)] = request
        self.latest = self._by_wording[request.call.wording] = request
        self._recent[request.setup.model].append(request)

    def previous_turn(self, request: Request, holder: Request | None) -> Turn | None:
        """Found from the end, so that it does not matter whether the history before was edited.

        `holder` last used the longest entry that the request matches.
        """
        ids, by_tail, head = request.ids, self._by_tail, request.head_blocks
        if len(ids) < head + 2:
            return None
        for block in range(len(ids) - 2, head - 1, -1):
            if (found := by_tail.get(ids[block])) and (turn := _going_on(request, block, found)):
                return turn
        for other in (holder, self._by_start.get(_start(request, head + 1))):
            if other and len(other.ids) > head and request.blocks.startswith(other.blocks):
                return _going_on(request, len(other.ids) - 1, other)
        return None

    def closest(self, request: Request, after: int) -> Request | None:
        """For a request that continues no conversation. Its first `after` blocks are accounted for."""
        ids, sizes, head = request.ids, request.sizes_to, request.head_blocks
        if best := self._by_start.get(_start(request, head + 1)):
            return self._with_longest_prefix(request, best)
        for block in range(len(ids) - 1, max(after, head) - 1, -1):
            if sizes[block + 1] - sizes[block] >= DOCUMENT_SIZE and (found := self._by_tail.get(ids[block])):
                return found
        best = self._by_start.get(_start(request, head)) or self._by_wording.get(request.call.wording) or self.latest
        return best and self._with_longest_prefix(request, best)

    def _with_longest_prefix(self, request: Request, best: Request) -> Request:
        """Among equals, a request to the same model wins."""
        same = common_prefix(request.blocks, best.blocks, WIDTH)
        wanted = request.blocks[: WIDTH * (same + (best.setup.model == request.setup.model))]
        for other in reversed(self._recent[request.setup.model]):
            if other.blocks.startswith(wanted) and same < len(request.ids) + (best.setup.model != other.setup.model):
                best, same = other, common_prefix(request.blocks, other.blocks, WIDTH)
                wanted = request.blocks[: WIDTH * (same + 1)]
        return best


def _start(request: Request, end: int) -> int:
    return xxh3_64_intdigest(request.blocks[: WIDTH * end])


def _going_on(request: Request, block: int, other: Request) -> Turn | None:
    """A next turn has more messages after the shared block. A fixed example before a new question does not."""
    ids, their_ids = request.ids, other.ids
    theirs = len(their_ids) - 1
    while their_ids[theirs] != ids[block]:
        theirs -= 1
    if messages_opened(request.traits[block + 1 :]) <= messages_opened(other.traits[theirs + 1 :]):
        return None
    while theirs + 1 < len(their_ids) and block + 1 < len(ids) and their_ids[theirs + 1] == ids[block + 1]:
        block, theirs = block + 1, theirs + 1
    return Turn(other, len(ids) - 1 - block, len(their_ids) - 1 - theirs)
