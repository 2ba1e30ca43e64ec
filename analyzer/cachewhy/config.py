"""The user's settings, from cachewhy.toml."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from cachewhy.errors import ConfigError
from cachewhy.times import duration

T = TypeVar("T")
_DATE = re.compile(r"[-@]20\d\d-?\d\d-?\d\d$")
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


_PRICE_ADVICE = f'Quote the name, as in [prices."gpt-4.1"]. The keys are {", ".join(UserPrice.__struct_fields__)}.'


class Budget(_Section, frozen=True):
    period: str = "1d"
    min_hit_ratio: Ratio | None = None
    max_waste_usd: Amount | None = None
    max_new_finding_usd: Amount | None = None
    max_silence: str | None = None

    def __post_init__(self) -> None:
        for length in filter(None, (self.period, self.max_silence)):
            duration(length)  # raises now, and not at the end of a long run


class Alerts(_Section, frozen=True):
    webhook: str | None = None
    format: Literal["slack", "json"] = "slack"
    include_text: bool = False
    dashboard_url: str = "http://127.0.0.1:8501"  # which alerts link to


class Config(_Section, frozen=True):
    prices: dict[str, UserPrice] = {}
    aliases: dict[str, str] = {}
    rules: list[dict[str, Any]] = []
    fields: dict[str, str] = {}
    input_includes_cache: bool | None = None
    encoding: str | None = None
    store_text: bool | None = None  # None stores text, unless the database was built without
    budget: Budget = Budget()
    alerts: Alerts = Alerts()

    def alias_of(self, model: str | None) -> str | None:
        return _entry(self.aliases, model) or model

    def price_of(self, model: str | None) -> UserPrice | None:
        return _entry(self.prices, model) or _entry(self.prices, self.alias_of(model))


def _entry(by_model: dict[str, T], model: str | None) -> T | None:
    """The entry for this model, or else for its name without the date that a response often adds to it."""
    return by_model.get(model or "") or by_model.get(_DATE.sub("", model or ""))


S = TypeVar("S", bound=_Section)


def overridden(section: S, **options: object) -> S:
    """A copy of the section with these options in it. An option that is None changes nothing."""
    return msgspec.structs.replace(section, **{name: value for name, value in options.items() if value is not None})


def load_config(path: str | Path | None = None) -> Config:
    """Read the given file, else the one in CACHEWHY_CONFIG, else cachewhy.toml in the working folder if it exists."""
    named = path or os.environ.get("CACHEWHY_CONFIG")
    file = Path(named or "cachewhy.toml")
    if not named and not file.exists():
        return Config()
    try:
        return msgspec.convert(tomllib.loads(file.read_text("utf-8-sig")), Config)
    except ConfigError as error:
        raise ConfigError(f"Cannot use the settings in {file}: {error}") from None
    except (OSError, ValueError) as error:
        advice = _PRICE_ADVICE if "$.prices" in str(error) else "docs/configuration.md lists the keys."
        raise ConfigError(f"Cannot use the settings in {file}: {error}. {advice}") from None
