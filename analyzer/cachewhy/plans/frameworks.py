"""Says how to take a step of a plan in a framework's own terms, from frameworks.toml."""

import tomllib
from datetime import date
from functools import cache
from importlib.resources import files

import msgspec

from cachewhy.errors import ConfigError

STEPS = (
    "mark-instructions",  # a breakpoint at the end of the fixed tools and system text
    "mark-shared",  # a breakpoint on a shared document or example in a message
    "mark-turns",  # a breakpoint on each turn
    "remove-marker",
    "long-lifetime",
    "short-lifetime",
    "move-text",  # a changing value moved behind what lasts
    "sort-tools",
    "fixed-tools",
    "keep-history",
    "warm-first",
    "fixed-settings",
    "one-model",
    "one-scope",
    "cache-key",
    "explicit-mode",
    "retention",
    "reach-minimum",
    "one-route",
)


class Advice(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The words for some steps, all taken from one source."""

    source: str
    checked: date
    steps: dict[str, str]
    providers: tuple[str, ...] = ()  # empty when the words hold for every provider


class Framework(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A library or coding agent that builds requests."""

    slug: str
    name: str
    can_edit_requests: bool  # False for a coding agent, whose users can change only settings and habits
    entries: tuple[Advice, ...]

    def advice(self, step: str, provider: str | None) -> str | None:
        """How to take `step` with this provider, or None if we know of no option for it."""
        for entry in self.entries:
            if step in entry.steps and (not entry.providers or provider in entry.providers):
                return entry.steps[step]
        return None


def find_framework(slug: str | None) -> Framework | None:
    """The framework with this slug, or None if there is none."""
    return next((framework for framework in _frameworks() if framework.slug == slug), None)


def framework_named(name: str | None) -> Framework | None:
    """For a name that the user gave."""
    if name and name not in framework_slugs():
        raise ConfigError(f"There is no framework called {name!r}. Choose from: {', '.join(framework_slugs())}.")
    return find_framework(name)


def framework_slugs() -> list[str]:
    """The slugs that `find_framework` knows."""
    return [framework.slug for framework in _frameworks()]


@cache
def _frameworks() -> list[Framework]:
    data = tomllib.loads(files(__package__).joinpath("frameworks.toml").read_text("utf-8"))
    return msgspec.convert(data["frameworks"], list[Framework])
