"""Reads the rows of CSV and Parquet files as JSON records."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import IO

import msgspec

from analyzer.errors import InputError
from analyzer.ingest.limits import RECORD_BYTES

_DELIMITERS = ",;\t|"
_TITLE_LINES = 30
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode

Record = tuple[int, bytes]


def find_header(head: bytes, recognises: Callable[[list[Record]], object]) -> tuple[int, str] | None:
    """How many lines stand above the header, and the delimiter, such that the rows are recognised."""
    lines = io.StringIO(head.decode(errors="replace"), newline="").readlines()
    for above, line in enumerate(lines[:_TITLE_LINES]):
        delimiter = max(_DELIMITERS, key=line.count)
        if delimiter in line and recognises(list(islice(_rows(lines, above, delimiter), 20))):
            return above, delimiter
    return None


def csv_records(stream: IO[bytes], above: int, delimiter: str) -> Iterator[Record]:
    return _rows(io.TextIOWrapper(stream, "utf-8", "replace", newline=""), above, delimiter)


def parquet_records(file: IO[bytes]) -> Iterator[Record]:
    import pyarrow.parquet

    try:
        batches = pyarrow.parquet.ParquetFile(file).iter_batches(1024)
        rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
        yield from enumerate(map(_encode, rows), 1)
    except pyarrow.ArrowException as error:
        raise InputError(f"the Parquet file is damaged ({error})") from None


def _rows(lines: Iterable[str], above: int, delimiter: str) -> Iterator[Record]:
    csv.field_size_limit(RECORD_BYTES)
    reader = csv.reader(islice(lines, above, None), delimiter=delimiter, skipinitialspace=delimiter != "\t")
    try:
        header = next(reader)
        named = max(number for number, name in enumerate(header, 1) if name or number == 1)
        line = above + reader.line_num + 1
        for cells in reader:
            if any(cell.strip() for cell in cells) and cells != header:
                fits = named <= len(cells) and not any(cells[len(header) :])
                # A row of the wrong width stays a list, which every format rejects.
                yield line, _encode(dict(zip(header, cells, strict=False)) if fits else cells)
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"the CSV is malformed at line {above + reader.line_num} ({error})") from None
