"""Works out what newly read records change in the stored calls, and which logs hold each call.

A call is stored as its fullest record. Every other log that holds it keeps a *copy*: its own record, which takes over
if the first log is pruned. A log that is read again gives up its old records. Those that it no longer holds were
either corrected, and go, or rotated away, and stay under a *former* name.
"""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from cachewhy.analysis.identity import (
    IS_ANONYMOUS,
    fullness,
    with_call_keys,
    with_ids,
    with_logged_ids,
    with_request_ids,
)
from cachewhy.calls import STRAY_TIME
from cachewhy.frames import stacked, with_categories, without_empty
from cachewhy.times import DAY

c = pl.col
FORMER_NAME = "{} (as of run {})"
FORMER_PATTERN = r" \(as of run \d+\)$"
PLACE = ("source_file", "source_line")
_OF_STORED = ("request_id", "call_no", "started_at", *PLACE)
_SAID_BY_A_ROW = ("started_at", "model", "prompt_tokens", "output_tokens")
_NOT_CONTENT = ("request_id", "flags", "has_text", "read_no", *PLACE)


class Reread(NamedTuple):
    """A log that was read before, and again in this run."""

    source_file: str
    resumed_after: int  # the lines that were not read again
    former_name: str | None  # None if the reading broke off, so that what it did not reach may still be there
    is_remapped: bool
    outdated_records: int  # those that are stored from the part that was read again


REREAD_COLUMNS = pl.Schema(zip(Reread._fields, (pl.String, pl.Int64, pl.String, pl.Boolean, pl.Int64), strict=True))


class Holdings(NamedTuple):
    new: pl.DataFrame  # the records that become calls
    replaced: pl.DataFrame  # the `call_no` and `started_at` of the stored calls that go
    moved: pl.DataFrame  # the `call_no` and new place of the stored calls that are now in another log or line
    copies: pl.DataFrame  # all the copies of the calls in `revised`, and of the new ones
    revised: pl.Series  # the ids of the stored calls that were looked at


class Matched(NamedTuple):
    """New records beside the stored ones that they may affect."""

    alone: pl.DataFrame  # the new records that have nothing to do with any other
    stored: pl.DataFrame
    records: pl.DataFrame | None  # all the others, new and stored, with their `call`
    outer_spans: pl.Series


def matched(
    new: pl.DataFrame, stored: pl.DataFrame, reread: pl.DataFrame, outer_spans: pl.Series, share: int = 0
) -> Matched:
    """`stored` has every record of the calls that may be affected, the copies first.

    `outer_spans` are the ids of stored calls that have turned out to be a span around another call.
    """
    stored = (
        with_logged_ids(stored)
        .with_columns(c("source_file").cast(pl.String))
        .join(reread, on="source_file", how="left", maintain_order="left")
        .with_columns(is_stored=True, is_outdated=(c("source_line") > c("resumed_after")).fill_null(False))
    )
    new = with_ids(new, stored.filter(c("source_line") <= c("resumed_after")))
    outdated_logs = reread.filter(c("outdated_records") > 0)["source_file"]
    if stored.is_empty() and outdated_logs.is_empty() and new["request_id"].hash().n_unique() == len(new):
        return Matched(new, stored, None, outer_spans)
    has_rival = new.select(
        c("request_id").is_duplicated()
        | c("request_id").is_in(stored["logged_id"].implode())
        | c("source_file").cast(pl.String).is_in(outdated_logs.implode())
    ).to_series()
    if stored.is_empty() and not has_rival.any():
        return Matched(new, stored, None, outer_spans)
    in_log = ("call", "source_file")
    records = with_request_ids(with_call_keys(_together(stored, new.filter(has_rival)))).with_columns(
        order=c("order").cast(pl.Int64) + (share << 32),  # so that no two shares have the same
        is_missing=c("is_outdated") & c("is_stored").all().over(in_log),
        is_unmatched=~c("is_stored") & ~c("is_outdated").any().over(in_log),
    )
    return Matched(new.filter(~has_rival), stored.select(_OF_STORED), records, outer_spans)


def corrected_in(shares: Iterable[Matched]) -> pl.Series:
    """For `holdings_of`, where logs are matched in several shares."""
    name = pl.when(c("is_missing") | c("is_unmatched")).then("logged_id")
    states = ("is_stored", "is_outdated", "is_missing", "is_unmatched")
    place = (c("source_file").cast(pl.Categorical), "source_line")
    kept = ("order", *place, name, "own_second", *_SAID_BY_A_ROW, *states)
    return _corrected(pl.concat(one.records.select(kept) for one in shares if one.records is not None))


def holdings_of(found: Matched, corrected: pl.Series | None = None) -> Holdings:
    alone, stored, records, outer_spans = found
    if records is None:
        nothing = stored.select("call_no", "started_at"), stored.select("call_no", *PLACE)
        return Holdings(alone, *nothing, alone.clear(), stored["request_id"])
    columns = alone.columns
    records = _with_withdrawals(records, _corrected(records) if corrected is None else corrected, outer_spans)
    held = _fullest_first(records.filter(~c("is_withdrawn")))
    best = held.filter(c("call").is_first_distinct())
    is_fresh = ~c("is_stored") & c("content").ne_missing(c("counted_content"))
    homes = best.filter(~is_fresh).select("call", call_no="counted_no", home="source_file", home_line="source_line")
    counted = records.filter("is_counted").join(homes, on=["call", "call_no"], how="left")
    has_moved = (c("home") != c("stored_in")) | (c("home_line") != c("source_line"))
    winners = with_categories(best.filter(is_fresh).sort("order").select(columns))
    return Holdings(
        stacked([alone, winners], winners.schema).select(columns),
        counted.filter(c("home").is_null()).select("call_no", "started_at"),
        counted.filter(has_moved).select("call_no", source_file="home", source_line="home_line"),
        held.filter(pl.struct("call", "source_file").is_first_distinct() & ~c("call").is_first_distinct())
        .sort("order")
        .select(columns),
        stored["request_id"].unique(),
    )


def heirs(copies: pl.DataFrame) -> pl.DataFrame:
    """The fullest copy of each call, and of equally full ones the later."""
    ranked = copies.reverse().sort(fullness("request_id"), descending=True, maintain_order=True)
    return ranked.unique("request_id", keep="first", maintain_order=True)


def _together(stored: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """In the order of reading. `content` is equal for records that say the same, wherever they are."""
    said = [name for name in new.columns if name not in _NOT_CONTENT]
    new = new.with_columns(
        c("source_file").cast(pl.String), logged_id="request_id", is_stored=False, is_counted=False, is_outdated=False
    )
    records = stacked([stored, new], {**stored.schema, **new.schema}).with_row_index("order")
    content = without_empty(records.select(*said, c("flags") & ~STRAY_TIME)).hash_rows()
    return records.with_columns(content=content, stored_in="source_file")


def _with_withdrawals(records: pl.DataFrame, corrected: pl.Series, outer_spans: pl.Series) -> pl.DataFrame:
    """Adds `is_withdrawn` for the stored records that go, and gives the former name to those that were rotated away."""
    records = records.with_columns(
        counted_content=c("content").filter("is_counted").first().over("call"),
        counted_no=c("call_no").filter("is_counted").first().over("call"),
        counted_in=c("source_file").filter("is_counted").first().over("call"),
        first_read=c("order").min().over("call", "content"),
    )
    is_replaced = ~c("is_missing") | c("is_remapped") | c("order").is_in(corrected.implode())
    records = records.with_columns(
        is_withdrawn=(c("is_outdated") & is_replaced) | (c("is_stored") & c("request_id").is_in(outer_spans.implode())),
        source_file=pl.coalesce(pl.when("is_missing").then("former_name"), "source_file"),
    )
    # A rotated log that is found again under its new name takes its records back.
    is_former = c("source_file").str.contains(FORMER_PATTERN)
    is_found_again = (~is_former & ~c("is_withdrawn")).any().over("call", "content")
    return records.with_columns(is_withdrawn=c("is_withdrawn") | (is_former & is_found_again))


def _corrected(records: pl.DataFrame) -> pl.Series:
    """The `order` of the missing records in whose stead their log now has another."""
    if not records["is_missing"].any():
        return records["order"].clear()
    old, fresh = records.filter("is_outdated"), records.filter(~c("is_stored"))
    shared_times = (
        old.select("source_file", "started_at")
        .unique()
        .join(fresh, on=["source_file", "started_at"], how="semi")
        .group_by("source_file")
        .len("shared_times")
    )
    # A rotated log can begin in the second in which the one before it ended, so one shared time shows nothing.
    is_same_export = (c("shared_times") > 1) | (c("shared_times") == pl.len().over("source_file"))
    is_mostly_there = c("is_missing").mean().over("source_file") <= 0.5
    missing = (
        old.join(shared_times, on="source_file", how="left", maintain_order="left")
        .with_columns(is_last=c("source_line") == c("source_line").max().over("source_file"))
        .filter(c("is_missing") & (is_same_export.fill_null(False) | is_mostly_there))
    )
    name = pl.when(~IS_ANONYMOUS).then("logged_id").alias("name")
    line = pl.when(IS_ANONYMOUS & c("started_at").is_null()).then("source_line").alias("line")
    keys = ["source_file", "started_at", "name", "line"]
    missing, unmatched = (
        side.with_columns(name, line).with_columns(repeat=pl.int_range(pl.len()).over(keys))
        for side in (missing, fresh.filter("is_unmatched"))
    )
    in_its_stead = missing.join(unmatched, on=[*keys, "repeat"], how="semi", nulls_equal=True)
    # A last line may have been cut in any cell, its time or id too.
    is_only_loss = c("is_last") & (pl.len().over("source_file") == 1)
    completed = missing.filter(is_only_loss).join(unmatched, on=PLACE, suffix="_now")
    is_cut = IS_ANONYMOUS | c("logged_id_now").str.starts_with(c("logged_id"))
    return pl.concat([in_its_stead["order"], completed.filter(is_cut)["order"], _renumbered(missing, unmatched)])


def _renumbered(missing: pl.DataFrame, unmatched: pl.DataFrame) -> pl.Series:
    """The `order` of the rows that an export now has with an id, without one, or under another row number."""
    said = ["source_file", *_SAID_BY_A_ROW]
    has_times_of_day = (c("started_at") % DAY != 0).any().over("source_file")  # a bare date says too little
    missing = missing.filter(IS_ANONYMOUS | (c("own_second").is_not_null() & has_times_of_day)).drop_nulls("started_at")
    missing, unmatched = (side.with_columns(repeat=pl.int_range(pl.len()).over(said)) for side in (missing, unmatched))
    return missing.join(unmatched, on=[*said, "repeat"], how="semi", nulls_equal=True)["order"]


def _fullest_first(records: pl.DataFrame) -> pl.DataFrame:
    """Of equally full records the later read comes first, and of identical ones that in the call's present log."""
    # A stored copy cannot become a call here, as it has no template or verdict of its own.
    can_count = ~c("is_stored") | c("content").eq_missing(c("counted_content"))
    is_at_home = c("source_file").eq_missing(c("counted_in"))
    return records.sort([can_count, *fullness("call"), "first_read", is_at_home], descending=True, maintain_order=True)
