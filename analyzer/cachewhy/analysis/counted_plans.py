"""The plan for calls without bodies: every cure that has an episode, and then the best change to the markers."""

import polars as pl

from cachewhy.analysis.counted_changes import (
    AS_LOGGED,
    COUNTS,
    CURES,
    GUESSED_SHARE,
    MARKER_CURES,
    MARKINGS,
    CountedChange,
)
from cachewhy.analysis.phases import Phase, Phased
from cachewhy.analysis.records import RATES_OR_USUAL
from cachewhy.causes import CAUSES
from cachewhy.plans.pricing import input_usd

c = pl.col
COUNTED_STEPS = (*CURES, *MARKINGS)  # a step's number is its place here
TOKEN_CHANGES = ("prompt_change", "read_change", "write_change", "long_write_change")
_NEEDED = (
    *("row", "group", "cause", "is_expected", "is_timed", "is_pending", "continues_conversation", "short", "long"),
    *("idle_seconds", "lost_tokens", "unread_tokens", "read_tokens", "write_tokens", "long_write_tokens"),
)


def counted_changes(phased: Phased, markers_only: bool) -> pl.DataFrame:
    """One row per call and step that changes its tokens."""
    phases = {phase.group: phase for phase in phased.phases if not phase.has_body and phase.has_room}
    calls = phased.calls.filter(c("group").is_in(list(phases)))
    shown = _causes_shown(calls, phases)
    calls = calls.select(*_NEEDED, *RATES_OR_USUAL, *AS_LOGGED)
    found = []
    for change in MARKER_CURES if markers_only else CURES:
        if groups := shown.get(change.cause):
            steps = _changes(calls.filter(c("group").is_in(groups)), change)
            if cured := list(_worthwhile(steps, phases)):
                found.append(steps.filter(c("group").is_in(cured)))
                calls = _after(change, calls, cured)
    found += _best_markings(calls, shown, phases)
    return pl.concat(found).select("row", "step_no", *TOKEN_CHANGES)


def _after(cure: CountedChange, calls: pl.DataFrame, groups: list[int]) -> pl.DataFrame:
    """The writes that the fault left unread are read once it is cured."""
    is_in = c("group").is_in(groups)
    counts = zip(COUNTS[1:], cure.counts(), strict=True)
    return calls.with_columns(
        *(pl.when(is_in).then(new).otherwise(name).alias(name) for name, new in counts),
        unread_tokens=pl.when(is_in).then(0).otherwise("unread_tokens"),
    )


def _best_markings(calls: pl.DataFrame, shown: dict[str, list[int]], phases: dict[int, Phase]) -> list[pl.DataFrame]:
    """For each phase, the one change to the markers that saves most."""
    markings = []
    for change in MARKINGS:
        groups = shown.get(change.cause, [])
        if change.name == "short-ttl":  # a short log cannot show that calls never come late
            groups = [group for group in groups if not phases[group].is_brief]
        markings.append(_changes(calls.filter(c("group").is_in(groups)), change))
    savings = [_worthwhile(steps, phases) for steps in markings]
    found = []
    for own, steps in zip(savings, markings, strict=True):
        best = [group for group in own if own is max(savings, key=lambda other: other.get(group, 0))]
        found.append(steps.filter(c("group").is_in(best)))
    return found


def _causes_shown(calls: pl.DataFrame, phases: dict[int, Phase]) -> dict[str, list[int]]:
    """For each cause, the phases in which the counts show it clearly enough."""
    losses = calls.filter(c("loss_episode").is_not_null()).group_by("group", "cause")
    writing = calls.filter(c("write_episode").is_not_null())["group"].unique()
    rows = losses.agg(pl.len(), c("continues_conversation").any()).rows()
    rows += [(group, "write_not_reused", 0, False) for group in writing]
    shown: dict[str, list[int]] = {}
    for group, cause, count, is_followed in rows:
        phase = phases[group]
        is_clear = is_followed or cause in ("ttl_expired", "write_not_reused") or count >= GUESSED_SHARE * phase.calls
        if is_clear and not (phase.is_partial and (CAUSES[cause].rests_on_absence or not is_followed)):
            shown.setdefault(cause, []).append(group)
    return shown


def _changes(calls: pl.DataFrame, change: CountedChange) -> pl.DataFrame:
    new = [c(COUNTS[0]), *change.counts()]
    differences = [
        (after - c(before)).alias(name) for name, before, after in zip(TOKEN_CHANGES, COUNTS, new, strict=True)
    ]
    changed = calls.lazy().with_columns(differences).filter(pl.any_horizontal(c(TOKEN_CHANGES) != 0))
    saving = -input_usd(RATES_OR_USUAL, *map(c, TOKEN_CHANGES))
    step_no = pl.lit(COUNTED_STEPS.index(change), pl.Int64)
    return changed.select("row", "group", *TOKEN_CHANGES, step_no=step_no, usd=saving).collect()


def _worthwhile(steps: pl.DataFrame, phases: dict[int, Phase]) -> dict[int, float]:
    totals = steps.group_by("group").agg(pl.sum("usd"))
    return {group: usd for group, usd in totals.iter_rows() if phases[group].is_worth(usd)}
