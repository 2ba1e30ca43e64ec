"""Finds each template's faults, and the stretches of time over which they lasted.

A call that lost tokens, or wrote in vain, shows a symptom. An episode is a run of one symptom, without long quiet gaps.
The starts and ends of the costly episodes cut a template's calls into phases, and each phase gets a plan of its own.
"""

from collections import defaultdict
from itertools import pairwise
from math import log
from statistics import median_low
from typing import Any, NamedTuple

import polars as pl

from cachewhy.analysis.counts import CLEAR_LOSS_TOKENS
from cachewhy.analysis.records import RATES_OR_USUAL
from cachewhy.causes import CAUSES
from cachewhy.causes.cause import LEAST_EVENTS
from cachewhy.frames import neighbours, placed
from cachewhy.times import DAY

c = pl.col
QUIET_CALLS = 10  # the fewest healthy calls that part two episodes
STRAY_EVENTS = 10  # fewer than this, beside an episode this many times as large, are strays
CUTTING_SHARE = 0.1  # of the input cost while it lasted
LEAST_WRITE_TOKENS = 256
FIRST_USE_SECONDS, ROLLOUT_SECONDS = 900, 120
RECURRING_RUNS = 3
LONG_RUN_DAYS, LONG_GAP_DAYS = 0.25, 0.8  # measured in calls, so that nights and weekends do not count
UNKNOWN_CALLS = 20  # fewer calls that cannot be judged are not worth a finding
_UNREAD_SYMPTOM, _UNKNOWN_SYMPTOM = 0, 1


class Episode(NamedTuple):
    stream: int
    symptom: int  # a hash of the cause, the kind of change and the part of the prompt
    cause: str
    first_row: int
    last_row: int
    events: int
    usd: float  # at most this much could be saved
    quiet_calls: float  # so many healthy calls show that it has not begun, or has ended


def with_symptoms(calls: pl.DataFrame) -> pl.DataFrame:
    """For calls in order of `stream` and time, with a `row` number. Adds what each symptom costs, or null."""
    plain, read, write, long_write = RATES_OR_USUAL
    is_loss = (c("lost_tokens") > 0) & ~c("is_expected") & ~c("is_lasting") & (c("cause") != "unknown")
    is_loss &= ~c("is_inferred") | (c("cause") != "prefix_changed") | (c("lost_tokens") >= CLEAR_LOSS_TOKENS)
    # A conversation's last write is the price of the others, and a first call cannot know what will come back.
    is_first = (c("row") == c("row").min().over("stream")) | c("is_lasting") | c("is_expected")
    unread = pl.when(~c("continues_conversation") & ~is_first).then("unread_tokens").fill_null(0)
    long_lived = c("long_write_tokens").fill_null(0)
    paid = pl.when(c("write_tokens") > 0).then(write).otherwise(plain)
    return _with_first_uses(calls).with_columns(
        loss_usd=pl.when(is_loss).then(c("lost_tokens") * (paid - read) / 1e6),
        write_usd=pl.when(pl.max_horizontal(unread, long_lived) >= LEAST_WRITE_TOKENS).then(
            (c("unread_tokens").fill_null(0) * (write - plain) + long_lived * (long_write - write)) / 1e6
        ),
    )


def _with_first_uses(calls: pl.DataFrame) -> pl.DataFrame:
    """The misses just after new instructions appear are one event, and none if those last: a deploy, a new tenant."""
    is_new_head = c("is_in_head") | ((c("cause") == "model_changed") & c("head").is_not_null())
    if not calls.select(is_new_head.any()).item():
        return calls.with_columns(is_first_use=False, is_lasting=False)
    at, is_opening = c("started_at"), ~c("continues_conversation")
    heads = calls.group_by("stream", "head").agg(
        first_use_at=at.min(),
        lifespan=at.max() - at.min(),
        conversations=pl.n_unique("thread_id"),
    )
    openings = calls.filter(is_opening).group_by("stream", "head").agg(last_opening=at.max())
    for by_head in (heads, openings):
        calls = calls.join(by_head, on=["stream", "head"], how="left", nulls_equal=True, maintain_order="left")
    lasts = (c("lifespan") >= ((at.max() - at.min()).over("stream") / 4).clip(upper_bound=2 * DAY)).fill_null(True)
    is_generated = c("change").is_in(["identifier", "number"]).fill_null(False)
    is_lasting = c("change").ne_missing("timestamp") & (
        ((c("conversations") >= 2) & lasts) | ((c("conversations") >= 8) & ~is_generated)
    )
    # A template that opens no conversation takes over those of another. A deploy does that all at once.
    seconds = pl.when(is_opening.any().over("stream")).then(FIRST_USE_SECONDS).otherwise(ROLLOUT_SECONDS)
    is_first_use = is_new_head & (at <= c("first_use_at") + seconds).fill_null(True)
    # A conversation that switches does so for a deploy only if no later one opens with what it switched from.
    turn_before = neighbours(calls, pl.struct("stream", "thread_id").hash(), 1, len(calls))
    is_abandoned = c("last_opening").gather(turn_before) <= c("first_use_at") + ROLLOUT_SECONDS
    is_first_use &= is_abandoned.fill_null(True)
    calls = calls.with_columns(is_first_use=is_first_use).with_columns(is_lasting=c("is_first_use") & is_lasting)
    return calls.drop("first_use_at", "lifespan", "conversations", "last_opening")


def find_episodes(calls: pl.DataFrame) -> list[Episode]:
    by_symptom: dict[tuple[int, int], list[Episode]] = defaultdict(list)
    largest: dict[int, int] = defaultdict(int)
    for run in _runs(_shown_symptoms(calls)):
        by_symptom[run.stream, run.symptom].append(run)
        if run.cause != "unknown":
            largest[run.stream] = max(largest[run.stream], run.events)
    days = (c("started_at") // DAY).n_unique()
    streams = calls.group_by("stream").agg(pl.max("row"), pl.len() / days)
    sizes = {stream: (last_row, daily_calls) for stream, last_row, daily_calls in streams.iter_rows()}
    found = []
    for (stream, _), runs in by_symptom.items():
        last_row, daily_calls = sizes[stream]
        episodes = _joined(runs, daily_calls)
        found += [one for one in episodes if not _is_stray(one, max(largest[stream], last_row - one.last_row))]
    return found


def _shown_symptoms(calls: pl.DataFrame) -> pl.LazyFrame:
    """One row per call and symptom. Rows with the same `event` count once, and those with none do not count."""
    row = c("row").cast(pl.UInt64)

    def shown(symptom: pl.Expr, cause: pl.Expr, event: pl.Expr, usd: pl.Expr) -> pl.LazyFrame:
        named = {"symptom": symptom.cast(pl.UInt64), "cause": cause.cast(pl.Categorical), "event": event, "usd": usd}
        return calls.lazy().filter(usd.is_not_null()).select("stream", "row", **named)

    is_settled = ~c("is_pending") | (c("long_write_tokens") > 0)
    unjudged_usd = pl.when((c("cause") == "unknown") & (c("read_tokens").fill_null(0) == 0)).then("input_usd")
    return pl.concat(
        [
            shown(c("symptom"), c("cause"), pl.when("is_first_use").then("head").otherwise(row), c("loss_usd")),
            shown(pl.lit(_UNREAD_SYMPTOM), pl.lit("write_not_reused"), pl.when(is_settled).then(row), c("write_usd")),
            shown(pl.lit(_UNKNOWN_SYMPTOM), c("cause"), row, unjudged_usd),
        ]
    )


def _runs(shown: pl.LazyFrame) -> list[Episode]:
    own = ("stream", "symptom")
    # With symptoms at random, a gap this long turns up about once in 150 templates.
    quiet = (c("gap").median() / log(2) * (pl.len().log() + 5)).fill_null(0).clip(QUIET_CALLS)
    runs = (
        shown.with_columns(gap=c("row").diff().over(own))
        .with_columns(quiet=quiet.over(own))
        .with_columns(run=(c("gap") > c("quiet")).fill_null(True).cum_sum().over(own))
        .group_by(*own, "run")
        .agg(
            pl.first("cause"),
            first_row=pl.min("row"),
            last_row=pl.max("row"),
            events=c("event").drop_nulls().n_unique(),
            usd=pl.sum("usd"),
            quiet_calls=pl.first("quiet"),
        )
        .sort("first_row", "symptom")
        .select(Episode._fields)
    )
    return [Episode(*row) for row in runs.collect().iter_rows()]


def _joined(runs: list[Episode], daily_calls: float) -> list[Episode]:
    """One symptom's runs, without the strays. Like runs that keep coming back, as every night, are one episode."""
    most = max(run.events for run in runs)
    runs = [run for run in runs if run.events >= STRAY_EVENTS or STRAY_EVENTS * run.events > most]
    if len(runs) < RECURRING_RUNS:
        return runs
    usual_events = median_low(run.events for run in runs)
    recurring_events = sorted(run.events for run in runs)[-RECURRING_RUNS]  # several runs have at least so many

    def is_long(run: Episode) -> bool:
        return run.last_row - run.first_row >= LONG_RUN_DAYS * daily_calls

    def stands_out(run: Episode) -> bool:
        """A fault that stays is not one more of the short spells around it. But spells can differ in length."""
        return run.events >= STRAY_EVENTS * (usual_events if is_long(run) else recurring_events)

    def is_apart(run: Episode, later: Episode) -> bool:
        # A run and a gap this long add up to more than a day, so they are no daily pattern.
        is_long_gap = later.first_row - run.last_row >= LONG_GAP_DAYS * daily_calls
        return stands_out(run) or stands_out(later) or (is_long(run) and is_long(later) and is_long_gap)

    series = [runs[:1]]
    for run, later in pairwise(runs):
        if is_apart(run, later):
            series.append([])
        series[-1].append(later)
    return [one for alike in series for one in ([_as_one(alike)] if len(alike) >= RECURRING_RUNS else alike)]


def _as_one(runs: list[Episode]) -> Episode:
    longest_gap = max(later.first_row - run.last_row for run, later in pairwise(runs))
    events, usd = sum(run.events for run in runs), sum(run.usd for run in runs)
    return runs[0]._replace(last_row=runs[-1].last_row, events=events, usd=usd, quiet_calls=2 * longest_gap)


def _is_stray(run: Episode, other_calls: int) -> bool:
    """`other_calls` are those of the template's largest episode, or those that came after this one."""
    if run.events < (UNKNOWN_CALLS if run.cause == "unknown" else LEAST_EVENTS):
        return True
    is_brief = run.last_row - run.first_row < QUIET_CALLS
    return is_brief and run.events < STRAY_EVENTS and STRAY_EVENTS * run.events <= other_calls


def phase_starts(calls: pl.DataFrame, episodes: list[Episode]) -> list[int]:
    """The first row of each phase, in order."""
    bounds = calls.group_by("stream").agg(first=c("row").min(), last=c("row").max())
    rows_of = {stream: (first, last) for stream, first, last in bounds.iter_rows()}
    spent, at, is_long = calls["input_usd"].cum_sum(), calls["started_at"], calls["long_write_tokens"].fill_null(0) > 0
    telling = (~calls["is_lasting"]).cum_sum()  # a variant's first call shows neither health nor a fault
    cuts: dict[int, set[int]] = defaultdict(set)
    for one in episodes:
        first, last = rows_of[one.stream]
        starts_late = telling[one.first_row] - telling[first] >= one.quiet_calls
        ends_early = telling[last] - telling[one.last_row] >= one.quiet_calls
        if not (starts_late or ends_early) or one.usd < CUTTING_SHARE * (spent[one.last_row] - spent[one.first_row]):
            continue
        if CAUSES[one.cause].comes_with_the_pace:
            has_new_lifetime = is_long[one.last_row + 1 : last + 1].any() and not is_long[one.last_row]
            starts_late = starts_late and (at[one.first_row] or 0) - (at[first] or 0) >= DAY
            ends_early = ends_early and (has_new_lifetime or (at[last] or 0) - (at[one.last_row] or 0) >= DAY)
        cuts[one.stream] |= {one.first_row} if starts_late else set()
        cuts[one.stream] |= {one.last_row + 1} if ends_early else set()
    starts: list[int] = []
    for stream, (first, _) in rows_of.items():
        starts.append(first)
        for cut in sorted(cuts[stream]):
            if cut - starts[-1] >= LEAST_EVENTS:  # a fault's symptoms can begin a call or two apart
                starts.append(cut)
    return sorted(starts)


def with_episodes(calls: pl.DataFrame, episodes: list[Episode]) -> pl.DataFrame:
    """Adds the number of the episode that each call's loss, and its write, belongs to."""
    schema: dict[str, Any] = {
        "episode": pl.UInt32,
        "stream": calls.schema["stream"],
        "symptom": pl.UInt64,
        "row": calls.schema["row"],
        "last_row": pl.Int64,
    }
    rows = [(number, one.stream, one.symptom, one.first_row, one.last_row) for number, one in enumerate(episodes)]
    known = pl.DataFrame(rows, schema, orient="row").sort("row")

    def episode_of(symptom: pl.Expr, usd: str) -> pl.Series:
        shown = calls.select("stream", "row", usd, symptom=symptom).filter(c(usd).is_not_null())
        found = shown.join_asof(known, on="row", by=["stream", "symptom"], check_sortedness=False)
        found = found.filter(c("row") <= c("last_row"))
        return placed(found["episode"], found["row"], len(calls))

    return calls.with_columns(
        loss_episode=episode_of(c("symptom"), "loss_usd"),
        write_episode=episode_of(pl.lit(_UNREAD_SYMPTOM, pl.UInt64), "write_usd"),
    )
