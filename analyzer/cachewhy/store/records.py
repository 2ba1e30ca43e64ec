"""The stored records of calls: each call's own, and the copies that other logs hold. See analysis/holdings.py."""

from collections.abc import Iterable, Mapping

import polars as pl

from cachewhy.calls import STRAY_TIME
from cachewhy.frames import with_categories
from cachewhy.store.connection import Connection, query

_RECORDS = """(select request_id, started_at, source_file, source_line from internal.calls
    union all select request_id, started_at, source_file, source_line from internal.displaced)"""


def related_records(stored: Connection, fresh: pl.DataFrame, other_ids: pl.Series) -> pl.DataFrame:
    """With the columns of `fresh`, and `call_no` and `is_counted`."""
    found = stored.frame(
        query("related_records").replace("{columns}", ", ".join(fresh.columns)),
        fresh=fresh.select("request_id", "started_at"),
        others=other_ids.to_frame("request_id"),
    )
    return with_categories(found)


def outdated_records(stored: Connection, reread: pl.DataFrame, part: int, parts: int) -> pl.DataFrame:
    """One part of the ids and times that are stored from the lines of these logs after `resumed_after`."""
    outdated = f"select request_id, started_at from {_RECORDS} join reread using (source_file)"
    in_part = f"hash(request_id) % {parts:d} = {part:d}"
    return stored.frame(f"{outdated} where source_line > resumed_after and {in_part}", reread=reread)


def call_count(stored: Connection) -> int:
    return int(stored.value("select count(*) from internal.calls"))


def related_spans(stored: Connection, fresh: pl.DataFrame) -> pl.DataFrame:
    return stored.frame(query("related_spans"), fresh=fresh)


def read_before(stored: Connection, resumed_after: Mapping[str, int]) -> list[tuple[str, int, int]]:
    """Those of these logs that were read before, each with its last run and the records stored from its later lines."""
    columns = {"source_file": list(resumed_after), "resumed_after": list(resumed_after.values())}
    fresh = pl.DataFrame(columns, {"source_file": pl.String, "resumed_after": pl.Int64})
    runs = stored.rows("select source_file, run_id from internal.logs semi join fresh using (source_file)", fresh=fresh)
    outdated = f"""select source_file, count(*) from {_RECORDS} join fresh using (source_file)
        where source_line > resumed_after group by all"""
    counts = dict(stored.rows(outdated, fresh=fresh)) if runs else {}
    return [(name, run_id, counts.get(name, 0)) for name, run_id in runs]


def pruned_before(stored: Connection) -> tuple[float, float]:
    """The times before which calls, and their text, were pruned."""
    ((calls, text),) = stored.rows("select pruned_before, text_pruned_before from internal.state")
    return calls or 0, text or 0


def busy_hours(stored: Connection) -> list[tuple[float, float, int]]:
    """The first and last time, and the number of calls, in each hour of the clock that has any."""
    return stored.rows(
        """select min(started_at), max(started_at), count(*) from internal.calls
        where started_at is not null group by floor(started_at / 3600)"""
    )


def flag_stray_times(store: Connection, first_at: float, last_at: float) -> None:
    store.rows(
        f"""update internal.calls set flags = xor(flags, {STRAY_TIME})
        where (flags & {STRAY_TIME} != 0) = (started_at between $first and $last)""",
        first=first_at,
        last=last_at,
    )


def move_calls(store: Connection, moved: pl.DataFrame) -> None:
    if len(moved):
        store.rows(
            """update internal.calls set source_file = moved.source_file, source_line = moved.source_line
            from moved where calls.call_no = moved.call_no""",
            moved=moved,
        )


def drop_copies(store: Connection, request_ids: pl.DataFrame) -> None:
    store.rows("delete from internal.displaced where request_id in (from revised)", revised=request_ids)


def add_copies(store: Connection, copies: pl.DataFrame) -> None:
    store.insert("displaced", copies)


def add_spans(store: Connection, spans: pl.DataFrame) -> None:
    if len(spans):
        store.rows("insert into internal.spans from fresh except from internal.spans", fresh=spans)


def list_former_logs(store: Connection, pattern: str) -> None:
    """Give each former name that holds records a row among the logs, and none to the others."""
    store.rows("delete from internal.logs where regexp_matches(source_file, $pattern)", pattern=pattern)
    store.rows(
        r"""insert into internal.logs (
            source_file, stored_in, format, records, failed_calls, replayed_responses, notes, run_id
        )
        select source_file, source_file, any_value(format), count(*), 0, 0, [],
            regexp_extract(source_file, '(\d+)\)$', 1)
        from (
            select source_file, format from internal.calls union all select source_file, format from internal.displaced
        )
        group by source_file having regexp_matches(source_file, $pattern)""",
        pattern=pattern,
    )


def copies_outside(store: Connection, of_source: str, columns: Iterable[str]) -> pl.DataFrame:
    """The copies in other logs of the calls whose own record meets the condition `of_source`."""
    return store.frame(
        f"""select {", ".join(columns)} from internal.displaced
        where not {of_source} and request_id in (select request_id from internal.calls where {of_source})
        order by rowid"""
    )


def promote_copies(store: Connection, heirs: pl.DataFrame) -> None:
    """Each takes the place of its call's record. The call's template and verdict stay until it is judged again."""
    if len(heirs):
        changes = ", ".join(f"{name} = heirs.{name}" for name in heirs.columns if name != "request_id")
        store.rows(
            f"""update internal.calls set {changes}, was = null, now = null
            from heirs where calls.request_id = heirs.request_id""",
            heirs=heirs,
        )
        store.rows(
            "delete from internal.displaced where (request_id, source_file) in (from heirs)",
            heirs=heirs.select("request_id", "source_file"),
        )
