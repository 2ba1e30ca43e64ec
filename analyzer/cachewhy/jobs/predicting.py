"""Prices changes on stored traffic."""

import polars as pl

from cachewhy.analysis.changes import Change
from cachewhy.analysis.judging import HAS_BODY
from cachewhy.analysis.replay.ordering import in_replay_order
from cachewhy.analysis.replay.turn import LEAST_LOSS_TOKENS, TURN_COLUMNS, Turn, turns_from
from cachewhy.analysis.whatif import PREDICTION_INPUTS, predict
from cachewhy.config import Config
from cachewhy.errors import ConfigError
from cachewhy.frames import with_categories
from cachewhy.providers.rules import Rulebook
from cachewhy.store.database import Location, reading
from cachewhy.store.lookups import template_named
from cachewhy.store.selection import Selection, narrow

c = pl.col
_RESTORED = ("cause", "hit_blocks", "shared_blocks", "unshared_tail_blocks", "is_read_unexplained")
_DERIVED = ("is_timed", "at", "ready_at", "short", "long", "style")
_ORDERING = ("started_at", "source_file", "source_line", "tier", "first_token_ms", "duration_ms")
_STORED = {*TURN_COLUMNS, *PREDICTION_INPUTS, *_RESTORED, *_ORDERING, "predicted_read_tokens"}.difference(_DERIVED)


def what_if(
    db: Location, changes: list[Change], template: str | None, selection: Selection, config: Config
) -> pl.DataFrame:
    """One row per template and change. The saving is null where the log cannot show it."""
    with reading(db, selection) as stored:
        if template:
            if not (template_id := template_named(stored, template)):
                raise ConfigError(f"No template is called {template!r}. `cachewhy report` lists them.")
            narrow(stored, selection._replace(template_id=(template_id,)))
        calls = stored.frame(
            f"""select {", ".join(_STORED)}, cost_usd
            from selected_calls join (select call_no, cost_usd from requests) using (call_no)"""
        )
        names = stored.frame("select template_id, coalesce(name, template_id) as template from internal.templates")
    if calls.is_empty():
        raise ConfigError(
            "There are no calls to replay in this period. Aggregate usage exports hold none: log each call's usage."
        )
    names = with_categories(names)
    calls = in_replay_order(with_categories(calls), config)
    with_bodies, counted = calls.filter(HAS_BODY), calls.filter(~HAS_BODY)
    turns = _restored_turns(with_bodies, config) if any(change.needs_replay for change in changes) else []
    logged, found = _logged(calls), []
    for change in dict.fromkeys(changes):
        parts = [(with_bodies, turns)] + [(counted, None)] * change.works_from_counts
        predicted = pl.concat(
            predict(rows, change, own).with_columns(rows["template_id"], is_reported=rows["read_tokens"].is_not_null())
            for rows, own in parts
        )
        totals = predicted.group_by("template_id").agg(
            saving_usd=pl.when(c("saving_usd").count() > 0).then(c("saving_usd").sum()),
            hit_ratio_after=c("new_read").sum() / c("new_prompt").filter("is_reported").sum(),
        )
        found.append(logged.join(totals, on="template_id", how="left").with_columns(change=pl.lit(change.name)))
    return (
        pl.concat(found)
        .join(names, on="template_id")
        .with_columns(
            c("hit_ratio", "hit_ratio_after").fill_nan(None),
            c("template_id").cast(pl.String),
            cost_after_usd=c("cost_usd") - c("saving_usd"),
        )
        .select(
            *("template_id", "template", "change", "requests", "cost_usd", "cost_after_usd", "saving_usd"),
            *("hit_ratio", "hit_ratio_after", "logged_reads", "reproduced_reads", "first_at", "last_at"),
        )
        .sort("saving_usd", "template", "change", descending=[True, False, False], nulls_last=True)
    )


def _restored_turns(calls: pl.DataFrame, config: Config) -> list[Turn]:
    turns = list(turns_from(calls, Rulebook(config)))
    for name in _RESTORED:
        for turn, value in zip(turns, calls[name], strict=True):
            setattr(turn, name, value)
    for turn in turns:
        turn.place_read(turn.hit_blocks)
    return turns


def _logged(calls: pl.DataFrame) -> pl.DataFrame:
    is_read = c("read_tokens") > 0
    is_reproduced = pl.coalesce(
        (c("predicted_read_tokens") - c("read_tokens")).abs() < LEAST_LOSS_TOKENS, ~c("is_read_unexplained")
    )
    return calls.group_by("template_id").agg(
        requests=pl.len(),
        cost_usd=pl.when(c("cost_usd").count() > 0).then(c("cost_usd").sum()),
        hit_ratio=c("read_tokens").sum() / c("prompt_tokens").filter(c("read_tokens").is_not_null()).sum(),
        logged_reads=is_read.sum(),
        reproduced_reads=(is_read & is_reproduced).sum(),
        first_at=pl.from_epoch((c("started_at").min() * 1000).cast(pl.Int64), "ms").dt.replace_time_zone("UTC"),
        last_at=pl.from_epoch((c("started_at").max() * 1000).cast(pl.Int64), "ms").dt.replace_time_zone("UTC"),
    )
