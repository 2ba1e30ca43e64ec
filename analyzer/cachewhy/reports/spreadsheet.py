"""Results as CSV, with cells that are safe to open in a spreadsheet."""

import re
from collections.abc import Iterable
from typing import IO

import polars as pl

from cachewhy.reports.data import as_json

# Both Python and Polars read these two patterns.
_CONTROLS = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_ESCAPED = re.compile(f"\r(?!\n)|{_CONTROLS}")  # some programs begin a new row at a lone carriage return


def write_csv(file: IO[str], parts: Iterable[pl.DataFrame]) -> None:
    """The first part, which may be empty, names the columns."""
    for number, part in enumerate(parts):
        if not number and part.width:
            file.write(_lines([_safe(pl.Series([name])) for name in part.columns]))
        if len(part):
            file.write(_lines([_cells(column) for column in part]))


def _lines(columns: list[pl.Series]) -> str:
    frame = pl.DataFrame({str(number): column for number, column in enumerate(columns)})
    return frame.write_csv(include_header=False, null_value="" if len(columns) > 1 else '""')  # never a blank line


def _cells(column: pl.Series) -> pl.Series:
    kind, value = column.dtype, pl.first()
    if not column.count():
        return pl.Series(dtype=pl.String).clear(len(column))
    if kind.is_numeric():
        return column
    if kind == pl.Boolean:
        return pl.Series(["False", "True"]).gather(column.cast(pl.UInt32))
    if isinstance(kind, pl.Datetime):
        text = value.dt.to_string("%F %T%.6f%:z" if kind.time_zone else "%F %T%.6f")
        return column.to_frame().select(text.str.replace(".000000", "", literal=True)).to_series()
    if kind in (pl.String, pl.Categorical, pl.Enum):
        return _safe(column.cast(pl.String))
    written = as_json if kind.is_nested() else str
    return _safe(pl.Series([None if one is None else written(one) for one in column.to_list()], dtype=pl.String))


def _safe(texts: pl.Series) -> pl.Series:
    """Spells out control characters, and puts an apostrophe before what a spreadsheet would run as a formula."""
    if len(odd := texts.str.contains(f"\r|{_CONTROLS}|{_FORMULA}").arg_true()):
        escaped = (_ESCAPED.sub(lambda match: ascii(match[0])[1:-1], text) for text in texts[odd])
        return texts.clone().scatter(odd, [f"'{text}" if re.match(_FORMULA, text) else text for text in escaped])
    return texts
