"""Cuts the files of a run into tasks of similar size, leaving out what earlier runs have read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from analyzer.config import Config
from analyzer.errors import InputError
from analyzer.ingest.batch import Parsed
from analyzer.ingest.containers import DAMAGE, described
from analyzer.ingest.limits import RECORD_BYTES
from analyzer.ingest.logs import Log, logs_in
from analyzer.ingest.sources import Bookmark, Source, seam
from analyzer.ingest.tables import Record
from analyzer.ingest.tasks import read_files, read_range, read_records

TASK_BYTES = 48 << 20
SMALL_FILE_BYTES = 4 << 20  # read whole by one worker, and again in full when it changes
_FILES_PER_TASK = 2000


@dataclass
class Step:
    task: Callable[[], Parsed]
    stored_bytes: int
    lines_before: int = 0  # for the first range of a resumed file


def steps(sources: list[Source], bookmarks: dict[str, Bookmark], config: Config) -> Iterator[Step]:
    small: list[Source] = []
    small_bytes, left = 0, sum(source.likely_bytes for source in sources)
    for source in sources:
        left -= source.likely_bytes
        if source.size > SMALL_FILE_BYTES:
            yield from _large_file(source, bookmarks.get(source.name), config)
            continue
        small.append(source)
        small_bytes += source.likely_bytes
        if small_bytes >= _task_bytes(small_bytes + left) or len(small) >= _FILES_PER_TASK:
            yield _whole_files(small, config)
            small, small_bytes = [], 0
    if small:
        yield _whole_files(small, config)


def _task_bytes(left: int) -> int:
    """Tasks shrink towards the end, so that the workers finish together."""
    return min(TASK_BYTES, max(SMALL_FILE_BYTES, left // 3))


def _whole_files(sources: list[Source], config: Config) -> Step:
    return Step(partial(read_files, sources, config), sum(source.size for source in sources))


def _large_file(source: Source, bookmark: Bookmark | None, config: Config) -> Iterator[Step]:
    for log in logs_in(source, config):
        if log.name == source.name and not (log.format and log.format.reads_in_parts) and not log.problem:
            yield _whole_files([source], config)
            return
        if log.has_line_ranges and log.format:
            yield from _ranges(source, log, bookmark, config)
            return
        yield from _record_parts(source, log, config)


def _ranges(source: Source, log: Log, bookmark: Bookmark | None, config: Config) -> Iterator[Step]:
    assert log.format
    start = lines_before = 0
    bookmark = bookmark if log.format.resumes else None
    if bookmark and (offset := bookmark.resume_offset or 0) <= source.size and bookmark.seam == seam(source, offset):
        start, lines_before = offset, bookmark.resume_line or 0
    with source.open() as file:
        while start < source.size:
            left = source.size - start
            file.seek(start + min(left, _task_bytes(left)) - 1)
            end = min(source.size, file.tell() + max(1, len(file.readline(RECORD_BYTES))))
            task = partial(read_range, source, log.format, start, end, config)
            yield Step(task, end - start, lines_before)
            start, lines_before = end, 0


def _record_parts(source: Source, log: Log, config: Config) -> Iterator[Step]:
    """Decompress or split here, and leave the parsing to the workers."""
    part: list[Record] = []
    size, problem = 0, log.problem
    try:
        for record in log.records if log.format else ():
            part.append(record)
            size += len(record[1])
            if size >= TASK_BYTES // 3 and log.format and log.format.reads_in_parts:
                yield Step(partial(read_records, source, Log(log.name, log.format, part), config), 0)
                part, size = [], 0
    except (InputError, *DAMAGE) as damage:
        problem = described(damage)
    last = Log(log.name, log.format, part, problem=problem, notes=log.notes)
    yield Step(partial(read_records, source, last, config), source.size if log.name == source.name else 0)
