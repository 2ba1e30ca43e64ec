"""The deletions of a prune. They run in a copy of the database, from which a new file is then built."""

from typing import NamedTuple

import polars as pl

from cachewhy.store.connection import Connection, literal, query

_CALL_TABLES = ("calls", "displaced")
# A call without a time is as old as the run that read its log.
_READ_AT = """(select started_at from internal.runs join (select source_file as log, run_id from internal.logs)
    using (run_id) where log = source_file)"""


class Doomed(NamedTuple):
    """What a prune applies to, as SQL conditions."""

    logs: str
    calls: str
    buckets: str


def doomed(names: set[str], before: float | None) -> Doomed:
    """`names` are logs, archives or folders. None of them means all."""
    tests = [f"source_file = {literal(name)}" for name in names]
    tests += [f"starts_with(source_file, {literal(name + mark)})" for name in names for mark in "/\\!"]
    logs = f"({' or '.join(tests) or 'true'})"
    if before is None:
        return Doomed(logs, logs, logs)
    return Doomed(
        logs,
        f"({logs} and coalesce(started_at, {_READ_AT}) < {before!r}::double)",
        f"({logs} and ended_at <= {before!r}::double)",
    )


def has_logs(stored: Connection, what: Doomed) -> bool:
    return bool(stored.value(f"select count(*) from internal.logs where {what.logs}"))


def drop_text(store: Connection, what: Doomed) -> int:
    changes = "has_text = false, was = null, now = null"
    counts: list[int] = [
        store.value(f"update internal.{table} set {changes} where has_text and {what.calls}") for table in _CALL_TABLES
    ]
    store.rows(query("tidy"))
    return counts[0]


def drop_quotes(store: Connection, what: Doomed, pattern: str, stand_in: str) -> None:
    """In what is said about the logs."""
    for change in (
        "rejects set reason = regexp_replace(reason, $pattern, $stand_in)",
        "logs set notes = [regexp_replace(note, $pattern, $stand_in) for note in notes]",
    ):
        store.rows(f"update internal.{change} where {what.logs}", pattern=pattern, stand_in=stand_in)


def paths_without_excerpt(store: Connection) -> list[str]:
    each = (f"select path from internal.{table} where was is null" for table in _with_paths(store))
    return [path for (path,) in store.rows(" union ".join(each)) if path]


def shorten_paths(store: Connection, shorter: dict[str, str]) -> None:
    """An offset is into the string at the whole path, so it goes too."""
    cuts = pl.DataFrame({"whole": list(shorter), "cut": list(shorter.values())})
    for table, has_offset in _with_paths(store).items() if shorter else ():
        changes = "path = cut" + ", char_offset = null" * has_offset
        store.rows(f"update internal.{table} set {changes} from cuts where path = whole and was is null", cuts=cuts)


def _with_paths(store: Connection) -> dict[str, bool]:
    """The tables that hold divergences, and whether each has their offset."""
    return dict(
        store.rows(
            """select table_name, bool_or(column_name = 'char_offset') from duckdb_columns()
            where database_name = current_database() and schema_name = 'internal'
            group by table_name having count(*) filter (column_name in ('path', 'was')) = 2"""
        )
    )


def drop_calls(store: Connection, what: Doomed) -> tuple[int, int]:
    """Returns the number of calls, and of usage rows."""
    # The count of a log's records falls with them, or they would show as duplicates.
    store.rows(
        f"""update internal.logs set records = records - dropped from (
            select source_file as pruned_log, count(*) as dropped from (
                select source_file from internal.calls where {what.calls}
                union all select source_file from internal.displaced where {what.calls}
                union all select source_file from internal.buckets where {what.buckets}
            ) group by all
        ) where source_file = pruned_log"""
    )
    counts = [store.value(f"delete from internal.{table} where {what.calls}") for table in _CALL_TABLES]
    buckets = store.value(f"delete from internal.buckets where {what.buckets}")
    store.rows(query("orphans"))
    store.rows(query("unused_templates"))
    return counts[0], buckets


def forget_logs(store: Connection, what: Doomed) -> None:
    store.rows(
        f"""delete from internal.logs where {what.logs};
        delete from internal.rejects where {what.logs};
        delete from internal.spans where {what.logs};
        delete from internal.bookmarks where name not in (select stored_in from internal.logs)"""
    )


def keep_out_before(store: Connection, at: float, text_only: bool) -> None:
    bound = "text_pruned_before" if text_only else "pruned_before"
    store.rows(f"update internal.state set {bound} = greatest({bound}, $at)", at=at)


def named_templates(store: Connection, free_form: str) -> list[tuple[str, str, list[bytes | None]]]:
    """The id and name of each discovered template, with its first and last prompt that keep their text."""
    return store.rows(
        """select template_id, name, [arg_min(blocks, call_no), arg_max(blocks, call_no)]
        from internal.templates left join (from internal.calls where has_text) using (template_id)
        where basis = 'discovered' and name != $free_form group by template_id, name""",
        free_form=free_form,
    )


def drop_names(store: Connection, template_ids: list[str]) -> None:
    store.rows("update internal.templates set name = null where template_id in (select unnest($ids))", ids=template_ids)


def prompts_with_text(store: Connection) -> pl.Series:
    each = (f"select blocks from internal.{table} where has_text" for table in _CALL_TABLES)
    return store.frame(" union all ".join(each))["blocks"]


def blocks_by_page(store: Connection) -> list[tuple[int, list[int]]]:
    return store.rows("select page_id, list(block_id) from internal.blocks group by page_id")


def take_pages(store: Connection, page_ids: list[int]) -> list[tuple[int, bytes]]:
    """Removes the pages that it returns."""
    among = f"page_id in ({', '.join(map(str, page_ids))})"
    store.rows(f"delete from internal.blocks where {among}")
    return store.rows(f"delete from internal.pages where {among} returning page_id, data")
