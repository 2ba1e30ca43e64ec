"""The provider's cache: what a request reads from it and writes to it."""

from collections.abc import Iterator
from enum import Enum, auto

import msgspec

from cachewhy.cache.policies import can_find
from cachewhy.cache.request import LEAST_LOSS_TOKENS, Request
from cachewhy.prompts.layout import LONG_LIVED

ESTIMATE_ERROR = 0.4  # how far off a token position can be where no count pins it
_KEPT_SHARE = 1 - ESTIMATE_ERROR


class Obstacle(Enum):
    """What keeps a request from reading a prefix that an earlier one sent."""

    DOUBTFUL = auto()  # it seems too short, or its breakpoint is a guess
    EXPIRED = auto()
    NOT_READY = auto()
    OUT_OF_REACH = auto()
    OTHER_SETUP = auto()


class Entry(msgspec.Struct, gc=False):
    tokens: int
    is_exact: bool  # `tokens` is a logged count, not an estimate
    guessed_size: int  # of what followed the prefix in the request that gave `tokens`. Less makes a better estimate
    ready_at: float
    expires_at: float
    lifetime: float
    holder: Request  # the last request that used it
    writer: Request | None


class Match(msgspec.Struct, gc=False):
    """An entry for a prefix of the request."""

    end: int
    entry: Entry
    obstacle: Obstacle | None


class Outcome(msgspec.Struct, gc=False):
    prompt_tokens: int
    read_tokens: int = 0
    write_tokens: int = 0
    long_write_tokens: int = 0  # a part of `write_tokens`


class Cache:
    """Serve requests to it in the order of their start times."""

    def __init__(self) -> None:
        self._entries: dict[int, Entry] = {}
        self._last_blocks: set[int] = set()  # spares hashing the prefixes at which no entry can end

    def serve(self, request: Request) -> Outcome:
        for match in self.matches(request):
            if not match.obstacle:
                return self.settle(request, match)
        return self.settle(request, None)

    def matches(self, request: Request) -> Iterator[Match]:
        """The entries for prefixes up to the request's last breakpoint, longest first, expired ones too."""
        ids, last_blocks = request.ids, self._last_blocks
        for end in range(request.last_mark, 0, -1):
            if ids[end - 1] in last_blocks and (entry := self._entries.get(request.prefix_key(end))):
                yield Match(end, entry, _obstacle(request, end, entry))

    def settle(self, request: Request, hit: Match | None) -> Outcome:
        """Read `hit`, which is the longest match without an obstacle, and write the rest."""
        last_mark, minimum, prompt = request.last_mark, request.minimum_tokens, request.pins[-1][1]
        if (cached := request.tokens_at(last_mark)) < minimum:
            return Outcome(prompt)
        found = read_end = 0
        if hit:
            found, read_end = _tokens_in(request, hit), hit.end
            cached = found if read_end == last_mark else cached
            self._renew(hit.entry, request)
        read = found if found > request.least_read_tokens else request.least_read_tokens
        if read > request.most_read_tokens or read > cached:
            read = min(request.most_read_tokens, cached)
            read_end = read_end if found <= read else 0
        long_lived, is_automatic = 0, request.setup.rules.style == "automatic"
        for end, code in request.marks.items():
            tokens = cached if end == last_mark else request.tokens_at(end)
            # A prefix that seems a little short is kept too, since a later logged read may prove it long enough.
            if tokens >= _KEPT_SHARE * minimum:
                is_written = end > read_end if read_end else tokens > read + LEAST_LOSS_TOKENS
                self._put(request, end, request.setup.lifetimes[code], tokens, is_written and tokens > read)
            if code == LONG_LIVED and tokens >= minimum and end > read_end:
                long_lived = tokens
        if is_automatic:
            return Outcome(prompt, request.in_steps(read))
        return Outcome(prompt, read, cached - read, long_lived - read if long_lived > read else 0)

    def evict(self, now: float) -> None:
        """Forget what has expired. Prices do not change by it, but a diagnosis could no longer say `too late`."""
        self._entries = {key: entry for key, entry in self._entries.items() if entry.expires_at >= now}

    def _renew(self, entry: Entry, request: Request) -> None:
        now, setup = request.call.at, request.setup
        lifetime = entry.lifetime if setup.rules.reads_renew_long_lifetime else setup.short_seconds
        if now + lifetime > entry.expires_at:
            entry.expires_at = now + lifetime
        if now < entry.ready_at:
            entry.ready_at = now
        entry.holder = request

    def _put(self, request: Request, end: int, lifetime: float, tokens: int, is_written: bool) -> None:
        """Record a prefix that the request wrote, or that lies within what it read."""
        key, now, is_exact = request.prefix_key(end), request.call.at, request.is_pinned(end)
        guessed_size = request.sizes_to[-1] - request.sizes_to[end]
        ready_at = request.ready_at if is_written else now
        if (entry := self._entries.get(key)) is None:
            entry = self._entries[key] = Entry(
                tokens, is_exact, guessed_size, ready_at, now + lifetime, lifetime, request, None
            )
            self._last_blocks.add(request.ids[end - 1])
        else:
            if is_exact or (guessed_size < entry.guessed_size and not entry.is_exact):
                entry.tokens, entry.is_exact, entry.guessed_size = tokens, is_exact, guessed_size
            if is_written or entry.expires_at < now:
                entry.ready_at = ready_at if entry.expires_at < now else min(entry.ready_at, ready_at)
                entry.expires_at = max(entry.expires_at, now + lifetime)
            entry.lifetime = lifetime
        if is_written:
            entry.holder = entry.writer = request
        else:
            self._renew(entry, request)


def timing_obstacle(now: float, ready_at: float, expires_at: float) -> Obstacle | None:
    return Obstacle.EXPIRED if now > expires_at else Obstacle.NOT_READY if now < ready_at else None


def _obstacle(request: Request, end: int, entry: Entry) -> Obstacle | None:
    if entry.tokens < request.minimum_tokens and request.tokens_at(end) < request.minimum_tokens:
        return Obstacle.DOUBTFUL
    if not entry.is_exact and end == entry.holder.guessed_mark and not request.is_pinned(end):
        return Obstacle.DOUBTFUL
    if not entry.ready_at <= request.call.at <= entry.expires_at:
        return timing_obstacle(request.call.at, entry.ready_at, entry.expires_at)
    return None if end in request.marks or can_find(request, end) else Obstacle.OUT_OF_REACH


def _tokens_in(request: Request, hit: Match) -> int:
    """From whichever knows the prefix better. A request that has little after it can hardly be wrong about it."""
    end, entry = hit.end, hit.entry
    is_better = not entry.is_exact and request.sizes_to[-1] - request.sizes_to[end] < entry.guessed_size
    return request.tokens_at(end) if is_better or request.is_pinned(end) else min(entry.tokens, request.prompt_tokens)
