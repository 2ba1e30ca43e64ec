"""Chooses, among interleaved traffic, the earlier request that a request should be compared with."""

from collections import defaultdict, deque

from cachewhy.analysis.divergence.text import common_prefix
from cachewhy.analysis.replay.turn import Turn
from cachewhy.prompts import layout as at

RECENT_REQUESTS = 8
_TELLING_BYTES = 48  # a shorter block, such as "yes", turns up in many conversations
_DOCUMENT_BYTES = 1024
_TAIL_BLOCKS = 6


class References:
    """The earlier requests of one template."""

    def __init__(self) -> None:
        self._by_tail: dict[int, Turn] = {}
        self._by_wording: dict[tuple[str | None, int], Turn] = {}
        self._recent: dict[str | None, deque[Turn]] = defaultdict(lambda: deque(maxlen=RECENT_REQUESTS))

    def add(self, turn: Turn) -> None:
        # The last but one too, as the very last is often a reminder that the next turn leaves out.
        sizes, kept = turn.bytes_to, 0
        for block in range(len(turn.ids) - 1, max(turn.head_blocks, len(turn.ids) - _TAIL_BLOCKS) - 1, -1):
            if sizes[block + 1] - sizes[block] >= _TELLING_BYTES:
                self._by_tail[turn.ids[block]] = turn
                if (kept := kept + 1) == 2:
                    break
        self._by_wording[turn.model, turn.wording] = turn
        self._recent[turn.model].append(turn)

    def by_messages(self, turn: Turn, after: int) -> tuple[Turn, bool] | None:
        """The latest request that ended on one of this one's blocks, and whether it is the previous turn.

        Walking backwards finds it even when the history before that block was edited.
        """
        ids, by_tail = turn.ids, self._by_tail
        for block in range(len(ids) - 1, max(after, turn.head_blocks) - 1, -1):
            if found := by_tail.get(ids[block]):
                if _goes_on_from(turn, block, found):
                    return found, True
                if turn.bytes_to[block + 1] - turn.bytes_to[block] >= _DOCUMENT_BYTES:
                    return found, False
        return None

    def closest(self, turn: Turn) -> Turn | None:
        """The recent request with the longest identical prefix; among equals, one with the same wording."""
        recent = self._recent[turn.model]
        if not recent:
            return None
        best = self._by_wording.get((turn.model, turn.wording)) or recent[-1]
        longer = turn.blocks[: at.WIDTH * (common_prefix(turn.blocks, best.blocks, at.WIDTH) + 1)]
        for other in reversed(recent):
            if other.blocks.startswith(longer) and not best.blocks.startswith(longer):
                best = other
                longer = turn.blocks[: at.WIDTH * (common_prefix(turn.blocks, best.blocks, at.WIDTH) + 1)]
        return best

    def latest(self, turn: Turn) -> Turn:
        return self._recent[turn.model][-1] if self._recent[turn.model] else turn


def _goes_on_from(turn: Turn, block: int, other: Turn) -> bool:
    """A next turn has more messages after the shared block. A fixed example before a new question does not."""
    traits, other_traits = at.block_traits(turn.layout), at.block_traits(other.layout)
    other_block = len(other.ids) - 1 - other.ids[::-1].index(turn.ids[block])
    return at.messages_opened(traits[block + 1 :]) > at.messages_opened(other_traits[other_block + 1 :])
