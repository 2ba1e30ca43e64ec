"""The answer of `check`, as a document."""

from collections.abc import Iterator

from cachewhy.checks.results import CheckResult, headline
from cachewhy.reports.document import Contrast, Heading, Paragraph, Part
from cachewhy.words import counted, usd


def check_document(result: CheckResult) -> Iterator[Part]:
    daily = [fault.usd_per_day for fault in result.faults if fault.usd_per_day is not None]
    yield Heading("Prompt cache check")
    yield Paragraph(f"About {usd(sum(daily))} a day at today's traffic." if daily else "", lead=headline(result))
    for fault in result.faults:
        yield Heading(f"{fault.cause}{f' in {fault.template}' if fault.template else ''}", 3)
        cost = "" if fault.usd_per_day is None else f" · about {usd(fault.usd_per_day)} a day"
        place = f"{fault.path} · " if fault.path else ""
        yield Paragraph(f"{place}{counted(fault.requests, 'request')}, such as {fault.origin}{cost}", is_aside=True)
        yield Paragraph(fault.summary)
        if fault.was is not None and fault.now is not None:
            yield Contrast(("was", "now"), (fault.was, fault.now), fault.caret)
        yield Paragraph(fault.fix, lead="Fix:")
        if fault.fix_before and fault.fix_after:
            yield Contrast(("before", "after"), (fault.fix_before, fault.fix_after))
    if result.notes:
        yield Heading("Notes")
        yield from map(Paragraph, result.notes)
