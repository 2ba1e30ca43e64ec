"""Records what became of each log that a run read, and where the next run should go on."""

import json

import polars as pl

from cachewhy.ingest.intake import Intake
from cachewhy.ingest.sources import Bookmark, Source, seam
from cachewhy.store.connection import Connection


def store_logs(store: Connection, intake: Intake, sources: list[Source], run_id: int) -> None:
    tallies = list(intake.tallies.values())
    logs = pl.DataFrame(
        {
            "source_file": [tally.name for tally in tallies],
            "stored_in": [tally.source for tally in tallies],
            "format": [tally.format for tally in tallies],
            "records": [tally.calls + tally.buckets for tally in tallies],
            "failed_calls": [tally.failed_calls for tally in tallies],
            "replayed_responses": [tally.replayed_responses for tally in tallies],
            "resumed_after": [intake.resumed_after[tally.name] for tally in tallies],
            "notes": [json.dumps(sorted(tally.notes)) for tally in tallies],  # far quicker to build than lists
        },
        schema_overrides=dict.fromkeys(("source_file", "format", "notes"), pl.String),
    ).with_columns(pl.col("notes").str.json_decode(pl.List(pl.String)))
    store.rows(
        """delete from internal.rejects using fresh
        where rejects.source_file = fresh.source_file and source_line > resumed_after""",
        fresh=logs,
    )
    store.rows(
        """insert into internal.logs
        select fresh.source_file, fresh.stored_in, fresh.format, fresh.records + coalesce(old.records, 0),
            fresh.failed_calls + coalesce(old.failed_calls, 0),
            fresh.replayed_responses + coalesce(old.replayed_responses, 0), fresh.notes, $run
        from fresh left join internal.logs as old on old.source_file = fresh.source_file and resumed_after > 0""",
        fresh=logs,
        run=run_id,
    )
    store.rows(
        "delete from internal.logs where run_id < $run and source_file in (select source_file from fresh)",
        fresh=logs,
        run=run_id,
    )
    rejects = [(tally.name, *reject) for tally in tallies for reject in tally.rejects]
    store.insert("rejects", pl.DataFrame(rejects, ["source_file", "source_line", "reason"], orient="row"))
    _store_bookmarks(store, intake, sources)


def _store_bookmarks(store: Connection, intake: Intake, sources: list[Source]) -> None:
    """A file with a problem gets none, so that it is tried again, and reported again, until it is mended."""
    troubled = {tally.source for tally in intake.tallies.values() if tally.problem}
    bookmarks = []
    for source in sources:
        tally = intake.tallies.get(source.name)
        offset = tally.resume_offset if tally else None
        if source.name not in troubled:
            resume = (offset, tally.lines, seam(source, offset)) if tally and offset is not None else (None, None, None)
            bookmarks.append((source.name, *Bookmark(source.size, source.modified_ns, *resume)))
    names = pl.DataFrame({"name": [source.name for source in sources]}, {"name": pl.String})
    store.rows("delete from internal.bookmarks where name in (from fresh)", fresh=names)
    store.insert(
        "bookmarks", pl.DataFrame(bookmarks, ["name", *Bookmark._fields], orient="row", infer_schema_length=None)
    )
