"""One run: read what is new, judge it, and commit it all or not at all."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest

from cachewhy import __version__
from cachewhy.config import Config, overridden
from cachewhy.ingest.remote import without_login
from cachewhy.ingest.sources import Source, find_sources
from cachewhy.jobs.alerts import queue_alerts
from cachewhy.jobs.budgets import check_budgets
from cachewhy.jobs.feeds import check_feeds, note_feeds
from cachewhy.jobs.webhook import deliver_alerts
from cachewhy.pipeline.backlog import Backlog, backlog_of, note_mapping
from cachewhy.pipeline.companions import with_companions
from cachewhy.pipeline.outcome import Outcome, Progress
from cachewhy.store import runs
from cachewhy.store.acceptances import note_first_paces
from cachewhy.store.connection import Connection
from cachewhy.store.database import Location, Writer, writing
from cachewhy.store.schema import current_format
from cachewhy.workers import Workers, cluster_workers, collector_paused, local_workers

PARALLEL_BYTES = 20 << 20  # below this, starting workers takes longer than they save
_MOST_PATHS = 100


class Settings(NamedTuple):
    """Hashes of what the stored calls were judged and priced by."""

    rules: str
    prices: str

    @classmethod
    def of(cls, config: Config) -> "Settings":
        judged_by = [config.aliases, config.rules, __version__, current_format()]
        priced_by = [*judged_by, config.prices, version("genai-prices")]
        return cls(*(xxh3_64_hexdigest(msgspec.json.encode(some)) for some in (judged_by, priced_by)))


def run(
    paths: Sequence[str | Path],
    db: Location,
    config: Config,
    cluster: str | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> Outcome:
    started_at = time.time()
    settings = Settings.of(config)
    with collector_paused(), writing(db) as writer, ExitStack() as stack:
        sources = find_sources(paths, writer.scratch)
        backlog, stored_hash, is_text_free = _left_to_do(writer, sources, config)
        if config.store_text is None:
            config = overridden(config, store_text=not is_text_free)
        before = Settings(*stored_hash.partition(" ")[::2]) if stored_hash else settings
        unread, update, workers = backlog.unread, None, Workers()
        outcome = Outcome(len(unread), len(sources) - len(unread), warnings=backlog.warnings())
        if unread or before != settings or writer.is_new:
            is_large = before != settings or sum(source.likely_bytes for source in unread) >= PARALLEL_BYTES
            starting = cluster_workers(cluster) if cluster else local_workers(is_large, writer.scratch)
            workers = stack.enter_context(starting)
            # Imported while the workers start, and never by a run that finds nothing new.
            from cachewhy.pipeline.read import RunPlan
            from cachewhy.pipeline.update import work_out

            plan = RunPlan(
                backlog,
                before.rules != settings.rules,
                before.prices != settings.prices,
                config,
                writer,
                progress,
            )
            update = work_out(plan, workers, outcome)
        with writer.committing(bool(update and update.is_long)) as store:
            run_id = runs.next_run_id(store)
            logs_with_calls = update.commit(store, run_id, workers) if update else []
            workers.dismiss()
            note_mapping(store, backlog, config)
            _record(store, run_id, started_at, paths, outcome)
            runs.set_settings_hash(store, " ".join(settings))
            runs.note_text_choice(store, bool(config.store_text))
            note_first_paces(store)
            checks = check_feeds(note_feeds(store, paths, logs_with_calls), config.budget)
            checks += check_budgets(store, config.budget)
            queue_alerts(store, config.alerts, checks, run_id)
        outcome.broken_budgets = [check for check in checks if check.is_broken and check.is_budget]
        outcome.warnings[:0] = deliver_alerts(writer, config.alerts)
        return outcome


def _left_to_do(writer: Writer, sources: list[Source], config: Config) -> tuple[Backlog, str | None, bool]:
    """With a hash of the prices and rules that the stored calls were judged by, and whether they are without text."""
    if writer.is_new:
        return Backlog(sources, {}, set(), []), None, False
    with writer.reading() as stored:
        backlog = with_companions(backlog_of(stored, sources, config), sources, stored, config)
        return backlog, runs.settings_hash(stored), runs.is_text_free(stored)


def _record(store: Connection, run_id: int, started_at: float, paths: Sequence[str | Path], outcome: Outcome) -> None:
    counts = (outcome.files_read, outcome.files_skipped, outcome.new_requests, outcome.duplicates, outcome.rejects)
    given = [without_login(str(path)) for path in paths[:_MOST_PATHS]]
    runs.add_run(store, runs.Run(run_id, started_at, time.time() - started_at, given, *counts, __version__))
