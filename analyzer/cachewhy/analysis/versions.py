"""Finds where a template's head, model or markers changed for good, or began to change on every request."""

import polars as pl

from cachewhy.divergence.requests import first_difference
from cachewhy.prompts.pages import Texts

c = pl.col
LASTING_REQUESTS = 8
_CHANGES = {"model": "model", "marking": "markers"}
VERSION_COLUMNS = pl.Schema(
    {"call_no": pl.Int64(), "is_changing": pl.Boolean()} | dict.fromkeys(("path", "change", "was", "now"), pl.String())
)


def version_starts(calls: pl.DataFrame, texts: Texts) -> pl.DataFrame:
    """From judged calls in replay order. A stretch that lies wholly among settled calls was seen by an earlier run."""
    rows = (
        calls.lazy()
        .select(
            "template_id", "variant", "opening", "is_settled", "started_at", "is_in_head", "cause", "model", "marking"
        )
        .with_row_index("row")
        .filter(c("started_at").is_not_null())
        .with_columns(variant=pl.struct("variant", "model", "marking").hash(), has_body=c("variant").is_not_null())
        .filter(
            c("has_body") | (c("model").n_unique().over("template_id") > 1) & ~c("has_body").any().over("template_id")
        )
        .sort("template_id", maintain_order=True)
        .with_row_index("position")
        .with_columns(run=pl.struct("template_id", "variant").rle_id())
        .with_columns(state=pl.when(pl.len().over("run") >= LASTING_REQUESTS).then("variant"))
    )
    is_broken = (c("is_in_head") & (c("cause") == "prefix_changed")).sum()
    stretches = (
        rows.group_by(pl.struct("template_id", "state").rle_id().alias("stretch"))
        .agg(
            pl.first("template_id", "state", "row", "position"),
            last_row=pl.last("row"),
            last_position=pl.last("position"),
            is_new=~pl.last("is_settled"),
            counts=pl.when(c("state").first().is_null())
            .then(is_broken >= LASTING_REQUESTS)
            .otherwise((pl.n_unique("opening") > 1) | ~pl.first("has_body")),
        )
        .filter("counts")
        .sort("stretch")
        .with_columns(previous_row=c("last_row").shift(), was_changing=c("state").shift().is_null())
        .filter(
            c("is_new"),
            c("template_id") == c("template_id").shift(),
            c("state").ne_missing(c("state").shift()),
            c("position") - c("last_position").shift() <= LASTING_REQUESTS,
        )
        .collect(engine="in-memory")
    )
    bodies = calls.select("call_no", "dialect", "blocks", "layout", "has_text", "variant", "model", "marking")
    found: list[tuple[object, ...]] = []
    for start in stretches.iter_rows(named=True):
        now, was = bodies.row(start["row"], named=True), bodies.row(start["previous_row"], named=True)
        if now["variant"] == was["variant"]:
            changed = (name for name in ("model", "marking") if now[name] != was[name])
            if name := next(changed, None):
                found.append((now["call_no"], False, None, _CHANGES[name], was[name], now[name]))
            continue
        change = first_difference(now, was, texts)
        is_changing = start["state"] is None
        if change.change != "timestamp" or is_changing or start["was_changing"]:  # a date that rolls over is no edit
            excerpts = (change.was, change.now) if was["has_text"] and now["has_text"] else (None, None)
            found.append((now["call_no"], is_changing, change.path, change.change, *excerpts))
    return pl.DataFrame(found, VERSION_COLUMNS, orient="row")
