"""Joins the findings of a template that has too many calls for memory, and so is assessed era by era.

An era is a stretch of time with a fixed number of the template's calls. A fault that lasts to the end of one era and
is there at the start of the next is one finding. Its pace, and what its fix achieved, are worked out over all eras.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

import polars as pl

from cachewhy.analysis.figures import Figures, achieved_usd, usd_per_day
from cachewhy.analysis.findings import Finding
from cachewhy.analysis.phases import Phase, Phased

c = pl.col
_TELLING_CALLS = 100  # an era with fewer of a stream's calls cannot show that a fault has ended
_PHASE_TOTALS = (
    pl.when(c("input_price").is_not_null().all()).then(pl.first("input_price")),
    (c("input_usd") * c("billed_share")).sum(),
    pl.sum("prompt_tokens"),
)


@dataclass
class _Chain:
    """One finding, through the eras. Its `rows` and `phase_nos` count from the start of its stream."""

    number: int
    finding: Finding
    figures: Figures
    rows: range
    phase_nos: range
    saved: list[pl.DataFrame] = field(default_factory=list)


@dataclass
class _Stream:
    times: list[pl.Series] = field(default_factory=list)
    totals: list[pl.DataFrame] = field(default_factory=list)  # a row for each phase
    chains: list[_Chain] = field(default_factory=list)
    still_open: dict[str, _Chain] = field(default_factory=dict)  # by cause


class Eras:
    def __init__(self) -> None:
        self._streams: dict[tuple[bool, int], _Stream] = defaultdict(_Stream)
        self._count = 0

    def add(self, phased: Phased, findings: list[Finding], figures: list[Figures], rows: pl.DataFrame) -> list[int]:
        """Takes the next era. Returns the number that each of its findings has among the joined ones."""
        totals = phased.calls.group_by("group").agg(_PHASE_TOTALS).sort("group").with_columns(billed_share=1.0)
        numbers = [0] * len(findings)
        for phases in _by_stream(phased.phases):
            first, calls = phases[0], sum(phase.calls for phase in phases)
            stream = self._streams[first.has_body, first.clock]
            row_shift = sum(map(len, stream.times)) - first.first_row
            phase_shift = sum(map(len, stream.totals)) - first.group
            before = stream.still_open
            stream.still_open = dict(before) if calls < _TELLING_CALLS else {}
            for place, finding in enumerate(findings):
                start, end = finding.phases[0], finding.phases[-1]
                if start.stream != first.stream:
                    continue
                own_rows = range(start.first_row + row_shift, end.first_row + end.calls + row_shift)
                phase_nos = range(start.group + phase_shift, end.group + 1 + phase_shift)
                chain = _Chain(self._count, finding, figures[place], own_rows, phase_nos)
                if start is first and finding.cause in before:
                    chain = _extended(before[finding.cause], chain)
                else:
                    stream.chains.append(chain)
                    self._count += 1
                saved = rows.select(c("row", "saving_usd").filter(c("finding") == place))
                chain.saved.append(saved.sort("row").with_columns(c("row") + row_shift))
                stream.still_open.pop(finding.cause, None)
                if finding.is_open:
                    stream.still_open[finding.cause] = chain
                numbers[place] = chain.number
            stream.times.append(phased.calls["started_at"].slice(first.first_row, calls))
            stream.totals.append(totals.slice(first.group, len(phases)))
        return numbers

    def joined(self) -> tuple[list[Finding], list[Figures]]:
        """In the order of their numbers."""
        found = {}
        for stream in self._streams.values():
            times, totals = pl.concat(stream.times), pl.concat(stream.totals)
            for chain in stream.chains:
                is_open = stream.still_open.get(chain.finding.cause) is chain
                phases = [*chain.finding.phases[:-1], chain.finding.phases[-1]._replace(is_latest=is_open)]
                since = range(chain.phase_nos.stop, len(totals))
                figures = chain.figures._replace(
                    usd_per_day=usd_per_day(times, range(len(times)), chain.rows, pl.concat(chain.saved)),
                    achieved_usd=None if is_open else achieved_usd(totals, chain.phase_nos, since),
                )
                found[chain.number] = replace(chain.finding, phases=phases), figures
        return [found[number][0] for number in sorted(found)], [found[number][1] for number in sorted(found)]


def _by_stream(phases: list[Phase]) -> Iterator[list[Phase]]:
    return (list(own) for _, own in groupby(phases, lambda phase: phase.stream))


def _extended(chain: _Chain, later: _Chain) -> _Chain:
    chain.finding, chain.figures = later.finding, later.figures._replace(first_at=chain.figures.first_at)
    chain.rows = range(chain.rows.start, later.rows.stop)
    chain.phase_nos = range(chain.phase_nos.start, later.phase_nos.stop)
    return chain
