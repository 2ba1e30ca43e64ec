"""The answer of `plan`, as a document."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from cachewhy.reports.document import Contrast, Heading, Paragraph, Part, Table
from cachewhy.words import counted, number, period, usd, usd_a_day

if TYPE_CHECKING:
    from cachewhy.jobs.plan import TemplatePlan


class PlanTotals(NamedTuple):
    cost_usd: float | None
    plan_cost_usd: float | None
    floor_usd: float | None
    unpriced: int  # the templates that are left out, as their saving is not known


def plan_totals(plans: "list[TemplatePlan]") -> PlanTotals:
    if not (priced := [one for one in plans if one.saving_usd is not None]):
        return PlanTotals(None, None, None, len(plans))
    cost, saving = sum(one.cost_usd or 0 for one in priced), sum(one.saving_usd or 0 for one in priced)
    floor = sum((one.plan_cost_usd if one.floor_usd is None else one.floor_usd) or 0 for one in priced)
    return PlanTotals(cost, cost - saving, floor, len(plans) - len(priced))


def plan_document(plans: "list[TemplatePlan]", markers_only: bool, limit: int) -> Iterator[Part]:
    starts, ends = [one.first_at for one in plans if one.first_at], [one.last_at for one in plans if one.last_at]
    yield Heading(
        f"Plan{', markers only' * markers_only}: {period(min(starts, default=None), max(ends, default=None))}", 1
    )
    if (totals := plan_totals(plans)).cost_usd is not None:
        left_out = f" Left out, as not priced: {counted(totals.unpriced, 'template')}." * bool(totals.unpriced)
        today, planned, floor = map(usd, totals[:3])
        yield Paragraph(f"Today {today} · with the plan {planned} · floor {floor}.{left_out}")
    changed, others = [one for one in plans if one.steps], [one for one in plans if not one.steps]
    for rank, one in enumerate(changed[:limit], 1):
        yield Heading(f"{rank}. {one.template}", 3)
        daily = "" if one.saving_usd_per_day is None else f" ({usd_a_day(one.saving_usd_per_day)})"
        figures = f"today {usd(one.cost_usd)} · with the plan {usd(one.plan_cost_usd)} · floor {usd(one.floor_usd)}"
        yield Paragraph(
            f"· {figures} · {counted(one.requests, 'request')} · {one.template_id}",
            lead=one.verdict.rstrip(".") + daily,
        )
        for step_no, step in enumerate(one.steps, 1):
            yield Paragraph(step.fix, lead=f"Step {step_no}, {step.cause}, {usd(step.saving_usd)}:")
        if one.before and one.after:
            yield Contrast(("before", "after"), (one.before, one.after))
    if len(changed) > limit:
        yield Paragraph(f"And {len(changed) - limit:,} more. Raise --limit, or use --format json.", is_aside=True)
    if others:
        yield Heading("No change")
        rows = [
            [one.template, one.verdict, number(one.requests), usd(one.cost_usd), usd(one.floor_usd)]
            for one in others[:limit]
        ]
        yield Table(["Template", "Verdict", "Requests", "Today", "Floor"], rows, 2)
        if len(others) > limit:
            yield Paragraph(f"And {len(others) - limit:,} more.", is_aside=True)
    yield Heading("Notes")
    yield Paragraph(
        "Savings are estimates. At the floor every repeated token is read and no write is paid for, which no layout "
        "quite reaches. Save the plan with --save, and rewrite requests by it with `cachewhy apply`.",
        is_aside=True,
    )
