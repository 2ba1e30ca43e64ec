"""Keeps wide frames of calls small. Most columns are empty in any one log, or repeat a few names."""

from collections.abc import Iterable, Mapping, Sequence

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


def sorted_within(frame: pl.DataFrame, groups: Sequence[pl.Expr], keys: Sequence[pl.Expr | str]) -> pl.DataFrame:
    """Sorted by `groups` and then `keys`. One sort by all is several times slower, as its first column often ties."""
    rows = frame.select(pl.arg_sort_by(keys)).to_series().alias("row")
    for group in reversed(groups):
        if (values := frame.select(group=group).to_series()).n_unique() > 1:
            rows = pl.DataFrame([rows, values[rows]]).sort("group", maintain_order=True)["row"]
    return frame if rows.is_sorted() else reordered(frame, rows)


def with_categories(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.cast(dict.fromkeys(NAME_COLUMNS.intersection(frame.columns), pl.Categorical))


def distinct_keys(keys: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """The distinct rows, and each row's place among them, so that something can be worked out once for each."""
    filled = without_empty(keys)
    hashes = filled.hash_rows() if filled.width else pl.zeros(len(keys), pl.UInt64, eager=True)
    firsts = hashes.arg_unique()
    places = pl.int_range(len(firsts), dtype=pl.UInt32, eager=True)
    return reordered(keys, firsts), hashes.replace_strict(hashes[firsts], places, return_dtype=pl.UInt32)


def neighbours(rows: pl.DataFrame, key: pl.Expr, step: int, count: int) -> pl.Series:
    """For each of `count` rows, the row `step` places earlier among those given that has the same key."""
    keyed = rows.select("row", key=key).sort("key", maintain_order=True)  # much quicker than a window for many keys
    found = keyed.select(pl.when(pl.col("key") == pl.col("key").shift(step)).then(pl.col("row").shift(step)))
    return placed(found["row"], keyed["row"], count)


def placed(values: pl.Series, rows: pl.Series, count: int) -> pl.Series:
    """A column of `count` nulls, with these values in these rows."""
    return values.clear(count).scatter(rows, values)
