"""Reads a run's files through the workers, and gathers what they return."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from cachewhy.call_frames import BUCKET_COLUMNS, CALL_COLUMNS, PROMPT_COLUMNS
from cachewhy.calls import IMPOSSIBLE_OUTPUT
from cachewhy.config import Config
from cachewhy.frames import NAME_COLUMNS, stacked, with_categories, with_empty
from cachewhy.ingest.batch import Parsed, Tally
from cachewhy.ingest.formats import FORMATS, Format
from cachewhy.ingest.formats.trees import SPAN_COLUMNS, spans_of
from cachewhy.ingest.limits import TOKENS_IN_A_CALL
from cachewhy.ingest.schedule import Step, steps
from cachewhy.ingest.sources import Bookmark, Source
from cachewhy.piles import Pile, part_count
from cachewhy.prompts.sketch import Sketch
from cachewhy.prompts.spool import TextSpool
from cachewhy.workers import Workers

_PLACE_COLUMNS = {"source_file": pl.Categorical(), "format": pl.Categorical()}
_ONLY_FOR_FORMATS = ("link", "convention", "counted_by")
STORED_COLUMNS = [name for name in (*CALL_COLUMNS, *PROMPT_COLUMNS, *_PLACE_COLUMNS) if name not in _ONLY_FOR_FORMATS]
_READ_COLUMNS = {**CALL_COLUMNS, **PROMPT_COLUMNS, **_PLACE_COLUMNS, "read_no": pl.Int64()}
_KEPT_COLUMNS = {
    name: pl.Categorical() if name in NAME_COLUMNS else _READ_COLUMNS[name] for name in (*STORED_COLUMNS, "read_no")
}
_COMBINED = [format_ for format_ in FORMATS if format_.combine is not Format.combine]
_IMPOSSIBLE = "{:,} input tokens are impossible for one call; if it is a total, pass --field requests=COLUMN"
_IMPOSSIBLE_NOTE = (
    f"Calls with an impossible input count, over {TOKENS_IN_A_CALL:,} tokens, are left out of all totals. "
    "The `rejects` view lists them."
)


@dataclass
class Intake:
    """Everything that a run read. Calls and buckets carry their `source_file`."""

    calls: Pile  # with `read_no`, which counts them in the order of reading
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
    scratch: Path,
    advance: Callable[[int], None],  # is told the bytes read so far
) -> Intake:
    intake = Intake(Pile(scratch, _KEPT_COLUMNS), pl.DataFrame(), sketches=spool.sketches)
    buckets, done, read = [], 0, 0
    uncombined = {format_.name: Pile(scratch, _READ_COLUMNS) for format_ in _COMBINED}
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
        if len(calls := _located(parsed.calls, [(t.name, t.format, before, t.calls) for t, before in places])):
            calls = calls.with_columns(read_no=pl.int_range(read, read := read + len(calls)))
            for name in uncombined.keys() & {tally.format for tally in parsed.tallies}:
                uncombined[name].add(calls.filter(pl.col("format") == name))
                calls = calls.filter(pl.col("format") != name)
            _keep(with_empty(calls, {"output_tokens": pl.Int64()}), intake)
        buckets.append(_located(parsed.buckets, [(t.name, t.format, before, t.buckets) for t, before in places]))
        links |= parsed.links
        linked_in.update(zip(parsed.links, (t.name for t in parsed.tallies for _ in range(t.links)), strict=True))
        spool.sketches.add(parsed.sketches)
        spool.add(parsed.pages)
        advance(done := done + step.stored_bytes)
    intake.buckets = stacked(buckets, {**BUCKET_COLUMNS, **_PLACE_COLUMNS})
    traced = []
    for format_ in _COMBINED:
        if own := [tally for tally in intake.tallies.values() if tally.format == format_.name]:
            for calls in _combined(format_, uncombined.pop(format_.name), links, own):
                kept = _keep(calls, intake)
                traced += [kept.select("request_id", "source_file", "link")] if format_.has_span_trees else []
    if traced:
        names = {format_.name for format_ in FORMATS if format_.has_span_trees}
        parents = {span: parent for span, parent in links.items() if intake.tallies[linked_in[span]].format in names}
        intake.spans = spans_of(pl.concat(traced), parents, linked_in)
    return intake


def _combined(
    format_: type[Format], calls: Pile, links: dict[str, str], tallies: list[Tally]
) -> Iterator[pl.DataFrame]:
    """Put a format's calls through its `combine`. A large run hands it only the columns that it names."""
    if not format_.combined_columns or part_count(calls.load) == 1:
        yield format_.combine(calls.take(), links, tallies)
        return
    narrow = pl.concat(part.select("read_no", *format_.combined_columns) for part in calls.parts())
    settled = format_.combine(narrow, links, tallies)
    for part in calls.parts():
        own = settled.filter(pl.col("read_no").is_between(part["read_no"].min(), part["read_no"].max()))
        yield part.drop(format_.combined_columns).join(own, on="read_no", maintain_order="left")
    calls.clear()


def _keep(calls: pl.DataFrame, intake: Intake) -> pl.DataFrame:
    calls = _with_possible_counts(calls, intake.tallies)
    intake.calls.add(with_categories(calls.drop(_ONLY_FOR_FORMATS, strict=False)))
    return calls


def _with_possible_counts(calls: pl.DataFrame, tallies: dict[str, Tally]) -> pl.DataFrame:
    """Reject a call with an impossible input count, and blank such an output count. Either would swamp the totals."""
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
    whole.extend(part)
    return before


def _located(frame: pl.DataFrame, runs: list[tuple[str, str | None, int, int]]) -> pl.DataFrame:
    """Give each row its file, format and line. `runs` has each file's name, format, earlier lines and row count."""
    if frame.is_empty():
        return frame
    schema = {**_PLACE_COLUMNS, "before": pl.Int64(), "rows": pl.Int64()}
    places = pl.DataFrame([run for run in runs if run[3]], schema, orient="row")
    each_row = places.select(pl.exclude("rows").gather(pl.int_range(pl.len()).repeat_by("rows").explode()))
    return frame.hstack(each_row).with_columns(pl.col("source_line") + pl.col("before")).drop("before")
