"""Reads the rows of CSV and Parquet files as JSON records."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import IO, Any

import msgspec

from cachewhy.errors import InputError
from cachewhy.ingest.limits import LARGE_RECORD_BYTES, RECORD_BYTES, too_long

_DELIMITERS = ",;\t|"
_TITLE_LINES = 30
_TOTAL = re.compile(r"\s*((grand|sub) ?)?(totals?|sum)\s*:?\s*", re.IGNORECASE)
_DATE = re.compile(rb"/\d\d?/20\d\d")
_DATE_CELL = re.compile(rb'(?<!\\)":"(\d\d?)/(\d\d?)/(20\d\d)(?="|,? \d\d?:)')  # in a row as JSON
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode

Record = tuple[int, bytes]


def find_header(head: bytes, recognises: Callable[[Iterable[Record]], object]) -> tuple[int, str] | None:
    """How many lines stand above the header, and the delimiter, such that the rows are recognised."""
    lines = io.StringIO(head.decode(errors="replace"), newline="").readlines()
    for above, line in enumerate(lines[:_TITLE_LINES]):
        delimiter = max(_DELIMITERS, key=line.count)
        if delimiter not in line:
            continue
        # The head may end inside a long first row, so the header is also tried alone.
        names = _encode(dict.fromkeys(next(csv.reader([line[:65_536]], delimiter=delimiter)), ""))
        if recognises([(above, names)]) or recognises(islice(_rows(lines, above, delimiter), 20)):
            return above, delimiter
    return None


def csv_records(stream: IO[bytes], head: bytes, above: int, delimiter: str) -> Iterator[Record]:
    records = _rows(_lines(io.TextIOWrapper(stream, "utf-8", newline="")), above, delimiter)
    if not (year_first := _date_order(head, above, delimiter)):
        return records
    return ((line, _DATE_CELL.sub(year_first, record)) for line, record in records)


def _date_order(head: bytes, above: int, delimiter: str) -> bytes | None:
    """A replacement that puts the year first, if one date such as 12/13/2026 shows the order of them all."""
    if not _DATE.search(head):
        return None
    rows = _rows(io.StringIO(head.decode(errors="replace"), newline=""), above, delimiter)
    dates = [date for _, record in rows for date in _DATE_CELL.findall(record)]
    day_first, month_first = (any(int(date[part]) > 12 for date in dates) for part in (0, 1))
    return None if day_first == month_first else rb'":"\3/\2/\1' if day_first else rb'":"\3/\1/\2'


def _lines(text: IO[str]) -> Iterator[str]:
    for number, line in enumerate(iter(partial(text.readline, RECORD_BYTES), ""), 1):
        if len(line) == RECORD_BYTES:
            raise InputError(too_long(number))
        yield line


def parquet_records(file: IO[bytes]) -> Iterator[Record]:
    import pyarrow.parquet

    try:
        batches = map(_with_times_as_text, pyarrow.parquet.ParquetFile(file).iter_batches(256))
        rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
        yield from enumerate(map(_encode, rows), 1)
    except (pyarrow.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise InputError(f"the Parquet file cannot be read ({error}); export it again") from None


def _with_times_as_text(batch: Any) -> Any:
    """Times go as text, because Python's own cannot hold nanoseconds."""
    import pyarrow

    fields = [f.with_type(pyarrow.string()) if pyarrow.types.is_timestamp(f.type) else f for f in batch.schema]
    return batch.cast(pyarrow.schema(fields))


def _rows(lines: Iterable[str], above: int, delimiter: str) -> Iterator[Record]:
    rows = _cells(islice(lines, above, None), above, delimiter)
    _, header = next(rows, (0, []))
    width, named = len(header), max((number for number, name in enumerate(header, 1) if name), default=1)
    for line, cells in rows:
        first = next(filter(str.strip, cells), None)
        if first and cells != header and not _TOTAL.fullmatch(first):
            fits = len(cells) == width or (named <= len(cells) and not any(cells[width:]))
            # A row of the wrong width stays a list, which every format rejects.
            yield line, _encode(dict(zip(header, cells)) if fits else cells)  # noqa: B905 - a keyword slows it


def _cells(lines: Iterator[str], above: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line on which it starts."""
    csv.field_size_limit(RECORD_BYTES)
    new_reader = partial(csv.reader, lines, delimiter=delimiter, skipinitialspace=delimiter != "\t")
    reader, line = new_reader(), above + 1
    try:
        while (cells := next(reader, None)) is not None:
            if sum(map(len, cells)) > LARGE_RECORD_BYTES:  # a reader keeps four bytes a character of its longest cell
                above, reader = above + reader.line_num, new_reader()
            yield line, cells
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"the CSV is malformed at line {above + reader.line_num} ({error})") from None
