"""One run: read what is new, judge it, and commit it all or not at all."""

import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from xxhash import xxh3_64_hexdigest

from analyzer import __version__
from analyzer.config import Config
from analyzer.errors import ConfigError, InputError
from analyzer.ingest.formats import EXPECTED
from analyzer.ingest.formats.table import FIELDS
from analyzer.ingest.planning import is_unread
from analyzer.ingest.reading import Intake, read_sources
from analyzer.ingest.sources import Bookmark, Source, find_sources, without_login
from analyzer.jobs import committing
from analyzer.jobs.alerting import deliver_alerts, queue_alerts
from analyzer.jobs.budgets import Check, check_budgets, note_feeds
from analyzer.jobs.concluding import update_findings
from analyzer.jobs.revision import NEVER, revise
from analyzer.prompts.spool import Spool
from analyzer.providers import prices
from analyzer.store import history
from analyzer.store.connection import Connection
from analyzer.store.database import Location, Writer, writing
from analyzer.workers import cluster_workers, local_workers

PARALLEL_BYTES = 24 << 20  # below this, starting workers takes longer than they save

Progress = Callable[[str, int, int], None]  # the stage, and the bytes done and in all


@dataclass
class Outcome:
    files_read: int = 0
    files_skipped: int = 0
    new_requests: int = 0
    duplicates: int = 0
    rejects: int = 0
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # named files with nothing usable; the rest was stored
    broken_budgets: list[Check] = field(default_factory=list)


def run(
    paths: Sequence[str | Path],
    db: Location,
    config: Config,
    cluster: str | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> Outcome:
    started_at = time.time()
    if unknown := config.fields.keys() - FIELDS.keys():
        raise ConfigError(f"There is no field called {min(unknown)!r}. Choose from: {', '.join(FIELDS)}.")
    with tempfile.TemporaryDirectory(prefix="cachewhy-") as scratch, ExitStack() as stack:
        sources = find_sources(paths, Path(scratch))
        writer = stack.enter_context(writing(db))
        bookmarks = {} if writer.is_new else _bookmarks(writer)
        unread = [source for source in sources if is_unread(source, bookmarks.get(source.name))]
        total = sum(source.size for source in unread)
        workers = stack.enter_context(local_workers(sum(source.likely_bytes for source in unread) >= PARALLEL_BYTES))
        readers = stack.enter_context(cluster_workers(cluster)) if cluster else workers
        spool, done = Spool(Path(scratch) / "pages"), 0

        def advance(stored_bytes: int) -> None:
            nonlocal done
            done += stored_bytes
            progress("Reading", min(done, total), total)

        with ThreadPoolExecutor(1) as meanwhile:
            preparing = meanwhile.submit(_prepare, writer, bool(unread))
            intake = read_sources(unread, bookmarks, config, readers, spool, advance)
            state = preparing.result()
        outcome = _outcome(intake, unread, len(sources) - len(unread))
        if not _is_usable(intake, outcome, writer):
            raise InputError("\n".join(outcome.errors + outcome.warnings) or f"No log files were found. {EXPECTED}")
        progress("Analysing", total, total)
        settings_hash = xxh3_64_hexdigest(msgspec.json.encode([config.prices, config.aliases, config.rules]))
        has_new_settings = state.settings_hash not in (None, settings_hash)
        revision = None
        if len(intake.calls) or has_new_settings:
            revision = revise(intake, state, 0 if has_new_settings else NEVER, writer, spool, config, workers)
            outcome.new_requests, outcome.duplicates = revision.new_calls, revision.duplicates
            if revision.too_old:
                outcome.warnings.append(f"{revision.too_old:,} calls from a pruned period were left out.")
        progress("Storing", total, total)
        with writer.committing() as store:
            if revision and len(revision.calls):
                committing.store_revision(store, revision, config)
                committing.store_text(store, spool, revision.new_blocks)
                update_findings(store, config, set(revision.calls.filter("is_new")["template_id"].unique()))
            committing.store_buckets(store, intake, state.run_id, config, has_new_settings)
            if unread:
                committing.store_logs(store, intake, unread, state.run_id)
            _record(store, state.run_id, started_at, paths, outcome, settings_hash)
            feeds = note_feeds(
                store, paths, [name for name, tally in intake.tallies.items() if tally.calls + tally.buckets]
            )
            checks = check_budgets(store, config.budget, feeds)
            queue_alerts(store, config.alerts, checks, state.run_id)
        outcome.broken_budgets = [check for check in checks if check.is_broken and check.is_budget]
        outcome.warnings += deliver_alerts(writer, config.alerts)
        return outcome


def _bookmarks(writer: Writer) -> dict[str, Bookmark]:
    writer.prepare()
    with writer.reading() as stored:
        return {name: Bookmark(*rest) for name, *rest in stored.rows("select * from internal.bookmarks")}


def _prepare(writer: Writer, needs_prices: bool) -> history.State:
    if writer.is_new:
        writer.prepare()
    if needs_prices:
        prices.load()
    with writer.reading() as stored:
        return history.state(stored)


def _outcome(intake: Intake, read: list[Source], skipped: int) -> Outcome:
    outcome = Outcome(len(read), skipped, rejects=sum(len(tally.rejects) for tally in intake.tallies.values()))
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
            more = f" {count - 1:,} more records were rejected; see the `rejects` view." if count > 1 else ""
            problem = f"{tally.name}, line {line}: {reason}.{more}"
        else:
            continue
        (outcome.errors if tally.source in named - used else outcome.warnings).append(problem)
    return outcome


def _is_usable(intake: Intake, outcome: Outcome, writer: Writer) -> bool:
    tallies = intake.tallies.values()
    if any(tally.calls + tally.buckets + tally.failed_calls for tally in tallies) or outcome.files_skipped:
        return True
    if tallies and not outcome.rejects and writer.is_new:
        formats = ", ".join(sorted({tally.format or "" for tally in tallies}))
        outcome.errors.append(f"The files were recognised ({formats}), but hold no model calls with usage. {EXPECTED}")
    # An empty folder, a rotated file or a line still being written is no error for a database that is being kept up.
    return (
        not writer.is_new
        and not outcome.errors
        and all(tally.format or tally.problem == "it is empty" for tally in tallies)
    )


def _record(
    store: Connection, run_id: int, started_at: float, paths: Sequence[str | Path], outcome: Outcome, settings_hash: str
) -> None:
    counts = (outcome.files_read, outcome.files_skipped, outcome.new_requests, outcome.duplicates, outcome.rejects)
    store.rows(
        f"insert into internal.runs values ($run, $at, $seconds, $paths, {', '.join(map(str, counts))}, $version)",
        run=run_id,
        at=started_at,
        seconds=time.time() - started_at,
        paths=[without_login(str(path)) for path in paths[:100]],
        version=__version__,
    )
    store.rows("update internal.state set settings_hash = $hash", hash=settings_hash)
