"""Holds a run's calls: in memory while they are few, and in scratch files beyond that."""

from collections.abc import Callable, Iterator, Mapping
from math import ceil
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

import polars as pl

from cachewhy.frames import stacked, without_empty

# Memory is counted in loads. One load is what a new call without a body takes while it is judged, about 1 kB.
WINDOW_LOAD = 400_000  # a large run takes on this much at a time
_WINDOWS_AT_ONCE = 3  # a run of up to so many windows is taken whole, which is quicker and still fits in memory
_BODY_LOAD, _BLOCK_BYTES_PER_LOAD = 9, 128

Amount = TypeVar("Amount", int, pl.Expr)


def load_of(calls: Amount, bodies: Amount, block_bytes: Amount) -> Amount:
    return calls + bodies * _BODY_LOAD + block_bytes // _BLOCK_BYTES_PER_LOAD


def part_count(load: int) -> int:
    """Into how many parts so much work must be cut."""
    return 1 if load <= _WINDOWS_AT_ONCE * WINDOW_LOAD else ceil(load / WINDOW_LOAD)


class Pile:
    """Rows in the order in which they were added."""

    def __init__(self, folder: Path, columns: Mapping[str, pl.DataType]) -> None:
        self.folder, self.columns = folder, dict(columns)
        self.rows = self.load = 0
        self._files: list[Path] = []
        self._held: list[pl.DataFrame] = []
        self._held_load = 0

    def add(self, frame: pl.DataFrame) -> None:
        if frame.is_empty():
            return
        blocks = frame.get_column("blocks", default=pl.Series(dtype=pl.Binary))
        load = load_of(len(frame), blocks.count(), int(blocks.bin.size().cast(pl.Int64).sum()) if blocks.count() else 0)
        self._held.append(without_empty(frame))
        self.rows, self.load, self._held_load = self.rows + len(frame), self.load + load, self._held_load + load
        if part_count(self.load) > 1 and self._held_load >= WINDOW_LOAD // 2:
            self.spill()

    def spill(self) -> None:
        """Move what is in memory to files, none of which is much larger than half a window."""
        held, self._held = stacked(self._held, {}), []
        for part in held.iter_slices(max(1, len(held) // max(1, 2 * self._held_load // WINDOW_LOAD) + 1)):
            self._files.append(self.folder / f"{uuid4()}.arrow")
            # Written by Python, whose error for a full disk says what it is.
            self._files[-1].write_bytes(part.write_ipc(None, compression="lz4").getbuffer())
        self._held_load = 0

    def parts(self) -> Iterator[pl.DataFrame]:
        """With all the columns, and small enough to work on."""
        for file in self._files:
            yield self._complete([pl.read_ipc(file)])
        if self._held:
            yield self._complete(self._held)

    def whole(self) -> pl.DataFrame:
        return self._complete([*map(pl.read_ipc, self._files), *self._held])

    def take(self) -> pl.DataFrame:
        """All the rows at once. The pile is left empty."""
        whole = self.whole()
        self.clear()
        return whole

    def deal(self, count: int, place_of: Callable[[pl.DataFrame], pl.Series]) -> list["Pile"]:
        """Move each row to one of `count` new piles."""
        if count == 1:
            return [self]
        piles = [Pile(self.folder, self.columns) for _ in range(count)]
        for part in self.parts():
            placed = without_empty(part).with_columns(place=place_of(part))
            for (place,), rows in placed.partition_by("place", as_dict=True, include_key=False).items():
                piles[place].add(rows)
                piles[place].spill()
        self.clear()
        return piles

    def _complete(self, frames: list[pl.DataFrame]) -> pl.DataFrame:
        return stacked(frames, self.columns).select(list(self.columns))

    def clear(self) -> None:
        for file in self._files:
            file.unlink()
        self._files, self._held = [], []
        self.rows = self.load = self._held_load = 0
