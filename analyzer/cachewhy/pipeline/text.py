"""Writes pages of prompt text, each distinct block once."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import polars as pl

from cachewhy.prompts.pages import Page, trimmed
from cachewhy.prompts.spool import TextSpool
from cachewhy.store.calls import add_pages
from cachewhy.store.connection import Connection
from cachewhy.store.lookups import stored_blocks

PAGES_PER_INSERT = 512
BYTES_IN_MEMORY = 128 << 20  # of compressed text, past which the database spills


def new_pages(store: Connection, spool: TextSpool, blocks: pl.Series) -> Iterator[Page]:
    """The spool's pages for those of the blocks that are not stored yet."""
    wanted = blocks.to_frame()
    stored = stored_blocks(store, wanted)
    return spool.pages(wanted.join(stored, on="block_id", how="anti").to_series())


def store_pages(store: Connection, pages: Iterator[Page]) -> None:
    stored_bytes = 0
    with ThreadPoolExecutor() as threads:
        while some := list(threads.map(trimmed, islice(pages, PAGES_PER_INSERT))):
            if (stored_bytes := stored_bytes + sum(len(page.data) for page in some)) > BYTES_IN_MEMORY:
                store.limit_memory()
            add_pages(store, some)
