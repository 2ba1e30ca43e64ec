"""Cuts the files of a run into tasks, leaving out what earlier runs have read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from cachewhy.config import Config
from cachewhy.errors import InputError
from cachewhy.ingest.batch import Parsed
from cachewhy.ingest.containers import DAMAGE
from cachewhy.ingest.limits import RECORD_BYTES
from cachewhy.ingest.logs import Log, logs_in
from cachewhy.ingest.reasons import described
from cachewhy.ingest.sources import Bookmark, Source, seam
from cachewhy.ingest.tables import Record
from cachewhy.ingest.tasks import read_files, read_range, read_records

TASK_BYTES = 128 << 20  # each task learns the recurring text anew, so large ones are quicker
PART_BYTES = 12 << 20  # the least for a task, and the size of one whose records are sent to it
SMALL_FILE_BYTES = 4 << 20  # read whole by one worker, and again in full when it changes
_FILES_PER_TASK = 2000
_LINES_PER_TASK = 50_000  # roughly, so that short lines do not make a result that is slow to hand over


@dataclass
class Step:
    task: Callable[[], Parsed]
    stored_bytes: int
    lines_before: int = 0  # for the first range of a resumed file


def steps(sources: list[Source], bookmarks: dict[str, Bookmark], config: Config, workers: int) -> Iterator[Step]:
    small: list[Source] = []
    small_bytes, left = 0, sum(source.likely_bytes for source in sources)
    for source in sources:
        left -= source.likely_bytes
        if source.size > SMALL_FILE_BYTES:
            yield from _large_file(source, bookmarks.get(source.name), config, partial(_task_bytes, workers, left))
            continue
        small.append(source)
        small_bytes += source.likely_bytes
        if small_bytes >= _task_bytes(workers, left, small_bytes) or len(small) >= _FILES_PER_TASK:
            yield _whole_files(small, config)
            small, small_bytes = [], 0
    if small:
        yield _whole_files(small, config)


def _task_bytes(workers: int, later_bytes: int, own_bytes: int) -> int:
    """The size of the next task. Tasks shrink towards the end of a run, so that the workers finish together."""
    return min(TASK_BYTES, max(PART_BYTES, (later_bytes + own_bytes) // (2 * workers)))


def _whole_files(sources: list[Source], config: Config) -> Step:
    return Step(partial(read_files, sources, config), sum(source.size for source in sources))


def _large_file(
    source: Source, bookmark: Bookmark | None, config: Config, task_bytes: Callable[[int], int]
) -> Iterator[Step]:
    for log in logs_in(source, config):
        if log.name == source.name and not (log.format and log.format.reads_in_parts) and not log.problem:
            yield _whole_files([source], config)
            return
        if log.has_line_ranges and log.format:
            first, lines_before = _resumed_at(source, bookmark) if log.format.resumes else (0, 0)
            most_bytes = max(PART_BYTES, _LINES_PER_TASK * len(next(iter(log.records))[1]))
            for start, end in _ranges(source, first, task_bytes, most_bytes):
                yield Step(partial(read_range, source, log.format, start, end, config), end - start, lines_before)
                lines_before = 0
            return
        yield from _record_parts(source, log, config)


def may_resume(source: Source) -> bool:
    """Whether a later run may read only what was added. An object in a bucket is only ever replaced whole."""
    return source.is_local and source.size > SMALL_FILE_BYTES


def _resumed_at(source: Source, bookmark: Bookmark | None) -> tuple[int, int]:
    """The offset at which to go on reading, and the number of lines before it."""
    has_grown = bookmark and bookmark.resume_offset and may_resume(source) and bookmark.size <= source.size
    if bookmark and has_grown and bookmark.seam == seam(source, bookmark.size):
        return bookmark.resume_offset or 0, bookmark.resume_line or 0
    return 0, 0


def _ranges(source: Source, start: int, task_bytes: Callable[[int], int], most_bytes: int) -> Iterator[tuple[int, int]]:
    with source.open() as file:
        while left := source.size - start:
            file.seek(start + min(left, task_bytes(left), most_bytes) - 1)
            end = min(source.size, file.tell() + max(1, len(file.readline(RECORD_BYTES))))
            yield start, end
            start = end


def _record_parts(source: Source, log: Log, config: Config) -> Iterator[Step]:
    """Decompress or split here, and leave the parsing to the workers."""
    part: list[Record] = []
    size, problem = 0, log.problem
    try:
        for record in log.records if log.format else ():
            part.append(record)
            size += len(record[1])
            if size >= PART_BYTES and log.format and log.format.reads_in_parts:
                yield Step(partial(read_records, source, Log(log.name, log.format, part), config), 0)
                part, size = [], 0
    except (InputError, *DAMAGE) as damage:
        problem = described(damage)
    last = Log(log.name, log.format, part, problem=problem, notes=log.notes)
    yield Step(partial(read_records, source, last, config), source.size if log.name == source.name else 0)
