"""Verdicts for calls without a usable body, from their counts and times alone.

A read that equals an earlier call's read + write is taken to be a read of that call's entry. A miss is then put down
to the model's obstacles, in the model's order. Whole columns are judged at once, as such logs run to millions of calls.
"""

import msgspec
import polars as pl

from cachewhy.analysis.records import VERDICT_COLUMNS
from cachewhy.cache.calibration import BEST_EFFORT_SHARE
from cachewhy.cache.request import LEAST_LOSS_TOKENS
from cachewhy.calls import COMPACTED, ESTIMATED_WRITES, MULTI_PASS, PREWARM, SERVER_STATE, UNTIMED_GAP
from cachewhy.causes import DIAGNOSED
from cachewhy.causes.parameter_changed import changed_settings
from cachewhy.causes.prefix_changed import COMPACTED_SHARE
from cachewhy.frames import neighbours, placed

c = pl.col
CLEAR_LOSS_TOKENS = 1024  # healthy agents often read a little less than the turn before cached
_SAME_SIZE_SECONDS = 3600  # any further apart, and equal sizes are as likely chance
_NEAR_SIZE_SHARE = 0.05
_IS_AUTOMATIC = c("style") == "automatic"
_IS_TURN = c("turn_before").is_not_null()


def follow_counts(calls: pl.DataFrame) -> pl.DataFrame:
    """The verdict columns for calls in replay order."""
    rows = calls.select(
        *("at", "ready_at", "is_timed", "flags", "style", "minimum", "model", "diagnostic", "conversation"),
        *("prompt_tokens", "write_tokens", "template_id", "scope", "route", "settings", "tool_calls", "lookback"),
        row=pl.int_range(pl.len(), dtype=pl.UInt32),
        cache=pl.struct("template_id", "model", "scope", "clock").hash(),
        lane=pl.when(c("conversation").is_not_null()).then(pl.struct("template_id", "conversation", "clock").hash()),
        session=pl.when(c("conversation").is_not_null()).then(
            pl.struct("conversation", "agent", "label", "clock").hash()
        ),
        read=c("read_tokens"),
        write=c("write_tokens").fill_null(0),
        cached=c("read_tokens") + c("write_tokens").fill_null(0),
        lifetime=pl.when(c("long_write_tokens") > 0).then(pl.coalesce("long", "short")).otherwise("short"),
    )
    rows = rows.with_columns(before=neighbours(rows, c("cache"), 1, len(rows)))
    rows = rows.with_columns(turn_before=neighbours(rows.filter(c("lane").is_not_null()), c("lane"), 1, len(rows)))
    rows = _with_model_switches(rows)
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


def _of(column: str, row: str) -> pl.Expr:
    return c(column).gather(c(row))


def _with_model_switches(rows: pl.DataFrame) -> pl.DataFrame:
    """Calls are grouped by model, so a conversation that switches goes on in another template."""
    if rows["model"].n_unique() < 2:
        return rows
    spoken = rows.filter(c("session").is_not_null())
    is_switch = (c("model") != _of("model", "last")) & (
        c("prompt_tokens") >= COMPACTED_SHARE * _of("prompt_tokens", "last")
    )
    is_switch &= COMPACTED_SHARE * c("prompt_tokens") <= _of("prompt_tokens", "last")  # not a side call's small prompt
    rows = rows.with_columns(last=neighbours(spoken, c("session"), 1, len(rows)))
    return rows.with_columns(turn_before=pl.when(is_switch).then("last").otherwise("turn_before"))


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
        source=placed(of_reads["earlier"], of_reads["row"], count),
        twin=placed(of_writes["earlier"], of_writes["row"], count),
        reader=placed(of_writes["next_read"], of_writes["row"], count),
        rewriter=neighbours(writers, _size_key("cached") + c("read").hash(1), -1, count),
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
    up_to = placed(best["up_to"], best["row"], len(rows))
    unread = pl.when(is_read_whole).then(0).otherwise((c("cached") - pl.max_horizontal("read", up_to)).clip(0))
    is_known = c("write_tokens").is_not_null() & c("read").is_not_null()
    is_known &= (c("flags") & MULTI_PASS == 0) | (c("write") == 0)
    return rows.select(unread_tokens=pl.when(is_known).then(unread)).to_series()


def _causes(rows: pl.DataFrame) -> pl.DataFrame:
    rows = _with_signs(_with_losses(rows))
    named = [
        pl.when(test).then(pl.lit(cause, pl.Categorical) if isinstance(cause, str) else cause)
        for test, cause in _in_order(rows)
    ]
    is_miss = ~c("cause").is_in(["hit", "cold_start"])
    is_explained = c("source").is_not_null() | (c("read") <= _of("cached", "turn_before")).fill_null(False)
    is_lost_turn = _IS_TURN & c("has_lost") & c("is_whole")  # its cause may be unknown, but its loss is not
    lost = pl.when(c("cause") == "no_breakpoint").then("unmarked").otherwise(c("lost").clip(0))
    judged = rows.with_columns(cause=pl.coalesce(*named, pl.lit("unknown", pl.Categorical))).with_columns(
        lost_tokens=pl.when(is_miss & ((c("cause") != "unknown") | is_lost_turn)).then(lost)
    )
    return judged.select(
        "cause",
        "lost_tokens",
        reference=pl.when(is_miss).then("reference"),
        repeated_tokens=c("read") + c("lost_tokens").fill_null(0),
        idle_seconds="gap",
        is_read_unexplained=(
            (c("read") > 0) & ~is_explained & ~_IS_AUTOMATIC & (c("lane").is_null() | _IS_TURN)
        ).fill_null(False),
        is_inferred=True,
        is_expected=c("flags") & PREWARM != 0,
        is_in_head=False,
        continues_conversation=_IS_TURN,
        detail=pl.when(is_miss).then(_detail(judged)),
        expires_at=pl.when(c("is_timed") & (c("write") > 0)).then(c("at") + c("lifetime")),
    )


def _with_losses(rows: pl.DataFrame) -> pl.DataFrame:
    is_rewrite = (c("read") == _of("read", "twin")) & (c("at") - _of("at", "twin") <= _SAME_SIZE_SECONDS)
    # The provider's own breakpoint always writes, so there a write of 0 means that the logger does not count them.
    caches_all = _IS_AUTOMATIC | ((c("style") == "implicit") & (c("write") == 0))
    goes_on = (_of("write", "source") > 0) & (_of("read", "source") > 0)
    rows = rows.with_columns(
        reach=pl.when(caches_all).then("prompt_tokens").otherwise("cached"),
        is_best_effort=caches_all,
        reference=pl.coalesce(
            "turn_before", pl.when(is_rewrite).then("twin"), pl.when(goes_on).then("source"), "before"
        ),
    )
    return rows.with_columns(
        gap=pl.when(c("is_timed") & (c("flags") & UNTIMED_GAP == 0)).then(c("at") - _of("at", "reference")),
        lost=pl.min_horizontal("reach", _of("reach", "reference")) - c("read"),
        unmarked=_of("prompt_tokens", "reference") - c("read"),
    )


def _differs(column: str) -> pl.Expr:
    return c(column).ne_missing(_of(column, "reference"))


def _with_signs(rows: pl.DataFrame) -> pl.DataFrame:
    """Adds what the counts show of each call, from which its cause is named."""
    best_effort = pl.max_horizontal(CLEAR_LOSS_TOKENS, BEST_EFFORT_SHARE * c("reach"))
    has_lost = c("lost") >= pl.when("is_best_effort").then(best_effort).otherwise(LEAST_LOSS_TOKENS)
    has_lost &= ((_of("flags", "reference") | c("flags")) & MULTI_PASS == 0) & (c("reach") >= c("minimum"))
    # Much is paid for behind a read that never grows, or at the start of a conversation.
    # It may be new text, or fixed text behind a changing value.
    is_stuck = c("lane").is_null() & (c("read") > 0) & (c("read") == _of("read", "before"))
    is_opening = c("lane").is_not_null() & ~_IS_TURN & c("before").is_not_null()
    is_stuck |= is_opening & (c("prompt_tokens") >= c("minimum"))
    is_stuck &= c("prompt_tokens") - c("read") >= pl.max_horizontal(CLEAR_LOSS_TOKENS, c("read") / 3)
    return rows.with_columns(
        has_lost=has_lost.fill_null(False),
        is_stuck=is_stuck,
        is_late=c("gap") > _of("lifetime", "reference"),
        is_early=c("at") < _of("ready_at", "reference"),
        is_twin=(c("reference") == c("twin")) & (c("write") > 0),
        is_whole=c("flags") & (SERVER_STATE | UNTIMED_GAP) == 0,
        has_shrunk=c("prompt_tokens") < _of("prompt_tokens", "reference"),
        is_flat=(c("read") > 0) & (c("read") == _of("read", "turn_before")),
    )


def _goes_with_misses(rows: pl.DataFrame, column: str) -> pl.Expr:
    """Whether the column changed with this turn, in a template where at least half of such turns miss."""
    if rows[column].n_unique() < 2:
        return pl.lit(False)
    differs = _IS_TURN & _differs(column)
    judged = rows.select("template_id", differs=differs, is_miss=differs & c("has_lost"))
    shares = judged.select(2 * c("is_miss").sum().over("template_id") >= c("differs").sum().over("template_id"))
    return differs & pl.lit(shares.to_series())


def _is_unmarked() -> pl.Expr:
    is_unmarked = _IS_TURN & (c("style") == "markers") & (c("write_tokens") == 0) & ~c("has_shrunk") & ~c("has_lost")
    return is_unmarked & (c("unmarked") >= pl.max_horizontal(CLEAR_LOSS_TOKENS, c("minimum") - c("read")))


def _has_expired() -> pl.Expr:
    """Outside a conversation, only a write of an earlier write's size, or an end to the reads, shows a repeat."""
    has_read_before = (_of("read", "before") > 0) & c("lane").is_null()
    # A changing value makes sizes vary a little, so beside a live write of about this size an equal one is chance.
    is_chance = _is_alive("before") & (_of("read", "before") == 0)
    is_chance &= (c("cached") - _of("cached", "before")).abs() <= _NEAR_SIZE_SHARE * c("cached")
    return c("is_late") & (_IS_TURN | ((c("read") == 0) & ((c("is_twin") & ~is_chance) | has_read_before)))


def _in_order(rows: pl.DataFrame) -> list[tuple[pl.Expr, pl.Expr | str]]:
    """Tests with their causes. The first that holds names the call's, and with none it is unknown."""
    plain = pl.when(c("read") > 0).then(pl.lit("hit", pl.Categorical)).otherwise(pl.lit("cold_start", pl.Categorical))
    has_lost, is_stuck, is_twin, is_whole = c("has_lost"), c("is_stuck"), c("is_twin"), c("is_whole")
    may_repeat = (c("prompt_tokens") >= c("minimum")) & c("before").is_not_null()
    never_cached = may_repeat & (c("reach") == 0)
    never_read = may_repeat & c("is_best_effort") & (c("read") == 0) & ~_IS_TURN  # however short the call before
    diagnosed = c("diagnostic").replace_strict(DIAGNOSED, default=None, return_dtype=pl.Categorical)
    return [
        (c("read").is_null(), "unknown"),
        (_IS_TURN & (c("flags") & COMPACTED != 0), plain),
        (diagnosed.is_not_null() & ~(_IS_TURN & c("is_late")).fill_null(False), diagnosed),
        (_is_unmarked() & is_whole, "no_breakpoint"),
        (never_cached | ((is_stuck | never_read) & ~has_lost), "unknown"),
        (~has_lost, plain),
        (_IS_TURN & _differs("model"), "model_changed"),
        (_IS_TURN & (c("prompt_tokens") < COMPACTED_SHARE * _of("prompt_tokens", "reference")), plain),
        (_IS_TURN & c("has_shrunk") & is_whole, "prefix_changed"),
        ((_IS_TURN | is_twin) & c("is_early"), "concurrent_write"),
        (_has_expired(), "ttl_expired"),
        ((_IS_TURN & _differs("scope")) | _goes_with_misses(rows, "route"), "scope_changed"),
        (_goes_with_misses(rows, "settings"), "parameter_changed"),
        # A tool call and its result are a block each.
        (_IS_TURN & (2 * _of("tool_calls", "reference") >= c("lookback")), "lookback_exceeded"),
        (_IS_TURN & ~c("is_best_effort") & is_whole, "prefix_changed"),
        # A best-effort cache misses now and then, but does not stop at one place for three turns in a row.
        (c("is_flat") & _of("is_flat", "turn_before") & is_whole, "prefix_changed"),
        (is_twin & (c("twin") == c("before")) & ~c("is_late") & (c("read") == 0), "prefix_changed"),
        (~_IS_TURN & ~is_stuck & ((c("read") > 0) | c("lane").is_not_null()), plain),
    ]


def _detail(judged: pl.DataFrame) -> pl.Expr:
    """What changed, for the few calls whose cause names it, and else the provider's own word."""
    column_of = {"model_changed": "model", "parameter_changed": "settings", "scope_changed": "route"}
    changed = judged.filter(c("cause").is_in(column_of) & c("diagnostic").is_null())
    if changed.is_empty():
        return c("diagnostic")
    pairs = zip(changed.iter_rows(named=True), judged[changed["reference"]].iter_rows(named=True), strict=True)
    details = pl.Series([_change(column_of[now["cause"]], was, now) for now, was in pairs], dtype=pl.String)
    return pl.coalesce(placed(details, changed["row"], len(judged)), "diagnostic")


def _change(column: str, was: dict[str, str | None], now: dict[str, str | None]) -> str:
    if column == "settings":
        return changed_settings(*(msgspec.json.decode(row[column] or "{}") for row in (was, now)))
    column = "scope" if column == "route" and was["scope"] != now["scope"] else column
    return f"{column}: {was[column]} to {now[column]}"
