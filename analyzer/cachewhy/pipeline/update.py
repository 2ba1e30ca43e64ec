"""Works out what a run's files change, and then commits that.

A run that fits one window is judged before the database is locked. A larger one is judged and stored window by window
in a draft of the database, which takes the place of the file when all is done.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain, islice

import polars as pl

from cachewhy.frames import with_categories
from cachewhy.ingest.intake import Intake
from cachewhy.piles import part_count
from cachewhy.pipeline.arrivals import Arrivals, arrivals_of, store_templates
from cachewhy.pipeline.changeset import Changeset, changeset_of, store_changeset
from cachewhy.pipeline.findings import Changed, update_findings
from cachewhy.pipeline.history import context_of
from cachewhy.pipeline.identification import Identified, flag_stray_times, identify, list_former_logs, store_identified
from cachewhy.pipeline.logs import store_logs
from cachewhy.pipeline.outcome import Outcome
from cachewhy.pipeline.prices import reprice
from cachewhy.pipeline.read import RunPlan, read_logs
from cachewhy.pipeline.stored_calls import StoredCalls
from cachewhy.pipeline.text import PAGES_PER_INSERT, new_pages, store_pages
from cachewhy.pipeline.totals import store_buckets
from cachewhy.pipeline.windows import fits_one_window, windows_of
from cachewhy.prompts.pages import trimmed
from cachewhy.prompts.spool import TextSpool, blocks_in
from cachewhy.store import calls as stored_calls
from cachewhy.store.connection import Connection
from cachewhy.store.history import Window
from cachewhy.store.plans import newest_at
from cachewhy.store.records import call_count
from cachewhy.workers import Workers, release_memory

c = pl.col


@dataclass
class Update:
    plan: RunPlan
    intake: Intake
    spool: TextSpool
    identified: Identified | None = None  # these two are None where no call can have changed
    arrivals: Arrivals | None = None
    judged: Changeset | None = None  # where one window holds the whole run
    is_long: bool = False  # so it must be committed to a draft

    def commit(self, store: Connection, run_id: int, workers: Workers) -> list[str]:
        """Returns the logs that brought something new."""
        plan, intake = self.plan, self.intake
        plan.progress("Storing", plan.stored_bytes, plan.stored_bytes)
        fresh = [name for name, tally in intake.tallies.items() if tally.buckets]
        changed = Changed((), newest_before=newest_at(store))
        if plan.has_new_prices:
            reprice(store, plan.config)
        if self.identified and self.arrivals:
            judged = self._store_calls(store, self.identified, self.arrivals, workers)
            templates = None if len(self.identified.replaced) else judged
            changed = Changed(templates, self.arrivals.busy_templates, self.arrivals.judged_from, changed.newest_before)
            fresh += self.arrivals.logs
        if self.arrivals or plan.has_new_prices:
            changed = changed._replace(templates=None) if plan.has_new_prices else changed
            calls = StoredCalls(store, self.spool, plan.writer.is_new and not self.is_long)
            update_findings(store, changed, calls, plan.config, workers)
        store_buckets(store, intake, run_id, plan)
        if plan.backlog.unread:
            store_logs(store, intake, plan, run_id)
        return fresh

    def _store_calls(self, store: Connection, identified: Identified, arrivals: Arrivals, workers: Workers) -> set[str]:
        """Returns the templates whose calls were replayed."""
        judged = set[str]()
        with ThreadPoolExecutor(1) as meanwhile:
            pages = new_pages(store, self.spool, arrivals.kept_blocks)
            first = meanwhile.map(trimmed, islice(pages, PAGES_PER_INSERT))  # while the calls are stored
            store_identified(store, identified)
            store_templates(store, arrivals)
            for changeset in self._changesets(store, arrivals, workers):
                store_changeset(store, changeset)
                judged |= changeset.templates
                del changeset  # before the next is worked out
                self._free_memory(store)
            store_pages(store, chain(first, pages))
        self._free_memory(store)
        stored_calls.note_newest_call(store)
        list_former_logs(store, identified)
        if len(identified.replaced):
            stored_calls.drop_unused_templates(store)
        if not self.plan.writer.is_new:
            flag_stray_times(store)
        return judged

    def _free_memory(self, store: Connection) -> None:
        if self.is_long:
            store.free_memory()
            release_memory()

    def _changesets(self, store: Connection, arrivals: Arrivals, workers: Workers) -> Iterator[Changeset]:
        if self.judged:
            yield self.judged
            self.judged = None
            return
        config = self.plan.config
        for window, new in windows_of(arrivals, store, config):
            context = context_of(store, window, new, arrivals.judged_from == 0, self.spool, config)
            reader = self.spool.reader(only=blocks_in(pl.concat([new["blocks"], context.calls["blocks"]])))
            yield changeset_of(new, context, window.start, reader, config, workers)
            del new, context


def work_out(plan: RunPlan, workers: Workers, outcome: Outcome) -> Update:
    """All that can be done without a lock on the database."""
    spool = TextSpool(plan.writer.scratch / "pages")
    intake = read_logs(plan, workers, spool, outcome)
    plan.progress("Analysing", plan.stored_bytes, plan.stored_bytes)
    if not (intake.sketches or plan.has_new_settings or plan.has_new_prices):
        workers.dismiss()  # only calls with bodies are replayed by them
    update = Update(plan, intake, spool)
    with ThreadPoolExecutor(1) as meanwhile:
        creating = meanwhile.submit(plan.writer.create) if plan.writer.is_new else None
        if intake.calls.rows or plan.has_new_settings or (intake.tallies and not plan.writer.is_new):
            _prepare(update, workers)
        if creating:
            creating.result()
    if plan.has_new_prices and not update.is_long:
        with plan.writer.reading() as stored:
            update.is_long = part_count(call_count(stored)) > 1
    if identified := update.identified:
        outcome.new_requests, outcome.duplicates = identified.new_calls, identified.duplicates
        if identified.too_old:
            outcome.warnings.append(f"{identified.too_old:,} calls from a pruned period were left out.")
    return update


def _prepare(update: Update, workers: Workers) -> None:
    """Find the new calls and their templates, and judge them if they fit one window."""
    plan, spool = update.plan, update.spool
    with nullcontext() if plan.writer.is_new else plan.writer.reading() as stored:
        update.identified = identified = identify(update.intake, plan, stored)
        update.arrivals = arrivals = arrivals_of(identified, update.intake, plan, spool, stored)
        if identified.is_large or not fits_one_window(arrivals, stored, plan.config):
            update.is_long = True
            return
        window, new = Window(arrivals.judged_from), arrivals.calls.take()
        context = context_of(stored, window, new, arrivals.judged_from == 0, spool, plan.config)
    context = context._replace(calls=_as_about_to_be_stored(context.calls, identified, arrivals))
    update.judged = changeset_of(new, context, window.start, spool.reader(), plan.config, workers)


def _as_about_to_be_stored(calls: pl.DataFrame, identified: Identified, arrivals: Arrivals) -> pl.DataFrame:
    """Stored calls, without those that the run replaces, and in the logs and templates that it moves them to."""
    if calls.is_empty():
        return calls
    if len(identified.moved):
        calls = calls.update(with_categories(identified.moved), on="call_no")
    return calls.filter(~c("call_no").is_in(identified.replaced["call_no"].implode())).with_columns(
        c("template_id").cast(pl.String).replace(arrivals.merged_into).cast(pl.Categorical)
    )
