"""Reads gzip with ISA-L, which inflates several times as fast as zlib.

Its own file object is not used, because that drops the last megabyte or so before a torn end.
"""

import io
from gzip import BadGzipFile
from typing import IO, Any

from isal import isal_zlib

_GZIP_FRAMING = 16 + isal_zlib.MAX_WBITS
_STEP_BYTES = 8192  # small, because a step that meets damage gives nothing


class _Inflated(io.RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._member = file, isal_zlib.decompressobj(_GZIP_FRAMING)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content:
            data = self._start_next_member() if self._member.eof else self._member.unconsumed_tail
            if self._member.eof:
                return 0
            data = data or self._file.read(_STEP_BYTES)
            try:
                content = self._member.decompress(data, len(buffer))
            except isal_zlib.error as error:  # type: ignore[misc]  # its stub has an instance for the class
                raise BadGzipFile(str(error)) from None
            if not (data or content or self._member.eof):
                raise EOFError("the compressed data ends too early")
        buffer[: len(content)] = content
        return len(content)

    def _start_next_member(self) -> bytes:
        """Its first bytes, if there is one. Each append to a gzip file adds a member, and zeros may pad them."""
        data = self._member.unused_data.lstrip(b"\0")
        while not data and (more := self._file.read(_STEP_BYTES)):
            data = more.lstrip(b"\0")
        if data:
            self._member = isal_zlib.decompressobj(_GZIP_FRAMING)
        return data


def open_gzip(file: IO[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Inflated(file))
