"""What a log format must provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

import polars as pl

from cachewhy.calls import TRUNCATED, Call
from cachewhy.config import Config
from cachewhy.ingest.apis.requests import as_request
from cachewhy.ingest.batch import Batch, Tally
from cachewhy.ingest.reasons import UNUSABLE, reason_for
from cachewhy.ingest.rows import Row
from cachewhy.ingest.sources import Source
from cachewhy.words import shortened


class Format(ABC):
    """Reads the records of one log into a batch. A record that cannot be used raises ValueError."""

    name: ClassVar[str]
    reads_in_parts: ClassVar[bool] = True  # False where a record's meaning depends on others in its file
    resumes: ClassVar[bool] = True  # False where `combine` needs all of a file, so one that grew is read again
    combined_columns: ClassVar[tuple[str, ...]] = ()  # all that `combine` reads or changes, where those are few
    has_span_trees: ClassVar[bool] = False  # True where `link` is a span, and the batch's links are its parents

    def __init__(self, batch: Batch, source: Source) -> None:
        self.batch, self.source = batch, source

    @staticmethod
    @abstractmethod
    def claims(row: Row, config: Config) -> bool:
        """Whether a file that has this record is in this format."""

    @abstractmethod
    def read(self, record: bytes) -> None:
        """Add the record's calls or buckets to the batch."""

    def add(self, call: Call, body: object = None, url: str | None = None) -> None:
        """Keep a call, also when its request body cannot be read."""
        try:
            self.batch.add(call, as_request(body) if body else None, url)
        except UNUSABLE:
            if not body:
                raise
            call.prompt = None
            call.flags |= TRUNCATED
            self.batch.add(call, None, url)

    @contextmanager
    def part(self, name: str) -> Iterator[None]:
        """Where one record holds many calls, a bad one is rejected alone."""
        try:
            yield
        except UNUSABLE as error:
            self.batch.tally.reject(self.batch.line, shortened(f"{name}: {reason_for(error)}"))

    def finish(self) -> None:  # noqa: B027
        """Called after the log's last record."""

    @staticmethod
    def combine(calls: pl.DataFrame, links: dict[str, str], tallies: list[Tally]) -> pl.DataFrame:
        """Settle what depends on other records or files, given all of a run's calls and tallies in this format."""
        return calls
