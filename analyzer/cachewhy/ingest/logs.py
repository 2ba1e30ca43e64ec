"""Tells how a file's records are laid out and which format they are in."""

import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from mmap import ACCESS_READ, mmap

from cachewhy.config import Config
from cachewhy.errors import InputError
from cachewhy.ingest.containers import DAMAGE, HEAD_BYTES, Member, Stream, members, seekable
from cachewhy.ingest.documents import opens_a_document, records_in
from cachewhy.ingest.formats import EXPECTED, Format, recognise
from cachewhy.ingest.limits import LARGE_RECORD_BYTES, check_values, most_unusable
from cachewhy.ingest.lines import Lines
from cachewhy.ingest.reasons import described
from cachewhy.ingest.sources import Source
from cachewhy.ingest.sqlite import MAGIC, sqlite_records
from cachewhy.ingest.tables import Record, csv_records, find_header, parquet_records

EMPTY = "it is empty"
_NO_RESPONSES = (
    "it holds requests without their responses, and only a response's usage shows what the cache did. Log both "
    "(docs/recording.md), or compare two bodies with `cachewhy explain FIRST.json SECOND.json`"
)
_REQUEST_KEY = re.compile(rb'"(messages|contents|instructions)": ?[\["]')
_SNIFFED_RECORDS, _SNIFFED_BYTES = 2000, 64 << 20  # beyond these, only a record that may be of a call is tried
_OF_A_CALL = (b"oken", b"usage", b"Usage", b"custom_id")
_PREAMBLE = re.compile(rb"((//|#|```).*\n)*\s*")  # comments and code fences
_OPENS_AN_ARRAY = re.compile(rb"\[\s*[{[\]]")


@dataclass
class Log:
    name: str
    format: type[Format] | None = None
    records: Iterable[Record] = ()
    has_line_ranges: bool = False  # the file on disk is JSON lines, so any range of whole lines can be read alone
    problem: str = ""
    notes: set[str] = field(default_factory=set)


def logs_in(source: Source, config: Config) -> Iterator[Log]:
    """The file's log, or each log in an archive. Read each before asking for the next, as they share one stream."""
    try:
        file = source.open()
    except OSError as error:
        yield Log(source.name, problem=described(error))
        return
    with file:
        for member in members(source.name, file, source.size, config.encoding):
            log = Log(member.name, problem=member.problem)
            try:
                if member.stream:
                    _identify(log, member, member.stream, config, most_unusable(source.size))
            except (InputError, *DAMAGE) as damage:
                log.problem = described(damage)
            yield log


def _identify(log: Log, member: Member, stream: Stream, config: Config, most_lines: int) -> None:
    """Give the log its records and the format that first claims one of them, or else its problem."""
    head = stream.peek(HEAD_BYTES)
    if not head or head.isspace():
        log.problem = EMPTY
        return
    if head.startswith(b"PAR1"):
        records = parquet_records(seekable(stream))
    elif head.startswith(MAGIC):
        records = sqlite_records(stream)
    elif _is_a_document(head):
        records = _document(stream, log.notes)
    elif not head.startswith(b"{") and (header := find_header(head, lambda rows: recognise(rows, config))):
        records = csv_records(stream, head, *header)
    else:
        records, log.has_line_ranges = iter(Lines(stream)), member.is_as_stored
    seen: list[Record] = []
    size, refusal = 0, ""
    for record in islice(records, most_lines):
        is_early = len(seen) < _SNIFFED_RECORDS and size <= _SNIFFED_BYTES
        if not is_early and not any(word in record[1] for word in _OF_A_CALL):
            continue
        try:
            if len(record[1]) > LARGE_RECORD_BYTES:
                check_values(record[1])
            log.format = recognise([record], config)
        except ValueError as error:
            refusal = f"on line {record[0]}, {error}"
        if is_early or log.format:
            seen.append(record)
            size += len(record[1])
        if log.format:
            break
    log.records = chain(seen, records)
    if not log.format:
        has_requests = any(_REQUEST_KEY.search(record) and b"usage" not in record for _, record in seen[:1])
        unknown = f"it holds no model calls in a known format. {EXPECTED}"
        log.problem = refusal or (_NO_RESPONSES if has_requests else unknown)


def _is_a_document(head: bytes) -> bool:
    """Whether a file that opens so is a JSON document, and not one record a line."""
    preamble = _PREAMBLE.match(head)
    assert preamble
    start = preamble.end()
    if head[start : start + 1] != b"{":
        return bool(_OPENS_AN_ARRAY.match(head, start))
    end = head.find(b"\n", start) + 1 or len(head)
    line = head[start:end].rstrip()
    goes_on = line == b"{" or (line.endswith((b",", b"[", b"{")) and head[end : end + 1].isspace())
    return goes_on or opens_a_document(line)


def _document(stream: Stream, notes: set[str]) -> Iterator[Record]:
    if isinstance(stream.raw, io.FileIO):
        yield from records_in(mmap(stream.fileno(), 0, access=ACCESS_READ), notes)
        return
    with tempfile.TemporaryFile() as copy:
        damage = None
        try:
            while data := stream.read1():
                copy.write(data)
        except (InputError, *DAMAGE) as error:
            damage = error
        copy.flush()
        try:
            yield from records_in(mmap(copy.fileno(), 0, access=ACCESS_READ), notes)
        except InputError as torn:
            damage = damage or torn
        if damage:
            raise damage
