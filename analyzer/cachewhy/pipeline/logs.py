"""Records what became of each log that a run read, and where the next run should go on."""

import json
from collections.abc import Callable

import polars as pl

from cachewhy.ingest.intake import Intake
from cachewhy.ingest.sources import Bookmark, Source
from cachewhy.pipeline.read import RunPlan
from cachewhy.store.connection import Connection
from cachewhy.store.logs import replace_bookmarks, replace_logs
from cachewhy.words import without_quotes


def store_logs(store: Connection, intake: Intake, plan: RunPlan, run_id: int) -> None:
    kept: Callable[[str], str] = str if plan.config.store_text else without_quotes
    tallies = list(intake.tallies.values())
    logs = pl.DataFrame(
        {
            "source_file": [tally.name for tally in tallies],
            "stored_in": [tally.source for tally in tallies],
            "format": [tally.format for tally in tallies],
            "records": [tally.calls + tally.buckets for tally in tallies],
            "failed_calls": [tally.failed_calls for tally in tallies],
            "replayed_responses": [tally.replayed_responses for tally in tallies],
            "unlisted_rejects": [tally.unlisted_rejects for tally in tallies],
            "resumed_after": [intake.resumed_after[tally.name] for tally in tallies],
            # As JSON, which is far quicker to build than lists.
            "notes": [json.dumps(sorted(set(map(kept, tally.notes)))) for tally in tallies],
        },
        schema_overrides=dict.fromkeys(("source_file", "format", "notes"), pl.String),
    ).with_columns(pl.col("notes").str.json_decode(pl.List(pl.String)))
    rejects = [(tally.name, line, kept(reason)) for tally in tallies for line, reason in tally.rejects]
    replace_logs(store, logs, pl.DataFrame(rejects, ["source_file", "source_line", "reason"], orient="row"), run_id)
    sources = plan.backlog.unread
    replace_bookmarks(store, [source.name for source in sources], _bookmarks(intake, sources))


def _bookmarks(intake: Intake, sources: list[Source]) -> pl.DataFrame:
    """A file with a problem gets none, so that it is tried again, and reported again, until it is mended."""
    troubled = {tally.source for tally in intake.tallies.values() if tally.problem}
    bookmarks = []
    for source in sources:
        tally, seam = intake.tallies.get(source.name), intake.seams.get(source.name)
        if source.name not in troubled:
            resume = (tally.resume_offset, tally.lines, seam) if tally and seam else (None, None, None)
            bookmarks.append((source.name, *Bookmark(source.size, source.modified_ns, *resume)))
    return pl.DataFrame(bookmarks, ["name", *Bookmark._fields], orient="row", infer_schema_length=None)
