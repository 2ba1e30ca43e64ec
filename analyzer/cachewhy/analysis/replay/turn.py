"""One request with a body, as the replay sees it, and the verdict that it gets."""

from collections.abc import Iterator
from itertools import accumulate

import msgspec
import polars as pl

from cachewhy.analysis.divergence.locating import Divergence
from cachewhy.calls import EXPLICIT_ONLY, MULTI_PASS
from cachewhy.frames import distinct_keys
from cachewhy.prompts import layout as at
from cachewhy.providers.rules import Rulebook, Rules

LEAST_LOSS_TOKENS = 128
COMPACTED_SHARE = 0.7  # a turn this much shorter than the one before had its history summarised

# The columns of a verdict, whether it comes from the replay or from counts alone.
VERDICT_COLUMNS = pl.Schema(
    {
        "cause": pl.Categorical(),
        "reference_request_id": pl.String(),
        "lost_tokens": pl.Int64(),
        "idle_seconds": pl.Float64(),  # since the prefix that was missed was last used
        "predicted_read_tokens": pl.Int64(),
        "is_read_unexplained": pl.Boolean(),
        "is_inferred": pl.Boolean(),
        "is_expected": pl.Boolean(),  # compaction or pre-warming: evidence of no fault
        "is_in_head": pl.Boolean(),  # the loss comes from the tools, instructions, model or scope
        "hit_blocks": pl.Int64(),
        "shared_blocks": pl.Int64(),
        "unshared_tail_blocks": pl.Int64(),  # of the previous turn; null where the reference is not one
        "dropped_tokens": pl.Int64(),
        "detail": pl.String(),
        "path": pl.String(),
        "change": pl.String(),
        "was": pl.String(),
        "now": pl.String(),
        "char_offset": pl.Int64(),
        "caret": pl.Int64(),
        "token_index": pl.Int64(),
        "unread_tokens": pl.Int64(),
        "expires_at": pl.Float64(),
    }
)

# In the order of the fields of `Turn`: what many calls have in common, then what is a call's own.
_COMMON_COLUMNS = ("provider", "model", "scope", "settings", "retention", "short", "dialect", "template_id")
_OWN_COLUMNS = (
    *("request_id", "is_timed", "at", "ready_at", "prompt_tokens", "read_tokens", "write_tokens", "flags"),
    *("diagnostic", "blocks", "layout", "tool_blocks", "head_blocks", "wording"),
)
TURN_COLUMNS = (*_COMMON_COLUMNS, *_OWN_COLUMNS)


class Turn(msgspec.Struct, eq=False, gc=False):
    rules: Rules
    contexts: tuple[int, int, int]  # of the tools, the instructions and the messages
    provider: str | None
    model: str | None
    scope: str | None
    settings: str
    retention: str | None
    short_lifetime: float
    dialect: str
    template_id: str
    request_id: str
    is_timed: bool
    at: float
    ready_at: float
    prompt: int
    read: int
    write: int | None
    flags: int
    diagnostic: str | None
    blocks: bytes
    layout: bytes
    tool_blocks: int
    head_blocks: int
    wording: int
    # Worked out from the above. An "end" is the number of blocks in a prefix.
    ids: list[int] = []
    bytes_to: list[int] = []  # by end
    marks: dict[int, int] = {}  # lifetime code by end, in order
    last_mark: int = 0
    has_exact_counts: bool = False  # whether read + write is the length of the prefix at the last marker
    pins: list[tuple[int, int]] = []  # bytes and tokens, where the logged counts fix both
    cacheable: int = 0  # the tokens up to the last marker
    cached: int = 0  # the tokens that this request left in the cache
    # The verdict
    cause: str = "hit"
    reference: "Turn | None" = None
    lost_tokens: int | None = None
    idle_seconds: float | None = None
    predicted_read_tokens: int = 0
    is_read_unexplained: bool = False
    is_expected: bool = False
    is_in_head: bool = False
    hit_blocks: int = 0
    shared_blocks: int | None = None
    unshared_tail_blocks: int | None = None
    dropped_tokens: int | None = None
    detail: str | None = None
    divergence: Divergence | None = None
    token_index: int | None = None
    expires_at: float | None = None
    only_appended: bool = False
    read_up_to: int = 0  # the furthest that later requests read into what this one wrote

    def __post_init__(self) -> None:
        self.ids = at.block_ids(self.blocks)
        self.bytes_to = [0, *accumulate(at.block_sizes(self.layout))]
        self.marks = self._marks()
        self.last_mark = next(reversed(self.marks), 0)
        is_one_pass = not self.flags & MULTI_PASS
        self.has_exact_counts = self.write is not None and self.rules.style != "automatic" and is_one_pass
        self.cached = self.read + (self.write or 0) if self.has_exact_counts else 0
        self.place_read(0)
        if not self.has_exact_counts and is_one_pass:
            self.cached = self.cacheable

    def place_read(self, blocks: int) -> None:
        """Pin the logged read to the end of a block, and with it the token positions around it."""
        self.hit_blocks, sizes = blocks, self.bytes_to
        pins = [(sizes[-1], self.prompt)]
        if self.has_exact_counts and self.cached and self.last_mark:
            pins = [(sizes[self.last_mark], self.cached), *pins]
            if self.read and 0 < blocks < self.last_mark:
                pins = [(sizes[blocks], self.read), *pins]
        self.pins = pins
        self.cacheable = self.tokens_at(self.last_mark)

    def context(self, end: int) -> int:
        """What must be equal, besides the text, for the prefix to be the same cache entry."""
        return self.contexts[(end > self.tool_blocks) + (end > self.head_blocks)]

    def lifetime(self, code: int) -> float:
        return (code == at.LONG_LIVED and self.rules.long_lifetime_seconds) or self.short_lifetime

    def tokens_at(self, end: int, more_bytes: int = 0) -> int:
        """An estimate, in proportion to bytes between the positions that the logged counts pin."""
        position, low, low_tokens = self.bytes_to[end] + more_bytes, 0, 0
        for high, high_tokens in self.pins:
            if position <= high:
                return low_tokens + (high_tokens - low_tokens) * (position - low) // (high - low or 1)
            low, low_tokens = high, high_tokens
        return low_tokens

    def in_steps(self, tokens: int) -> int:
        """Rounded down as the provider reports reads."""
        return tokens - tokens % self.rules.step_tokens

    def _marks(self) -> dict[int, int]:
        count, style = len(self.ids), self.rules.style
        if style == "automatic":  # any prefix is cached; these are the ends that requests commonly share
            ends = {self.tool_blocks, self.head_blocks, self.head_blocks + 1, count - 1, count}
            return dict.fromkeys(sorted(end for end in ends if 0 < end <= count), at.SHORT_LIVED)
        marks = at.markers(self.layout)
        if style == "implicit":
            if not self.flags & EXPLICIT_ONLY:
                marks[count] = at.SHORT_LIVED
            return dict.fromkeys(marks, at.LONG_LIVED) if self.retention == "12h" else marks
        if not marks and (cached := self.read + (self.write or 0)):
            # A gateway added the markers, or the logger dropped them. The counts show where they were.
            nearest = min(
                range(1, count + 1), key=lambda end: abs(self.bytes_to[end] / self.bytes_to[-1] * self.prompt - cached)
            )
            return {end: at.SHORT_LIVED for end in (self.head_blocks, nearest) if 0 < end <= nearest}
        return marks


def turns_from(calls: pl.DataFrame, rulebook: Rulebook) -> Iterator[Turn]:
    distinct, places = distinct_keys(calls.select(_COMMON_COLUMNS))
    common = [(rules := rulebook[row[:2]], _contexts(rules, *row[:4]), *row) for row in distinct.iter_rows()]
    owns = zip(*(calls[name].to_list() for name in _OWN_COLUMNS), strict=True)
    return (Turn(*(common[place] + own)) for place, own in zip(places.to_list(), owns, strict=True))


def _contexts(
    rules: Rules, provider: str | None, model: str | None, scope: str | None, settings: str
) -> tuple[int, int, int]:
    sent = msgspec.json.decode(settings or "{}")
    tiers = (rules.prompt_settings, rules.system_settings, rules.message_settings)
    tools, system, messages = (tuple(map(sent.get, names)) for names in tiers)
    cache = (provider, model, scope, tools)
    return hash(cache), hash((cache, system)), hash((cache, system, messages))
