"""Fetches stored calls for a replay, with their text."""

import polars as pl

from cachewhy.analysis.records import CALL_COLUMNS, PLANNED_VERDICT_COLUMNS, RATE_COLUMNS
from cachewhy.frames import with_categories
from cachewhy.prompts.spool import SpoolReader, TextSpool, blocks_in
from cachewhy.store.connection import Connection
from cachewhy.store.lookups import pages_holding
from cachewhy.store.plans import numbered_calls

_DERIVED = ("is_timed", "at", "ready_at")
_ORDERED_BY = ("started_at", "source_file", "source_line", "tier", "first_token_ms", "duration_ms")
REPLAYED_COLUMNS = [
    name
    for name in ("call_no", *CALL_COLUMNS, *PLANNED_VERDICT_COLUMNS, *RATE_COLUMNS, *_ORDERED_BY)
    if name not in _DERIVED
]


def spool_text(stored: Connection, spool: TextSpool, prompts: pl.Series) -> None:
    """Add to the spool what it lacks of these prompts' stored text."""
    needed = blocks_in(prompts)
    missing = needed.filter(~needed.is_in(spool.index()["block_id"].implode()))
    if len(missing):
        spool.add(pages_holding(stored, missing.to_list()))


class StoredCalls:
    def __init__(self, stored: Connection, spool: TextSpool, has_all_text: bool = False) -> None:
        """`has_all_text` says that the spool has it already, as in a database's first run."""
        self._stored, self._spool, self.scratch = stored, spool, spool.folder
        self._whole = spool.reader() if has_all_text else None

    def fetch(self, call_nos: pl.Series) -> tuple[pl.DataFrame, SpoolReader]:
        calls = with_categories(numbered_calls(self._stored, call_nos, REPLAYED_COLUMNS))
        if self._whole:
            return calls, self._whole
        spool_text(self._stored, self._spool, calls["blocks"])
        return calls, self._spool.reader(only=blocks_in(calls["blocks"]))
