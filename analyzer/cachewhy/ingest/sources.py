"""Turns the paths that a user gives into files: folders, globs, standard input and remote storage."""

import glob
import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from pathlib import Path
from stat import S_ISREG
from typing import IO, NamedTuple

from xxhash import xxh3_64

from cachewhy.errors import InputError
from cachewhy.ingest.remote import REMOTE_SCHEMES, filesystem_and_path, objects_at

_BUFFER_BYTES = 1 << 20
_NOT_A_LOG = re.compile(
    r"(^|/)(\.[^/]*|__MACOSX/.*|\.git/.*|cachewhy\.toml|amazon-bedrock-logs-permission-check[^/]*)$"
    r"|\.cachewhy-scratch/|\.duckdb(\.\w+)?$|\.meta\.json$"
    r"|(^|/)data/[0-9a-f]{8}-[0-9a-f-]{27}[^/]*_(in|out)put[^/]*$"
    r"|\.db-(wal|shm)$|(^|/)[0-9a-f-]{36}\.request\.json$"
)


class Source(NamedTuple):
    name: str
    location: str
    size: int
    modified_ns: int
    was_named: bool  # given by the user, as against found in a folder

    @property
    def is_local(self) -> bool:
        return not self.location.startswith(REMOTE_SCHEMES)

    @property
    def likely_bytes(self) -> int:
        """A guess at the unpacked size, only for sharing out work."""
        return self.size * (10 if self.name.endswith(("z", "zip", "zst", "bz2", "parquet")) else 1)

    def open(self) -> io.BufferedReader:
        return open_location(self.location)


class Bookmark(NamedTuple):
    """How far a file has been read."""

    size: int
    modified_ns: int
    resume_offset: int | None  # the start of the first line that may still change, where a file can be resumed
    resume_line: int | None
    seam: str | None  # a hash of the content, which shows whether the file has only grown


def is_beside_the_logs(path: str) -> bool:
    """Whether a file in a folder is no log: a hidden file, one of ours, a journal, or a body that a log refers to."""
    return bool(_NOT_A_LOG.search(path.replace(os.sep, "/")))


def find_sources(paths: Iterable[str | Path], scratch: Path) -> list[Source]:
    found: dict[str, Source] = {}
    for path in map(str, paths):
        for source in _remote(path) if path.startswith(REMOTE_SCHEMES) else _local(path, scratch):
            found.setdefault(source.name, source)
    return list(found.values())


def open_location(location: str) -> io.BufferedReader:
    if not location.startswith(REMOTE_SCHEMES):
        return io.BufferedReader(io.FileIO(location), _BUFFER_BYTES)
    filesystem, path = filesystem_and_path(location)
    return io.BufferedReader(filesystem.open_input_file(path), _BUFFER_BYTES)


def seam(source: Source, size: int) -> str:
    """A hash of the file's first `size` bytes, to tell growth from any other change."""
    digest, buffer = xxh3_64(), memoryview(bytearray(_BUFFER_BYTES))
    with source.open() as file:
        while count := file.readinto(buffer[:size]):
            digest.update(buffer[:count])
            size -= count
    return digest.hexdigest()


def _local(given: str, scratch: Path) -> Iterator[Source]:
    path = Path(given).expanduser()
    if given == "-" or path.is_fifo():
        yield _piped(sys.stdin.buffer if given == "-" else path.open("rb"), scratch)
        return
    matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not matches:
        raise InputError(f"{given} does not exist. Give log files, folders, a glob in quotes, or - for standard input.")
    for match in matches:
        if match.is_dir():
            yield from _walk(match.resolve())
        elif match == path or not is_beside_the_logs(match.name):
            yield _file(str(match.resolve()), match.stat(), was_named=match == path)


def _walk(root: Path) -> Iterator[Source]:
    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.")

    walked = {root}

    def is_new(folder: Path) -> bool:
        """False for a link to a folder that is walked anyway, or that leads round in a circle."""
        if not folder.is_symlink():
            return True
        target = folder.resolve()
        leads_up = root.is_relative_to(target) or folder.parent.resolve().is_relative_to(target)
        if leads_up or any(map(target.is_relative_to, walked)):
            return False
        walked.add(target)
        return True

    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        folders[:] = [name for name in sorted(folders) if is_new(Path(folder, name))]
        _leave_out_indexed_bodies(folders, names)
        for location in filterfalse(is_beside_the_logs, (f"{folder}{os.sep}{name}" for name in sorted(names))):
            try:
                if S_ISREG((status := os.stat(location)).st_mode):  # noqa: PTH116 - a Path takes three times as long
                    yield _file(location, status, was_named=False)
            except PermissionError:
                raise
            except OSError:  # a link that leads nowhere, or a file rotated away this instant
                continue


def _leave_out_indexed_bodies(folders: list[str], names: list[str]) -> None:
    """Claude Code and Codex write bodies as files of their own, which are read through the log that lists them."""
    if "index.jsonl" in names and any(name.endswith(".request.json") for name in names):
        names[:] = [name for name in names if not name.endswith((".request.json", ".response.json"))]
    if "trace.jsonl" in names and "manifest.json" in names and "payloads" in folders:
        folders.remove("payloads")
        names[:] = ["trace.jsonl"]


def _file(location: str, status: os.stat_result, was_named: bool) -> Source:
    name = os.fsencode(location).decode(errors="replace")
    return Source(name, location, status.st_size, status.st_mtime_ns, was_named)


def _piped(pipe: IO[bytes], scratch: Path) -> Source:
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
        shutil.copyfileobj(pipe, copy)
    piped = _file(copy.name, Path(copy.name).stat(), was_named=True)
    return piped._replace(name=f"stdin-{seam(piped, piped.size)[:8]}", modified_ns=0)


def _remote(url: str) -> Iterator[Source]:
    for stored in objects_at(url):
        if stored.was_named or not is_beside_the_logs(stored.name.partition("://")[2]):
            yield Source(*stored)
