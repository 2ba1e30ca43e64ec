"""Gives calls their verdicts, spreading the replay over the workers."""

from functools import partial
from itertools import islice

import polars as pl

from cachewhy.analysis.counts import follow_counts
from cachewhy.analysis.parts import independent_parts
from cachewhy.analysis.records import CALL_COLUMNS, HAS_BODY, VERDICT_COLUMNS, logged_calls, verdict_frame
from cachewhy.causes.diagnosis import Diagnosis
from cachewhy.causes.verdict import Verdict
from cachewhy.config import Config
from cachewhy.frames import reordered, stacked
from cachewhy.prompts.spool import SpoolReader
from cachewhy.providers.rules import Rulebook
from cachewhy.workers import Workers


def judge(calls: pl.DataFrame, reader: SpoolReader, config: Config, workers: Workers) -> pl.DataFrame:
    """The verdicts of calls in replay order, in that order. A call with a `known_thread_id` keeps it."""
    calls = calls.with_row_index("row")
    has_body = calls.select(HAS_BODY).to_series()
    parts = independent_parts(
        calls.select("row", "clock", "known_thread_id", *CALL_COLUMNS).filter(has_body), workers.count
    )
    readers = (reader.carrying(part["blocks"]) if workers.are_remote else reader for part in parts)
    results = list(
        workers.results(partial(_judge_bodies, *given, config) for given in zip(parts, readers, strict=True))
    )
    if len(counted := calls.filter(~has_body)) or not results:
        results.append(follow_counts(counted).with_columns(counted["row"]))
    verdicts = stacked(results, {**VERDICT_COLUMNS, "row": pl.UInt32()})
    if parts:
        verdicts = reordered(verdicts, verdicts["row"].arg_sort())
    return verdicts.drop("row")


def _judge_bodies(calls: pl.DataFrame, reader: SpoolReader, config: Config) -> pl.DataFrame:
    waiting, texts = logged_calls(calls, Rulebook(config)), reader.texts()
    threads = iter(calls["known_thread_id"].to_list())
    verdicts: list[Verdict] = []
    for count in calls["clock"].rle().struct.field("len"):
        verdicts += map(Diagnosis(texts).judge, islice(waiting, count), threads)
    return verdict_frame(verdicts).with_columns(calls["row"])
