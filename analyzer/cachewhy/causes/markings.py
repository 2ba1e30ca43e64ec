"""Says where a request's breakpoints are, so that a marker that was moved shows as a new version."""

from functools import lru_cache

from cachewhy.cache.request import Request
from cachewhy.prompts.layout import LONG_LIVED, has_markers

NOT_LOGGED = "not logged"  # the `requests` view looks for this


def marking_of(request: Request) -> str | None:
    """Of those in the messages only the last counts, as a healthy conversation moves them on every turn."""
    if request.setup.rules.style == "automatic":
        return None
    if request.setup.rules.style == "markers" and request.marks and not has_markers(request.call.layout):
        return NOT_LOGGED
    head, last = request.head_blocks, request.last_mark
    in_head = tuple([mark for mark in request.marks.items() if mark[0] <= head])
    return _worded(in_head, request.tool_blocks, request.marks[last] if last > head else None)


@lru_cache(1024)
def _worded(in_head: tuple[tuple[int, int], ...], tool_blocks: int, last_code: int | None) -> str:
    places = [("tools" if end <= tool_blocks else f"instructions {end - tool_blocks}", code) for end, code in in_head]
    places += [("messages", last_code)] if last_code else []
    return ", ".join(place + " (long)" * (code == LONG_LIVED) for place, code in places) or "none"
