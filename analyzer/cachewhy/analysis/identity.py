"""Makes each call count once, across files and runs."""

import polars as pl

from cachewhy.calls import TRUNCATED, UNTIMED_GAP

_LOGGED_ID = pl.col("request_id").str.replace(r"~\d+-\d+$", "").alias("logged_id")
_REPLACED = ("call_no", "started_at")
_DETAILS = ("read_tokens", "write_tokens", "started_at", "duration_ms", "first_token_ms", "label", "conversation")
# Most important first: a whole body, the counts, the final output count of a stream, the original over a copy.
_FULLNESS = [
    pl.col("blocks").is_not_null() & (pl.col("flags") & TRUNCATED == 0),
    pl.col("blocks").is_not_null(),
    pl.col("read_tokens").is_not_null(),
    pl.col("output_tokens").fill_null(-1),
    pl.col("flags") & UNTIMED_GAP == 0,
    pl.sum_horizontal(pl.col(_DETAILS).is_not_null()),
    -pl.col("started_at").fill_null(0),
    pl.col("call_no").is_not_null(),
]


def distinct_calls(new: pl.DataFrame, stored: pl.DataFrame, misread: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The new calls to keep, and the `call_no` and `started_at` of the stored ones that they replace.

    `stored` are the calls that share an id with a new one, and `misread` are replaced in any case.
    """
    new = new.with_columns(call_no=pl.lit(None, pl.Int64))
    gone = pl.concat([misread.select(_REPLACED), _counted_otherwise(stored, new).select(_REPLACED)])
    kept, outdone = _fullest(new, stored.filter(~pl.col("call_no").is_in(gone["call_no"].implode())))
    return kept, pl.concat([gone, outdone.select(_REPLACED)]).unique()


def _counted_otherwise(stored: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """The very same records, read before a later one in their file showed what the input count means."""
    if stored.is_empty():
        return stored
    place = ("source_file", "source_line", "started_at")
    again = new.select(*place, logged_id="request_id", recounted="prompt_tokens")
    matched = stored.with_columns(_LOGGED_ID).join(again, on=["logged_id", *place])
    return matched.filter((pl.col("recounted") != pl.col("prompt_tokens")).all().over("call_no"))


def _fullest(new: pl.DataFrame, stored: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Calls that share an id but not their input counts are different calls, and all but the first get a suffix."""
    if stored.is_empty() and new["request_id"].hash().n_unique() == len(new):
        return new, stored
    is_stored = pl.col("request_id").is_in(stored.select(_LOGGED_ID).to_series().implode())
    is_shared = pl.col("request_id").is_duplicated() | is_stored
    # A record with no cache counts matches the one that has them.
    read = pl.col("read_tokens").fill_null(pl.max("read_tokens").over("logged_id", "prompt_tokens"))
    rivals = pl.concat([stored.select(new.columns), new.filter(is_shared)], how="vertical_relaxed")
    rivals = rivals.with_columns(_LOGGED_ID).with_columns(
        same=pl.struct("logged_id", "prompt_tokens", read).rank("dense")
    )
    winners = (
        rivals.with_columns(stored_id=pl.col("request_id").filter(pl.col("call_no").is_not_null()).first().over("same"))
        .sort(_FULLNESS, descending=True, maintain_order=True)
        .unique("same", keep="first", maintain_order=True)
        .sort(pl.col("stored_id").is_null(), "started_at", "read_tokens", "prompt_tokens")
    )
    suffixed = pl.format("{}~{}-{}", "logged_id", "prompt_tokens", pl.col("read_tokens").fill_null(0))
    own_id = pl.coalesce("stored_id", pl.when(pl.col("logged_id").is_first_distinct()).then("logged_id"), suffixed)
    kept = winners.with_columns(request_id=own_id).filter(pl.col("call_no").is_null()).select(new.columns)
    replaced = stored.filter(pl.col("request_id").is_in(kept["request_id"].implode()))
    return pl.concat([new.filter(~is_shared), kept], how="vertical_relaxed"), replaced
