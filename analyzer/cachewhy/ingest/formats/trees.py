"""Tracing tools log one call at several levels of a span tree."""

import polars as pl


def innermost(calls: pl.DataFrame, parents: dict[str, str], format_name: str) -> pl.DataFrame:
    """Drop a format's calls that have another of its calls below them. A call's `link` is its span."""
    is_own = pl.col("format") == format_name
    above: set[str] = set()
    for span in calls.filter(is_own)["link"].drop_nulls():
        while (span := parents.get(span)) and span not in above:
            above.add(span)
    return calls.filter(
        ~(is_own & pl.col("link").is_in(pl.Series(list(above), dtype=pl.String).implode())).fill_null(False)
    )
