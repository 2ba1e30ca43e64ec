"""A comparison of two periods, as the steps that lead from the earlier spend to the later."""

from dataclasses import dataclass
from typing import NamedTuple

from cachewhy.facade import Database, Selection
from cachewhy.facade.pages import driver_phrase, headline
from cachewhy.words import counted, period

MOST_STEPS = 10
_LEAST_SHARE = 0.01  # of the largest change, for another to get a step of its own


class Step(NamedTuple):
    title: str
    reason: str
    from_usd: float
    to_usd: float
    subject: str = ""  # a template's name, or an export's provider
    template_id: str | None = None
    is_estimate: bool = False
    is_total: bool = False

    @property
    def usd(self) -> float:
        return self.to_usd - self.from_usd


@dataclass
class Waterfall:
    headline: str
    steps: list[Step]
    low_usd: float  # these two bound the bars
    high_usd: float
    notes: list[str]


def waterfall(database: Database, within: Selection) -> Waterfall:
    found = database.compare(within)
    changes = [change for change in found.changes if change.change_usd]
    named = [one for one in changes[:MOST_STEPS] if abs(one.change_usd) >= _LEAST_SHARE * abs(changes[0].change_usd)]
    steps = [Step("Before", period(found.earlier_at, found.since), 0, found.earlier_usd, is_total=True)]
    for change in named:
        title, at = driver_phrase(change.driver, change.change_usd).capitalize(), steps[-1].to_usd
        about = (change.template, change.template_id, change.is_estimate)
        steps.append(Step(title, change.reason or "", at, at + change.change_usd, *about))
    if others := len(changes) - len(named):
        steps.append(Step(counted(others, "smaller change"), "", steps[-1].to_usd, found.later_usd))
    steps.append(Step("After", period(found.since, found.until), 0, found.later_usd, is_total=True))
    ends = [0, *(step.to_usd for step in steps)]
    return Waterfall(headline(found), steps, min(ends), max(ends), found.notes)
