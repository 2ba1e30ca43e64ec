"""Reads a stream as one record a line."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

from cachewhy.errors import InputError
from cachewhy.ingest.containers import HEAD_BYTES, Stream
from cachewhy.ingest.limits import RECORD_BYTES, UNUSABLE_LINES_IN_A_ROW, too_long
from cachewhy.ingest.tables import Record

_BRACE = ord("{")


@dataclass
class Lines:
    """The lines of a stream as records, up to `size` bytes."""

    stream: Stream
    size: int = sys.maxsize
    # Known once all are read. A last line without its newline may still be growing, and is left out.
    whole_lines: int = 0
    whole_bytes: int = 0

    def __iter__(self) -> Iterator[Record]:
        readline, left = self.stream.readline, self.size
        number = blanks = overlong = 0
        line, last = readline(min(left, RECORD_BYTES + 1)), b"\n"
        while line:
            number, left, last = number + 1, left - len(line), line
            if len(line) > RECORD_BYTES:
                overlong = overlong or number
                while left and not last.endswith(b"\n") and (last := readline(min(left, HEAD_BYTES))):
                    left -= len(last)
            elif line[0] == _BRACE:
                yield number, line
            elif not line.isspace():
                yield number, line[max(0, line.find(b"{", 0, 200)) :]  # after a logger's prefix, such as a time
            elif (blanks := blanks + 1) > UNUSABLE_LINES_IN_A_ROW + 4 * (number - blanks):
                raise InputError(f"it is nearly all empty lines, over {UNUSABLE_LINES_IN_A_ROW:,} of them")
            line = readline(left if left <= RECORD_BYTES else RECORD_BYTES + 1)
        unfinished = 0 if last.endswith(b"\n") else len(last)
        self.whole_lines, self.whole_bytes = number - bool(unfinished), self.size - left - unfinished
        if overlong:
            raise InputError(too_long(overlong))
