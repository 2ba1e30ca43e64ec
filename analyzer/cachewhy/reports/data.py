"""Results as JSON and CSV."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import IO, Any

import msgspec

_BATCH_ROWS = 1024
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode
_TERMINAL_CONTROLS = re.compile("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# The csv module leaves a lone carriage return unquoted, and it would begin a new row.
_CSV_CONTROLS = re.compile("\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def as_json(value: object) -> str:
    text = _encode(value).decode()
    is_harmless = text.isascii() and "\x7f" not in text  # far quicker to tell than to search
    return text if is_harmless else _TERMINAL_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def write_json(file: IO[str], names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    file.write("[")
    for number, some in enumerate(_batches(rows)):
        objects = as_json([dict(zip(names, row, strict=True)) for row in some])[1:-1]
        file.write(f",{objects}" if number else objects)
    file.write("]\n")


def write_csv(file: IO[str], names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(_cells(names))
    for some in _batches(rows):
        writer.writerows(zip(*map(_cells, zip(*some, strict=True)), strict=True))


def _batches(rows: Iterable[Sequence[Any]]) -> Iterator[list[Sequence[Any]]]:
    waiting = iter(rows)
    return iter(lambda: list(islice(waiting, _BATCH_ROWS)), [])


def _cells(column: Sequence[Any]) -> Iterable[object]:
    if {str, list, dict}.isdisjoint(map(type, column)):
        return column
    return [_text(v) if type(v) is str else as_json(v) if type(v) in (list, dict) else v for v in column]


@lru_cache(_BATCH_ROWS)
def _text(value: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = _CSV_CONTROLS.sub(lambda match: ascii(match[0])[1:-1], value)
    return f"'{text}" if _FORMULA.match(text) else text
