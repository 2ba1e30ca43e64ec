"""Cuts templates' calls into phases, and says of each whether a plan could pay."""

from typing import NamedTuple

import polars as pl

from cachewhy.analysis.faults import Episode, find_episodes, phase_starts, with_episodes, with_symptoms
from cachewhy.analysis.ordering import with_rules
from cachewhy.analysis.records import RATE_COLUMNS, RATES_OR_USUAL
from cachewhy.frames import sorted_within
from cachewhy.plans.pricing import input_usd
from cachewhy.plans.search import TELLING_SECONDS
from cachewhy.providers.rules import Rulebook

c = pl.col
LEAST_SAVING_SHARE = 0.025  # of the input cost. A false alarm costs more trust than a small miss
LARGE_SAVING_USD, LARGE_SAVING_SHARE = 25, 0.005
PARTIAL_SHARE, PARTIAL_READS = 0.08, 3  # of the reads have no logged write. The `templates` view says the same
_WHOLE_SAMPLE_CALLS, _SAMPLE_GROWTH = 600, 1.5
LOGGED_COUNTS = [c(name).fill_null(0) for name in ("prompt_tokens", "read_tokens", "write_tokens", "long_write_tokens")]


class Phase(NamedTuple):
    """A template's calls, with bodies or without, over a stretch of time in which its faults stay the same."""

    group: int  # its number, which its calls have too
    phase_id: int  # stays the same from run to run
    stream: int
    template_id: str
    has_body: bool
    clock: int
    lead_id: int
    first_row: int
    calls: int
    first_at: float | None
    last_at: float | None
    input_usd: float
    is_priced: bool
    room_usd: float  # the most that a plan could save
    is_partial: bool
    is_latest: bool

    @property
    def has_room(self) -> bool:
        return self.is_worth(self.room_usd)

    @property
    def is_brief(self) -> bool:
        return (self.last_at or 0) - (self.first_at or 0) < TELLING_SECONDS

    @property
    def sample_calls(self) -> int:
        """A plan is searched on this many of the first calls. It grows in steps, so that most runs search nothing."""
        count = min(self.calls, _WHOLE_SAMPLE_CALLS)
        while int(count * _SAMPLE_GROWTH) <= self.calls and count >= _WHOLE_SAMPLE_CALLS:
            count = int(count * _SAMPLE_GROWTH)
        return count

    def is_worth(self, saving_usd: float) -> bool:
        is_large = self.is_priced and saving_usd >= LARGE_SAVING_USD
        return (
            saving_usd > 0 and saving_usd >= (LARGE_SAVING_SHARE if is_large else LEAST_SAVING_SHARE) * self.input_usd
        )


class Phased(NamedTuple):
    calls: pl.DataFrame  # in order of phase and time, with their `row`, `group` and episodes
    phases: list[Phase]
    episodes: list[Episode]

    def fingerprint(self, phase: Phase) -> int:
        """Changes whenever a search could come out otherwise."""
        sample = self.calls.slice(phase.first_row, phase.sample_calls)
        return int(sample["digest"].sum()) >> 1


def in_order(calls: pl.DataFrame, rulebook: Rulebook) -> pl.DataFrame:
    """By `stream` and time. A stream is a template's calls with bodies, or without, that share a clock."""
    stream = (c("template_id").to_physical(), c("has_body"), c("clock"))
    calls = sorted_within(calls, stream, ("position", "read_tokens", "prompt_tokens", "call_no"))
    return with_rules(calls, rulebook).with_columns(
        row=pl.int_range(pl.len(), dtype=pl.Int64),
        stream=pl.struct(stream).rle_id(),
        is_timed=c("started_at").is_not_null(),
        input_usd=input_usd(RATES_OR_USUAL, *LOGGED_COUNTS),
    )


def in_phases(calls: pl.DataFrame, rulebook: Rulebook) -> Phased:
    """From all the stored calls of some templates."""
    calls = with_symptoms(in_order(calls, rulebook))
    episodes = find_episodes(calls)
    starts = pl.Series(phase_starts(calls, episodes), dtype=pl.Int64)
    calls = with_episodes(calls, episodes).with_columns(group=starts.search_sorted(calls["row"], "right") - 1)
    return Phased(calls, _phases(calls), episodes)


def _phases(calls: pl.DataFrame) -> list[Phase]:
    room = pl.when(c("loss_episode").is_not_null() | c("write_episode").is_not_null())
    found = calls.group_by("group").agg(
        pl.first("call_no").alias("phase_id"),
        *(pl.first(name) for name in ("stream", "template_id", "has_body", "clock")),
        c("lead_id").mode().min().fill_null(0),
        pl.first("row"),
        pl.len(),
        first_at=pl.first("started_at"),
        last_at=pl.last("started_at"),
        input_usd=pl.sum("input_usd"),
        is_priced=c(RATE_COLUMNS[0]).is_not_null().all(),
        room_usd=room.then(c("loss_usd").fill_null(0) + c("write_usd").fill_null(0)).sum(),
        reads=(c("read_tokens") > 0).sum(),
        unexplained=c("is_read_unexplained").sum(),
    )
    reads, unexplained = (c(name).sum().over("template_id") for name in ("reads", "unexplained"))
    found = found.sort("group").with_columns(
        is_partial=(unexplained >= PARTIAL_READS) & (unexplained >= PARTIAL_SHARE * reads),
        is_latest=c("stream").ne_missing(c("stream").shift(-1)),
    )
    return [Phase(*row) for row in found.drop("reads", "unexplained").iter_rows()]
