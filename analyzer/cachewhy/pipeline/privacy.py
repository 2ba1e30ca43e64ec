"""The one rule for prompt text: it is stored only if a call that keeps its text holds it."""

from collections.abc import Iterable

import polars as pl

from cachewhy.prompts.paths import text_free_path
from cachewhy.prompts.spool import blocks_in

c = pl.col


def kept_blocks(records: Iterable[pl.DataFrame]) -> pl.Series:
    found = [blocks_in(some.select(c("blocks").filter("has_text")).to_series()) for some in records]
    return pl.concat([pl.Series("block_id", dtype=pl.UInt64), *found]).unique()


def without_unkept_excerpts(calls: pl.DataFrame) -> pl.DataFrame:
    """`now` quotes the call itself, and `was` its reference."""
    if calls["has_text"].all():
        return calls
    is_reference_kept = ~c("reference_request_id").is_in(c("request_id").filter(~c("has_text")).implode())
    calls = calls.with_columns(pl.when("has_text").then("now"), pl.when(c("has_text") & is_reference_kept).then("was"))
    return with_text_free_paths(calls, ~(c("has_text") & is_reference_kept.fill_null(True)))


def with_text_free_paths(divergences: pl.DataFrame, lacks_text: pl.Expr) -> pl.DataFrame:
    """An offset is into the string at the whole path, so it goes where the path is cut."""
    paths = divergences["path"].drop_nulls().unique()
    cuts = {path: cut for path in paths if (cut := text_free_path(path)) != path}
    if not cuts:
        return divergences
    is_cut = lacks_text & c("path").is_in(list(cuts))
    offset = [pl.when(~is_cut.fill_null(False)).then("char_offset")] if "char_offset" in divergences else []
    return divergences.with_columns(pl.when(is_cut).then(c("path").replace(cuts)).otherwise("path"), *offset)
