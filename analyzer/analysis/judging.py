"""Gives calls their verdicts and the savings of their fixes, spreading the replay over the workers."""

from collections import defaultdict
from functools import partial
from heapq import heapreplace
from itertools import compress
from operator import attrgetter

import polars as pl

from analyzer.analysis.divergence.locating import Divergence
from analyzer.analysis.findings import FIXABLE
from analyzer.analysis.pricing import PRICE_COLUMNS, with_rules
from analyzer.analysis.replay.counts import follow_counts
from analyzer.analysis.replay.diagnosis import replay
from analyzer.analysis.replay.turn import TURN_COLUMNS, VERDICT_COLUMNS, Turn, turns_from
from analyzer.analysis.whatif import PREDICTION_INPUTS, predict
from analyzer.calls import MULTI_PASS, SERVER_STATE
from analyzer.config import Config
from analyzer.prompts.spool import Shelf
from analyzer.providers.rules import Rulebook
from analyzer.workers import Workers

c = pl.col
HAS_BODY = c("blocks").is_not_null() & (c("flags") & SERVER_STATE == 0) & c("read_tokens").is_not_null()
SAVING_COLUMNS = pl.Schema(
    {
        "call_no": pl.Int64(),
        "cause": pl.String(),
        "fix": pl.String(),
        "is_affected": pl.Boolean(),
        "saving_usd": pl.Float64(),
    }
)
_TASK_CALLS = 30_000
_TASK_COLUMNS = {*TURN_COLUMNS, *PRICE_COLUMNS, "call_no", "clock", "style", "minimum", "long", "long_write_tokens"}

Tried = set[tuple[str, str]]  # the templates and causes whose fixes earlier runs began to price


def in_replay_order(calls: pl.DataFrame, config: Config) -> pl.DataFrame:
    """Sorted by time, with the columns that the replay derives. Each file without times has a clock of its own."""
    is_timed = c("started_at").is_not_null()
    # Within one tick of a coarse clock, a writer comes before its readers, whatever the order of the lines.
    keys = calls.select(
        pl.when(~is_timed).then(c("source_file").cast(pl.String)).alias("file"),
        pl.coalesce("started_at", "source_line"),
        "read_tokens",
        "prompt_tokens",
        "request_id",
    )
    if keys["file"].count() or not (keys["started_at"].diff() > 0).all():
        calls = calls[keys.select(pl.arg_sort_by(keys.columns, nulls_last=False)).to_series()]
    waited_ms = pl.coalesce("first_token_ms", "duration_ms", 0)
    return with_rules(calls, Rulebook(config)).with_columns(
        is_timed=is_timed,
        clock=pl.when(~is_timed).then(c("source_file").cast(pl.String).hash()).fill_null(0),
        at=c("started_at").fill_null(0),
        ready_at=(c("started_at") + waited_ms / 1000).fill_null(0),
    )


def judge(
    calls: pl.DataFrame, tried: Tried, shelf: Shelf, config: Config, workers: Workers
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The verdicts of calls in replay order, in that order, and their savings."""
    calls = calls.with_row_index("row")
    with_bodies = calls.filter(HAS_BODY).select("row", *_TASK_COLUMNS)
    tasks = (partial(_judge_bodies, part, tried, shelf, config) for part in _parts(with_bodies, workers.count))
    results = list(workers.results(tasks))
    if len(counted := calls.filter(~HAS_BODY)) or not results:
        verdicts = follow_counts(counted)
        results.append((verdicts.with_columns(counted["row"]), _savings(counted.hstack(verdicts), tried, None)))
    verdicts, savings = (pl.concat(frames) for frames in zip(*results, strict=True))
    return (verdicts if len(results) == 1 else verdicts.sort("row")).drop("row"), savings


def _parts(calls: pl.DataFrame, worker_count: int) -> list[pl.DataFrame]:
    """Independent parts of similar size. Templates that start with the same block may share entries, so stay together."""
    family: dict[object, object] = {}

    def root(member: object) -> object:
        while (parent := family.setdefault(member, member)) != member:
            family[member] = family[parent]
            member = parent
        return member

    starts = calls.group_by("template_id", c("blocks").bin.slice(0, 8)).agg(work=(c("blocks").bin.size() + 200).sum())
    for template, first_block, _ in starts.iter_rows():
        family[root(first_block)] = root(template)
    work: dict[object, int] = defaultdict(int)
    for template, _, size in starts.iter_rows():
        work[root(template)] += size
    loads = [(0, number) for number in range(worker_count * (len(calls) // (_TASK_CALLS * worker_count) + 1))]
    part_of = {}
    for member in sorted(work, key=work.__getitem__, reverse=True):
        part_of[member] = heapreplace(loads, (loads[0][0] + work[member], loads[0][1]))[1]
    numbers = {template: part_of[root(template)] for template in starts["template_id"]}
    part = c("template_id").replace_strict(numbers, return_dtype=pl.Int64)
    return calls.with_columns(part=part).partition_by("part", include_key=False) if numbers else []


def _judge_bodies(calls: pl.DataFrame, tried: Tried, shelf: Shelf, config: Config) -> tuple[pl.DataFrame, pl.DataFrame]:
    turns, texts, start = turns_from(calls, Rulebook(config)), shelf.texts(), 0
    for count in calls["clock"].rle().struct.field("len"):
        replay(turns[start : start + count], texts)
        start += count
    verdicts = _verdicts(turns)
    return verdicts.with_columns(calls["row"]), _savings(calls.hstack(verdicts), tried, turns)


def _verdicts(turns: list[Turn]) -> pl.DataFrame:
    nothing = (None,) * len(Divergence._fields)
    columns = dict(
        zip(Divergence._fields, zip(*(turn.divergence or nothing for turn in turns), strict=True), strict=True)
    )
    columns["reference_request_id"] = [turn.reference and turn.reference.request_id for turn in turns]
    columns["is_inferred"] = [False] * len(turns)
    columns["unread_tokens"] = list(map(_unread_tokens, turns))
    columns["expires_at"] = [
        turn.at + turn.lifetime(max(turn.marks.values(), default=0)) if turn.write and turn.is_timed else None
        for turn in turns
    ]
    return pl.DataFrame(
        [
            pl.Series(name, columns.get(name) or list(map(attrgetter(name), turns)), kind)
            for name, kind in VERDICT_COLUMNS.items()
        ]
    )


def _unread_tokens(turn: Turn) -> int | None:
    if not turn.write:
        return turn.write
    if turn.flags & MULTI_PASS:
        return None  # its own later passes may have read them
    return max(0, turn.read + turn.write - max(turn.read, turn.read_up_to))


def _savings(judged: pl.DataFrame, tried: Tried, turns: list[Turn] | None) -> pl.DataFrame:
    """For each template in which a cause occurs, what each of its fixes would have changed per call."""
    found = [pl.DataFrame(schema=SAVING_COLUMNS)]
    evidence = judged.select(cause.affected().fill_null(False).alias(cause.slug) for cause in FIXABLE)
    for cause in FIXABLE:
        is_affected = evidence[cause.slug]
        earlier = [template for template, slug in tried if slug == cause.slug]
        templates = judged["template_id"].filter(is_affected).unique().append(pl.Series(earlier, dtype=pl.String))
        for fix in cause.fixes if len(templates) else ():
            if turns is None and not fix.works_from_counts:
                continue
            is_priced = judged["template_id"].is_in(templates.implode()) if fix.needs_replay else is_affected
            rows = judged.select("call_no", *PREDICTION_INPUTS).filter(is_priced)
            own_turns = turns and list(compress(turns, is_priced.to_list()))
            priced = predict(rows, fix, own_turns).select(
                rows["call_no"],
                cause=pl.lit(cause.slug),
                fix=pl.lit(fix.name),
                is_affected=is_affected.filter(is_priced),
                saving_usd="saving_usd",
            )
            found.append(priced.filter(c("is_affected") | (c("saving_usd").abs() > 1e-12)))
    return pl.concat(found)
