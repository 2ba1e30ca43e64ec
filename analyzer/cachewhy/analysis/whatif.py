"""Predicts each request's counts under a change, and prices the difference."""

from collections import defaultdict

import polars as pl

from cachewhy.analysis.changes import Change
from cachewhy.analysis.pricing import input_usd
from cachewhy.analysis.replay.simulation import Counts, simulate
from cachewhy.analysis.replay.turn import Turn

c = pl.col
_NEW = ("new_prompt", "new_read", "new_write", "new_long")
_LOGGED = [c(name).fill_null(0) for name in ("prompt_tokens", "read_tokens", "write_tokens", "long_write_tokens")]
# A variant of the instructions that expired while its siblings, which differ only in a slot, were in use.
IS_RARE_VARIANT = (c("cause") == "ttl_expired") & c("is_in_head")
PREDICTION_INPUTS = (
    *("is_timed", "is_in_head", "unshared_tail_blocks"),
    *("prompt_tokens", "read_tokens", "write_tokens", "long_write_tokens", "style", "short", "long"),
    *("input_price", "read_price", "write_price", "long_write_price"),
    *("cause", "change", "lost_tokens", "idle_seconds", "dropped_tokens", "unread_tokens", "is_expected"),
)


def predict(calls: pl.DataFrame, change: Change, turns: list[Turn] | None) -> pl.DataFrame:
    """`new_prompt`, `new_read`, `new_write` and `saving_usd` for judged calls in replay order.

    `turns` are the same calls where they have bodies. Without them, only what counts can show is predicted.
    """
    rows = calls.select(PREDICTION_INPUTS)
    if turns is not None and change.needs_replay and change.breakpoints != "none":
        replayed = pl.DataFrame(_replayed(turns, change), dict.fromkeys(_NEW, pl.Int64), orient="row")
        planned = [pl.coalesce(name, logged).alias(name) for name, logged in zip(_NEW, _LOGGED, strict=True)]
        lazy = rows.hstack(replayed).lazy().with_columns(planned)
    else:
        lazy = rows.lazy().with_columns(_from_counts(change))
    if change.cures:
        lazy = lazy.with_columns(_cured(change, change.cures))
    if change.lifetime == "long" and turns is None:
        lazy = lazy.with_columns(_cured(change, "ttl_expired"))
    saving = input_usd(*_LOGGED) - input_usd(*map(c, _NEW))
    if change.lifetime:  # nothing expires in a log without times
        saving = pl.when("is_timed").then(saving)
    return lazy.select(*_NEW[:3], saving_usd=saving).collect(engine="in-memory")


def _replayed(turns: list[Turn], change: Change) -> list[Counts | tuple[None, ...]]:
    by_template = defaultdict(list)
    for turn in turns:
        by_template[turn.template_id].append(turn)
    predictions = {template: simulate(own, change) for template, own in by_template.items()}
    return [next(predictions[turn.template_id]) or (None,) * len(_NEW) for turn in turns]


def _from_counts(change: Change) -> list[pl.Expr]:
    prompt, read, write, long_write = _LOGGED
    if change.breakpoints == "none":
        read = write = long_write = pl.lit(0, pl.Int64)
    elif change.breakpoints == "without_last":  # what was written is paid as input, and again when it came back
        reused = write - c("unread_tokens").fill_null(write)
        read, write, long_write = read - reused, pl.lit(0, pl.Int64), pl.lit(0, pl.Int64)
    elif change.lifetime == "long":
        long_write = pl.when(c("long").is_not_null()).then(write).otherwise(long_write)
    return [value.alias(name) for name, value in zip(_NEW, (prompt, read, write, long_write), strict=True)]


def _cured(change: Change, cause: str) -> list[pl.Expr]:
    is_long = pl.lit(change.lifetime == "long") | (c("long_write_tokens").fill_null(0) > 0)
    lifetime = pl.when(is_long).then(pl.coalesce("long", "short")).otherwise("short")
    is_cured = (c("cause") == cause) & ~c("is_expected") & (c("idle_seconds").fill_null(0) <= lifetime)
    if cause == "prefix_changed":
        is_cured = (is_cured & c("dropped_tokens").ne_missing(0)) | IS_RARE_VARIANT
    if change.only_changes:
        is_cured &= c("change").is_in(change.only_changes)
    gained = pl.when(is_cured).then((_LOGGED[1] + c("lost_tokens") - c("new_read")).clip(0)).fill_null(0)
    kept_history = pl.when(is_cured).then("dropped_tokens").fill_null(0)
    # A slot that moves behind the last breakpoint is no longer written either.
    is_moved_out = (
        is_cured
        & c("unshared_tail_blocks").is_null()
        & (c("unread_tokens") == c("write_tokens"))
        & c("change").is_in(["text", "media"])
    )
    return [
        c("new_prompt") + kept_history,
        c("new_read") + gained + kept_history,
        *(pl.when(is_moved_out).then(0).otherwise((c(name) - gained).clip(0)).alias(name) for name in _NEW[2:]),
    ]
