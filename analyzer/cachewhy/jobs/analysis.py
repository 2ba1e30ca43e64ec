"""One run: read what is new, judge it, and commit it all or not at all."""

import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import msgspec
from xxhash import xxh3_64_hexdigest

from cachewhy import __version__
from cachewhy.config import Config
from cachewhy.ingest.sources import Source, find_sources, without_login
from cachewhy.jobs.alerts import deliver_alerts, queue_alerts
from cachewhy.jobs.budgets import check_budgets, note_feeds
from cachewhy.pipeline.backlog import Backlog, backlog_of, note_mapping
from cachewhy.pipeline.outcome import Outcome, Progress
from cachewhy.store.connection import Connection
from cachewhy.store.database import Location, Writer, writing
from cachewhy.workers import collector_paused, local_workers

PARALLEL_BYTES = 20 << 20  # below this, starting workers takes longer than they save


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
        backlog, stored_hash = _left_to_do(writer, sources, config)
        unread, has_new_settings, update = backlog.unread, stored_hash not in (None, settings_hash), None
        outcome = Outcome(len(unread), len(sources) - len(unread), warnings=backlog.warnings())
        if unread or has_new_settings or writer.is_new:
            is_large = has_new_settings or sum(source.likely_bytes for source in unread) >= PARALLEL_BYTES
            with local_workers(is_large) as workers:
                # Imported while the workers start, and never by a run that finds nothing new.
                from cachewhy.pipeline.read import RunPlan
                from cachewhy.pipeline.update import work_out

                plan = RunPlan(backlog, has_new_settings, config, writer, cluster, progress)
                update = work_out(plan, workers, outcome)
        with writer.committing() as store:
            run_id = store.value("select coalesce(max(run_id), 0) + 1 from internal.runs")
            logs_with_calls = update.commit(store, run_id) if update else []
            note_mapping(store, backlog, config)
            _record(store, run_id, started_at, paths, outcome)
            store.rows("update internal.state set settings_hash = $hash", hash=settings_hash)
            checks = check_budgets(store, config.budget, note_feeds(store, paths, logs_with_calls))
            queue_alerts(store, config.alerts, checks, run_id)
        outcome.broken_budgets = [check for check in checks if check.is_broken and check.is_budget]
        outcome.warnings[:0] = deliver_alerts(writer, config.alerts)
        return outcome


def _left_to_do(writer: Writer, sources: list[Source], config: Config) -> tuple[Backlog, str | None]:
    """With a hash of the prices and rules that the stored calls were judged by."""
    if writer.is_new:
        return Backlog(sources, {}, set(), []), None
    with writer.reading() as stored:
        return backlog_of(stored, sources, config), stored.value("select settings_hash from internal.state")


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
