"""Decides which of a run's files need reading: the new, the changed, and those under a new field mapping."""

from typing import NamedTuple

import msgspec

from cachewhy.config import Config
from cachewhy.ingest.sources import Bookmark, Source
from cachewhy.store import runs
from cachewhy.store.connection import Connection


class Backlog(NamedTuple):
    unread: list[Source]
    bookmarks: dict[str, Bookmark]
    remapped: set[str]  # read afresh, in place of what is stored from them
    mismapped: list[str]  # also read with another mapping, but their stored calls cannot be replaced

    def warnings(self) -> list[str]:
        return [
            f"{name} was read with another field mapping, and has changed or overlaps other logs, so its stored calls "
            "stay as they are. To read it afresh, run `cachewhy prune --source` on it first."
            for name in self.mismapped
        ]


def backlog_of(stored: Connection, sources: list[Source], config: Config) -> Backlog:
    bookmarks = {name: Bookmark(*rest) for name, *rest in runs.bookmarks(stored, Bookmark._fields)}
    changed = {source.name for source in sources if _has_changed(source, bookmarks.get(source.name))}
    # A run without a mapping leaves the files that had one alone.
    is_its_own = runs.mapped_otherwise(stored, mapping) if (mapping := _mapping(config)) else {}
    outdated = [source.name for source in sources if source.name in is_its_own]
    remapped = {name for name in outdated if is_its_own[name] and name not in changed}
    return Backlog(
        [source for source in sources if source.name in changed or source.name in remapped],
        {name: bookmark for name, bookmark in bookmarks.items() if name not in remapped},
        remapped,
        [name for name in outdated if name not in remapped],
    )


def note_mapping(store: Connection, backlog: Backlog, config: Config) -> None:
    if mapping := _mapping(config):
        runs.set_mapping(store, [*(source.name for source in backlog.unread), *backlog.mismapped], mapping)


def _mapping(config: Config) -> str | None:
    if not config.fields and config.input_includes_cache is None and not config.encoding:
        return None
    encoding = [config.encoding] if config.encoding else []
    return msgspec.json.encode([config.fields, config.input_includes_cache, *encoding], order="sorted").decode()


def _has_changed(source: Source, bookmark: Bookmark | None) -> bool:
    return not bookmark or (bookmark.size, bookmark.modified_ns) != (source.size, source.modified_ns)
