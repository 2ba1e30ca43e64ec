"""Lists and opens objects in S3 and Google Cloud Storage. An address may hold a login and options."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from cachewhy.errors import InputError

REMOTE_SCHEMES = ("s3://", "gs://")
_LOGIN = re.compile(r"(?<=://)([^/@?]*:[^@]*|[^/@?]*)@")  # a secret key may hold a slash
_MARK_IN_A_KEY = "\0"  # stands for a question mark in an object's key, as a real one would begin the options


class StoredObject(NamedTuple):
    name: str
    location: str  # with the login and options that open it
    size: int
    modified_ns: int
    was_named: bool


def objects_at(url: str) -> Iterator[StoredObject]:
    """The object at this address, or all those under it, in order of name."""
    from pyarrow.fs import FileSelector

    scheme, login, path, query = _parts(url)
    try:
        filesystem, _ = filesystem_and_path(url)
        named = filesystem.get_file_info(path)
        entries = [named] if named.is_file else filesystem.get_file_info(FileSelector(path, recursive=True))
    except (OSError, ValueError) as error:
        reason = re.sub(r"\w+://\S+", "the address", str(error)).rstrip(".")  # which may hold a secret key
        advice = "Give an object or a prefix without wildcards, and check your credentials."
        raise InputError(f"Cannot list {scheme}://{path}: {reason}. {advice}") from None
    for entry in sorted(entries, key=lambda entry: entry.path):
        if entry.is_file:
            location = f"{scheme}://{login}{entry.path.replace('?', _MARK_IN_A_KEY)}{query}"
            yield StoredObject(f"{scheme}://{entry.path}", location, entry.size, entry.mtime_ns or 0, entry is named)


def _parts(url: str) -> tuple[str, str, str, str]:
    """The scheme, the login with its @, the bucket and key, and the options with their question mark."""
    login = match[0] if (match := _LOGIN.search(url)) else ""
    scheme, _, rest = url.partition("://")
    path, mark, options = rest.removeprefix(login).partition("?")
    return scheme, login, path.rstrip("/").replace(_MARK_IN_A_KEY, "?"), mark + options


def filesystem_and_path(url: str) -> tuple[Any, str]:
    scheme, login, path, query = _parts(url)
    return _bucket(f"{scheme}://{login.replace('/', '%2F')}{path.partition('/')[0]}{query}"), path


@cache
def _bucket(url: str) -> Any:
    from pyarrow.fs import FileSystem

    return FileSystem.from_uri(url)[0]


def without_login(path: str) -> str:
    """A URL without the credentials and options that it may carry."""
    return re.sub(r"\?.*", "", _LOGIN.sub("", path)) if path.startswith(REMOTE_SCHEMES) else path
