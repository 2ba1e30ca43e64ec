"""Fits the model to the log, since logged usage always wins.

The logged counts pin token positions. Where a call read more than the model can explain, or less, its request
carries that as a bound. The bounds stay when the request is edited, so an edit is not credited with them.
"""

from functools import lru_cache
from itertools import accumulate

import msgspec
from msgspec.structs import replace

from cachewhy.cache.model import ESTIMATE_ERROR, Cache, Match, Obstacle, Outcome
from cachewhy.cache.policies import automatic_marks, implicit_marks
from cachewhy.cache.request import LEAST_LOSS_TOKENS, LoggedCall, Request
from cachewhy.cache.setup import Setup
from cachewhy.calls import EXPLICIT_ONLY, MULTI_PASS
from cachewhy.prompts.layout import DATA, LONG_LIVED, SHORT_LIVED, TOOL, block_ids, block_sizes, block_traits, markers

SURELY_CACHEABLE = 2  # times the minimum, because published minimums have been too low
BEST_EFFORT_SHARE = 0.25  # an automatic cache routinely trails the shared prefix by a few steps
_SERVER_TOOL_SHARE = 0.1  # a server tool's passes add to the counts, and not every response says so
_SIZE_PER_TOKEN = 4
_TOOL_WEIGHT = 14  # tenths of the tokens that prose of its size has, for its punctuation and the unseen tool preamble


class Lookup(msgspec.Struct, gc=False):
    """What the cache held for a logged call."""

    request: Request  # calibrated
    longest: Match | None  # the longest entry for a prefix of it
    readable: Match | None  # the longest that the rules let it read
    read: Match | None  # the one that its logged read fits
    read_end: int  # where that read ended
    is_read_explained: bool
    is_read_exact: bool  # it equals a logged count of an earlier call, so no server tool has blurred it


def request_of(call: LoggedCall) -> Request:
    """The request as the provider seems to have received it."""
    ids, traits = block_ids(call.blocks), block_traits(call.layout)
    sizes_to = [0, *accumulate(_weighted_sizes(call, traits))]
    asked, read, write = markers(call.layout), call.read_tokens, call.write_tokens
    setup, prompt, cached = call.setup, call.prompt_tokens, read + (write or 0)
    if asked and setup.rules.style == "automatic" and _caches_at_markers(call):
        setup = _with_markers(setup)
    style, minimum = setup.rules.style, setup.rules.minimum_tokens
    has_exact_counts = write is not None and style != "automatic"
    if call.flags & MULTI_PASS:  # the counts add up several passes
        has_exact_counts, prompt = False, min(prompt, sizes_to[-1] // _SIZE_PER_TOKEN)

    if style == "automatic":
        marks = automatic_marks(len(ids), call.tool_blocks, call.head_blocks)
    elif style == "implicit":
        is_explicit = bool(call.flags & EXPLICIT_ONLY)
        marks = implicit_marks(asked, len(ids), is_explicit, setup.retention == "12h")
        # Some loggers give every write as 0, although the provider's own breakpoint must have written.
        has_exact_counts &= bool(write) or is_explicit or prompt - read < LEAST_LOSS_TOKENS
    else:
        marks = asked or (_marks_from_counts(call, sizes_to) if cached else {})

    pins: tuple[tuple[int, int], ...] = ((sizes_to[-1], prompt),)
    marked_size = sizes_to[next(reversed(marks), 0)]
    if has_exact_counts and cached and marked_size:
        pins = ((marked_size, cached), *pins)
    elif has_exact_counts and marked_size:
        marked_tokens = prompt * marked_size // sizes_to[-1]
        if marked_tokens < SURELY_CACHEABLE * minimum:
            minimum = max(minimum, marked_tokens + 1)
        else:
            marks = {}  # they never reached the provider
    if cached and (style != "automatic" or cached > LEAST_LOSS_TOKENS):
        minimum = min(minimum, read or cached)
    guessed_mark = call.head_blocks if style == "markers" and not asked and len(marks) > 1 else 0
    blocks = (call.blocks, ids, traits, call.tool_blocks, call.head_blocks)
    return Request(call, setup, call.ready_at, *blocks, sizes_to, pins, marks, minimum, guessed_mark)


def serve_logged(cache: Cache, call: LoggedCall) -> tuple[Request, Outcome]:
    """The calibrated request, and its outcome, which is the baseline of every saving."""
    found = look_up(cache, request_of(call))
    return found.request, cache.settle(found.request, found.readable)


def look_up(cache: Cache, request: Request) -> Lookup:
    """Compare the logged read with the entries. It changes nothing in the cache."""
    logged = request.call.read_tokens
    longest = readable = read = None
    for match in cache.matches(request):
        if match.obstacle is not Obstacle.DOUBTFUL:
            longest = longest or match
        if not readable and not match.obstacle:
            readable = match
        if logged and _may_fit(request, match) and (not read or _misfit(logged, match) < _misfit(logged, read)):
            read = match
        if readable and (match.entry.tokens <= logged or not logged):
            break
    if request.setup.rules.style == "automatic" or request.call.flags & MULTI_PASS:
        is_explained, is_exact, read_end = True, False, 0
    else:
        is_explained = not logged or bool(read and _fits(logged, read))
        is_exact = bool(read and read.entry.is_exact and read.entry.tokens == logged)
        read_end = _read_end(request, read, is_explained) if logged else 0
    calibrated = _calibrated(request, readable, read_end, is_exact)
    return Lookup(calibrated, longest, readable, read, read_end, is_explained, is_exact)


def is_shortfall(request: Request, tokens: int, is_read_exact: bool = False) -> bool:
    """Whether the call read clearly less than a live prefix of this many tokens."""
    style = request.setup.rules.style
    if style == "automatic" or (style == "implicit" and not request.call.write_tokens):  # no count pins the entry
        least = max(2 * LEAST_LOSS_TOKENS, BEST_EFFORT_SHARE * tokens)
    else:
        least = max(LEAST_LOSS_TOKENS, 0 if is_read_exact else _SERVER_TOOL_SHARE * tokens)
    return request.in_steps(tokens) - request.call.read_tokens >= least


def _weighted_sizes(call: LoggedCall, traits: bytes) -> list[int]:
    sizes = block_sizes(call.layout)
    if call.tool_blocks:
        tools = slice(first := traits.find(TOOL | DATA), first + call.tool_blocks)
        sizes[tools] = [size * _TOOL_WEIGHT // 10 for size in sizes[tools]]
    return sizes


def _caches_at_markers(call: LoggedCall) -> bool:
    """At a provider whose rules are unknown, a request with markers is taken at its word until its counts differ."""
    rules = call.setup.rules
    return rules.markers_replace_automatic or (not rules.is_known and bool(call.write_tokens or not call.read_tokens))


@lru_cache(1024)
def _with_markers(setup: Setup) -> Setup:
    return setup.changed(rules=setup.rules.at_markers())


def _marks_from_counts(call: LoggedCall, sizes_to: list[int]) -> dict[int, int]:
    """A gateway added the markers, or the logger dropped them. The counts show where they were."""
    size = sizes_to[-1] * (call.read_tokens + (call.write_tokens or 0)) / max(1, call.prompt_tokens)
    nearest = min(range(1, len(sizes_to)), key=lambda end: abs(sizes_to[end] - size))
    code = LONG_LIVED if call.long_write_tokens else SHORT_LIVED
    return {end: code for end in (call.head_blocks, nearest) if 0 < end <= nearest}


def _misfit(logged: int, match: Match) -> int:
    return abs(match.entry.tokens - logged)


def _may_fit(request: Request, match: Match) -> bool:
    entry = match.entry
    if request.setup.rules.style == "automatic" or entry.holder.call.flags & MULTI_PASS:
        return True
    slack = LEAST_LOSS_TOKENS if entry.is_exact else ESTIMATE_ERROR * entry.tokens
    return entry.tokens - request.call.read_tokens < slack


def _fits(logged: int, match: Match) -> bool:
    slack = LEAST_LOSS_TOKENS if match.entry.is_exact else ESTIMATE_ERROR * logged
    return _misfit(logged, match) < slack or bool(match.entry.holder.call.flags & MULTI_PASS)


def _read_end(request: Request, read: Match | None, is_explained: bool) -> int:
    logged = request.call.read_tokens
    if request.call.write_tokens == 0 and len(request.pins) > 1:
        return request.last_mark
    if read and is_explained:
        return read.end
    ends = range(read.end + 1 if read else 1, request.last_mark)
    marked = [end for end in ends if end in request.marks]
    likely = [end for end in marked if abs(request.tokens_at(end) - logged) < ESTIMATE_ERROR / 2 * logged]
    return min(likely or ends, key=lambda end: abs(request.tokens_at(end) - logged), default=0)


def pinned_to_read(request: Request, read_end: int) -> Request:
    """For a call that was judged before, so that it is known where its read ended."""
    return replace(request, pins=_pins_with_read(request, read_end))


def _pins_with_read(request: Request, read_end: int) -> tuple[tuple[int, int], ...]:
    if len(request.pins) > 1 and 0 < read_end < request.last_mark:
        return ((request.sizes_to[read_end], request.call.read_tokens), *request.pins)
    return request.pins


def _calibrated(request: Request, readable: Match | None, read_end: int, is_read_exact: bool) -> Request:
    logged, pins = request.call.read_tokens, _pins_with_read(request, read_end)
    if readable and readable.end == read_end:
        return request if pins is request.pins else replace(request, pins=pins)
    predicted = readable.entry.tokens if readable else 0
    if logged > request.in_steps(predicted):
        return replace(request, pins=pins, least_read_tokens=logged)
    if predicted and is_shortfall(request, predicted, is_read_exact):
        return replace(request, pins=pins, most_read_tokens=logged)
    return request
