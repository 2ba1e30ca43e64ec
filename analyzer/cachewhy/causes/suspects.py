"""Learns from the hits which differences between calls do not matter, so that the provider is blamed last."""

from collections import defaultdict, deque

from cachewhy.cache.request import Request
from cachewhy.cache.setup import Setup, differing_settings
from cachewhy.causes.situation import ROUTE

MEMORY_SECONDS = 3600  # a nightly run replays at least this much of the past
RECENT_OUTCOMES, HARMLESS_HITS = 12, 0.2  # a difference is harmless if this share of those calls hit
_MOST_SENDERS = 16  # of one prefix. It only bounds the work where a setting is new on every call


class Suspects:
    """For one template: the route, and the settings that no rule lists."""

    def __init__(self) -> None:
        # For each difference, when the latest calls met it, and whether they hit all the same.
        self._outcomes: dict[str, deque[tuple[float, bool]]] = defaultdict(lambda: deque(maxlen=RECENT_OUTCOMES))
        # When each setup last sent a prefix, which is known by its end and its last block.
        self._senders: dict[tuple[int, int], dict[Setup, float]] = defaultdict(dict)

    def note_switch(self, before: Request) -> None:
        """The next request has another setup than this one, which may keep copies of its prefixes."""
        for end in before.marks:
            self._note_sender(before, end)

    def note_hit(self, request: Request, holder: Request, end: int) -> None:
        """The request read an entry that `holder` had used last.

        That clears a difference only if no call with the request's own value can have left a copy of the entry.
        """
        if (setup := request.setup) is not holder.setup:
            senders = self._senders_within(setup.long_seconds, request, holder, end)
            cleared = set.intersection(*(set(_differences(setup, other)) for other in (holder.setup, *senders)))
            for name in cleared:
                self._outcomes[name].append((request.call.at, True))

    def of_miss(self, request: Request, holder: Request, end: int) -> tuple[str, ...]:
        """What may have kept the request from an entry that the rules call readable."""
        setup = request.setup
        if setup is holder.setup or setup in self._senders_within(setup.short_seconds, request, holder, end):
            return ()
        differences, now = _differences(setup, holder.setup), request.call.at
        suspects = tuple(name for name in differences if not self._is_harmless(name, now))
        for name in suspects or differences:
            self._outcomes[name].append((now, False))
        return suspects

    def _is_harmless(self, name: str, now: float) -> bool:
        hits = [is_hit for at, is_hit in self._outcomes[name] if now - at < MEMORY_SECONDS]
        return any(hits) and sum(hits) >= HARMLESS_HITS * len(hits)

    def _senders_within(self, seconds: float, request: Request, holder: Request, end: int) -> list[Setup]:
        self._note_sender(holder, end)
        senders = self._senders.get((end, request.ids[end - 1]), {})
        return [setup for setup, at in senders.items() if request.call.at - at <= seconds]

    def _note_sender(self, request: Request, end: int) -> None:
        senders = self._senders[end, request.ids[end - 1]]
        senders[request.setup] = max(senders.pop(request.setup, 0), request.call.at)
        if len(senders) > _MOST_SENDERS:
            del senders[next(iter(senders))]


def _differences(one: Setup, other: Setup) -> list[str]:
    return [ROUTE] * (one.route != other.route) + differing_settings(one, other)
