"""What a change would do to calls without bodies, as far as their verdicts show.

The model needs blocks, so these are its rules for whole columns: a cured miss reads what it lost if that was still
alive, and a lifetime decides what is alive. Each takes the counts so far, so that changes can be combined.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import polars as pl

from cachewhy.analysis.counts import CLEAR_LOSS_TOKENS

c = pl.col
SURELY_UNREAD_SHARE = 0.8
GUESSED_SHARE = 0.25  # with no conversation to follow, a fault must show in this share of the calls
COUNTS = ("new_prompt", "new_read", "new_write", "new_long")
_PROMPT, _READ, _WRITE, _LONG = map(c, COUNTS)
_LOGGED = ("prompt_tokens", "read_tokens", "write_tokens", "long_write_tokens")
AS_LOGGED = [c(logged).fill_null(0).alias(name) for name, logged in zip(COUNTS, _LOGGED, strict=True)]
_USES_LONG = (c("long_write_tokens") > 0).any().over("group")
_IDLE = c("idle_seconds").fill_null(0)


class CountedChange(NamedTuple):
    name: str  # as `cachewhy whatif` knows it
    cause: str  # of its finding
    counts: Callable[[], list[pl.Expr]]  # the new counts, which are null where the log cannot show them


def _named(read: pl.Expr, write: pl.Expr, long_write: pl.Expr, is_known: pl.Expr | bool = True) -> list[pl.Expr]:
    return [
        pl.when(is_known).then(count).alias(name)
        for name, count in zip(COUNTS[1:], (read, write, long_write), strict=True)
    ]


def _regained(causes: Collection[str], lifetime: pl.Expr) -> pl.Expr:
    is_cured = c("cause").is_in(causes) & ~c("is_expected") & (lifetime >= _IDLE)
    is_clear = (c("cause") != "prefix_changed") | (c("lost_tokens") >= CLEAR_LOSS_TOKENS)
    return pl.when(is_cured & is_clear).then(c("read_tokens") + c("lost_tokens") - _READ).fill_null(0).clip(0)


def _own_lifetime() -> pl.Expr:
    return pl.when(_USES_LONG).then(pl.coalesce("long", "short")).otherwise("short")


def _cured(cause: str) -> Callable[[], list[pl.Expr]]:
    def counts() -> list[pl.Expr]:
        gain = _regained([cause], _own_lifetime())
        return _named(_READ + gain, (_WRITE - gain).clip(0), (_LONG - gain).clip(0))

    return counts


def _turns_marked() -> list[pl.Expr]:
    read = _READ + _regained(["no_breakpoint"], _own_lifetime())
    write = pl.when(c("cause") == "no_breakpoint").then(_PROMPT - read).otherwise(_WRITE)
    return _named(read, write, _LONG, c("continues_conversation").any().over("group"))


def _long_lived() -> list[pl.Expr]:
    gain = _regained(["ttl_expired"], c("long"))
    write = (_WRITE - gain).clip(0)
    return _named(_READ + gain, write, pl.when(c("long").is_not_null()).then(write).otherwise(_LONG), c("is_timed"))


def _short_lived() -> list[pl.Expr]:
    loss = pl.when(_USES_LONG & (c("short") < _IDLE)).then(_READ).otherwise(0)
    return _named(_READ - loss, _WRITE + loss, _LONG * 0, c("is_timed"))


def _last_unmarked() -> list[pl.Expr]:
    """Counts do not show what the other breakpoints would catch, so this is known only where the writes are unread."""
    unread = pl.min_horizontal(c("unread_tokens").fill_null(0), _WRITE)
    written = pl.when(~c("is_pending")).then("write_tokens").sum().over("group")
    is_unread = pl.when(~c("is_pending")).then("unread_tokens").sum().over("group") >= SURELY_UNREAD_SHARE * written
    is_common = ((c("unread_tokens") > 0) & ~c("is_pending")).mean().over("group") >= GUESSED_SHARE
    return _named(_READ, _WRITE - unread, pl.min_horizontal(_LONG, _WRITE - unread), is_unread & is_common)


def _uncached() -> list[pl.Expr]:
    return _named(_READ * 0, _WRITE * 0, _LONG * 0)


# Each cures other calls, so they add up.
MARKER_CURES = (
    CountedChange("middle-breakpoint", "lookback_exceeded", _cured("lookback_exceeded")),
    CountedChange("mark-each-turn", "no_breakpoint", _turns_marked),
)
CURES = (
    CountedChange("stable-prefix", "prefix_changed", _cured("prefix_changed")),
    CountedChange("warm-first", "concurrent_write", _cured("concurrent_write")),
    CountedChange("fixed-settings", "parameter_changed", _cured("parameter_changed")),
    CountedChange("one-model", "model_changed", _cured("model_changed")),
    CountedChange("one-scope", "scope_changed", _cured("scope_changed")),
    *MARKER_CURES,
)
# A plan has one of these at most.
MARKINGS = (
    CountedChange("long-ttl", "ttl_expired", _long_lived),
    CountedChange("short-ttl", "write_not_reused", _short_lived),
    CountedChange("remove-last-breakpoint", "write_not_reused", _last_unmarked),
)
BY_NAME: dict[str, tuple[CountedChange, ...]] = {
    change.name: (change,) for change in (*CURES, *MARKINGS, CountedChange("no-caching", "", _uncached))
}
BY_NAME["stable-prefix-long-ttl"] = (CURES[0], MARKINGS[0])
