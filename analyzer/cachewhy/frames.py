"""Keeps wide frames of calls small. Most columns are empty in any one log, or repeat a few names."""

from collections.abc import Iterable, Mapping

import polars as pl

NAME_COLUMNS = frozenset(
    "provider model label service conversation template_id source_file format cause streak_kind dialect".split()
)


def without_empty(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([column for column in frame if column.null_count() < len(frame)])


def with_empty(frame: pl.DataFrame, columns: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """With all of these columns. The missing ones are constants, which take no memory."""
    return frame.with_columns(pl.lit(None, kind).alias(name) for name, kind in columns.items() if name not in frame)


def stacked(frames: Iterable[pl.DataFrame], columns: Mapping[str, pl.DataType]) -> pl.DataFrame:
    filled = [without_empty(frame) for frame in frames if len(frame)]
    if not filled:
        return pl.DataFrame(schema=dict(columns))
    return with_empty(pl.concat(filled, how="diagonal_relaxed"), columns)


def reordered(frame: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    filled = without_empty(frame)
    return with_empty(filled[rows], frame.schema).select(frame.columns) if filled.width else frame.head(len(rows))


def with_categories(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.cast(dict.fromkeys(NAME_COLUMNS.intersection(frame.columns), pl.Categorical))


def distinct_keys(keys: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """The distinct rows, and each row's place among them, so that something can be worked out once for each."""
    filled = without_empty(keys)
    hashes = filled.hash_rows() if filled.width else pl.zeros(len(keys), pl.UInt64, eager=True)
    firsts = hashes.arg_unique()
    places = pl.int_range(len(firsts), dtype=pl.UInt32, eager=True)
    return reordered(keys, firsts), hashes.replace_strict(hashes[firsts], places, return_dtype=pl.UInt32)
