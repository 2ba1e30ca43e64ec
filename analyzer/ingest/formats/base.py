"""What a log format must provide."""

from abc import ABC, abstractmethod
from typing import ClassVar

import polars as pl

from analyzer.config import Config
from analyzer.ingest.batch import Batch, Tally
from analyzer.ingest.rows import Row
from analyzer.ingest.sources import Source


class Format(ABC):
    """Reads the records of one log into a batch. A record that cannot be used raises ValueError."""

    name: ClassVar[str]
    reads_in_parts: ClassVar[bool] = True  # False where a record's meaning depends on others in its file

    def __init__(self, batch: Batch, source: Source) -> None:
        self.batch, self.source = batch, source

    @staticmethod
    @abstractmethod
    def claims(row: Row, config: Config) -> bool: ...

    @abstractmethod
    def read(self, record: bytes) -> None: ...

    def finish(self) -> None:  # noqa: B027
        """Called after the log's last record."""

    @staticmethod
    def combine(calls: pl.DataFrame, links: dict[str, str], tallies: list[Tally]) -> pl.DataFrame:
        """Settle what depends on other files, given all the calls of a run and this format's tallies."""
        return calls
