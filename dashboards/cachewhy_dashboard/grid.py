"""A query's result as the SQL page's grid shows it."""

import polars as pl

from cachewhy.facade.pages import as_json


def for_grid(rows: pl.DataFrame) -> pl.DataFrame:
    """Values that the grid would show as Python prints them, or would round, become text."""
    return pl.DataFrame([_shown(column) for column in rows])


def _shown(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        return pl.Series(column.name, [None if cell is None else as_json(cell) for cell in column.to_list()], pl.String)
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    return column.cast(pl.String) if column.dtype in (pl.UInt64, pl.Date) else column
