"""Tells which records are of the same call, and which of them is the fullest. docs/counting.md has the rules."""

import polars as pl
from xxhash import xxh3_64_intdigest

from cachewhy.calls import OWN_ID, TRUNCATED, UNTIMED_GAP
from cachewhy.times import DAY

c = pl.col
ANONYMOUS = "record_"  # opens the id that we give to a record without one
IS_ANONYMOUS = c("logged_id").str.starts_with(ANONYMOUS)

_SUFFIX = r"~\d+-\d+(-\d+)?$"
_NAMED_BY_BYTES = r"^record_[0-9a-f]{24}$"  # as formats 1 and 2 named them
_PROVIDERS_ID = r"^(msg_|resp_|chatcmpl-|cmpl-|gen-)"
_HOME_MADE = ("table", "exchange")
_FIRST_EVENT_TOKENS = 10  # a stream's first event reports fewer output tokens than this
_DETAILS = ("read_tokens", "write_tokens", "started_at", "duration_ms", "first_token_ms", "label", "conversation")


def share_of(records: pl.DataFrame, count: int) -> pl.Series:
    """A number below `count`, which is equal for any records, new or stored, that could be of one call."""
    has_id = ~c("request_id").str.starts_with(ANONYMOUS)
    key = pl.when(has_id).then(c("request_id").str.split("~").list.first().hash())
    return records.select(key.otherwise(c("started_at").fill_null(0).hash()) % count).to_series()


def with_logged_ids(stored: pl.DataFrame) -> pl.DataFrame:
    """Adds `logged_id` to stored records: the id that the same record gets when it is read again."""
    stored = stored.with_columns(logged_id=c("request_id").str.replace(_SUFFIX, ""))
    old = stored.filter("is_counted", c("request_id").str.contains(_NAMED_BY_BYTES))
    if old.is_empty():
        return stored
    named = old.select("request_id", said=_what_it_says(old))
    new_ids = named.select(_anonymous_id(pl.int_range(pl.len()).over("said"))).to_series()
    return stored.with_columns(c("logged_id").replace(named["request_id"], new_ids))


def with_ids(new: pl.DataFrame, read_before: pl.DataFrame) -> pl.DataFrame:
    """Names each record without an id by what it says, and by which repeat of that it is in its log.

    `read_before` are the stored records from the parts of these logs that were not read again.
    """
    if not new["request_id"].has_nulls():
        return new
    said = pl.when(c("request_id").is_null()).then(_what_it_says(new))
    keys = new.select(c("source_file").cast(pl.String), said=said)
    repeat = pl.lit(0)
    if len(read_before) or keys["said"].drop_nulls().is_duplicated().any():
        earlier = read_before.filter(IS_ANONYMOUS)
        earlier = earlier.select(c("source_file").cast(pl.String), said=_what_it_says(earlier))
        keys = pl.concat([earlier, keys])
        repeat = pl.int_range(pl.len()).over("source_file", "said")
    ids = keys.select(_anonymous_id(repeat)).to_series().tail(len(new))
    return new.with_columns(c("request_id").fill_null(ids))


def with_call_keys(records: pl.DataFrame) -> pl.DataFrame:
    """Adds `call`, a number that is equal for the records of one call.

    Records that share an id but not their input counts are different calls, unless one log corrects another.
    """
    is_own = (c("flags") & OWN_ID != 0) | (c("format") == "table") | c("logged_id").str.contains(r"^\d+$")
    names_a_second = is_own & ~c("logged_id").str.contains(_PROVIDERS_ID) & ~IS_ANONYMOUS
    records = records.with_columns(own_second=pl.when(names_a_second).then(c("started_at").floor().cast(pl.Int64)))
    records = records.with_columns(second=c("own_second").fill_null(c("own_second").min().over("logged_id")))
    # A record with no cache counts matches the one that has them.
    read = c("read_tokens").fill_null(c("read_tokens").max().over("logged_id", "second", "prompt_tokens"))
    records = records.with_columns(call=pl.struct("logged_id", "second", "prompt_tokens", read).rank("dense"))

    moment = ("logged_id", "started_at", "model")
    records = records.with_columns(
        is_its_logs_only=c("call").n_unique().over(*moment, "source_file", "is_outdated") == 1
    )
    is_one_service = c("service").drop_nulls().n_unique() <= 1
    has_time_of_day = c("started_at") % DAY != 0  # a bare date says too little
    is_one_call = (c("is_its_logs_only").all() & is_one_service).over(moment) & has_time_of_day
    records = records.with_columns(joined=pl.when(is_one_call).then(c("call").min().over(moment)).otherwise("call"))
    records = records.with_columns(call=c("joined").min().over("call"))
    # What an earlier run took for one call stays one.
    of_counted = c("call").filter("is_counted").first().over("request_id")
    return records.with_columns(call=pl.when("is_stored").then(of_counted).otherwise("call").fill_null(c("call")))


def fullness(call: str) -> list[pl.Expr]:
    """Sort keys that put the fullest record of each `call` first, when all of them descend."""
    # A home-made log has one record of a call, so a lower output count in another is a correction, and no torn stream.
    output = c("output_tokens").fill_null(-1)
    is_home_made = c("format").cast(pl.String).is_in(_HOME_MADE).all().over(call)
    return [
        c("blocks").is_not_null() & (c("flags") & TRUNCATED == 0),
        c("blocks").is_not_null(),
        c("read_tokens").is_not_null(),
        pl.when(is_home_made).then(output.clip(upper_bound=_FIRST_EVENT_TOKENS)).otherwise(output),
        c("flags") & UNTIMED_GAP == 0,
        pl.sum_horizontal(c(_DETAILS).is_not_null()),
        -c("started_at").fill_null(0),  # the original before a copy
    ]


def with_request_ids(records: pl.DataFrame) -> pl.DataFrame:
    """A stored call keeps its id. Of the different calls under one logged id, all but the first get a suffix."""
    calls = (
        records.group_by("call")
        .agg(
            c("logged_id", "prompt_tokens").first(),
            c("started_at", "read_tokens", "own_second").min(),
            stored_id=c("request_id").filter("is_stored").last(),
        )
        .sort(c("stored_id").is_null(), "started_at", "read_tokens", "prompt_tokens")
    )
    counts = pl.format("{}~{}-{}", "logged_id", "prompt_tokens", c("read_tokens").fill_null(0))
    suffixed = pl.concat_str(counts, "own_second", separator="-", ignore_nulls=True)
    request_id = pl.coalesce("stored_id", pl.when(c("logged_id").is_first_distinct()).then("logged_id"), suffixed)
    ids = calls.select("call", request_id=request_id)
    return records.drop("request_id").join(ids, on="call", maintain_order="left")


def _what_it_says(records: pl.DataFrame) -> pl.Expr:
    """A hash of the time, model and counts. It is stored, so it cannot be Polars' own, which changes with releases."""
    models = records["model"].unique().drop_nulls().cast(pl.String)
    hashes = [xxh3_64_intdigest(model.encode()) for model in models]
    parts = [
        (c("started_at") * 1000).round(),
        c("model").cast(pl.String).replace_strict(models, hashes, default=None, return_dtype=pl.UInt64),
        c("prompt_tokens"),
        *(c(name).fill_null(0) for name in ("read_tokens", "write_tokens", "output_tokens")),
        pl.when(c("started_at").is_null()).then(c("last_block") ^ c("opening")),  # counts alone say too little
    ]
    mixed = records.select(pl.repeat(1, pl.len(), dtype=pl.UInt64)).to_series()
    for part in parts:
        mixed = (mixed ^ records.select(part.cast(pl.UInt64).fill_null(0)).to_series()) * 0x9E3779B97F4A7C15
        mixed ^= mixed // (1 << 32)
    return pl.lit(mixed)


def _anonymous_id(repeat: pl.Expr) -> pl.Expr:
    first = pl.format(ANONYMOUS + "{}", "said")
    return pl.when(repeat == 0).then(first).otherwise(pl.format("{}-{}", first, repeat + 1))
