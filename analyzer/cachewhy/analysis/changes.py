"""The changes that a what-if can make to logged traffic."""

from typing import Literal, NamedTuple

from cachewhy.errors import ConfigError


class Change(NamedTuple):
    name: str
    title: str
    # Requests that missed for this cause read what they lost, if it was still alive.
    cures: str | None = None
    only_changes: tuple[str, ...] = ()
    lifetime: Literal["short", "long", "long_instructions"] | None = None
    breakpoints: Literal["shared", "turns", "without_last", "none", "padded"] | None = None

    @property
    def needs_replay(self) -> bool:
        return bool(self.lifetime or self.breakpoints)

    @property
    def works_from_counts(self) -> bool:
        return self.lifetime in (None, "long") and self.breakpoints in (None, "without_last", "none")


STABLE_PREFIX = Change("stable-prefix", "Move changing text behind the breakpoint", cures="prefix_changed")
STABLE_AND_LONG = STABLE_PREFIX._replace(
    name="stable-prefix-long-ttl", title="Move changing text, and use the long lifetime", lifetime="long"
)
SORT_TOOLS = Change(
    "sort-tools",
    "Send tools and their keys in a fixed order",
    "prefix_changed",
    only_changes=("tool_order", "key_order"),
)
LONG_TTL = Change("long-ttl", "Use the long lifetime (1 hour on Claude, 12 on OpenAI)", lifetime="long")
LONG_TTL_INSTRUCTIONS = Change(
    "long-ttl-instructions", "Use the long lifetime for tools and instructions only", lifetime="long_instructions"
)
SHORT_TTL = Change("short-ttl", "Use the default lifetime", lifetime="short")
WARM_FIRST = Change("warm-first", "Send one request of a burst first", cures="concurrent_write")
FIXED_SETTINGS = Change("fixed-settings", "Keep settings the same from turn to turn", cures="parameter_changed")
ONE_MODEL = Change("one-model", "Stay on one model", cures="model_changed")
ONE_SCOPE = Change("one-scope", "Use one workspace, region or cache key", cures="scope_changed")
MIDDLE_BREAKPOINT = Change("middle-breakpoint", "Add a breakpoint within wide turns", cures="lookback_exceeded")
MARK_SHARED = Change("mark-shared-prefix", "Put the breakpoint at the end of the shared prefix", breakpoints="shared")
MARK_TURNS = Change("mark-each-turn", "Also put one on each turn's last lasting block", breakpoints="turns")
UNMARK_LAST = Change("remove-last-breakpoint", "Remove the last breakpoint", breakpoints="without_last")
PAD = Change("reach-minimum", "Lengthen the cached prefix to the model's minimum", breakpoints="padded")
NO_CACHING = Change("no-caching", "Do not cache at all", breakpoints="none")

CHANGES = {
    change.name: change
    for change in (
        *(STABLE_PREFIX, STABLE_AND_LONG, SORT_TOOLS, LONG_TTL, LONG_TTL_INSTRUCTIONS, SHORT_TTL, WARM_FIRST),
        *(FIXED_SETTINGS, ONE_MODEL, ONE_SCOPE, MIDDLE_BREAKPOINT, MARK_SHARED, MARK_TURNS, UNMARK_LAST, PAD),
        NO_CACHING,
    )
}


def change_named(name: str) -> Change:
    if name not in CHANGES:
        raise ConfigError(f"There is no change called {name!r}. Choose from: {', '.join(CHANGES)}.")
    return CHANGES[name]
