"""Marks the calls that belong to a run of one kind of failure. The `streaks` view keeps the runs of three or more."""

import polars as pl

from cachewhy.calls import PREWARM

c = pl.col
STALLED_TOKENS = 1024


def with_streaks(calls: pl.DataFrame) -> pl.DataFrame:
    """Adds `streak_kind` and `streak_no`, the `call_no` of the run's first call. Final calls keep what they have."""
    group, is_final = c("group"), c("is_final")
    read, write = c("read_tokens"), c("write_tokens")
    kind = (
        pl.when(is_final)
        .then("streak_kind")
        .when(c("flags") & PREWARM != 0)
        .then(None)
        .when((write > 0) & (read == 0))
        .then(pl.lit("creation_only", pl.Categorical))
        .when((read > 0) & (read <= read.shift()) & (group == group.shift()) & (c("unread_tokens") >= STALLED_TOKENS))
        .then(pl.lit("stalled", pl.Categorical))
        .when((read == 0) & (c("style") == "automatic") & (c("prompt_tokens") >= c("minimum")))
        .then(pl.lit("no_read", pl.Categorical))
    )
    begins = c("streak_kind").ne_missing(c("streak_kind").shift()) | group.ne_missing(group.shift())
    first = pl.when(is_final).then("streak_no").when(begins).then("call_no").forward_fill()
    needed = ("call_no", "is_final", "flags", "style", "minimum", "prompt_tokens", "read_tokens", "write_tokens")
    marked = (
        calls.select(
            *needed,
            "unread_tokens",
            "streak_kind",
            "streak_no",
            group=pl.struct("template_id", "model", "clock").hash(),
        )
        .with_row_index()
        .sort("group", maintain_order=True)
        .with_columns(streak_kind=kind)
        .select("index", "streak_kind", streak_no=pl.when(c("streak_kind").is_not_null()).then(first))
        .sort("index")
    )
    return calls.with_columns(marked["streak_kind"], marked["streak_no"])
