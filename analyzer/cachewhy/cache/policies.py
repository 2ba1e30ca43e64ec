"""What differs between the styles of cache: where entries are made, and from where they can be found."""

import re
from functools import lru_cache

from cachewhy.cache.request import Request
from cachewhy.calls import EXPLICIT_ONLY
from cachewhy.prompts.layout import KIND_MASK, LONG_LIVED, SHORT_LIVED, TOOL_RESULT, TOOL_USE

MOST_MARKERS = 4
_TOOL_RUN = re.compile(b"%c{2,}|%c{2,}" % (TOOL_USE, TOOL_RESULT))
_KINDS = bytes(traits & KIND_MASK for traits in range(256))


@lru_cache(4096)
def automatic_marks(count: int, tool_blocks: int, head_blocks: int) -> dict[int, int]:
    """An automatic cache keeps every prefix. The model keeps those that requests commonly share."""
    ends = {tool_blocks, head_blocks - 1, head_blocks, head_blocks + 1, count - 2, count - 1, count}
    return dict.fromkeys(sorted(end for end in ends if 0 < end <= count), SHORT_LIVED)


def implicit_marks(markers: dict[int, int], count: int, is_explicit: bool, is_long: bool) -> dict[int, int]:
    """The provider adds a breakpoint at the end unless told not to, and one lifetime holds for the whole request."""
    ends = list(markers) if is_explicit else [*markers, count]
    return dict.fromkeys(ends, LONG_LIVED if is_long else SHORT_LIVED)


def can_find(request: Request, end: int) -> bool:
    """Whether the provider, looking back from the request's breakpoints, finds an entry at this unmarked end."""
    marks, rules = request.marks, request.setup.rules
    if rules.style == "implicit" and is_explicit(request):
        return False
    if not (reach := rules.lookback_blocks):
        return True
    if request.last_mark - end < reach:
        return True
    mark = next(mark for mark in marks if mark > end)
    steps = mark - end
    if steps >= reach and rules.merges_tool_runs:
        kinds = request.traits[end - 1 : mark].translate(_KINDS)
        steps -= sum(len(run) - 1 for run in _TOOL_RUN.findall(kinds))
    return steps < reach


def is_explicit(request: Request) -> bool:
    """Whether the provider's own breakpoint on the last message is off."""
    return bool(request.call.flags & EXPLICIT_ONLY) or len(request.ids) not in request.marks


def has_long_lifetime(request: Request) -> bool:
    """Whether this request's API can ask for a longer lifetime than the default."""
    rules = request.setup.rules
    if rules.style == "automatic":
        return max(rules.retention_seconds.values(), default=0) > request.call.setup.short_seconds
    return bool(rules.long_lifetime_seconds) and (rules.style == "markers" or request.call.dialect == "responses")
