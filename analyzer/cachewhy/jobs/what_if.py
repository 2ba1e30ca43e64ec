"""Prices changes on stored traffic."""

import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import polars as pl

from cachewhy.analysis.counted_changes import AS_LOGGED, BY_NAME, COUNTS
from cachewhy.analysis.counted_plans import TOKEN_CHANGES
from cachewhy.analysis.ordering import in_replay_order
from cachewhy.analysis.phases import LOGGED_COUNTS, in_order
from cachewhy.analysis.planned_changes import warm_up_seconds
from cachewhy.analysis.records import RATES, priced_calls
from cachewhy.cache.request import LEAST_LOSS_TOKENS
from cachewhy.config import Config
from cachewhy.errors import ConfigError
from cachewhy.frames import with_categories
from cachewhy.pipeline.assessment import family_batches
from cachewhy.pipeline.prices import current_prices
from cachewhy.pipeline.stored_calls import StoredCalls
from cachewhy.plans.changes import parts_of
from cachewhy.plans.editor import Editor, Workshop
from cachewhy.plans.families import change_between, stencil_without_text
from cachewhy.plans.pricing import PricedCall, input_usd, outcomes
from cachewhy.plans.steps import Layout, decoded_layout
from cachewhy.plans.trials import Trials
from cachewhy.plans.what_if import plan_for
from cachewhy.prompts.pages import Texts
from cachewhy.prompts.spool import TextSpool
from cachewhy.providers.rules import Rulebook
from cachewhy.store import plans
from cachewhy.store.connection import Connection
from cachewhy.store.database import Location, reading
from cachewhy.store.lookups import template_named
from cachewhy.store.prices import show_prices
from cachewhy.store.selection import Selection, narrow
from cachewhy.workers import collector_paused

c = pl.col
_CHANGE_COLUMNS = pl.Schema(dict.fromkeys(("call_no", "change_no", *TOKEN_CHANGES), pl.Int64()))
_FETCHED_CALLS = 20_000


def what_if(
    db: Location, changes: list[str], template: str | None, selection: Selection, config: Config
) -> pl.DataFrame:
    """One row per template and change. The saving is null where the log cannot show it.

    The calls outside the selection are replayed too, as they warm the cache.
    """
    changes = list(dict.fromkeys(changes))
    names = [parts_of(change) for change in changes]
    with collector_paused(), reading(db, selection) as stored, tempfile.TemporaryDirectory() as scratch:
        if template:
            if not (template_id := template_named(stored, template)):
                raise ConfigError(f"No template is called {template!r}. `cachewhy report` lists them.")
            narrow(stored, selection._replace(template_id=(template_id,)))
        if (config.prices or config.aliases) and (prices := list(current_prices(stored, config))):
            show_prices(stored, pl.concat(prices))
        selected = with_categories(plans.selected_calls(stored))
        if selected.is_empty():
            raise ConfigError(
                "There are no calls to replay in this period. Aggregate usage exports hold none: log each call's usage."
            )
        calls, found = StoredCalls(stored, TextSpool(Path(scratch) / "pages")), []
        for batch in family_batches(plans.template_sizes(stored), set(selected["template_id"].unique())):
            templates = [one.template_id for one in batch]
            around = in_order(with_categories(plans.fault_calls(stored, templates)), Rulebook(config))
            around = around.with_columns(is_selected=c("call_no").is_in(selected["call_no"].implode()), group="stream")
            found += [*_from_counts(around, names), *_replayed(stored, around, names, calls, config)]
        template_names = with_categories(plans.template_names(stored))
    rows = _totals(selected, pl.concat([pl.DataFrame(schema=_CHANGE_COLUMNS), *found]), changes)
    return (
        rows.join(template_names, on="template_id")
        .with_columns(c("template_id").cast(pl.String), cost_after_usd=c("cost_usd") - c("saving_usd"))
        .select(
            *("template_id", "template", "change", "requests", "cost_usd", "cost_after_usd", "saving_usd"),
            *("hit_ratio", "hit_ratio_after", "logged_reads", "reproduced_reads", "first_at", "last_at"),
        )
        .sort("saving_usd", "template", "change", descending=[True, False, False], nulls_last=True)
    )


def _from_counts(around: pl.DataFrame, changes: list[list[str]]) -> Iterator[pl.DataFrame]:
    """A row for every call without a body whose new counts are known."""
    calls = around.filter(~c("has_body") & c("read_tokens").is_not_null()).lazy().with_columns(AS_LOGGED)
    for number, names in enumerate(changes):
        if all(name in BY_NAME for name in names):
            changed = calls
            for change in (change for name in names for change in BY_NAME[name]):
                changed = changed.with_columns(change.counts())
            differences = (
                (c(new) - old).alias(name) for name, new, old in zip(TOKEN_CHANGES, COUNTS, LOGGED_COUNTS, strict=True)
            )
            yield (
                changed.filter("is_selected")
                .select("call_no", pl.lit(number, pl.Int64).alias("change_no"), *differences)
                .drop_nulls()
                .collect()
            )


def _replayed(
    stored: Connection, around: pl.DataFrame, changes: list[list[str]], source: StoredCalls, config: Config
) -> Iterator[pl.DataFrame]:
    """A row for every call with a body."""
    family = (
        pl.when(c("lead_id").mode().min().over("stream") > 0)
        .then(c("lead_id").mode().min().over("stream"))
        .otherwise(-c("stream").cast(pl.Int64))
    )
    calls = around.filter("has_body").with_columns(family=pl.struct("clock", family).hash())
    at, selected_at = c("started_at").fill_null(0), c("started_at").fill_null(0).filter("is_selected")
    calls = calls.filter(
        at.is_between((selected_at.min() - warm_up_seconds(calls)).over("family"), selected_at.max().over("family"))
    )
    calls = calls.select("call_no", "group", "family", "is_selected").sort("family", maintain_order=True)
    layouts = {
        row.template_id: row.layout for row in plans.layouts_of(stored, around["template_id"].unique().to_list())
    }
    for some in calls.with_columns(batch=pl.int_range(pl.len()).min().over("family") // _FETCHED_CALLS).partition_by(
        "batch"
    ):
        fetched, reader = source.fetch(some["call_no"])
        fetched = in_replay_order(fetched.join(some, on="call_no"), config).sort("family", maintain_order=True)
        records, texts, start = priced_calls(fetched, Rulebook(config)), reader.texts(), 0
        edited, rows = set(fetched.filter("is_selected")["group"]), []
        for count in fetched["family"].rle().struct.field("len"):
            own = records[start : start + count]
            for index, (logged, *others) in enumerate(
                outcomes(own, _versions(own, edited, changes, layouts, texts)), start
            ):
                rows += [change_between(index, number, logged, other) for number, other in enumerate(others)]
            start += count
        found = pl.DataFrame(rows, _CHANGE_COLUMNS, orient="row")
        yield found.with_columns(fetched["call_no"][found["call_no"]]).filter(fetched["is_selected"][found["call_no"]])


def _versions(
    calls: list[PricedCall], edited: set[int], changes: list[list[str]], layouts: dict[str, str], texts: Texts
) -> list[dict[int, Editor]]:
    by_group: dict[int, list[PricedCall]] = {}
    for one in calls:
        by_group.setdefault(one.group, []).append(one)
    versions: list[dict[int, Editor]] = [{} for _ in changes]
    for group in edited & by_group.keys():
        own = by_group[group]
        earlier = decoded_layout(layouts[own[0].call.template_id]) if own[0].call.template_id in layouts else None
        trials = cache(partial(Trials, own, texts, stencil_without_text(own, earlier, texts)))
        for version, names in zip(versions, changes, strict=True):
            plan = plan_for(names, trials)
            is_plain = not trials.cache_info().currsize and "reach-minimum" not in names
            version[group] = Editor(
                plan, Workshop(Layout().stencil, Layout().profile, texts) if is_plain else trials().workshop
            )
    return versions


def _totals(selected: pl.DataFrame, changed: pl.DataFrame, changes: list[str]) -> pl.DataFrame:
    is_read, is_reported = c("read_tokens") > 0, c("read_tokens").is_not_null()
    is_reproduced = pl.coalesce(
        (c("predicted_read_tokens") - c("read_tokens")).abs() < LEAST_LOSS_TOKENS, ~c("is_read_unexplained")
    )
    logged = selected.group_by("template_id").agg(
        requests=pl.len(),
        cost_usd=pl.when(c("cost_usd").count() > 0).then(c("cost_usd").sum()),
        read=c("read_tokens").sum(),
        prompt=c("prompt_tokens").filter(is_reported).sum(),
        logged_reads=is_read.sum(),
        reproduced_reads=(is_read & is_reproduced).sum(),
        first_at=pl.from_epoch((c("started_at").min() * 1000).cast(pl.Int64), "ms").dt.replace_time_zone("UTC"),
        last_at=pl.from_epoch((c("started_at").max() * 1000).cast(pl.Int64), "ms").dt.replace_time_zone("UTC"),
    )
    is_about_time = pl.Series([any("ttl" in name for name in parts_of(change)) for change in changes])
    saving = 0 - input_usd(RATES, *map(c, TOKEN_CHANGES)) * c("billed_share")
    effects = (
        changed.join(selected, on="call_no")
        .filter(c("started_at").is_not_null() | ~pl.lit(is_about_time).gather(c("change_no")))  # else nothing expires
        .group_by("template_id", "change_no")
        .agg(pl.sum("prompt_change", "read_change"), saving_usd=pl.when(saving.count() > 0).then(saving.sum()))
    )
    asked = pl.DataFrame({"change_no": range(len(changes)), "change": changes})
    return (
        logged.join(asked, how="cross")
        .join(effects, on=["template_id", "change_no"], how="left")
        .with_columns(
            hit_ratio=(c("read") / c("prompt")).fill_nan(None),
            hit_ratio_after=((c("read") + c("read_change")) / (c("prompt") + c("prompt_change")))
            .fill_nan(None)
            .clip(0, 1),
        )
    )
