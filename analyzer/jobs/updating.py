"""Works out what a run's files change, and then commits that."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from analyzer.ingest.reading import Intake
from analyzer.jobs.bookkeeping import store_logs
from analyzer.jobs.committing import store_revision, storing_text
from analyzer.jobs.concluding import update_findings
from analyzer.jobs.exports import store_buckets
from analyzer.jobs.gathering import Plan, gather
from analyzer.jobs.outcome import Outcome
from analyzer.jobs.revision import Revision, revise
from analyzer.prompts.spool import Spool
from analyzer.store.connection import Connection
from analyzer.workers import Workers


class Update(NamedTuple):
    plan: Plan
    intake: Intake
    spool: Spool
    revision: Revision | None  # None where no call can have changed

    def commit(self, store: Connection, run_id: int) -> list[str]:
        """Returns the logs that brought something new."""
        plan, intake, spool, revision = self
        plan.progress("Storing", plan.stored_bytes, plan.stored_bytes)
        fresh = [name for name, tally in intake.tallies.items() if tally.buckets]
        if revision and len(revision.calls):
            with storing_text(store, spool, revision.kept_blocks):
                store_revision(store, revision, plan.config)
            new = revision.calls.select("template_id", "source_file", "is_new").filter("is_new")
            update_findings(store, plan.config, set(new["template_id"].unique()))
            fresh += new["source_file"].unique().to_list()
        store_buckets(store, intake, run_id, plan.config, plan.has_new_settings)
        if plan.sources:
            store_logs(store, intake, plan.sources, run_id)
        return fresh


def work_out(plan: Plan, workers: Workers, outcome: Outcome) -> Update:
    """All that can be done without a lock on the database."""
    spool = Spool(plan.writer.scratch / "pages")
    intake = gather(plan, workers, spool, outcome)
    plan.progress("Analysing", plan.stored_bytes, plan.stored_bytes)
    if not (intake.sketches or plan.has_new_settings):
        workers.dismiss()  # only calls with bodies are replayed by them
    revision = None
    with ThreadPoolExecutor(1) as meanwhile:
        creating = meanwhile.submit(plan.writer.prepare) if plan.writer.is_new else None
        if len(intake.calls) or plan.has_new_settings:
            revision = revise(intake, plan.has_new_settings, plan.writer, spool, plan.config, workers)
        if creating:
            creating.result()
    if revision:
        outcome.new_requests, outcome.duplicates = revision.new_calls, revision.duplicates
        if revision.too_old:
            outcome.warnings.append(f"{revision.too_old:,} calls from a pruned period were left out.")
    return Update(plan, intake, spool, revision)
