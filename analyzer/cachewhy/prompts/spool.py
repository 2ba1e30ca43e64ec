"""Scratch files, which keep a run's prompt text and sketches out of memory, and the text within reach of workers."""

import tempfile
import weakref
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
import polars as pl

from cachewhy.prompts.layout import WIDTH
from cachewhy.prompts.pages import OpenPages, Page, Texts
from cachewhy.prompts.sketch import Sketch

_INDEX = pl.Schema({"block_id": pl.UInt64, "page_no": pl.UInt32})
_decode_sketch = msgspec.msgpack.Decoder(Sketch).decode


@dataclass(frozen=True)
class SpoolReader:
    """What another process needs to read a spool."""

    path: Path
    offsets: "array[int]"
    sorted_ids: "array[int]"
    page_numbers: "array[int]"
    is_partial: bool  # its pages hold other blocks too, which it must not give
    carried: Mapping[int, bytes] | None = None  # the pages themselves, by number

    def carrying(self, prompts: pl.Series) -> "SpoolReader":
        """A reader of these prompts' text for another machine, which needs no file."""
        index = pl.DataFrame([self.sorted_ids.tolist(), self.page_numbers.tolist()], _INDEX, orient="col")
        ids, numbers = index.filter(pl.col("block_id").is_in(blocks_in(prompts).implode())).get_columns()
        pages = {number: self._page(number) for number in numbers.unique()}
        return SpoolReader(Path(), array("Q"), array("Q", ids.to_list()), array("I", numbers.to_list()), True, pages)

    def _page(self, number: int) -> bytes:
        return _read(self.path, self.offsets, number) if self.carried is None else self.carried[number]

    def texts(self, of_prompts: pl.Series | None = None) -> Texts:
        """Naming the prompts saves memory and time where they have only a few blocks of each page."""
        ids, numbers = self.sorted_ids, self.page_numbers

        def page_with(block_id: int) -> bytes | None:
            at = bisect_left(ids, block_id)
            return self._page(numbers[at]) if at < len(ids) and ids[at] == block_id else None

        wanted = set(blocks_in(of_prompts).to_list()) if of_prompts is not None else None
        if self.is_partial:
            wanted = set(ids) if wanted is None else wanted.intersection(ids)
        return OpenPages(page_with, wanted).__getitem__


class SketchSpool(Mapping[int, Sketch]):
    """The sketch of each wording. Where prompts are mostly new text, these come to a tenth of the log."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - closed with the spool
        weakref.finalize(self, self._file.close)
        self._offsets = array("Q", [0])
        self._numbers: dict[int, int] = {}

    def add(self, sketches: Mapping[int, Sketch]) -> None:
        self._file.seek(self._offsets[-1])
        for wording, sketch in sketches.items():
            self._numbers[wording] = len(self._offsets) - 1
            self._offsets.append(self._offsets[-1] + self._file.write(msgspec.msgpack.encode(sketch)))

    def __getitem__(self, wording: int) -> Sketch:
        number = self._numbers[wording]
        self._file.seek(self._offsets[number])
        return _decode_sketch(self._file.read(self._offsets[number + 1] - self._offsets[number]))

    def __iter__(self) -> Iterator[int]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)


class TextSpool:
    def __init__(self, path: Path) -> None:
        self.sketches = SketchSpool(path.parent)
        self._path, self.folder = path, path.parent
        self._offsets = array("Q", [0])
        self._pages: list[tuple[int, int]] = []  # the id of each, and its number of blocks if it is whole
        self._index = [pl.DataFrame(schema=_INDEX)]

    def add(self, pages: Iterable[Page]) -> None:
        ids: list[int] = []
        numbers: list[int] = []
        with self._path.open("ab") as file:
            for page in pages:
                ids += page.block_ids
                numbers += [len(self._pages)] * len(page.block_ids)
                self._pages.append((page.page_id, len(page.block_ids) if page.is_whole else 0))
                self._offsets.append(self._offsets[-1] + file.write(page.data))
        self._index.append(pl.DataFrame([ids, numbers], _INDEX, orient="col"))

    def index(self, only: pl.Series | None = None) -> pl.DataFrame:
        """Each block once, with the first page that holds it, in order of id."""
        if len(self._index) > 1:
            self._index = [pl.concat(self._index).group_by("block_id").min().sort("block_id")]
        return self._index[0] if only is None else self._index[0].filter(pl.col("block_id").is_in(only.implode()))

    def pages(self, blocks: pl.Series) -> Iterator[Page]:
        """The pages that hold these blocks, each with only those ids."""
        for number, ids in self.index(blocks).group_by("page_no").agg("block_id").sort("page_no").iter_rows():
            page_id, whole_count = self._pages[number]
            yield Page(page_id, ids, _read(self._path, self._offsets, number), len(ids) == whole_count)

    def reader(self, only: pl.Series | None = None) -> SpoolReader:
        ids, numbers = self.index(only).get_columns()
        is_partial = only is not None or not all(whole_count for _, whole_count in self._pages)
        return SpoolReader(
            self._path, self._offsets, array("Q", ids.to_list()), array("I", numbers.to_list()), is_partial
        )


def blocks_in(prompts: pl.Series) -> pl.Series:
    """The distinct block ids in a column of prompts."""
    found = [pl.Series("block_id", dtype=pl.UInt64)]
    for some in prompts.drop_nulls().to_frame().iter_slices():
        joined = b"".join(some.to_series().to_list())
        ids = pl.Series([joined]).bin.reinterpret(dtype=pl.Array(pl.UInt64, len(joined) // WIDTH))
        found.append(ids.explode().unique())
    return pl.concat(found).unique()


def _read(path: Path, offsets: "array[int]", number: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offsets[number])
        return file.read(offsets[number + 1] - offsets[number])
