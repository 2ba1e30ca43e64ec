"""One run: read what is new, judge it, and commit it all or not at all."""

import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import msgspec
from xxhash import xxh3_64_hexdigest

from analyzer import __version__
from analyzer.config import Config
from analyzer.ingest.sources import Bookmark, Source, find_sources, without_login
from analyzer.jobs.alerting import deliver_alerts, queue_alerts
from analyzer.jobs.budgets import check_budgets, note_feeds
from analyzer.jobs.outcome import Outcome, Progress
from analyzer.store.connection import Connection
from analyzer.store.database import Location, Writer, writing
from analyzer.workers import collector_paused, local_workers

PARALLEL_BYTES = 64 << 20  # below this, starting workers takes longer than they save


def run(
    paths: Sequence[str | Path],
    db: Location,
    config: Config,
    cluster: str | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> Outcome:
    started_at = time.time()
    judged_by = [config.prices, config.aliases, config.rules, __version__, version("genai-prices")]
    settings_hash = xxh3_64_hexdigest(msgspec.json.encode(judged_by))
    with collector_paused(), writing(db) as writer:
        sources = find_sources(paths, writer.scratch)
        bookmarks, stored_hash = ({}, None) if writer.is_new else _already_read(writer)
        unread = [source for source in sources if _has_changed(source, bookmarks.get(source.name))]
        outcome = Outcome(files_read=len(unread), files_skipped=len(sources) - len(unread))
        has_new_settings, update = stored_hash not in (None, settings_hash), None
        if unread or has_new_settings or writer.is_new:
            is_large = has_new_settings or sum(source.likely_bytes for source in unread) >= PARALLEL_BYTES
            with local_workers(is_large) as workers:
                # Imported while the workers start, and never by a run that finds nothing new.
                from analyzer.jobs.steps.reading_logs import Order
                from analyzer.jobs.steps.update import work_out

                order = Order(unread, bookmarks, has_new_settings, config, writer, cluster, progress)
                update = work_out(order, workers, outcome)
        with writer.committing() as store:
            run_id = store.value("select coalesce(max(run_id), 0) + 1 from internal.runs")
            logs_with_calls = update.commit(store, run_id) if update else []
            _record(store, run_id, started_at, paths, outcome)
            store.rows("update internal.state set settings_hash = $hash", hash=settings_hash)
            checks = check_budgets(store, config.budget, note_feeds(store, paths, logs_with_calls))
            queue_alerts(store, config.alerts, checks, run_id)
        outcome.broken_budgets = [check for check in checks if check.is_broken and check.is_budget]
        outcome.warnings[:0] = deliver_alerts(writer, config.alerts)
        return outcome


def _already_read(writer: Writer) -> tuple[dict[str, Bookmark], str | None]:
    """How far each file was read, and a hash of the prices and rules that its calls were judged by."""
    writer.prepare()
    with writer.reading() as stored:
        bookmarks = {name: Bookmark(*rest) for name, *rest in stored.rows("select * from internal.bookmarks")}
        return bookmarks, stored.value("select settings_hash from internal.state")


def _has_changed(source: Source, bookmark: Bookmark | None) -> bool:
    return not bookmark or (bookmark.size, bookmark.modified_ns) != (source.size, source.modified_ns)


def _record(store: Connection, run_id: int, started_at: float, paths: Sequence[str | Path], outcome: Outcome) -> None:
    counts = (outcome.files_read, outcome.files_skipped, outcome.new_requests, outcome.duplicates, outcome.rejects)
    store.rows(
        f"insert into internal.runs values ($run, $at, $seconds, $paths, {', '.join(map(str, counts))}, $version)",
        run=run_id,
        at=started_at,
        seconds=time.time() - started_at,
        paths=[without_login(str(path)) for path in paths[:100]],
        version=__version__,
    )
