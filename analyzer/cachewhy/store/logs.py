"""What became of each log that was read: its counts, notes and rejects, and where the next run should go on."""

import polars as pl

from cachewhy.store.connection import Connection


def replace_logs(store: Connection, logs: pl.DataFrame, rejects: pl.DataFrame, run_id: int) -> None:
    """A log that was resumed keeps the counts and rejects of the lines up to `resumed_after`."""
    store.rows(
        """delete from internal.rejects using fresh
        where rejects.source_file = fresh.source_file and source_line > resumed_after""",
        fresh=logs,
    )
    counts = ("records", "failed_calls", "replayed_responses", "unlisted_rejects")
    sums = ", ".join(f"fresh.{name} + coalesce(old.{name}, 0) as {name}" for name in counts)
    store.rows(
        f"""insert into internal.logs by name
        select fresh.source_file, fresh.stored_in, fresh.format, fresh.notes, $run as run_id, {sums}
        from fresh left join internal.logs as old on old.source_file = fresh.source_file and resumed_after > 0""",
        fresh=logs,
        run=run_id,
    )
    store.rows(
        "delete from internal.logs where run_id < $run and source_file in (select source_file from fresh)",
        fresh=logs,
        run=run_id,
    )
    store.insert("rejects", rejects)


def replace_bookmarks(store: Connection, names: list[str], bookmarks: pl.DataFrame) -> None:
    read = pl.DataFrame({"name": names}, {"name": pl.String})
    store.rows("delete from internal.bookmarks where name in (from fresh)", fresh=read)
    store.insert("bookmarks", bookmarks)
