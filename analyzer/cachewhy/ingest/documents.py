"""Finds the records in a JSON document: an array, an API page, or several values one after another.

The document is walked value by value, so that memory stays bounded and a damaged record loses only itself.
"""

import mmap
import re
import sys
from collections.abc import Generator, Iterator
from contextlib import suppress

import msgspec

from cachewhy.errors import InputError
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
_GAP = re.compile(rb"[\s,:]*")
_OBJECTS = re.compile(rb"\[\s*[{\]]")
_NEXT_VALUE = re.compile(r"trailing characters \(byte (\d+)\)")
_LINE_OPENS_OBJECT = re.compile(rb"\n[{[]")
_STRING = rb'"(?:[^"\\\n]++|\\.)*+"?'
_SCALAR = re.compile(_STRING + rb"|[^][{},\n]+")
_STRUCTURE = re.compile(_STRING + rb"|\n\{|[][{}]")
_skip = msgspec.json.Decoder(msgspec.Raw).decode
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode

Data = bytes | mmap.mmap
_Spans = Generator[tuple[int, int], None, int]  # where records start and end; returns where the walk stopped


class _Torn(Exception):
    """No whole JSON value starts at this position."""


def first_byte(data: msgspec.Raw | memoryview, at: int = 0) -> bytes:
    return bytes(memoryview(data)[at : at + 1])


def opens_a_document(line: bytes) -> bool:
    """Whether a first line, or the start of a long one, wraps records or holds several of them."""
    try:
        return bool(_holders(_fields(line)))
    except (ValueError, RecursionError):
        walk = _Walk(line, set())
        end = walk.valid_end(0)
        return b"{" in line[end or len(line) :] or bool(_holders(walk.fields(0, end)))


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


def _holders(fields: dict[str, msgspec.Raw], depth: int = 0) -> list[str]:
    """The keys under which an object holds records. There are none if it is a record itself."""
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
    return [key for key in inner if _holders(_Walk(memoryview(fields[key]), set()).fields(0), 1)]


class _Walk:
    def __init__(self, data: Data | memoryview, notes: set[str]) -> None:
        self._view, self._notes = memoryview(data), notes
        self._lists_since_record = 0

    def top(self) -> Iterator[tuple[int, int]]:
        """An empty span marks damage. The walk goes on at the next line that opens an object or an array."""
        at = damages = 0
        while (at := self._after_gap(at)) < len(self._view) and damages < UNUSABLE_LINES_IN_A_ROW:
            try:
                at = yield from self._value(at, 0)
            except _Torn as torn:
                yield torn.args[0], torn.args[0]
                resumed = _LINE_OPENS_OBJECT.search(self._view, torn.args[0])
                at = resumed.start() if resumed else len(self._view)
                damages += 1

    def fields(self, at: int, end: int | None = None) -> dict[str, msgspec.Raw]:
        """An object's values by key. Those of a damaged object go up to the damage."""
        with suppress(ValueError, RecursionError):
            return _fields(self._view[at:end])
        found = {}
        with suppress(_Torn):
            at = self._after_gap(at + 1)
            while True:
                key, at = self._key(at)
                found[key] = msgspec.Raw(self._view[at:])
                at = self._after_gap(self._end(at))
        return found

    def _value(self, at: int, depth: int) -> _Spans:
        first, may_wrap = first_byte(self._view, at), depth < _DEEPEST_WRAPPER
        if first == b"[" and may_wrap:
            at, self._lists_since_record = at + 1, self._lists_since_record + 1
            if self._lists_since_record > UNUSABLE_LINES_IN_A_ROW:
                raise InputError(f"it has over {UNUSABLE_LINES_IN_A_ROW:,} empty lists in a row")
            while first_byte(self._view, at := self._after_gap(at)) != b"]":
                at = yield from self._value(at, depth + 1)
            return at + 1
        end = self.valid_end(at)
        if first == b"{" and may_wrap and (holders := _holders(fields := self.fields(at, end))):
            if "has_more" in fields:
                (self._notes.add if first_byte(fields["has_more"]) == b"t" else self._notes.discard)(MORE_PAGES)
            return (yield from self._wrapper(at + 1, holders, depth))
        end = end or self._balanced_end(at)
        self._lists_since_record = 0
        yield at, end
        return end

    def _wrapper(self, at: int, holders: list[str], depth: int) -> _Spans:
        while first_byte(self._view, at := self._after_gap(at)) != b"}":
            key, at = self._key(at)
            at = (yield from self._value(at, depth + 1)) if key in holders else self._end(at)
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

    def _end(self, at: int) -> int:
        return self.valid_end(at) or self._balanced_end(at)

    def valid_end(self, at: int) -> int | None:
        # msgspec has no call that reads one value of many, but it says where the one ended.
        try:
            _skip(self._view[at:])
        except (msgspec.DecodeError, RecursionError) as error:
            next_value = _NEXT_VALUE.search(str(error))
            return at + int(next_value[1]) - 1 if next_value else None
        return len(self._view)

    def _balanced_end(self, at: int) -> int:
        """The end of a value that is whole but not valid JSON, such as one that holds NaN."""
        if scalar := _SCALAR.match(self._view, at):
            return scalar.end()
        depth = 0
        for token in _STRUCTURE.finditer(self._view, at, at + RECORD_BYTES):
            first = self._view[token.start()]
            depth += (first in b"{[") - (first in b"]}")
            if depth == 0 and first in b"]}":
                return token.end()
            if not 0 < depth <= JSON_DEPTH or first in b"\n":
                break
        raise _Torn(at)
