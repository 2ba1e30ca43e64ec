"""A request as the cache sees it: blocks, their token positions, breakpoints and a time.

An "end" is a place between blocks, given as the number of blocks before it.
"""

import sys

import msgspec
from xxhash import xxh3_64_intdigest

from cachewhy.cache.setup import Setup
from cachewhy.prompts.layout import WIDTH

LEAST_LOSS_TOKENS = 128  # a smaller loss is no miss


class LoggedCall(msgspec.Struct, gc=False, eq=False):
    """What the log says of a call that has a body."""

    setup: Setup
    template_id: str
    dialect: str
    request_id: str
    is_timed: bool
    at: float
    ready_at: float  # when what it writes can be read
    prompt_tokens: int
    read_tokens: int
    write_tokens: int | None
    long_write_tokens: int | None
    flags: int
    diagnostic: str | None
    blocks: bytes
    layout: bytes
    tool_blocks: int
    head_blocks: int
    wording: int


class Request(msgspec.Struct, frozen=True, eq=False, gc=False):
    """A call as it was sent, or as an edit would send it."""

    call: LoggedCall
    setup: Setup
    ready_at: float
    blocks: bytes
    ids: list[int]
    traits: bytes
    tool_blocks: int
    head_blocks: int
    sizes_to: list[int]  # the size of the prompt up to each end
    pins: tuple[tuple[int, int], ...]  # sizes whose token counts are known. The last is the whole prompt
    marks: dict[int, int]  # each breakpoint's lifetime code, by its end, in order
    minimum_tokens: int
    guessed_mark: int = 0  # a breakpoint that the log does not show, and that only a read can prove
    # Where the log and the model disagree, these make the model follow the log. See `calibration`.
    least_read_tokens: int = 0
    most_read_tokens: int = sys.maxsize

    @property
    def prompt_tokens(self) -> int:
        return self.pins[-1][1]

    @property
    def last_mark(self) -> int:
        return next(reversed(self.marks), 0)

    def key(self, end: int) -> int:
        """What must be equal, besides the text, for the prefix to be the same cache entry."""
        return self.setup.keys[(end > self.tool_blocks) + (end > self.head_blocks)]

    def prefix_key(self, end: int) -> int:
        """Equal for the prefixes that are the same cache entry."""
        tier = (end > self.tool_blocks) + (end > self.head_blocks)
        return xxh3_64_intdigest(self.blocks[: WIDTH * end]) ^ self.setup.keys[tier]

    def tokens_at(self, end: int, more_size: int = 0) -> int:
        """The tokens before an end: exact at a pin, and in proportion to size between two."""
        position, low, low_tokens = self.sizes_to[end] + more_size, 0, 0
        for high, high_tokens in self.pins:
            if position <= high:
                return low_tokens + (high_tokens - low_tokens) * (position - low) // (high - low or 1)
            low, low_tokens = high, high_tokens
        return low_tokens

    def is_pinned(self, end: int) -> bool:
        """Whether a logged cache count gives the tokens before this end."""
        pins = self.pins
        return len(pins) > 1 and self.sizes_to[end] in (pins[0][0], pins[-2][0])

    def in_steps(self, tokens: int) -> int:
        """Rounded down as the provider reports reads."""
        return tokens - tokens % self.setup.rules.step_tokens
