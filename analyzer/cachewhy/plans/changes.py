"""The single changes that `cachewhy whatif` can price, by name. `plans/what_if.py` makes a plan of them."""

from cachewhy.errors import ConfigError

CHANGES = {
    "stable-prefix": "Move changing text behind the breakpoint",
    "stable-prefix-long-ttl": "Move changing text, and use the long lifetime",
    "sort-tools": "Send tools and their keys in a fixed order",
    "long-ttl": "Use the long lifetime (1 hour on Claude, 12 on OpenAI)",
    "long-ttl-instructions": "Use the long lifetime for tools and instructions only",
    "short-ttl": "Use the default lifetime",
    "warm-first": "Send one request of a burst first",
    "fixed-settings": "Keep settings the same from turn to turn",
    "one-model": "Stay on one model",
    "one-scope": "Use one workspace, region or cache key",
    "one-route": "Keep requests with one prefix on one server",
    "middle-breakpoint": "Keep a breakpoint on the previous turn",
    "mark-shared-prefix": "Put the breakpoint at the end of the shared prefix",
    "mark-each-turn": "Also put one on each turn's last lasting block",
    "remove-last-breakpoint": "Remove the last breakpoint",
    "reach-minimum": "Lengthen the cached prefix to the model's minimum",
    "no-caching": "Do not cache at all",
}
TOGETHER = "+"


def parts_of(change: str) -> list[str]:
    """The names in a change, such as `sort-tools+long-ttl`."""
    names = change.split(TOGETHER)
    if unknown := [name for name in names if name not in CHANGES]:
        raise ConfigError(f"There is no change called {unknown[0]!r}. Choose from: {', '.join(CHANGES)}.")
    return names
