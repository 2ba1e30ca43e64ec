"""Works out what a run's files change, and then commits that."""

from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import NamedTuple

from cachewhy.ingest.reading import Intake
from cachewhy.jobs.outcome import Outcome
from cachewhy.jobs.steps.reading_logs import Order, read_logs
from cachewhy.jobs.steps.revision import Revision, revise
from cachewhy.jobs.steps.storing_buckets import store_buckets
from cachewhy.jobs.steps.storing_calls import store_revision
from cachewhy.jobs.steps.storing_findings import update_findings
from cachewhy.jobs.steps.storing_logs import store_logs
from cachewhy.jobs.steps.storing_text import PAGES_PER_INSERT, new_pages, store_pages
from cachewhy.prompts.pages import trimmed
from cachewhy.prompts.spool import Spool
from cachewhy.store.connection import Connection
from cachewhy.workers import Workers


class Update(NamedTuple):
    order: Order
    intake: Intake
    spool: Spool
    revision: Revision | None  # None where no call can have changed

    def commit(self, store: Connection, run_id: int) -> list[str]:
        """Returns the logs that brought something new."""
        order, intake, spool, revision = self
        order.progress("Storing", order.stored_bytes, order.stored_bytes)
        fresh = [name for name, tally in intake.tallies.items() if tally.buckets]
        if revision and len(revision.calls):
            with ThreadPoolExecutor(1) as meanwhile:
                pages = new_pages(store, spool, revision.kept_blocks)
                first = meanwhile.map(trimmed, islice(pages, PAGES_PER_INSERT))  # while the calls are stored
                store_revision(store, revision)
                store_pages(store, chain(first, pages))
            new = revision.calls.select("template_id", "source_file", "is_new").filter("is_new")
            update_findings(store, order.config, set(new["template_id"].unique()))
            fresh += new["source_file"].unique().to_list()
        store_buckets(store, intake, run_id, order.config, order.has_new_settings)
        if order.backlog.unread:
            store_logs(store, intake, order.backlog.unread, run_id)
        return fresh


def work_out(order: Order, workers: Workers, outcome: Outcome) -> Update:
    """All that can be done without a lock on the database."""
    spool = Spool(order.writer.scratch / "pages")
    intake = read_logs(order, workers, spool, outcome)
    order.progress("Analysing", order.stored_bytes, order.stored_bytes)
    if not (intake.sketches or order.has_new_settings):
        workers.dismiss()  # only calls with bodies are replayed by them
    revision = None
    with ThreadPoolExecutor(1) as meanwhile:
        creating = meanwhile.submit(order.writer.create) if order.writer.is_new else None
        if len(intake.calls) or order.has_new_settings:
            revision = revise(intake, order, spool, workers)
        if creating:
            creating.result()
    if revision:
        outcome.new_requests, outcome.duplicates = revision.new_calls, revision.duplicates
        if revision.too_old:
            outcome.warnings.append(f"{revision.too_old:,} calls from a pruned period were left out.")
    return Update(order, intake, spool, revision)
