"""Reads the files that a log refers to, such as bodies that were too large for it."""

import os
import posixpath
import tarfile
import zipfile
from functools import lru_cache
from typing import IO

from cachewhy.ingest.containers import DAMAGE, unpacked
from cachewhy.ingest.limits import RECORD_BYTES
from cachewhy.ingest.sources import Source, open_location


def body_beside(source: Source, log_name: str, relative: str) -> bytes | None:
    """The content of a file that a log refers to, or None if it is not there."""
    try:
        with _open_beside(source, log_name, relative) as file:
            return unpacked(file.read(RECORD_BYTES))
    except (KeyError, *DAMAGE):
        return None


def _open_beside(source: Source, log_name: str, relative: str) -> IO[bytes]:
    """Open a file that a log refers to, in the log's own folder, also inside an archive or a bucket."""
    if log_name == source.name:
        address, mark, query = (source.location, "", "") if source.is_local else source.location.partition("?")
        return open_location(f"{address.replace(os.sep, '/').rpartition('/')[0]}/{relative}{mark}{query}")
    path = posixpath.join(posixpath.dirname(log_name.removeprefix(f"{source.name}!")), relative)
    archive = _archive(source)
    if file := archive.open(path) if isinstance(archive, zipfile.ZipFile) else archive.extractfile(path):
        return file
    raise KeyError(path)


@lru_cache(1)
def _archive(source: Source) -> zipfile.ZipFile | tarfile.TarFile:
    file = source.open()
    return zipfile.ZipFile(file) if file.peek(2).startswith(b"PK") else tarfile.open(fileobj=file)
