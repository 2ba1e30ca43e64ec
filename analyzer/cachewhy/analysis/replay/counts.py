"""Verdicts for calls without a usable body, from their counts and times alone.

A read that equals an earlier call's read + write is taken to be a read of that call's entry.
"""

import polars as pl

from cachewhy.analysis.replay.missed_entries import DIAGNOSED
from cachewhy.analysis.replay.turn import COMPACTED_SHARE, LEAST_LOSS_TOKENS, VERDICT_COLUMNS
from cachewhy.calls import COMPACTED, ESTIMATED_WRITES, MULTI_PASS, SERVER_STATE, UNTIMED_GAP

c = pl.col
_BEST_EFFORT_TOKENS, _BEST_EFFORT_SHARE = 1024, 0.25
_SAME_SIZE_SECONDS = 3600  # any further apart, and equal sizes are as likely chance
_IS_AUTOMATIC = c("style") == "automatic"


def follow_counts(calls: pl.DataFrame) -> pl.DataFrame:
    """The verdict columns for calls in replay order."""
    rows = calls.select(
        *("at", "ready_at", "is_timed", "flags", "style", "minimum", "model", "diagnostic", "conversation"),
        *("prompt_tokens", "write_tokens"),
        row=pl.int_range(pl.len(), dtype=pl.UInt32),
        cache=pl.struct("template_id", "model", "scope", "clock").hash(),
        lane=pl.when(c("conversation").is_not_null()).then(pl.struct("template_id", "conversation", "clock").hash()),
        read=c("read_tokens"),
        write=c("write_tokens").fill_null(0),
        cached=c("read_tokens") + c("write_tokens").fill_null(0),
        lifetime=pl.when(c("long_write_tokens") > 0).then(pl.coalesce("long", "short")).otherwise("short"),
    )
    rows = rows.with_columns(before=_neighbour(rows, c("cache"), 1, len(rows)))
    rows = rows.with_columns(turn_before=_neighbour(rows.filter(c("lane").is_not_null()), c("lane"), 1, len(rows)))
    # A call that only read renews the entry for as long as it was written for.
    group = pl.coalesce("lane", "cache")
    rows = rows.with_columns(
        pl.when(c("write") > 0).then("lifetime").forward_fill().over(group).fill_null(c("lifetime"))
    )
    rows = _with_size_matches(rows)
    judged = _causes(rows).with_columns(_unread(rows))
    judged = judged.with_columns(reference_request_id=calls["request_id"].gather(judged["reference"]))
    return judged.select(
        c(name).cast(kind) if name in judged else pl.lit(None, kind).alias(name)
        for name, kind in VERDICT_COLUMNS.items()
    )


def _neighbour(rows: pl.DataFrame, key: pl.Expr, step: int, count: int) -> pl.Series:
    """For each of `count` rows, the row `step` places earlier among those given that has the same key."""
    keyed = rows.select("row", key=key).sort("key", maintain_order=True)  # much quicker than a window for many keys
    found = keyed.select(pl.when(c("key") == c("key").shift(step)).then(c("row").shift(step)))
    return _placed(found["row"], keyed["row"], count)


def _placed(values: pl.Series, rows: pl.Series, count: int) -> pl.Series:
    return values.clear(count).scatter(rows, values)


def _of(column: str, row: str) -> pl.Expr:
    return c(column).gather(c(row))


def _size_key(size: str) -> pl.Expr:
    return (c("cache") ^ c(size).hash()).alias("size")


def _with_size_matches(rows: pl.DataFrame) -> pl.DataFrame:
    """Links each read to the last call that used an entry of its size, and each write to the next such read."""
    count = len(rows)
    reads = rows.filter(c("read") > 0).select("row", _size_key("read"), is_read=True)
    writes = rows.filter(c("write") > 0).select("row", _size_key("cached"), is_read=False)
    events = pl.concat([reads, writes]).sort("size", "row")
    is_same = c("size") == c("size").shift()
    read_row, read_size = (pl.when("is_read").then(name).backward_fill() for name in ("row", "size"))
    events = events.with_columns(
        earlier=pl.when(is_same).then(c("row").shift()), next_read=pl.when(read_size == c("size")).then(read_row)
    )
    of_reads, of_writes = events.filter("is_read"), events.filter(~c("is_read"))
    writers = rows.filter(c("write") > 0)
    return rows.with_columns(
        source=_placed(of_reads["earlier"], of_reads["row"], count),
        twin=_placed(of_writes["earlier"], of_writes["row"], count),
        reader=_placed(of_writes["next_read"], of_writes["row"], count),
        rewriter=_neighbour(writers, _size_key("cached") + c("read").hash(1), -1, count),
    )


def _is_alive(row: str) -> pl.Expr:
    return (c("at") - _of("at", row) <= _of("lifetime", row)).fill_null(False)


def _unread(rows: pl.DataFrame) -> pl.Series:
    is_read_whole = (_of("at", "reader") - c("at") <= c("lifetime")) & (c("rewriter") > c("reader")).fill_null(True)
    # A read of no known size ended at an inner marker of the last call that wrote from further back.
    is_orphan = (c("read") > 0) & ~_is_alive("source")
    writers = {
        name: pl.when(condition).then("row").shift().forward_fill().over("cache")
        for name, condition in {"writer": c("write") > 0, "cold_writer": (c("write") > 0) & (c("read") == 0)}.items()
    }
    linked = rows.with_columns(**writers)
    credits = [linked.select(row="turn_before", up_to="read")]
    for name in writers:
        covers = is_orphan & _is_alive(name) & (c("read") > _of("read", name))
        is_within = (c("read") <= _of("cached", name)) | (_of("flags", name) & ESTIMATED_WRITES != 0)
        credits.append(linked.select(row=pl.when(covers & is_within).then(name), up_to="read"))
    best = pl.concat(credits).drop_nulls().group_by("row").max()
    up_to = _placed(best["up_to"], best["row"], len(rows))
    unread = pl.when(is_read_whole).then(0).otherwise((c("cached") - pl.max_horizontal("read", up_to)).clip(0))
    is_known = c("write_tokens").is_not_null() & c("read").is_not_null()
    is_known &= (c("flags") & MULTI_PASS == 0) | (c("write") == 0)
    return rows.select(unread_tokens=pl.when(is_known).then(unread)).to_series()


def _causes(rows: pl.DataFrame) -> pl.DataFrame:
    is_turn = c("turn_before").is_not_null()
    is_rewrite = (c("read") == _of("read", "twin")) & (c("at") - _of("at", "twin") <= _SAME_SIZE_SECONDS)
    rows = rows.with_columns(
        reach=pl.when(_IS_AUTOMATIC).then("prompt_tokens").otherwise("cached"),
        reference=pl.coalesce("turn_before", pl.when(is_rewrite).then("twin"), "before"),
    )
    rows = rows.with_columns(
        gap=pl.when(c("is_timed") & (c("flags") & UNTIMED_GAP == 0)).then(c("at") - _of("at", "reference")),
        lost=pl.min_horizontal("reach", _of("reach", "reference")) - c("read"),
        plain=pl.when(c("read") > 0)
        .then(pl.lit("hit", pl.Categorical))
        .otherwise(pl.lit("cold_start", pl.Categorical)),
    )
    best_effort = pl.max_horizontal(_BEST_EFFORT_TOKENS, _BEST_EFFORT_SHARE * c("reach"))
    has_lost = c("reference").is_not_null() & (
        c("lost") >= pl.when(_IS_AUTOMATIC).then(best_effort).otherwise(LEAST_LOSS_TOKENS)
    )
    has_lost &= (_of("flags", "reference") & MULTI_PASS == 0) & (c("reach") >= c("minimum"))
    is_late, is_early = c("gap") > _of("lifetime", "reference"), c("at") < _of("ready_at", "reference")
    is_compacted = (c("flags") & COMPACTED != 0) | (
        c("prompt_tokens") < COMPACTED_SHARE * _of("prompt_tokens", "reference")
    )
    is_twin = (c("reference") == c("twin")) & (c("write") > 0)
    diagnosed = c("diagnostic").replace_strict(DIAGNOSED, default=None, return_dtype=pl.Categorical)
    has_read_before = (_of("read", "before") > 0) & c("lane").is_null()
    never_cached = (c("reach") == 0) & (c("prompt_tokens") >= c("minimum")) & c("before").is_not_null()
    causes: list[tuple[pl.Expr, pl.Expr | str]] = [
        (c("read").is_null() | never_cached, "unknown"),
        (is_turn & (c("flags") & COMPACTED != 0), c("plain")),
        (diagnosed.is_not_null() & ~(is_turn & is_late).fill_null(False), diagnosed),
        (~has_lost.fill_null(False), c("plain")),
        (is_turn & (c("model") != _of("model", "reference")), "model_changed"),
        (is_turn & is_compacted, c("plain")),
        ((is_turn | is_twin) & is_early, "concurrent_write"),
        (is_late & (is_turn | ((c("read") == 0) & (is_twin | has_read_before))), "ttl_expired"),
        (is_turn & ~_IS_AUTOMATIC & c("gap").is_not_null() & (c("flags") & SERVER_STATE == 0), "prefix_changed"),
        (is_twin & (c("twin") == c("before")) & ~is_late & (c("read") == 0), "prefix_changed"),
        (~is_turn & ((c("read") > 0) | c("lane").is_not_null()), c("plain")),
    ]
    cause = pl.coalesce(
        *(pl.when(test).then(pl.lit(name, pl.Categorical) if isinstance(name, str) else name) for test, name in causes),
        pl.lit("unknown", pl.Categorical),
    )
    is_miss = ~c("cause").is_in(["hit", "cold_start"])
    is_explained = c("source").is_not_null() | (c("read") <= _of("cached", "turn_before")).fill_null(False)
    return rows.with_columns(cause=cause).select(
        "cause",
        reference=pl.when(is_miss).then("reference"),
        lost_tokens=pl.when(is_miss & (c("cause") != "unknown")).then(c("lost").clip(0)),
        idle_seconds=pl.when(is_miss).then("gap"),
        is_read_unexplained=(
            (c("read") > 0) & ~is_explained & ~_IS_AUTOMATIC & (c("lane").is_null() | is_turn)
        ).fill_null(False),
        is_inferred=True,
        is_expected=False,
        is_in_head=False,
        unshared_tail_blocks=pl.when(is_turn).then(0),
        detail=pl.when(is_miss).then("diagnostic"),
        expires_at=pl.when(c("is_timed") & (c("write") > 0)).then(c("at") + c("lifetime")),
    )
