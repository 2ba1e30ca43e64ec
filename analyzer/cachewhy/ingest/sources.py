"""Turns the paths that a user gives into files: folders, globs, standard input and remote storage."""

import glob
import io
import os
import posixpath
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import filterfalse
from pathlib import Path
from stat import S_ISREG
from typing import IO, Any, NamedTuple

from xxhash import xxh3_64

from cachewhy.errors import InputError

_BUFFER_BYTES = 1 << 20
_REMOTE = ("s3://", "gs://")
_LOGIN = re.compile(r"(?<=://)([^/@?]*:[^@]*|[^/@?]*)@")  # a secret key may hold a slash
_ASKS = "\0"  # stands for a question mark in an object's key, where a location's options would begin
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
        return not self.location.startswith(_REMOTE)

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
    seam: str | None


def is_beside_the_logs(path: str) -> bool:
    """Hidden files, our own files, and a database's journal, and bodies that a log refers to."""
    return bool(_NOT_A_LOG.search(path.replace(os.sep, "/")))


def find_sources(paths: Iterable[str | Path], scratch: Path) -> list[Source]:
    found: dict[str, Source] = {}
    for path in map(str, paths):
        for source in _remote(path) if path.startswith(_REMOTE) else _local(path, scratch):
            found.setdefault(source.name, source)
    return list(found.values())


def without_login(path: str) -> str:
    """A URL without the credentials and options that it may carry."""
    return re.sub(r"\?.*", "", _LOGIN.sub("", path)) if path.startswith(_REMOTE) else path


def open_location(location: str) -> io.BufferedReader:
    if not location.startswith(_REMOTE):
        return io.BufferedReader(io.FileIO(location), _BUFFER_BYTES)
    filesystem, path = _filesystem(location)
    return io.BufferedReader(filesystem.open_input_file(path), _BUFFER_BYTES)


def open_beside(source: Source, log_name: str, relative: str) -> IO[bytes]:
    """Open a file that a log refers to, in the log's own folder, also inside an archive or a bucket."""
    if log_name == source.name:
        address, mark, query = (source.location, "", "") if source.is_local else source.location.partition("?")
        return open_location(f"{address.replace(os.sep, '/').rpartition('/')[0]}/{relative}{mark}{query}")
    path = posixpath.join(posixpath.dirname(log_name.removeprefix(f"{source.name}!")), relative)
    archive = _archive(source)
    if file := archive.open(path) if isinstance(archive, zipfile.ZipFile) else archive.extractfile(path):
        return file
    raise KeyError(path)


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
        """A link may lead to a folder that is walked anyway, or round in a circle."""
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
    from pyarrow.fs import FileSelector

    scheme, login, path, query = _parts(url)
    try:
        filesystem, _ = _filesystem(url)
        named = filesystem.get_file_info(path)
        entries = [named] if named.is_file else filesystem.get_file_info(FileSelector(path, recursive=True))
    except (OSError, ValueError) as error:
        reason = re.sub(r"\w+://\S+", "the address", str(error)).rstrip(".")  # which may hold a secret key
        advice = "Give an object or a prefix without wildcards, and check your credentials."
        raise InputError(f"Cannot list {scheme}://{path}: {reason}. {advice}") from None
    for entry in sorted(entries, key=lambda entry: entry.path):
        if entry.is_file and (entry is named or not is_beside_the_logs(entry.path)):
            location = f"{scheme}://{login}{entry.path.replace('?', _ASKS)}{query}"
            yield Source(f"{scheme}://{entry.path}", location, entry.size, entry.mtime_ns or 0, entry is named)


def _parts(url: str) -> tuple[str, str, str, str]:
    """The scheme, the login with its @, the bucket and key, and the options with their question mark."""
    login = match[0] if (match := _LOGIN.search(url)) else ""
    scheme, _, rest = url.partition("://")
    path, mark, options = rest.removeprefix(login).partition("?")
    return scheme, login, path.rstrip("/").replace(_ASKS, "?"), mark + options


def _filesystem(url: str) -> tuple[Any, str]:
    scheme, login, path, query = _parts(url)
    return _bucket(f"{scheme}://{login.replace('/', '%2F')}{path.partition('/')[0]}{query}"), path


@cache
def _bucket(url: str) -> Any:
    from pyarrow.fs import FileSystem

    return FileSystem.from_uri(url)[0]


@lru_cache(1)
def _archive(source: Source) -> zipfile.ZipFile | tarfile.TarFile:
    file = source.open()
    return zipfile.ZipFile(file) if file.peek(2).startswith(b"PK") else tarfile.open(fileobj=file)
