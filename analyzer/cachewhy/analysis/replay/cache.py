"""The provider's cache: entries by prefix, and why one could not be read."""

import re
from collections.abc import Iterator

import msgspec
from xxhash import xxh3_64_intdigest

from cachewhy.analysis.replay.turn import Turn
from cachewhy.prompts import layout as at

_TOOL_RUN = re.compile(b"%c{2,}|%c{2,}" % (at.TOOL_USE, at.TOOL_RESULT))


class Entry(msgspec.Struct, gc=False):
    tokens: int
    is_exact: bool  # `tokens` is a logged count, not an estimate
    ready_at: float
    expires_at: float
    lifetime: float
    holder: Turn  # the last request that used it
    writer: Turn | None


class Match(msgspec.Struct, gc=False):
    """An entry with the same text as a prefix of the request."""

    end: int
    entry: Entry
    obstacle: str | None  # the cause that keeps it from being read


class Cache:
    def __init__(self) -> None:
        self._entries: dict[int, Entry] = {}  # by text and context
        self._latest: dict[int, Entry] = {}  # by text alone
        self._last_blocks: set[int] = set()

    def matches(self, turn: Turn, marks: dict[int, int]) -> Iterator[Match]:
        """Longest first."""
        ids, last_blocks = turn.ids, self._last_blocks
        for end in range(next(reversed(marks), 0), 0, -1):
            if ids[end - 1] not in last_blocks:
                continue
            text = xxh3_64_intdigest(turn.blocks[: at.WIDTH * end])
            if own := self._entries.get(text ^ turn.context(end)):
                yield Match(
                    end, own, timing_obstacle(turn, own.ready_at, own.expires_at) or _lookback(turn, marks, end)
                )
                continue
            other = self._latest.get(text)
            if other and other.holder.template_id == turn.template_id and turn.at <= other.expires_at:
                yield Match(end, other, context_obstacle(turn, other.holder))

    def renew(self, entry: Entry, turn: Turn) -> None:
        is_capped = not turn.rules.reads_renew_long_lifetime
        if (expires_at := turn.at + (turn.short_lifetime if is_capped else entry.lifetime)) > entry.expires_at:
            entry.expires_at = expires_at
        if turn.at < entry.ready_at:
            entry.ready_at = turn.at
        entry.holder = turn

    def put(self, turn: Turn, end: int, lifetime: float, tokens: int, is_exact: bool, is_written: bool) -> None:
        """Record a prefix that the request wrote, or that lies within what it read."""
        text = xxh3_64_intdigest(turn.blocks[: at.WIDTH * end])
        key = text ^ turn.context(end)
        ready_at = turn.ready_at if is_written else turn.at
        if (entry := self._entries.get(key)) is None:
            entry = self._entries[key] = Entry(tokens, is_exact, ready_at, turn.at + lifetime, lifetime, turn, None)
            self._last_blocks.add(turn.ids[end - 1])
        else:
            if is_exact:
                entry.tokens, entry.is_exact = tokens, True
            if is_written or entry.expires_at < turn.at:
                entry.ready_at = ready_at if entry.expires_at < turn.at else min(entry.ready_at, ready_at)
                entry.expires_at = max(entry.expires_at, turn.at + lifetime)
            entry.lifetime = lifetime
        if is_written:
            entry.holder = entry.writer = turn
        else:
            self.renew(entry, turn)
        self._latest[text] = entry


def timing_obstacle(turn: Turn, ready_at: float, expires_at: float) -> str | None:
    return "ttl_expired" if turn.at > expires_at else "concurrent_write" if turn.at < ready_at else None


def context_obstacle(turn: Turn, other: Turn) -> str:
    if turn.model != other.model:
        return "model_changed"
    return "parameter_changed" if (turn.provider, turn.scope) == (other.provider, other.scope) else "scope_changed"


def _lookback(turn: Turn, marks: dict[int, int], end: int) -> str | None:
    reach = turn.rules.lookback_blocks
    if not reach or end in marks:
        return None
    mark = next(mark for mark in marks if mark > end)
    steps = mark - end
    if steps >= reach and turn.rules.merges_tool_runs:
        kinds = at.block_kinds(turn.layout)[end - 1 : mark]
        steps -= sum(len(run) - 1 for run in _TOOL_RUN.findall(kinds))
    return "lookback_exceeded" if steps >= reach else None
