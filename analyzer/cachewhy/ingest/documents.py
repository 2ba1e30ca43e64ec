"""Finds the records in a JSON document: an array, an API page, or several values one after another.

The document is walked value by value, so that memory stays bounded and a damaged record loses only itself.
"""

import mmap
import re
import sys
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import lru_cache

import msgspec

from cachewhy.errors import InputError
from cachewhy.ingest.json_values import first_byte, raw_fields
from cachewhy.ingest.limits import JSON_DEPTH, RECORD_BYTES, UNUSABLE_LINES_IN_A_ROW, too_long

MORE_PAGES = "An export says has_more: true. Unless its later pages were read too, the totals fall short."

_ALWAYS_LISTS = re.compile("observations|resourceSpans|resourceLogs|batches|logEvents")
_LISTS = re.compile("data|entries|events|records|results|items|rows|runs|spans|logs|calls|requests|post|patch")
_ABOUT_A_PAGE = ("meta", "metadata", "pagination", "summary")
_ENVELOPES = ("log", "trace", "result", "data")
_RECORD_KEY = re.compile(
    "id|usage|req|request(_body|_id|_json)?|response|url|ts|timestamp|start_time|starting_at|dotted_order|traceID"
    "|(input|prompt)_tokens"
)
_OF_A_CALL = re.compile("(?i)token|usage|model|time|message|span|scopeLogs|choices|candidates|content|request|response")
_DEEPEST_WRAPPER = 6
_HELD_BYTES = 64 << 20
_LEAST_REACH_BYTES = 4096  # of the search for the next record, which must not run through the whole file each time
_GAP = re.compile(rb"[\s,:]*")
_OBJECTS = re.compile(rb"\[\s*[{\]]")
_FIRST_KEY = re.compile(rb'\{\s{0,100}"[^"]{0,100}"')
_LINE_OPENS_OBJECT = re.compile(rb"\n[{[]")
_STRING = rb'"(?:[^"\\\n]++|\\.)*+"?'
_SCALAR = re.compile(_STRING + rb"|[^][{},\n]+")
# Strings, brackets, and a line that opens an object, as a sign that the value before it is torn. The second pattern
# takes that sign only where valid JSON cannot have it.
_STRUCTURE = re.compile(_STRING + rb"|\n\{|[][{}]")
_VALID_STRUCTURE = re.compile(_STRING + rb'|\n(?<=[]}"\w]\n)\{|\n(?<=[]}"\w]\r\n)\{|[][{}]')
_skip = msgspec.json.Decoder(msgspec.Raw).decode

Data = bytes | mmap.mmap
_Fields = dict[str, msgspec.Raw]
_Spans = Generator[tuple[int, int], None, int]  # where records start and end; returns where the walk stopped


class _Torn(Exception):
    """No whole JSON value starts at this position."""


def opens_a_document(line: bytes) -> bool:
    """Whether a first line, or the start of a long one, wraps records or holds several of them."""
    try:
        return bool(_holders(raw_fields(line)))
    except (ValueError, RecursionError):
        fields, end = _Walk(line, set()).object_at(0, len(line))
        return b"{" in line[end or len(line) :] or bool(_holders(fields))


def _release(data: Data, next_release: int, passed: int) -> int:
    """Let go of a mapped file's pages now and then, or all that was walked would count as this process's memory."""
    if passed < next_release or not isinstance(data, mmap.mmap) or sys.platform == "win32":
        return next_release
    data.madvise(mmap.MADV_DONTNEED)
    return passed + _HELD_BYTES


def records_in(data: Data, notes: set[str]) -> Iterator[tuple[int, bytes]]:
    """Each record with the line on which it starts. Raises for the first damage once the rest has been given."""
    walk, line, counted, next_release, problem = _Walk(data, notes), 1, 0, 0, ""
    for start, end in walk.top():
        line += sum(data[at : min(start, at + (1 << 24))].count(b"\n") for at in range(counted, start, 1 << 24))
        counted = start
        next_release = _release(data, next_release, start)
        if end == start:
            problem = problem or (
                f"the JSON that starts on line {line} is cut off, malformed or nested too deeply; export it again"
            )
        elif end - start > RECORD_BYTES:
            problem = problem or too_long(line)
        else:
            yield line, data[start:end]
    if problem:
        raise InputError(problem)


@lru_cache(256)
def _are_keys_of_a_record(keys: tuple[str, ...]) -> bool:
    """Whether these keys settle it, whatever their values."""
    has_record_key = any(_RECORD_KEY.fullmatch(key) for key in keys if key != "usage")
    return has_record_key and not any(map(_ALWAYS_LISTS.fullmatch, keys))


def _holders(fields: _Fields, depth: int = 0) -> list[str]:
    """The keys under which an object holds records. There are none if it is a record itself."""
    if _are_keys_of_a_record(tuple(fields)):
        return []
    lists = [key for key, value in fields.items() if _OBJECTS.match(value)]
    if always := list(filter(_ALWAYS_LISTS.fullmatch, lists)):
        return always
    if any(map(_RECORD_KEY.fullmatch, fields.keys() - {"usage"}.intersection(lists))):
        return []
    if known := list(filter(_LISTS.fullmatch, lists)):
        return known
    is_plain = all(first_byte(value) != b"{" or key in _ABOUT_A_PAGE for key, value in fields.items())
    others = fields.keys() - {"usage", "responses"}.intersection(lists)
    if lists and is_plain and not any(map(_OF_A_CALL.search, others)):
        return lists
    inner = [key for key in _ENVELOPES if key in fields and first_byte(fields[key]) == b"{" and not depth]
    return [key for key in inner if _holders(_fields_of(memoryview(fields[key])), 1)]


def _is_json(value: memoryview) -> bool:
    try:
        _skip(value)
    except (ValueError, RecursionError):
        return False
    return True


def _fields_of(value: memoryview) -> _Fields:
    return _Walk(value, set()).object_at(0, len(value))[0]


@lru_cache(64)
def _end_before(opening: bytes) -> re.Pattern[bytes]:
    """Finds the end of an object that is followed by one with this opening."""
    return re.compile(rb"\}(?=[\s,]*+" + re.escape(opening) + rb")")


class _Walk:
    """The decoder reads only a whole value, so the walk proposes where one ends, and the decoder confirms it.

    A `limit` is where the values at one level are expected to end. A wrong one costs only time.
    """

    def __init__(self, data: Data | memoryview, notes: set[str]) -> None:
        self._view, self._notes = memoryview(data), notes
        self._lists_since_record = 0
        self._longest_object = 0

    def top(self) -> Iterator[tuple[int, int]]:
        """An empty span marks damage. The walk goes on at the next line that opens an object or an array."""
        at = damages = 0
        while (at := self._after_gap(at)) < len(self._view) and damages < UNUSABLE_LINES_IN_A_ROW:
            try:
                at = yield from self._value(at, len(self._view), 0)
            except _Torn as torn:
                yield torn.args[0], torn.args[0]
                resumed = _LINE_OPENS_OBJECT.search(self._view, torn.args[0])
                at = resumed.start() if resumed else len(self._view)
                damages += 1

    def object_at(self, at: int, limit: int) -> tuple[_Fields, int | None]:
        """An object's values by key, and its end. A damaged object has its values up to the damage, and no end."""
        fields: _Fields = {}
        with suppress(_Torn):
            for end in self._likely_ends(at, limit, fields):
                try:
                    whole = raw_fields(self._view[at:end])
                except (ValueError, RecursionError):
                    continue
                self._longest_object = max(self._longest_object, end - at)
                return whole, end
        return fields, None

    def _likely_ends(self, at: int, limit: int, passed: _Fields) -> Iterator[int]:
        """The quickest to find come first. For the last, the object is gone through, and its values put in `passed`."""
        reach = min(limit, at + _LEAST_REACH_BYTES + 2 * self._longest_object)
        opening = _FIRST_KEY.match(self._view, at)  # the records of one export nearly always open with the same key
        if opening and (before_next := _end_before(opening[0]).search(self._view, at, reach)):
            yield before_next.end()
        yield limit
        at += 1
        while first_byte(self._view, at := self._after_gap(at)) != b"}":
            key, at = self._key(at)
            passed[key] = msgspec.Raw(self._view[at:])
            at = self._end(at)
        yield at + 1

    def _value(self, at: int, limit: int, depth: int) -> _Spans:
        first, may_wrap, end = first_byte(self._view, at), depth < _DEEPEST_WRAPPER, None
        if first == b"[" and may_wrap:
            return (yield from self._list(at + 1, limit - 1, depth))
        if first == b"{" and may_wrap:
            fields, end = self.object_at(at, limit)
            if holders := _holders(fields):
                return (yield from self._wrapper(at + 1, fields, holders, depth))
            end = end or self._balanced_end(at, _STRUCTURE, len(self._view))
        end = end or self._end(at)
        self._lists_since_record = 0
        yield at, end
        return end

    def _list(self, at: int, limit: int, depth: int) -> _Spans:
        self._lists_since_record += 1
        if self._lists_since_record > UNUSABLE_LINES_IN_A_ROW:
            raise InputError(f"it has over {UNUSABLE_LINES_IN_A_ROW:,} empty lists in a row")
        while first_byte(self._view, at := self._after_gap(at)) != b"]":
            at = yield from self._value(at, limit, depth + 1)
        return at + 1

    def _wrapper(self, at: int, fields: _Fields, holders: list[str], depth: int) -> _Spans:
        if "has_more" in fields:
            (self._notes.add if first_byte(fields["has_more"]) == b"t" else self._notes.discard)(MORE_PAGES)
        while first_byte(self._view, at := self._after_gap(at)) != b"}":
            key, at = self._key(at)
            limit = at + len(fields.get(key, b""))
            at = (yield from self._value(at, limit, depth + 1)) if key in holders else self._end(at, limit)
        return at + 1

    def _key(self, at: int) -> tuple[str, int]:
        if first_byte(self._view, at) != b'"':
            raise _Torn(at)
        end = self._end(at)
        return bytes(self._view[at:end]).rstrip()[1:-1].decode(errors="replace"), self._after_gap(end)

    def _after_gap(self, at: int) -> int:
        gap = _GAP.match(self._view, at)
        assert gap
        return gap.end()

    def _end(self, at: int, limit: int = 0) -> int:
        if limit and _is_json(self._view[at:limit]):
            return limit
        if scalar := _SCALAR.match(self._view, at):
            return scalar.end()
        end = self._balanced_end(at, _VALID_STRUCTURE, RECORD_BYTES)
        return end if _is_json(self._view[at:end]) else self._balanced_end(at, _STRUCTURE, RECORD_BYTES)

    def _balanced_end(self, at: int, structure: re.Pattern[bytes], most_bytes: int) -> int:
        """The end of a value by its brackets alone, so also of one that is not valid JSON, such as one with NaN."""
        depth = 0
        for token in structure.finditer(self._view, at, at + most_bytes):
            first = self._view[token.start()]
            depth += (first in b"{[") - (first in b"]}")
            if depth == 0 and first in b"]}":
                return token.end()
            if not 0 < depth <= JSON_DEPTH or first in b"\n":
                break
        raise _Torn(at)
