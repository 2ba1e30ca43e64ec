"""The user's settings, from cachewhy.toml."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from analyzer.errors import ConfigError

Amount = Annotated[float, msgspec.Meta(ge=0)]
Ratio = Annotated[float, msgspec.Meta(ge=0, le=1)]


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class UserPrice(_Section, frozen=True):
    """USD per million tokens."""

    input: Amount
    output: Amount
    read: Amount | None = None
    write: Amount | None = None
    long_write: Amount | None = None


class Budget(_Section, frozen=True):
    period: str = "1d"
    min_hit_ratio: Ratio | None = None
    max_waste_usd: Amount | None = None
    max_new_finding_usd: Amount | None = None
    max_silence: str | None = None


class Alerts(_Section, frozen=True):
    webhook: str | None = None
    format: Literal["slack", "json"] = "slack"
    include_text: bool = False


class Config(_Section, frozen=True):
    prices: dict[str, UserPrice] = {}
    aliases: dict[str, str] = {}
    rules: list[dict[str, Any]] = []
    fields: dict[str, str] = {}
    input_includes_cache: bool | None = None
    store_text: bool = True
    budget: Budget = Budget()
    alerts: Alerts = Alerts()


S = TypeVar("S", bound=_Section)


def overridden(section: S, **options: object) -> S:
    """The section with the options that were given."""
    return msgspec.structs.replace(section, **{name: value for name, value in options.items() if value is not None})


def load_config(path: str | Path | None = None) -> Config:
    """Read the given file, else the one in CACHEWHY_CONFIG, else cachewhy.toml in the working folder if it exists."""
    named = path or os.environ.get("CACHEWHY_CONFIG")
    file = Path(named or "cachewhy.toml")
    if not named and not file.exists():
        return Config()
    try:
        return msgspec.convert(tomllib.loads(file.read_text("utf-8-sig")), Config)
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot use the settings in {file}: {error}. Correct the file and run again.") from None
