"""Tracing tools log one call at several levels of a span tree. Only the innermost span with usage counts."""

from collections.abc import Iterable

import polars as pl

SPAN_COLUMNS = pl.Schema(dict.fromkeys(("span", "parent", "request_id", "source_file"), pl.String))


def innermost(calls: pl.DataFrame, parents: dict[str, str]) -> pl.DataFrame:
    """Drop the calls that have another below them. A call's `link` is its span."""
    above = _above(calls["link"].drop_nulls(), parents)
    return calls.filter(~pl.col("link").is_in(above.implode()).fill_null(False))


def spans_of(calls: pl.DataFrame, parents: dict[str, str], logs: dict[str, str]) -> pl.DataFrame:
    """What a later run needs to finish these trees. `logs` has the log that each key of `parents` came from."""
    links = {"span": list(parents), "parent": list(parents.values()), "log": [logs[span] for span in parents]}
    with_usage = calls.select("request_id", pl.col("source_file").cast(pl.String), span="link").drop_nulls("span")
    return (
        pl.DataFrame(links, dict.fromkeys(links, pl.String))
        .join(with_usage, on="span", how="full", coalesce=True)
        .select("span", "parent", "request_id", source_file=pl.coalesce("source_file", "log"))
    )


def outer_spans(fresh: pl.DataFrame, stored: pl.DataFrame) -> pl.Series:
    """The ids of the calls, stored or fresh, that have another below them once the spans of all runs are joined."""
    spans = pl.concat([stored, fresh.select(stored.columns)])
    calls = spans.drop_nulls("request_id")
    parents = dict(spans.select("span", "parent").drop_nulls().rows())
    is_outer = pl.col("span").is_in(_above(calls["span"], parents).implode())
    # An outer span may repeat the response id of the call inside it.
    return calls.filter(is_outer.all().over("request_id"))["request_id"].unique()


def _above(spans: Iterable[str], parents: dict[str, str]) -> pl.Series:
    above: set[str] = set()
    for span in spans:
        parent = parents.get(span)
        while parent and parent not in above:
            above.add(parent)
            parent = parents.get(parent)
    return pl.Series(list(above), dtype=pl.String)
