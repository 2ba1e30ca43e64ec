"""The one rule for prompt text: it is stored only if a call that keeps its text holds it."""

import polars as pl

from cachewhy.prompts.spool import blocks_in

c = pl.col


def kept_blocks(*records: pl.DataFrame) -> pl.Series:
    return blocks_in(pl.concat([some.select(c("blocks").filter("has_text")) for some in records]).to_series())


def without_unkept_excerpts(calls: pl.DataFrame) -> pl.DataFrame:
    """`now` quotes the call itself, and `was` its reference."""
    if calls["has_text"].all():
        return calls
    is_reference_kept = ~c("reference_request_id").is_in(c("request_id").filter(~c("has_text")).implode())
    return calls.with_columns(pl.when("has_text").then("now"), pl.when(c("has_text") & is_reference_kept).then("was"))
