"""The open findings of stored templates, priced on the selected calls. They are the steps of `cachewhy plan`."""

from collections.abc import Callable, Collection, Iterable, Iterator
from math import inf
from typing import NamedTuple

import polars as pl

from cachewhy.analysis.eras import Eras
from cachewhy.analysis.figures import Figures
from cachewhy.analysis.findings import Finding
from cachewhy.config import Config
from cachewhy.pipeline.assessment import Assessment, assess, eras_to_assess, family_batches
from cachewhy.pipeline.stored_calls import StoredCalls
from cachewhy.pipeline.wording import Wording
from cachewhy.plans.steps import Layout
from cachewhy.store import Row, plans
from cachewhy.store.connection import Connection
from cachewhy.store.lookups import calls_where
from cachewhy.workers import Workers

c = pl.col
Word = Callable[[list[Finding], list[Figures], dict[int, Layout]], list[Wording]]


class OpenFinding(NamedTuple):
    finding: Finding
    saving_usd: float | None
    usd_per_day: float | None
    wording: Wording
    example: Row
    layout: Layout | None  # of its last phase


class OpenFindings:
    def __init__(self, stored: Connection, selected_call_nos: pl.Series, word: Word) -> None:
        self._stored, self._selected, self._word = stored, selected_call_nos, word

    def of(
        self, wanted: Collection[str], calls: StoredCalls, config: Config, workers: Workers, markers_only: bool
    ) -> Iterator[OpenFinding]:
        """Those of these templates that bear on a selected call."""
        stored = self._stored
        for batch in family_batches(plans.template_sizes(stored), wanted):
            templates, eras = [one.template_id for one in batch], eras_to_assess(stored, batch)
            assessments = (assess(stored, templates, inf, calls, config, workers, markers_only, era) for era in eras)
            yield from self._across_eras(assessments) if len(eras) > 1 else self._at_once(next(assessments))

    def _at_once(self, assessed: Assessment) -> Iterable[OpenFinding]:
        savings = self._savings(assessed)
        return self._described(assessed, savings, among=savings).values()

    def _across_eras(self, assessments: Iterable[Assessment]) -> Iterator[OpenFinding]:
        """A finding has the savings of all its eras, and the words and layout of its last."""
        eras, latest, savings = Eras(), dict[int, OpenFinding](), dict[int, list[float | None]]()
        for assessed in assessments:
            numbers = eras.add(assessed.phased, assessed.findings, assessed.figures, assessed.rows)
            for place, usd in self._savings(assessed).items():
                savings.setdefault(numbers[place], []).append(usd)
            described = self._described(assessed, {}, among=range(len(numbers)))
            latest |= {numbers[place]: one for place, one in described.items()}
            del assessed  # before the next is worked out
        for number, (finding, figures) in enumerate(zip(*eras.joined(), strict=True)):
            if finding.is_open and number in savings:
                known = [usd for usd in savings[number] if usd is not None]
                yield latest[number]._replace(saving_usd=sum(known) if known else None, usd_per_day=figures.usd_per_day)

    def _savings(self, assessed: Assessment) -> dict[int, float | None]:
        """By finding, for those with a selected call."""
        saved = assessed.rows.filter(c("call_no").is_in(self._selected.implode()), c("finding").is_not_null())
        known_sum = pl.when(c("saving_usd").count() > 0).then(pl.sum("saving_usd"))
        return dict(saved.group_by("finding").agg(known_sum).iter_rows())

    def _described(
        self, assessed: Assessment, savings: dict[int, float | None], among: Collection[int]
    ) -> dict[int, OpenFinding]:
        places = [place for place, one in enumerate(assessed.findings) if one.is_open and place in among]
        findings, figures = [assessed.findings[n] for n in places], [assessed.figures[n] for n in places]
        layouts = assessed.layouts
        wordings = self._word(findings, figures, layouts)
        examples = calls_where(self._stored, "call_no", [one.example_call_no for one in figures])
        return {
            place: OpenFinding(
                finding,
                savings.get(place),
                own.usd_per_day,
                wording,
                examples[own.example_call_no],
                layouts.get(finding.phases[-1].group),
            )
            for place, finding, own, wording in zip(places, findings, figures, wordings, strict=True)
        }
