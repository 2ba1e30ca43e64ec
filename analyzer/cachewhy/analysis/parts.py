"""Shares calls out for the replay. Templates with the same first block may share entries, so they form one family."""

from collections import Counter
from collections.abc import Hashable, Sequence
from heapq import heapreplace

import polars as pl

from cachewhy.causes.references import SHORTEST_HISTORY_BLOCKS
from cachewhy.prompts.layout import WIDTH

c = pl.col
_PART_CALLS = 30_000
_CALL_WORK = 200  # what a call costs to replay, besides its blocks, in bytes of block ids
_WINDOW_CALLS = 4096  # few enough for their text pages to stay open
_HEAD_BYTES = c("head_blocks").cast(pl.Int64) * WIDTH
FIRST_MESSAGE = c("blocks").bin.slice(_HEAD_BYTES, WIDTH)
HAS_HISTORY = c("blocks").bin.size() >= _HEAD_BYTES + SHORTEST_HISTORY_BLOCKS * WIDTH


def independent_parts(calls: pl.DataFrame, worker_count: int) -> list[pl.DataFrame]:
    """Parts of similar size, from calls with a `row` in replay order. Each family keeps its own order."""
    work = (c("blocks").bin.size() + _CALL_WORK).sum().alias("work")
    starts = calls.group_by("template_id", c("blocks").bin.slice(0, 8), maintain_order=True).agg(work).rows()
    family_of = families_of([(template, first_block) for template, first_block, _ in starts] + _shared_openings(calls))
    family_work: Counter[int] = Counter()
    for template, _, size in starts:
        family_work[family_of[template]] += size
    loads = [(0, number) for number in range(worker_count * (len(calls) // (_PART_CALLS * worker_count) + 1))]
    part_of = {}
    for number, size in family_work.most_common():
        least_load, part_of[number] = loads[0]
        heapreplace(loads, (least_load + size, part_of[number]))
    if not part_of:
        return []
    family = c("template_id").replace_strict(family_of, return_dtype=pl.Int64)
    # Taking a family's calls together keeps its entries in the processor's cache, which saves a sixth of the time.
    ordered = calls.sort(c("clock").rle_id(), c("row") // _WINDOW_CALLS, family, "row")
    return ordered.with_columns(part=family.replace_strict(part_of)).partition_by("part", include_key=False)


def _shared_openings(calls: pl.DataFrame) -> list[tuple[str, bytes]]:
    """The first messages that several templates send, as they do where one goes on with another's conversation."""
    openings = calls.group_by("template_id", opening=FIRST_MESSAGE).agg(has_history=HAS_HISTORY.any())
    shared = openings.filter(c("opening").is_duplicated()).filter(c("has_history").any().over("opening"))
    return shared.select("template_id", "opening").sort(pl.all()).rows()


def families_of(starts: Sequence[tuple[str, Hashable]]) -> dict[str, int]:
    """A number for each template, which is equal for those that are paired with the same thing."""
    parents: dict[object, object] = {}

    def root(member: object) -> object:
        while (parent := parents.setdefault(member, member)) != member:
            parents[member] = parents[parent]
            member = parent
        return member

    for template, first_block in starts:
        parents[root(first_block)] = root(template)
    numbers: dict[object, int] = {}
    return {template: numbers.setdefault(root(template), len(numbers)) for template, _ in starts}
