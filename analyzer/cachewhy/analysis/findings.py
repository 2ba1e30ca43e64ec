"""Makes findings of the steps of plans: names each after the fault that it cures, and follows it through time."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from cachewhy.analysis.counted_plans import COUNTED_STEPS, TOKEN_CHANGES
from cachewhy.analysis.faults import UNKNOWN_CALLS
from cachewhy.analysis.phases import Phase, Phased
from cachewhy.analysis.records import RATE_COLUMNS, RATES, RATES_OR_USUAL
from cachewhy.causes import CAUSES
from cachewhy.causes.cause import LEAST_EVENTS
from cachewhy.causes.provider_miss import is_beyond_chance
from cachewhy.plans.pricing import input_usd
from cachewhy.plans.steps import Layout, causes_cured

c = pl.col
UNKNOWN_SHARE = 0.5
UNKNOWN_STEP = -1
_OF_CALL = (
    *("call_no", "template_id", "started_at", "group", "billed_share"),
    *("cause", "lost_tokens", "loss_usd", "loss_episode", "write_episode"),
)


class StepId(NamedTuple):
    group: int
    step_no: int


class Symptom(NamedTuple):
    cause: str
    episode: int


@dataclass
class Finding:
    cause: str
    episode: int | None  # the one whose calls gain most
    phases: list[Phase]  # one after the other
    steps: list[StepId] = field(default_factory=list)
    saving_usd: float = 0  # in its last phase, at the usual prices where the real ones are not known

    @property
    def is_open(self) -> bool:
        return self.phases[-1].is_latest

    @property
    def last_steps(self) -> list[int]:
        return sorted(step_no for group, step_no in self.steps if group == self.phases[-1].group)


def with_gains(changes: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """Adds what each change of tokens saves, and the cause and episode of the symptom that it cures."""
    rows = changes.hstack(calls.select(*_OF_CALL, *RATE_COLUMNS)[changes["row"]])
    tokens = [c(name) for name in TOKEN_CHANGES]
    is_cured = (c("read_change") > 0) & c("loss_usd").is_not_null()
    episode = pl.coalesce(pl.when(is_cured).then("loss_episode"), "write_episode", "loss_episode")
    is_about_write = ~is_cured & c("write_episode").is_not_null()
    return rows.with_columns(
        usd=-input_usd(RATES_OR_USUAL, *tokens),
        saving_usd=-input_usd(RATES, *tokens) * c("billed_share"),
        cause=pl.when(is_about_write).then(pl.lit("write_not_reused", pl.Categorical)).otherwise("cause"),
    ).with_columns(episode=pl.when(c("usd") > 0).then(episode))


def unjudged(phased: Phased) -> pl.DataFrame:
    """Rows like `with_gains` gives, with no saving, for the phases in which calls keep missing for unknown reasons."""
    has_lost = c("lost_tokens") > 0
    is_miss = (c("read_tokens").fill_null(0) == 0) | has_lost
    calls = phased.calls.filter((c("cause") == "unknown") & is_miss & (c("prompt_tokens") >= c("minimum")))
    groups = []
    for group, misses, losses, lost_tokens in (
        calls.group_by("group").agg(pl.len(), has_lost.sum().alias("losses"), pl.sum("lost_tokens")).iter_rows()
    ):
        phase = phased.phases[group]
        prompt_tokens = int(phased.calls["prompt_tokens"].slice(phase.first_row, phase.calls).sum())
        is_most = misses >= max(UNKNOWN_CALLS, UNKNOWN_SHARE * phase.calls)
        if not phase.is_partial and (is_most or is_beyond_chance(losses, lost_tokens, phase.calls, prompt_tokens)):
            groups.append(group)
    changes = calls.filter(c("group").is_in(groups)).select("row", step_no=pl.lit(UNKNOWN_STEP, pl.Int64))
    return with_gains(changes.with_columns(pl.lit(None, pl.Int64).alias(name) for name in TOKEN_CHANGES), phased.calls)


def find_findings(phased: Phased, gains: pl.DataFrame, layouts: Mapping[int, Layout]) -> list[Finding]:
    totals: dict[int, dict[int, float]] = defaultdict(dict)
    shares: dict[StepId, Counter[Symptom]] = defaultdict(Counter)
    affected: Counter[int] = Counter()
    for group, step_no, cause, episode, usd, calls in (
        gains.group_by("group", "step_no", "cause", "episode").agg(pl.sum("usd"), pl.len()).sort(pl.all()).iter_rows()
    ):
        totals[group][step_no] = totals[group].get(step_no, 0) + usd
        if episode is not None:
            shares[StepId(group, step_no)][Symptom(cause, episode)] = usd
            affected[group] += calls
    findings: list[Finding] = []
    before: list[Finding] = []
    for phase in phased.phases:
        own = totals.get(phase.group, {})
        is_planned = phase.is_worth(sum(own.values())) and affected[phase.group] >= LEAST_EVENTS
        found = _of_plan(phase, own, shares, layouts.get(phase.group)) if is_planned else []
        if UNKNOWN_STEP in own and not found:
            found = [Finding("unknown", None, [phase], [StepId(phase.group, UNKNOWN_STEP)])]
        before = [_continued(one, before, phased, findings) for one in found]
    return findings


def _of_plan(
    phase: Phase, totals: dict[int, float], shares: Mapping[StepId, Counter[Symptom]], layout: Layout | None
) -> list[Finding]:
    by_cause: dict[str, Finding] = {}
    for step_no, usd in totals.items():
        if step_no == UNKNOWN_STEP:
            continue
        step = StepId(phase.group, step_no)
        causes = causes_cured(layout.steps[step_no]) if layout else [COUNTED_STEPS[step_no].cause]
        cause, episode = _named(causes, shares.get(step, Counter()))
        if phase.is_partial and CAUSES[cause].rests_on_absence:
            break  # and the later steps build on this one
        finding = by_cause.setdefault(cause, Finding(cause, episode, [phase]))
        finding.steps.append(step)
        finding.saving_usd += usd
    ranked = sorted(by_cause.values(), key=lambda one: (one.episode is None, -one.saving_usd))
    if not ranked or ranked[0].episode is None or not phase.is_worth(sum(one.saving_usd for one in ranked)):
        return []
    # A step that is too small to stand alone, or that cures no symptom, is shown with the largest.
    largest, kept = ranked[0], ranked[:1]
    for one in ranked[1:]:
        if one.episode is not None and phase.is_worth(one.saving_usd):
            kept.append(one)
        else:
            largest.steps += one.steps
            largest.saving_usd += one.saving_usd
    return kept


def _named(causes: list[str], shares: Counter[Symptom]) -> tuple[str, int | None]:
    """The cause whose calls gain most from a step, if the step can cure it, and its largest episode."""
    if not shares:
        return causes[0], None
    by_cause: Counter[str] = Counter()
    for symptom, usd in shares.items():
        by_cause[symptom.cause] += usd
    shown = by_cause.most_common(1)[0][0]
    episode = next(symptom.episode for symptom, _ in shares.most_common() if symptom.cause == shown)
    return shown if shown in causes else causes[0], episode


def _continued(finding: Finding, before: list[Finding], phased: Phased, findings: list[Finding]) -> Finding:
    """The finding of the phase before, if that fault goes on in this one. Else this one, which is added."""
    phase = finding.phases[0]
    for earlier in before:
        is_alike = earlier.cause == finding.cause and earlier.phases[-1].stream == phase.stream
        if is_alike and _goes_on(earlier, finding, phased):
            earlier.phases.append(phase)
            earlier.steps += finding.steps
            earlier.episode, earlier.saving_usd = finding.episode, finding.saving_usd
            return earlier
    findings.append(finding)
    return finding


def _goes_on(earlier: Finding, later: Finding, phased: Phased) -> bool:
    """Whether an episode of theirs lies on both sides of the cut between their phases."""
    if earlier.episode is None or later.episode is None:
        return True
    cut, episodes = later.phases[0].first_row, [phased.episodes[earlier.episode], phased.episodes[later.episode]]
    # Where one's episode has another cause, such as each morning's expiry, it says nothing of this fault.
    own = [one for one in episodes if one.cause == later.cause] or episodes
    return any(one.first_row + LEAST_EVENTS <= cut <= one.last_row - LEAST_EVENTS for one in own)


def step_rows(findings: list[Finding]) -> Iterator[tuple[int, int, int, int | None]]:
    """Each step's group and number, with its finding's number and episode."""
    for number, finding in enumerate(findings):
        for group, step_no in finding.steps:
            yield group, step_no, number, finding.episode
