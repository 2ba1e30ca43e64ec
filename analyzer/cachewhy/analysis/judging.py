"""Gives calls their verdicts and the savings of their fixes, spreading the replay over the workers."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from operator import attrgetter

import polars as pl

from cachewhy.analysis.divergence.locating import Divergence
from cachewhy.analysis.pricing import PRICE_COLUMNS
from cachewhy.analysis.replay.counts import follow_counts
from cachewhy.analysis.replay.diagnosis import replay
from cachewhy.analysis.replay.families import independent_parts
from cachewhy.analysis.replay.turn import TURN_COLUMNS, VERDICT_COLUMNS, Turn, turns_from
from cachewhy.analysis.savings import Tried, savings_of
from cachewhy.calls import MULTI_PASS, SERVER_STATE
from cachewhy.config import Config
from cachewhy.frames import reordered, stacked
from cachewhy.prompts.spool import SpoolReader
from cachewhy.providers.rules import Rulebook
from cachewhy.workers import Workers

c = pl.col
HAS_BODY = c("blocks").is_not_null() & (c("flags") & SERVER_STATE == 0) & c("read_tokens").is_not_null()
_FOR_SAVINGS = ("call_no", "started_at", "style", "minimum", "long", "long_write_tokens")
_TASK_COLUMNS = {*TURN_COLUMNS, *PRICE_COLUMNS, *_FOR_SAVINGS, "clock"}


def judge(
    calls: pl.DataFrame, tried: Tried, shelf: SpoolReader, config: Config, workers: Workers
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The verdicts of calls in replay order, in that order, and their savings."""
    calls = calls.with_row_index("row")
    has_body = calls.select(HAS_BODY).to_series()
    with_bodies = calls.select("row", *_TASK_COLUMNS).filter(has_body)
    parts = independent_parts(with_bodies, workers.count)
    results = list(workers.results(partial(_judge_bodies, part, tried, shelf, config) for part in parts))
    if len(counted := calls.filter(~has_body)) or not results:
        verdicts = follow_counts(counted)
        savings = savings_of(counted.with_columns(verdicts), tried, None)
        results.append((verdicts.with_columns(counted["row"]), savings))
    verdicts = stacked((verdicts for verdicts, _ in results), {**VERDICT_COLUMNS, "row": pl.UInt32()})
    if parts:
        verdicts = reordered(verdicts, verdicts["row"].arg_sort())
    return verdicts.drop("row"), pl.concat(savings for _, savings in results)


def _judge_bodies(
    calls: pl.DataFrame, tried: Tried, shelf: SpoolReader, config: Config
) -> tuple[pl.DataFrame, pl.DataFrame]:
    waiting, texts = turns_from(calls, Rulebook(config)), shelf.texts()
    turns: list[Turn] = []
    for count in calls["clock"].rle().struct.field("len"):
        turns += replay(islice(waiting, count), texts)
    verdicts = _verdicts(turns)
    return verdicts.with_columns(calls["row"]), savings_of(calls.hstack(verdicts), tried, turns)


def _verdicts(turns: list[Turn]) -> pl.DataFrame:
    nothing = (None,) * len(Divergence._fields)
    columns: dict[str, Sequence[object]] = dict(
        zip(Divergence._fields, zip(*(turn.divergence or nothing for turn in turns), strict=True), strict=True)
    )
    columns["reference_request_id"] = [turn.reference and turn.reference.request_id for turn in turns]
    columns["idle_seconds"] = [turn.idle_seconds if turn.is_timed else None for turn in turns]
    columns["is_inferred"] = [False] * len(turns)
    columns["unread_tokens"] = list(map(_unread_tokens, turns))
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
