"""Reads a run's files through the workers, and gathers what they return."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import polars as pl

from cachewhy.call_frames import BUCKET_COLUMNS, CALL_COLUMNS, PROMPT_COLUMNS
from cachewhy.calls import IMPOSSIBLE_OUTPUT
from cachewhy.config import Config
from cachewhy.frames import stacked, with_categories
from cachewhy.ingest.batch import Parsed, Tally
from cachewhy.ingest.formats import FORMATS
from cachewhy.ingest.formats.trees import SPAN_COLUMNS, spans_of
from cachewhy.ingest.limits import TOKENS_IN_A_CALL
from cachewhy.ingest.schedule import Step, steps
from cachewhy.ingest.sources import Bookmark, Source
from cachewhy.prompts.sketch import Sketch
from cachewhy.prompts.spool import TextSpool
from cachewhy.workers import Workers

_PLACE_COLUMNS = {"source_file": pl.Categorical(), "format": pl.Categorical()}
_ONLY_FOR_FORMATS = ("link", "convention", "counted_by")
STORED_COLUMNS = [name for name in (*CALL_COLUMNS, *PROMPT_COLUMNS, *_PLACE_COLUMNS) if name not in _ONLY_FOR_FORMATS]
_IMPOSSIBLE = "{:,} input tokens are impossible for one call; if it is a total, pass --field requests=COLUMN"
_IMPOSSIBLE_NOTE = (
    f"Calls with an impossible input count, over {TOKENS_IN_A_CALL:,} tokens, are left out of all totals. "
    "The `rejects` view lists them."
)


@dataclass
class Intake:
    """Everything that a run read. Calls and buckets carry their `source_file`."""

    calls: pl.DataFrame
    buckets: pl.DataFrame
    spans: pl.DataFrame = field(default_factory=SPAN_COLUMNS.to_frame)
    tallies: dict[str, Tally] = field(default_factory=dict)
    resumed_after: dict[str, int] = field(default_factory=dict)  # the lines of a file that were not read again
    seams: dict[str, str] = field(default_factory=dict)  # of the files that a later run may resume
    sketches: Mapping[int, Sketch] = field(default_factory=dict)


def read_sources(
    sources: list[Source],
    bookmarks: dict[str, Bookmark],
    config: Config,
    workers: Workers,
    spool: TextSpool,
    advance: Callable[[int], None],  # is told the bytes read so far
) -> Intake:
    intake = Intake(pl.DataFrame(), pl.DataFrame(), sketches=spool.sketches)
    calls, buckets, done = [], [], 0
    links: dict[str, str] = {}
    linked_in: dict[str, str] = {}
    planned: deque[Step] = deque()

    def tasks() -> Iterator[Callable[[], Parsed]]:
        for step in steps(sources, bookmarks, config, workers.count):
            planned.append(step)
            yield step.task

    for parsed in workers.results(tasks()):
        step = planned.popleft()
        places = [(tally, _merge(intake, tally, step.lines_before)) for tally in parsed.tallies]
        calls.append(_located(parsed.calls, [(t.name, t.format, before, t.calls) for t, before in places]))
        buckets.append(_located(parsed.buckets, [(t.name, t.format, before, t.buckets) for t, before in places]))
        links |= parsed.links
        linked_in.update(zip(parsed.links, (t.name for t in parsed.tallies for _ in range(t.links)), strict=True))
        spool.sketches.add(parsed.sketches)
        spool.add(parsed.pages)
        advance(done := done + step.stored_bytes)
    intake.calls = stacked(calls, {**CALL_COLUMNS, **PROMPT_COLUMNS, **_PLACE_COLUMNS})
    intake.buckets = stacked(buckets, {**BUCKET_COLUMNS, **_PLACE_COLUMNS})
    for format_ in FORMATS:
        if own := [tally for tally in intake.tallies.values() if tally.format == format_.name]:
            intake.calls = format_.combine(intake.calls, links, own)
    intake.calls = _with_possible_counts(intake.calls, intake.tallies)
    traced = [format_.name for format_ in FORMATS if format_.has_span_trees]
    if logs := {tally.name for tally in intake.tallies.values() if tally.format in traced}:
        parents = {span: parent for span, parent in links.items() if linked_in[span] in logs}
        intake.spans = spans_of(intake.calls.filter(pl.col("format").is_in(traced)), parents, linked_in)
    intake.calls = with_categories(intake.calls.select(STORED_COLUMNS))
    return intake


def _with_possible_counts(calls: pl.DataFrame, tallies: dict[str, Tally]) -> pl.DataFrame:
    """An overflow or a placeholder would swamp every total. Only the output count can be done without."""
    is_input_off, is_output_off = (pl.col(name) > TOKENS_IN_A_CALL for name in ("prompt_tokens", "output_tokens"))
    if not calls.select((is_input_off | is_output_off).any()).item():
        return calls
    for name, line, count in calls.filter(is_input_off).select("source_file", "source_line", "prompt_tokens").rows():
        tallies[name].reject(line, _IMPOSSIBLE.format(count))
        tallies[name].calls -= 1
        tallies[name].notes.add(_IMPOSSIBLE_NOTE)
    flags = pl.when(is_output_off).then(pl.col("flags") | IMPOSSIBLE_OUTPUT).otherwise("flags")
    return calls.filter(~is_input_off).with_columns(flags, pl.when(~is_output_off).then("output_tokens"))


def _merge(intake: Intake, part: Tally, lines_before: int) -> int:
    """Add a part to its log's tally, and return the number of lines that came before it."""
    if part.name not in intake.tallies:
        intake.tallies[part.name] = Tally(part.source, part.name, part.format, lines_before)
        intake.resumed_after[part.name] = lines_before
    whole = intake.tallies[part.name]
    before = whole.lines
    whole.lines += part.lines
    whole.resume_offset = part.resume_offset
    whole.calls += part.calls
    whole.buckets += part.buckets
    whole.failed_calls += part.failed_calls
    whole.replayed_responses += part.replayed_responses
    whole.unlisted_rejects += part.unlisted_rejects
    for line, reason in part.rejects:
        whole.reject(before + line, reason)
    whole.note(part.notes)
    whole.problem = whole.problem or part.problem
    return before


def _located(frame: pl.DataFrame, runs: list[tuple[str, str | None, int, int]]) -> pl.DataFrame:
    if frame.is_empty():
        return frame
    schema = {**_PLACE_COLUMNS, "before": pl.Int64(), "rows": pl.Int64()}
    places = pl.DataFrame([run for run in runs if run[3]], schema, orient="row")
    each_row = places.select(pl.exclude("rows").gather(pl.int_range(pl.len()).repeat_by("rows").explode()))
    return frame.hstack(each_row).with_columns(pl.col("source_line") + pl.col("before")).drop("before")
