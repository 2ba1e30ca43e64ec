"""Reads a run's unread files and works out what they change, ready to be committed."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import polars as pl

from analyzer.config import Config
from analyzer.errors import ConfigError, InputError
from analyzer.ingest.formats import EXPECTED
from analyzer.ingest.formats.table import FIELDS
from analyzer.ingest.logs import EMPTY
from analyzer.ingest.reading import Intake, read_sources
from analyzer.ingest.sources import Bookmark, Source
from analyzer.jobs import committing
from analyzer.jobs.bookkeeping import store_logs
from analyzer.jobs.concluding import update_findings
from analyzer.jobs.outcome import Outcome, Progress
from analyzer.jobs.revision import NEVER, Revision, revise
from analyzer.prompts.spool import Spool
from analyzer.providers import prices
from analyzer.store import history
from analyzer.store.connection import Connection
from analyzer.store.database import Writer
from analyzer.workers import Workers

_MOST_PROBLEMS = 10


@dataclass
class Update:
    sources: list[Source]
    has_new_settings: bool
    config: Config
    writer: Writer
    outcome: Outcome
    progress: Progress

    def read(self, bookmarks: dict[str, Bookmark], workers: Workers) -> None:
        if unknown := self.config.fields.keys() - FIELDS.keys():
            raise ConfigError(f"There is no field called {min(unknown)!r}. Choose from: {', '.join(FIELDS)}.")
        self._spool, self._done = Spool(self.writer.scratch / "pages"), 0
        self._total = sum(source.size for source in self.sources)
        with ThreadPoolExecutor(1) as meanwhile:
            preparing = meanwhile.submit(self._prepare)
            self._intake = read_sources(self.sources, bookmarks, self.config, workers, self._spool, self._advance)
            self._state = preparing.result()
        self.outcome.usage_rows = len(self._intake.buckets)
        _note_repeats(self._intake.calls, self.outcome)
        _note_problems(self._intake, self.sources, self.outcome)
        if not _is_usable(self._intake, self.outcome, self.writer):
            problems = self.outcome.errors + self.outcome.warnings
            raise InputError("\n".join(problems[:_MOST_PROBLEMS]) or f"No log files were found. {EXPECTED}")

    def analyse(self, workers: Workers) -> None:
        self.progress("Analysing", self._total, self._total)
        self._revision: Revision | None = None
        if self._intake.calls.is_empty() and not self.has_new_settings:
            return
        redo_from = 0 if self.has_new_settings else NEVER
        revision = revise(self._intake, self._state, redo_from, self.writer, self._spool, self.config, workers)
        self._revision = revision
        self.outcome.new_requests, self.outcome.duplicates = revision.new_calls, revision.duplicates
        if revision.too_old:
            self.outcome.warnings.append(f"{revision.too_old:,} calls from a pruned period were left out.")

    def store(self, store: Connection) -> list[str]:
        """Returns the logs that brought something new."""
        self.progress("Storing", self._total, self._total)
        fresh = [name for name, tally in self._intake.tallies.items() if tally.buckets]
        if (revision := self._revision) and len(revision.calls):
            committing.store_revision(store, revision, self.config)
            committing.store_text(store, self._spool, revision.new_blocks)
            new = revision.calls.select("template_id", "source_file", "is_new").filter("is_new")
            update_findings(store, self.config, set(new["template_id"].unique()))
            fresh += new["source_file"].unique().to_list()
        committing.store_buckets(store, self._intake, self._state.run_id, self.config, self.has_new_settings)
        if self.sources:
            store_logs(store, self._intake, self.sources, self._state.run_id)
        return fresh

    def _prepare(self) -> history.State:
        if self.writer.is_new:
            self.writer.prepare()
        prices.load()
        with self.writer.reading() as stored:
            return history.state(stored)

    def _advance(self, stored_bytes: int) -> None:
        self._done += stored_bytes
        self.progress("Reading", min(self._done, self._total), self._total)


def _note_repeats(calls: pl.DataFrame, outcome: Outcome) -> None:
    is_anonymous = pl.col("request_id").str.starts_with("record_") & pl.col("started_at").is_null()
    ids = calls.select(pl.col("request_id").filter(is_anonymous)).to_series()
    if repeats := len(ids) - ids.n_unique():
        outcome.warnings.append(
            f"{repeats:,} records repeat another exactly, and have no id and no time, so they count as duplicates. "
            "If they are separate calls, log the response id or a timestamp."
        )


def _note_problems(intake: Intake, read: list[Source], outcome: Outcome) -> None:
    outcome.rejects = sum(len(tally.rejects) for tally in intake.tallies.values())
    used = {
        t.source
        for t in intake.tallies.values()
        if t.calls + t.buckets + t.failed_calls or intake.resumed_after[t.name]
    }
    named = {source.name for source in read if source.was_named and source.size}
    for tally in intake.tallies.values():
        if tally.problem:
            problem = f"{tally.name}: {tally.problem.rstrip('.')}."
        elif tally.rejects:
            (line, reason), count = tally.rejects[0], len(tally.rejects)
            more = f" {count - 1:,} more records were rejected." if count > 1 else ""
            problem = f"{tally.name}, line {line}: {reason}.{more}"
        else:
            continue
        (outcome.errors if tally.source in named - used else outcome.warnings).append(problem)


def _is_usable(intake: Intake, outcome: Outcome, writer: Writer) -> bool:
    tallies = intake.tallies.values()
    if any(tally.calls + tally.buckets + tally.failed_calls for tally in tallies) or outcome.files_skipped:
        return True
    if tallies and not outcome.rejects and writer.is_new:
        formats = ", ".join(sorted({tally.format or "" for tally in tallies}))
        outcome.errors.append(f"The files were recognised ({formats}), but hold no model calls with usage. {EXPECTED}")
    # An empty folder, a rotated file or a line still being written is no error for a database that is being kept up.
    return not writer.is_new and not outcome.errors and all(tally.format or tally.problem == EMPTY for tally in tallies)
