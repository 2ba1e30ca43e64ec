"""Puts calls in the order in which the provider saw them, with the times and rules that the replay goes by."""

import polars as pl

from cachewhy.config import Config
from cachewhy.frames import distinct_keys, sorted_within
from cachewhy.providers.rules import Rulebook

c = pl.col
_BATCH_MS = 3_600_000


def in_replay_order(calls: pl.DataFrame, config: Config) -> pl.DataFrame:
    """Sorted by time, with the columns that the replay derives. Each file without times has a clock of its own."""
    is_timed = c("started_at").is_not_null()
    # Within one tick of a coarse clock, a writer comes before its readers, whatever the order of the lines.
    file = pl.when(~is_timed).then("source_file")
    order = (pl.coalesce("started_at", "source_line"), "read_tokens", "prompt_tokens", "request_id")
    calls = sorted_within(calls, [file], order)
    # A batch's calls run in any order, at the same time, so none can count on another's write.
    waited_ms = pl.when(c("tier") == "batch").then(_BATCH_MS).otherwise(pl.coalesce("first_token_ms", "duration_ms", 0))
    return with_rules(calls, Rulebook(config)).with_columns(
        is_timed=is_timed,
        clock=pl.when(~is_timed).then(c("source_file").hash()).fill_null(0),
        at=c("started_at").fill_null(0),
        ready_at=c("started_at").fill_null(0)
        + pl.when(is_timed | (c("tier") == "batch")).then(waited_ms / 1000).fill_null(0),
    )


def with_rules(calls: pl.DataFrame, rulebook: Rulebook) -> pl.DataFrame:
    """Adds the rules that are applied to whole columns."""
    distinct, places = distinct_keys(calls.select("provider", "model", "retention"))
    found = []
    for provider, model, retention in distinct.iter_rows():
        rules = rulebook[provider, model]
        lifetime = rules.retention_seconds.get(retention, rules.lifetime_seconds)
        found.append((rules.style, rules.minimum_tokens, lifetime, rules.long_lifetime_seconds, rules.lookback_blocks))
    schema: dict[str, pl.DataType] = {
        "style": pl.Enum(["markers", "implicit", "automatic"]),
        "minimum": pl.Int64(),
        "short": pl.Float64(),
        "long": pl.Float64(),
        "lookback": pl.Int64(),
    }
    return calls.with_columns(pl.DataFrame(found, schema, orient="row")[places])
