"""A comparison of two periods, as a document."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from cachewhy.analysis.drivers import DRIVERS
from cachewhy.jobs.comparison import Comparison, DriverChange
from cachewhy.reports.document import Heading, Paragraph, Part, Table
from cachewhy.words import LEAST_USD, percent, period, signed_usd, spoken, usd

_LEAST_SHARE = 0.01  # of the largest change, for another to be listed
# For a fall, and for a rise.
_PHRASES = {
    "volume": ("less traffic", "more traffic"),
    "prompt_size": ("shorter prompts", "longer prompts"),
    "output_size": ("shorter answers", "longer answers"),
    "model": ("a cheaper model", "a dearer model"),
    "price": ("lower prices", "higher prices"),
    "caching": ("fewer cache misses", "more cache misses"),
}


def periods_document(found: Comparison, limit: int) -> Iterator[Part]:
    length = spoken((found.until - found.since).total_seconds())
    yield Paragraph(headline(found))
    yield Paragraph(f"{period(found.since, found.until)}, against the {length} before.", is_aside=True)
    yield Heading("Drivers")
    groups = defaultdict(list)
    for change in found.changes if found.grouped_by else ():
        groups[change.group or "(none)"].append(change)
    dearest = sorted(groups.items(), key=lambda group: -abs(sum(change.change_usd for change in group[1])))
    rows = [[name, *_by_driver(changes)] for name, changes in (*dearest[:limit], ("All", found.changes))]
    yield Table([found.grouped_by, *DRIVERS, "total"], rows)
    least = max(LEAST_USD, _LEAST_SHARE * abs(found.changes[0].change_usd))
    if large := [change for change in found.changes if abs(change.change_usd) >= least]:
        yield Heading("Largest changes")
    for change in large[:limit]:
        name = f"{change.template} ({change.group})" if change.group else change.template
        about = "about " * change.is_estimate
        yield Paragraph(f"{name}: {change.reason}.", lead=f"{about}{signed_usd(change.change_usd)} {change.driver}")
    for note in found.notes:
        yield Paragraph(note, is_aside=True)


def headline(found: Comparison) -> str:
    change = found.later_usd - found.earlier_usd
    if abs(change) < LEAST_USD:
        return f"Spend stayed at {usd(found.later_usd)}."
    if not found.earlier_usd:
        return f"Spend was {usd(found.later_usd)}. None is stored for the period before."
    is_rise = change > 0
    share = f" ({percent(abs(change) / found.earlier_usd)})"
    sums = _sums(found.changes)
    driver = max(DRIVERS, key=lambda name: sums[name] / change)
    largest = max((one for one in found.changes if one.driver == driver), key=lambda one: one.change_usd / change)
    is_one_of_several = any(one.template != largest.template for one in found.changes)
    return (
        f"Spend {'rose' if is_rise else 'fell'} by {usd(abs(change))}{share} to {usd(found.later_usd)}, above all from "
        f"{driver_phrase(driver, change)} ({signed_usd(sums[driver])})"
        + (f", led by “{largest.template}”." if is_one_of_several else ".")
    )


def driver_phrase(driver: str, change_usd: float) -> str:
    return _PHRASES[driver][change_usd > 0]


def _sums(changes: Iterable[DriverChange]) -> dict[str, float]:
    sums = dict.fromkeys(DRIVERS, 0.0)
    for change in changes:
        sums[change.driver] += change.change_usd
    return sums


def _by_driver(changes: Iterable[DriverChange]) -> list[str]:
    sums = _sums(changes).values()
    return [signed_usd(amount) for amount in (*sums, sum(sums))]
