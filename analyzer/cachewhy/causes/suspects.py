"""Learns from the hits which differences between calls do not matter, so that the provider is blamed last."""

from cachewhy.cache.request import Request
from cachewhy.cache.setup import Setup, differing_settings
from cachewhy.causes.situation import ROUTE

MEMORY_SECONDS = 3600  # a nightly run replays at least this much of the past


class Suspects:
    """For one template: the route, and the settings that no rule lists."""

    def __init__(self) -> None:
        self._harmless_at: dict[str, float] = {}
        self._used_at: dict[tuple[int, int, Setup], float] = {}  # by entry, as its end and last block

    def note_hit(self, request: Request, holder: Request, end: int) -> None:
        """The request read an entry that `holder` had used last."""
        if holder.setup is not request.setup:
            self._harmless_at |= dict.fromkeys(self._new_to_entry(request, holder, end), request.call.at)

    def of_miss(self, request: Request, holder: Request, end: int) -> tuple[str, ...]:
        """What may have kept the request from an entry that the rules call readable."""
        if holder.setup is request.setup:
            return ()
        long_ago = request.call.at - MEMORY_SECONDS
        differences = self._new_to_entry(request, holder, end)
        return tuple(name for name in differences if self._harmless_at.get(name, long_ago) <= long_ago)

    def _new_to_entry(self, request: Request, holder: Request, end: int) -> list[str]:
        """Nothing, if a call just like this one has kept a copy of the entry alive: then it proves nothing."""
        setup, block = request.setup, request.ids[end - 1]
        self._used_at[end, block, holder.setup] = holder.call.at
        used_at = self._used_at.get((end, block, setup))
        if used_at is not None and request.call.at - used_at <= setup.long_seconds:
            is_surely_alive = request.call.at - used_at <= setup.short_seconds
            if is_surely_alive or request.call.read_tokens:
                return []
        return [ROUTE] * (setup.route != holder.setup.route) + differing_settings(setup, holder.setup)
