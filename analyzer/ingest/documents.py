"""Finds the records in a JSON document: an array, an API page, or several values one after another.

The document is walked value by value, so that memory stays bounded and a torn end loses only itself.
"""

import re
from collections.abc import Iterator
from mmap import mmap

import msgspec

from analyzer.errors import InputError

_ALWAYS_LISTS = frozenset(("observations", "resourceSpans", "batches", "logEvents", "log"))
_LISTS = _ALWAYS_LISTS | frozenset(
    "data entries events records results items rows runs spans logs calls requests responses post patch".split()
)
_RECORD_KEYS = frozenset("id usage request response timestamp start_time starting_at dotted_order traceID".split())
_GAP = re.compile(rb"[\s,:]*")
_NEXT_VALUE = re.compile(r"trailing characters \(byte (\d+)\)")
_skip = msgspec.json.Decoder(msgspec.Raw).decode

Data = bytes | mmap
MORE_PAGES = "An export ends with has_more: true. Fetch its later pages too, or the totals fall short."


class Torn(Exception):
    """No whole JSON value starts at this position."""


def wraps_records(keys: set[str]) -> bool:
    return bool(keys & _ALWAYS_LISTS or (keys & _LISTS and not keys & _RECORD_KEYS))


def records_in(data: Data, notes: set[str]) -> Iterator[tuple[int, bytes]]:
    """Each record with the line on which it starts."""
    line, counted = 1, 0
    try:
        for start, end in _values(data, 0, notes, is_top=True):
            line, counted = line + data[counted:start].count(b"\n"), start
            yield line, data[start:end]
    except Torn as torn:
        line += data[counted : torn.args[0]].count(b"\n")
        raise InputError(f"the JSON is cut off or malformed in the value that starts on line {line}") from None


def _values(data: Data, at: int, notes: set[str], is_top: bool = False) -> Iterator[tuple[int, int]]:
    """The records among the values from here to the closing bracket, or to the end of the data at the top."""
    while (first := data[(at := _after_gap(data, at)) : at + 1]) != (b"" if is_top else b"]"):
        if first == b"[" and is_top:
            yield from _values(data, at + 1, notes)
        elif first == b"{" and (lists := _wrapped_lists(data, at, notes)) is not None:
            for start in lists:
                yield from _values(data, start + 1, notes)
        else:
            end = _end(data, at)
            yield at, end
            at = end
            continue
        at = _end(data, at)


def _wrapped_lists(data: Data, at: int, notes: set[str]) -> list[int] | None:
    """Where the lists of records in this object start, or None if the object is a record itself."""
    starts: dict[str, int] = {}
    try:
        at += 1
        while data[(at := _after_gap(data, at)) : at + 1] == b'"':
            end = _end(data, at)
            key, at = msgspec.json.decode(data[at:end]), _after_gap(data, end)
            starts[key] = at
            if key in _RECORD_KEYS and key != "id":
                break
            at = _end(data, at)
    except (Torn, ValueError):
        pass
    if not wraps_records(set(starts)):
        return None
    if "has_more" in starts:
        (notes.add if data[starts["has_more"] : starts["has_more"] + 1] == b"t" else notes.discard)(MORE_PAGES)
    if "log" in starts and data[starts["log"] : starts["log"] + 1] == b"{":
        return _wrapped_lists(data, starts["log"], notes)
    return [start for key, start in starts.items() if key in _LISTS and data[start : start + 1] == b"["] or None


def _after_gap(data: Data, at: int) -> int:
    gap = _GAP.match(data, at)
    assert gap
    return gap.end()


def _end(data: Data, at: int) -> int:
    # msgspec has no call that reads one value of many, but it says where the one ended.
    try:
        _skip(memoryview(data)[at:])
    except (msgspec.DecodeError, RecursionError) as error:
        if next_value := _NEXT_VALUE.search(str(error)):
            return at + int(next_value[1]) - 1
        raise Torn(at) from None
    return len(data)
