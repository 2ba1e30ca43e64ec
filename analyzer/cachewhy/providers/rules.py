"""Looks up how a model caches, from rules.toml and the user's overrides."""

import re
from functools import cache
from typing import Any, Literal

import msgspec

from cachewhy.config import Config
from cachewhy.errors import ConfigError
from cachewhy.providers.data import shipped

_NOT_RULES = ("model", "provider", "checked", "source")


class Rules(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    # markers: only where the request says. implicit: also at the last message. automatic: any prefix.
    style: Literal["markers", "implicit", "automatic"]
    minimum_tokens: int
    lifetime_seconds: float
    long_lifetime_seconds: float | None = None
    long_write_multiple: float | None = None
    reads_renew_long_lifetime: bool = True
    retention_seconds: dict[str, float] = {}
    lookback_blocks: int | None = None
    merges_tool_runs: bool = False
    step_tokens: int = 1
    cold_calls: int = 1
    system_before_tools: bool = False
    # The settings whose change loses the whole prompt, all after the tools, or the messages only.
    prompt_settings: tuple[str, ...] = ()
    system_settings: tuple[str, ...] = ()
    message_settings: tuple[str, ...] = ()
    is_known: bool = False  # False where the other values are only assumed
    routing_key: str | None = None  # the option that keeps requests with one prefix on one server
    has_explicit_cache: bool = False  # an automatic cache has a guaranteed one beside it, which a request can ask for
    markers_replace_automatic: bool = False  # a request with a marker is cached at its markers and nowhere else
    strips_billing_line: bool = False  # Claude Code's first system block is no part of the prompt

    def for_request(self, has_markers: bool) -> "Rules":
        """The rules for one request, where its markers choose between two caches."""
        return self.at_markers() if has_markers and self.markers_replace_automatic else self

    def at_markers(self) -> "Rules":
        """The rules of the explicit cache that stands beside this automatic one."""
        return msgspec.structs.replace(self, style="markers", step_tokens=1)


class Rulebook(dict[tuple[str | None, str | None], Rules]):
    """Rules by (provider, model), worked out on first use."""

    def __init__(self, config: Config) -> None:
        self.config = config

    def __missing__(self, key: tuple[str | None, str | None]) -> Rules:
        provider, model = key[0] or "", key[1] or ""
        name = _searchable(self.config.alias_of(model) or "")
        merged: dict[str, Any] = {}
        try:
            for entry in [*_shipped_rules(), *({"is_known": True} | own for own in self.config.rules)]:
                if re.search(entry.get("model", ""), name) and re.search(entry.get("provider", ""), provider):
                    merged |= entry
            self[key] = msgspec.convert({k: v for k, v in merged.items() if k not in _NOT_RULES}, Rules)
        except (msgspec.ValidationError, re.error, TypeError) as error:
            raise ConfigError(f"A [[rules]] entry in cachewhy.toml is wrong: {error}.") from None
        return self[key]


def _searchable(model: str) -> str:
    return model.lower().replace(".", "-")


@cache
def _shipped_rules() -> list[dict[str, Any]]:
    return list(shipped("rules")["rules"])
