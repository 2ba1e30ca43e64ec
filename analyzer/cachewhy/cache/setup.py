"""Everything about a request, apart from its text, that decides which cache it meets."""

from typing import Any

import msgspec

from cachewhy.providers.rules import Rules


class Setup(msgspec.Struct, frozen=True, eq=False, gc=False):
    """Made once for all the calls that share it, so that two can be compared by identity."""

    rules: Rules
    provider: str | None
    model: str | None
    scope: str | None
    route: str | None
    settings: dict[str, str]
    retention: str | None
    lifetimes: tuple[float, float, float]  # in seconds, by a marker's lifetime code
    keys: tuple[int, int, int]  # what must be equal for an entry that ends in the tools, instructions or messages

    @property
    def short_seconds(self) -> float:
        return self.lifetimes[1]

    @property
    def long_seconds(self) -> float:
        return self.lifetimes[2]

    def changed(self, **changes: Any) -> "Setup":
        fields = msgspec.structs.asdict(self) | changes
        return setup_of(**{name: value for name, value in fields.items() if name not in ("lifetimes", "keys")})


def setup_of(
    rules: Rules,
    provider: str | None,
    model: str | None,
    scope: str | None = None,
    route: str | None = None,
    settings: dict[str, str] | None = None,
    retention: str | None = None,
) -> Setup:
    """A route, or a setting that no rule lists, is in no key. Only a log can show that it splits the cache."""
    sent = settings or {}
    tiers = (rules.prompt_settings, rules.system_settings, rules.message_settings)
    tools, system, messages = (tuple(map(sent.get, names)) for names in tiers)
    cache = (provider, model, scope, tools)
    keys = hash(cache), hash((cache, system)), hash((cache, system, messages))
    short = rules.retention_seconds.get(retention or "", rules.lifetime_seconds)
    lifetimes = (short, short, rules.long_lifetime_seconds or short)
    return Setup(rules, provider, model, scope, route, sent, retention, lifetimes, keys)


def differing_settings(one: Setup, other: Setup) -> list[str]:
    names = one.settings | other.settings
    return [name for name in names if one.settings.get(name) != other.settings.get(name)]
