"""The figures of findings that do not depend on a report's period: the pace, the example and what a fix achieved."""

from typing import Any, NamedTuple

import polars as pl

from cachewhy.analysis.findings import Finding, step_rows
from cachewhy.analysis.phases import Phased
from cachewhy.pace import ALMOST, recent_days
from cachewhy.times import DAY

c = pl.col
_EARLY_SHARE = 0.02  # of the calls may come before the template is in use
_RECENT_EXAMPLES = 25


class Figures(NamedTuple):
    first_at: float | None
    last_at: float | None
    example_call_no: int
    usd_per_day: float | None  # None with less than a day of traffic
    achieved_usd: float | None


def attributed(gains: pl.DataFrame, findings: list[Finding]) -> pl.DataFrame:
    """Adds to each row its `finding`'s number, and whether the call shows that fault."""
    schema: dict[str, Any] = {
        "group": gains.schema["group"],
        "step_no": pl.Int64,
        "finding": pl.Int64,
        "main_episode": pl.UInt32,
    }
    rows = gains.join(
        pl.DataFrame(list(step_rows(findings)), schema, orient="row"), on=["group", "step_no"], how="left"
    )
    is_shown = c("finding").is_not_null() & (c("episode").is_not_null() | c("main_episode").is_null())
    return rows.with_columns(is_affected=is_shown, is_typical=is_shown & c("episode").eq_missing(c("main_episode")))


def figures_of(findings: list[Finding], rows: pl.DataFrame, phased: Phased) -> list[Figures]:
    """`rows` are from `attributed`."""
    rows = rows.filter(c("finding").is_not_null()).sort("row")
    typical = rows.filter("is_typical").group_by("finding").tail(_RECENT_EXAMPLES).sort("lost_tokens", "row")
    examples = dict(typical.group_by("finding").agg(c("call_no").get(pl.len() // 2)).iter_rows())
    at = c("started_at").filter("is_affected")
    times = {row[0]: row[1:] for row in rows.group_by("finding").agg(at.min(), at.max().alias("last")).iter_rows()}
    saved = rows.select("finding", "row", "saving_usd").partition_by("finding", as_dict=True)
    streams: dict[int, range] = {}
    for phase in phased.phases:
        first = streams[phase.stream].start if phase.stream in streams else phase.first_row
        streams[phase.stream] = range(first, phase.first_row + phase.calls)
    found = []
    for number, finding in enumerate(findings):
        stream = streams[finding.phases[0].stream]
        own = range(finding.phases[0].first_row, finding.phases[-1].first_row + finding.phases[-1].calls)
        daily = usd_per_day(phased.calls["started_at"], stream, own, saved[number,])
        achieved = None if finding.is_open else achieved_usd(phased.calls, own, range(own.stop, stream.stop))
        first_at, last_at = times[number]
        found.append(Figures(first_at, last_at, examples[number], daily, achieved))
    return found


def usd_per_day(started_at: pl.Series, stream: range, own: range, saved: pl.DataFrame) -> float | None:
    """The recent saving per call, times the template's calls per day."""
    first_at, last_at = started_at[stream.start], started_at[stream.stop - 1]
    if first_at is None or not (days := recent_days(first_at, last_at)):
        return None
    at = started_at[stream.start : stream.stop]
    # Days with hardly a call, such as that of a few tests before a launch, are not the template's pace.
    busy_from = at[int(_EARLY_SHARE * len(at))]
    days = max(1, min(days, int((last_at - busy_from) / DAY + 2 * ALMOST)))
    daily_calls = (len(at) - at.search_sorted(last_at - days * DAY, "right")) / days
    recent_from = max(own.start, stream.start + at.search_sorted(started_at[own.stop - 1] - days * DAY, "right"))
    recent = saved["saving_usd"][saved["row"].search_sorted(recent_from) :]
    return float(recent.sum()) / (own.stop - recent_from) * daily_calls if saved["saving_usd"].count() else None


def achieved_usd(calls: pl.DataFrame, during: range, since: range) -> float | None:
    """The fall in input cost per token, times the tokens since."""
    usd = pl.when(c("input_price").is_not_null().all()).then((c("input_usd") * c("billed_share")).sum())
    (usd_before, tokens_before), (usd_since, tokens_since) = (
        calls.slice(rows.start, len(rows)).select(usd, pl.sum("prompt_tokens")).row(0) for rows in (during, since)
    )
    if usd_before is None or usd_since is None:
        return None
    return max(0.0, float(usd_before / tokens_before * tokens_since - usd_since))
