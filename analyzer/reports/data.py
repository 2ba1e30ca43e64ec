"""Results as JSON and CSV."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import IO, Any

import msgspec

_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode
_TERMINAL_CONTROLS = re.compile("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# The csv module leaves a lone carriage return unquoted, and it would begin a new row.
_CSV_CONTROLS = re.compile("\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def as_json(value: object) -> str:
    return _TERMINAL_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", _encode(value).decode())


def write_csv(file: IO[str], names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_cell, names))
    writer.writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, list | dict):
        return as_json(value)
    if not isinstance(value, str):
        return value
    text = _CSV_CONTROLS.sub(lambda match: ascii(match[0])[1:-1], value)
    return f"'{text}" if _FORMULA.match(text) else text
