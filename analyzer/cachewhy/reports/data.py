"""Results as JSON."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import IO, Any

import msgspec

_BATCH_ROWS = 1024
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode
_TERMINAL_CONTROLS = re.compile("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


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


def _batches(rows: Iterable[Sequence[Any]]) -> Iterator[list[Sequence[Any]]]:
    waiting = iter(rows)
    return iter(lambda: list(islice(waiting, _BATCH_ROWS)), [])
