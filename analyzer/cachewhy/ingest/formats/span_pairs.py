"""Joins the spans that describe one call. An SDK's span has the best counts, and its framework's has the prompt."""

import polars as pl

from cachewhy.call_frames import PROMPT_COLUMNS
from cachewhy.calls import ESTIMATED_PRICE, MULTI_PASS

c = pl.col
_OF_THE_BODY = (*PROMPT_COLUMNS, "settings", "cache_key")
_OF_THE_FRAMEWORK = ("client", "client_version")
_LABELS = ("label", "conversation", "agent", "team", "end_user", "project", "tags", "scope")
_OF_THE_USAGE = ("long_write_tokens", "tier", "first_token_ms")


def with_outer_details(calls: pl.DataFrame, parents: dict[str, str]) -> pl.DataFrame:
    """Give each call what it lacks from the span around it, since only the innermost span will be kept."""
    places = _outer_places(calls, parents)
    if not places.count():
        return calls

    def outer(name: str) -> pl.Expr:
        return c(name).gather(places)

    takes_body = c("blocks").is_null() & outer("blocks").is_not_null()
    own_flags = pl.when(outer("flags") & ESTIMATED_PRICE == 0).then(c("flags") & ~ESTIMATED_PRICE).otherwise("flags")
    body_flags = outer("flags") & ~(MULTI_PASS | ESTIMATED_PRICE)
    return calls.with_columns(
        *(pl.when(takes_body).then(outer(name)).otherwise(name).alias(name) for name in _OF_THE_BODY),
        *(pl.when(outer("client").is_null()).then(name).otherwise(outer(name)) for name in _OF_THE_FRAMEWORK),
        *(c(name).fill_null(outer(name)) for name in (*_LABELS, *_OF_THE_USAGE)),
        flags=pl.when(takes_body).then(own_flags | body_flags).otherwise("flags"),
    )


def with_shared_usage(calls: pl.DataFrame) -> pl.DataFrame:
    """Two tracers may each write a span for one response. Whichever is kept gets the details of both."""
    if not calls["request_id"].is_duplicated().any():
        return calls
    shared = (c(name).fill_null(c(name).drop_nulls().first().over("request_id")) for name in _OF_THE_USAGE)
    learnt = c("long_write_tokens").is_null() & (c("long_write_tokens").count().over("request_id") > 0)
    return calls.with_columns(*shared, flags=pl.when(learnt).then(c("flags") & ~ESTIMATED_PRICE).otherwise("flags"))


def _outer_places(calls: pl.DataFrame, parents: dict[str, str]) -> pl.Series:
    """For each call, the row of the nearest span above it with the same input count. One with a body is preferred."""
    rows = calls.with_row_index().select("link", "index", "prompt_tokens", c("blocks").is_not_null()).rows()
    by_span = {span: rest for span, *rest in rows}
    places: list[int | None] = [None] * len(calls)
    for span, place, tokens, _ in rows:
        seen = {span}
        while (span := parents.get(span)) and span not in seen:
            seen.add(span)
            outer_place, outer_tokens, has_body = by_span.get(span, (None, None, False))
            if outer_tokens == tokens and (has_body or places[place] is None):
                places[place] = outer_place
                if has_body:
                    break
    return pl.Series(places, dtype=pl.UInt32)
