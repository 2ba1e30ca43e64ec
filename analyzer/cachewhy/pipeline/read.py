"""Reads a run's unread files, and tells the user what was wrong with them."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from cachewhy.config import Config
from cachewhy.errors import ConfigError, InputError
from cachewhy.ingest.formats import EXPECTED
from cachewhy.ingest.formats.fields import FIELDS
from cachewhy.ingest.intake import Intake, read_sources
from cachewhy.ingest.logs import EMPTY
from cachewhy.ingest.schedule import may_resume
from cachewhy.ingest.sources import Source, seam
from cachewhy.ingest.tasks import NOT_UTF8
from cachewhy.pipeline.backlog import Backlog
from cachewhy.pipeline.outcome import Outcome, Progress
from cachewhy.prompts.spool import TextSpool
from cachewhy.providers import prices
from cachewhy.store.database import Writer
from cachewhy.workers import Workers

_MOST_PROBLEMS = 10


class RunPlan(NamedTuple):
    """What a run has to do, and what it does that with."""

    backlog: Backlog
    has_new_settings: bool  # so every stored call is judged again
    has_new_prices: bool
    config: Config
    writer: Writer
    progress: Progress

    @property
    def stored_bytes(self) -> int:
        return sum(source.size for source in self.backlog.unread)

    def remapped_logs(self, intake: Intake) -> list[str]:
        """Those that gave something under a new field mapping, which takes the place of all that they gave before."""
        remapped = self.backlog.remapped
        return [log.name for log in intake.tallies.values() if log.source in remapped and log.calls + log.buckets]


def read_logs(plan: RunPlan, workers: Workers, spool: TextSpool, outcome: Outcome) -> Intake:
    if unknown := plan.config.fields.keys() - FIELDS.keys():
        raise ConfigError(f"There is no field called {min(unknown)!r}. Choose from: {', '.join(FIELDS)}.")
    try:
        "".encode(plan.config.encoding or "utf-8")
    except LookupError:
        raise ConfigError(f"There is no encoding called {plan.config.encoding!r}. Try cp1252 or shift_jis.") from None
    total = plan.stored_bytes

    def advance(done: int) -> None:
        plan.progress("Reading", min(done, total), total)

    with ThreadPoolExecutor(1) as meanwhile:
        loading = meanwhile.submit(prices.load)
        seams = {one.name: meanwhile.submit(seam, one, one.size) for one in plan.backlog.unread if may_resume(one)}
        intake = read_sources(
            plan.backlog.unread, plan.backlog.bookmarks, plan.config, workers, spool, plan.writer.scratch, advance
        )
        loading.result()
    intake.seams = {name: hashing.result() for name, hashing in seams.items() if not hashing.exception()}
    outcome.usage_rows = len(intake.buckets)
    _note_problems(intake, plan.backlog.unread, outcome)
    if not _is_usable(intake, outcome, plan.writer):
        problems = outcome.errors + outcome.warnings
        raise InputError("\n".join(problems[:_MOST_PROBLEMS]) or f"No log files were found. {EXPECTED}")
    return intake


def _note_problems(intake: Intake, read: list[Source], outcome: Outcome) -> None:
    outcome.rejects = sum(tally.all_rejects for tally in intake.tallies.values())
    used = {
        t.source
        for t in intake.tallies.values()
        if t.calls + t.buckets + t.failed_calls or intake.resumed_after[t.name]
    }
    named = {source.name for source in read if source.was_named and source.size}
    for tally in intake.tallies.values():
        if NOT_UTF8 in tally.notes:
            outcome.warnings.append(f"{tally.name}: {NOT_UTF8}")
        if tally.problem:
            problem = f"{tally.name}: {tally.problem.rstrip('.')}."
        elif tally.rejects:
            (line, reason), count = tally.rejects[0], tally.all_rejects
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
