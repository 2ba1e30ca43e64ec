"""Works out what a run's files change, and then commits that."""

from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import NamedTuple

from cachewhy.ingest.intake import Intake
from cachewhy.pipeline.calls import store_changeset
from cachewhy.pipeline.changeset import Changeset, changeset_of
from cachewhy.pipeline.findings import Changed, update_findings
from cachewhy.pipeline.identification import store_identified
from cachewhy.pipeline.logs import store_logs
from cachewhy.pipeline.outcome import Outcome
from cachewhy.pipeline.prices import reprice
from cachewhy.pipeline.read import RunPlan, read_logs
from cachewhy.pipeline.stored_calls import StoredCalls
from cachewhy.pipeline.text import PAGES_PER_INSERT, new_pages, store_pages
from cachewhy.pipeline.totals import store_buckets
from cachewhy.prompts.pages import trimmed
from cachewhy.prompts.spool import TextSpool
from cachewhy.store.connection import Connection
from cachewhy.store.plans import newest_at
from cachewhy.workers import Workers


class Update(NamedTuple):
    plan: RunPlan
    intake: Intake
    spool: TextSpool
    changeset: Changeset | None  # None where no call can have changed

    def commit(self, store: Connection, run_id: int, workers: Workers) -> list[str]:
        """Returns the logs that brought something new."""
        plan, intake, spool, changeset = self
        plan.progress("Storing", plan.stored_bytes, plan.stored_bytes)
        fresh = [name for name, tally in intake.tallies.items() if tally.buckets]
        changed = Changed((), newest_before=newest_at(store))
        if plan.has_new_prices:
            reprice(store, plan.config)
        if changeset:
            with ThreadPoolExecutor(1) as meanwhile:
                pages = new_pages(store, spool, changeset.kept_blocks)
                first = meanwhile.map(trimmed, islice(pages, PAGES_PER_INSERT))  # while the calls are stored
                if len(changeset.calls) or len(changeset.replaced):
                    store_changeset(store, changeset)
                store_identified(store, changeset.identified)
                store_pages(store, chain(first, pages))
            new = changeset.calls.select("template_id", "source_file", "is_new").filter("is_new")
            busy, judged = (set(calls["template_id"].unique()) for calls in (new, changeset.calls))
            changed = Changed(
                None if len(changeset.replaced) else judged, busy, changeset.judged_from, changed.newest_before
            )
            fresh += new["source_file"].unique().to_list()
        if changeset or plan.has_new_prices:
            changed = changed._replace(templates=None) if plan.has_new_prices else changed
            update_findings(store, changed, StoredCalls(store, spool, plan.writer.is_new), plan.config, workers)
        store_buckets(store, intake, run_id, plan)
        if plan.backlog.unread:
            store_logs(store, intake, plan, run_id)
        return fresh


def work_out(plan: RunPlan, workers: Workers, outcome: Outcome) -> Update:
    """All that can be done without a lock on the database."""
    spool = TextSpool(plan.writer.scratch / "pages")
    intake = read_logs(plan, workers, spool, outcome)
    plan.progress("Analysing", plan.stored_bytes, plan.stored_bytes)
    if not (intake.sketches or plan.has_new_settings or plan.has_new_prices):
        workers.dismiss()  # only calls with bodies are replayed by them
    changeset = None
    with ThreadPoolExecutor(1) as meanwhile:
        creating = meanwhile.submit(plan.writer.create) if plan.writer.is_new else None
        if len(intake.calls) or plan.has_new_settings or (intake.tallies and not plan.writer.is_new):
            changeset = changeset_of(intake, plan, spool, workers)
        if creating:
            creating.result()
    if changeset:
        identified = changeset.identified
        outcome.new_requests, outcome.duplicates = identified.new_calls, identified.duplicates
        if identified.too_old:
            outcome.warnings.append(f"{identified.too_old:,} calls from a pruned period were left out.")
    return Update(plan, intake, spool, changeset)
