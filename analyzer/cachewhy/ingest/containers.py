"""Unwraps compression, archives and text encodings, by content and not by file name."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import IO, Any

from cachewhy.errors import InputError
from cachewhy.ingest.limits import CONTAINER_DEPTH, RECORD_BYTES, most_expanded_bytes
from cachewhy.ingest.reasons import described
from cachewhy.ingest.sources import is_beside_the_logs
from cachewhy.zstd import ZstdError, ZstdFile

HEAD_BYTES = 1 << 20
_STEP_BYTES = 8192  # small, because a read that reaches a torn end is lost whole
_ZIP_ENCRYPTED = 1  # a bit of an entry's flags
DAMAGE = (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, ZstdError, tarfile.TarError, zipfile.BadZipFile)

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": ZstdFile,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}

Stream = io.BufferedReader


@dataclass
class Member:
    """One file's content as UTF-8 or Parquet, or the reason that it cannot be read."""

    name: str
    stream: Stream | None
    is_as_stored: bool = False
    problem: str = ""


class _Allowance:
    def __init__(self, stored_bytes: int) -> None:
        self.limit = self.left = most_expanded_bytes(stored_bytes)


class _Unwrapped(io.RawIOBase):
    """Passes on all that can be read before raising for damage, and stops a stream that expands without end."""

    def __init__(self, read: Callable[[int], bytes], allowance: _Allowance) -> None:
        self._read, self._allowance = read, allowance
        self._pending = b""
        self._damage: Exception | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        filled = 0
        try:
            while not self._damage and (room := len(buffer) - filled) and (data := self._pending or self._read(room)):
                data, self._pending = data[:room], data[room:]
                buffer[filled : filled + len(data)] = data
                filled += len(data)
        except (InputError, RuntimeError, *DAMAGE) as damage:
            self._damage = InputError(described(damage))
        self._allowance.left -= filled
        if self._allowance.left < 0:
            raise InputError(f"it expands past the limit of {self._allowance.limit >> 20:,} MB; unpack it first")
        if self._damage and not filled:
            raise self._damage
        return filled


def members(name: str, stream: Stream, stored_bytes: int, encoding: str | None) -> Iterator[Member]:
    """The file itself, or each file inside it. `encoding` is for those whose first bytes do not show their own."""
    return _members(name, stream, _Allowance(stored_bytes), encoding or "utf-8", 0)


def unpacked(data: bytes) -> bytes:
    """The content of a body that may be compressed, up to the limit for one record."""
    decompressor = _decompressor(data)
    content: bytes = decompressor(io.BytesIO(data)).read(RECORD_BYTES) if decompressor else data
    return content


def seekable(stream: Stream) -> IO[bytes]:
    if stream.seekable():
        return stream
    file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with its last reference
    shutil.copyfileobj(stream, file)
    file.seek(0)
    return file


def _encoding(head: bytes, given: str) -> str:
    shown = json.detect_encoding(head)
    return codecs.lookup(given).name if shown == "utf-8" else shown


def _decompressor(head: bytes) -> Callable[[Any], Any] | None:
    return next((opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None)


def _members(name: str, stream: Stream, allowance: _Allowance, given: str, depth: int) -> Iterator[Member]:
    def inside(member_name: str, read: Callable[[int], bytes]) -> Iterator[Member]:
        if depth >= CONTAINER_DEPTH:
            raise InputError(f"it nests archives more than {CONTAINER_DEPTH} deep; unpack it first")
        return _members(member_name, Stream(_Unwrapped(read, allowance), HEAD_BYTES), allowance, given, depth + 1)

    try:
        head = stream.peek(512)[:512]
        if decompressor := _decompressor(head):
            yield from inside(name, decompressor(stream).read1)
        elif head.startswith(b"PK\x03\x04"):
            for path, read in _zipped(stream):
                yield from inside(f"{name}!{path}", read)
        elif head[257:262] == b"ustar":
            for path, read in _tarred(stream):
                yield from inside(f"{name}!{path}", read)
        elif not head.startswith((b"PAR1", b"SQLite format")) and (encoding := _encoding(head, given)) != "utf-8":
            # A byte-order mark leaves no doubt about the encoding, so a bad character there is only damage.
            text = io.TextIOWrapper(stream, encoding, "replace" if "utf" in encoding else "strict", newline="")
            yield Member(name, Stream(_Unwrapped(lambda size: text.read(_STEP_BYTES).encode(), allowance), HEAD_BYTES))
        else:
            yield Member(name, stream, is_as_stored=depth == 0)
    except (InputError, NotImplementedError, RuntimeError, *DAMAGE) as damage:
        yield Member(name, None, problem=described(damage))


def _zipped(stream: Stream) -> Iterator[tuple[str, Callable[[int], bytes]]]:
    with zipfile.ZipFile(seekable(stream)) as archive:
        if "[Content_Types].xml" in archive.namelist():
            raise InputError("it is a spreadsheet workbook; save the sheet as CSV")
        for entry in archive.infolist():
            if not entry.is_dir() and not is_beside_the_logs(entry.filename):
                # Opened on first read, so that a member that cannot be opened loses only itself.
                yield entry.filename, partial(_read_step, cache(partial(_opened, archive, entry)))


def _opened(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    if entry.flag_bits & _ZIP_ENCRYPTED:
        raise InputError("it is encrypted; unpack it first")
    return archive.open(entry)


def _tarred(stream: Stream) -> Iterator[tuple[str, Callable[[int], bytes]]]:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for entry in archive:
            if entry.isfile() and not is_beside_the_logs(entry.name):
                yield entry.name, partial(_read_step, cache(partial(archive.extractfile, entry)))


def _read_step(opened: Callable[[], Any], size: int) -> bytes:
    data: bytes = opened().read1(min(size, _STEP_BYTES))
    return data
