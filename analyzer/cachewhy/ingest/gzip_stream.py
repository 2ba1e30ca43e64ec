"""Reads gzip with ISA-L, which inflates several times as fast as zlib.

The framing is read here, because ISA-L's own readers drop up to a megabyte before a torn end or a wrong checksum.
"""

import io
import struct
from collections.abc import Iterator
from gzip import BadGzipFile
from typing import IO, Any

from isal import isal_zlib

_STEP_BYTES = 8192  # small, because a step that meets damage gives nothing
_MOST_INFLATED_BYTES = 1 << 18
_OPENING = b"\x1f\x8b\x08"
_HAS_HEADER_CHECKSUM, _HAS_EXTRA, _HAS_NAME, _HAS_COMMENT = 2, 4, 8, 16  # bits of a header's flags
_TORN = "the compressed data ends too early"


class _Compressed:
    """A file, with the bytes that were read from it and not yet used."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.ahead = file, b""

    def step(self) -> bytes:
        data, self.ahead = self.ahead or self._file.read(_STEP_BYTES), b""
        return data

    def take(self, count: int) -> bytes:
        while len(self.ahead) < count:
            if not (more := self._file.read(_STEP_BYTES)):
                raise EOFError(_TORN)
            self.ahead += more
        data, self.ahead = self.ahead[:count], self.ahead[count:]
        return data

    def skip_string(self) -> None:
        while (data := self.step()) and b"\0" not in data:
            pass
        self.ahead = data.partition(b"\0")[2]

    def has_another_member(self) -> bool:
        """Each append to a gzip file adds a member, and zeros may pad them."""
        while data := self.step():
            self.ahead = data.lstrip(b"\0")
            if self.ahead:
                return True
        return False


def _skip_header(compressed: _Compressed) -> None:
    if compressed.take(len(_OPENING)) != _OPENING:
        raise BadGzipFile("a part of it is not gzip")
    flags = compressed.take(7)[0]  # a time and two more bytes follow them
    if flags & _HAS_EXTRA:
        compressed.take(int.from_bytes(compressed.take(2), "little"))
    for has_string in (_HAS_NAME, _HAS_COMMENT):
        if flags & has_string:
            compressed.skip_string()
    if flags & _HAS_HEADER_CHECKSUM:
        compressed.take(2)


def _content(compressed: _Compressed) -> Iterator[bytes]:
    """Each member is given whole before its checksum is looked at."""
    while compressed.has_another_member():
        _skip_header(compressed)
        inflater, checksum, size = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS), 0, 0
        while not inflater.eof:
            data = inflater.unconsumed_tail or compressed.step()
            try:
                piece = inflater.decompress(data, _MOST_INFLATED_BYTES)
            except isal_zlib.error as error:  # type: ignore[misc]  # its stub has an instance for the class
                raise BadGzipFile(str(error)) from None
            if piece:
                checksum, size = isal_zlib.crc32(piece, checksum), size + len(piece)
                yield piece
            elif not (data or inflater.eof):
                raise EOFError(_TORN)
        compressed.ahead = inflater.unused_data + compressed.ahead
        if struct.unpack("<II", compressed.take(8)) != (checksum, size & 0xFFFF_FFFF):
            raise BadGzipFile("its checksum is wrong")


class _Inflated(io.RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._pieces, self._piece = _content(_Compressed(file)), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if filled := self._piece.readinto(buffer):
            return filled
        self._piece = io.BytesIO(next(self._pieces, b""))
        return self._piece.readinto(buffer)


def open_gzip(file: IO[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Inflated(file))
