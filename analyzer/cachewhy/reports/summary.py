"""The report, as a document."""

from collections.abc import Iterator

from cachewhy.jobs.report import Report, avoidable_usd, resolved_usd
from cachewhy.reports.document import Chart, Column, Heading, Paragraph, Part, table
from cachewhy.reports.findings import causes_table, findings
from cachewhy.store.figures import Coverage, Totals, UsageExports
from cachewhy.store.selection import DIMENSIONS
from cachewhy.words import counted, moment, number, percent, period, plain, usd

EXPORT_ADVICE = (
    "A usage export shows where cache money goes, but not why. Log each call's usage to get streaks and unread "
    "writes, and its request body to get the diverging token (docs/recording.md)."
)
_NOTABLE_PENDING_SHARE = 0.1
_SPENDING: dict[str, Column] = {
    "Requests": ("requests", number),
    "Hit ratio": ("hit_ratio", percent),
    "Cost": ("cost_usd", usd),
    "Wasted": ("wasted_write_usd", usd),
    "Avoidable": ("avoidable_usd", usd),
}
_USAGE: dict[str, Column] = {
    "Input tokens": ("prompt_tokens", number),
    "Hit ratio": ("hit_ratio", percent),
    "Cost": ("cost_usd", usd),
    "Write spend": ("write_usd", usd),
}


def summary(report: Report, limit: int, chart: Chart | None = None) -> Iterator[Part]:
    bounds = report.period
    asked = "".join(
        f", {word} {moment(at)}" for word, at in (("since", bounds["since"]), ("until", bounds["until"])) if at
    )
    asked += "".join(f", {DIMENSIONS[name].lower()} {' or '.join(values)}" for name, values in report.filters.items())
    has_data = report.totals["requests"] or report.usage_exports
    yield Heading(
        f"Prompt cache report: {period(bounds['first_at'], bounds['last_at']) if has_data else 'no calls'}{asked}", 1
    )
    yield Paragraph(coverage_line(report.coverage, report.totals), is_aside=True)
    if report.totals["requests"]:
        yield Paragraph(_totals_line(report))
        yield Heading("Findings")
        yield from findings(report.findings, limit, report.causes, not report.totals["unpriced"])
    if report.groups:
        yield from _groups(report, limit)
    if chart and chart.steps:
        yield Heading("Input tokens over time")
        yield chart
    if report.totals["requests"]:
        yield from _templates(report, limit)
        yield Heading("Causes")
        yield causes_table(report.causes)
    if report.usage_exports:
        yield from _usage_exports(report.usage_exports, limit)
    yield Heading("Notes")
    for note in report.notes:
        yield Paragraph(note)
    yield Paragraph(
        f"Savings and token positions are estimates. Prices: genai-prices {report.versions['genai-prices']}.",
        is_aside=True,
    )


def coverage_line(coverage: Coverage, totals: Totals) -> str:
    files = ", ".join(f"{row['files']:,} {row['format'] or 'unreadable'}" for row in coverage["formats"])
    calls = f" Calls: {totals['requests']:,}, with bodies {totals['with_bodies']:,}, unpriced {totals['unpriced']:,}."
    line = (
        f"Files: {files or 'none'}.{calls if totals['requests'] else ''} "
        f"Left out: {counted(coverage['duplicates'], 'duplicate')}, "
        f"{counted(coverage['failed_calls'], 'failed call')}, {counted(coverage['rejects'], 'rejected record')}"
    )
    if coverage["replayed_responses"]:
        line += f", {counted(coverage['replayed_responses'], 'answer')} from a gateway's own cache"
    for row in coverage["provider_totals"]:
        share = percent(row["logged_tokens"] / row["exported_tokens"] if row["exported_tokens"] else None)
        line += f". The logs hold {share} of the input tokens in the {row['provider']} usage export for the same days"
    return line + "."


def _totals_line(report: Report) -> str:
    totals = report.totals
    avoidable = avoidable_usd(report.templates)
    bound = "at most " if any(template["is_partial"] for template in report.templates) else ""
    line = (
        f"Spend {usd(totals['cost_usd'])} · hit ratio {percent(totals['hit_ratio'])} · wasted writes "
        f"{bound}{usd(totals['wasted_write_usd'])} · avoidable {usd(avoidable)}"
    )
    if resolved := resolved_usd(report.templates):
        line += f", besides {usd(resolved)} in resolved findings"
    if (totals["pending_write_tokens"] or 0) > _NOTABLE_PENDING_SHARE * (totals["write_tokens"] or 0):
        line += f" · {totals['pending_write_tokens']:,} written tokens are unread but still alive, so not yet waste"
    gain = totals["caching_gain_usd"]
    return line + (f" · caching cost {usd(-gain)} more than it saved" if gain and gain < 0 else "")


def _templates(report: Report, limit: int) -> Iterator[Part]:
    yield Heading("Templates, by wasted writes")
    columns: dict[str, Column] = {"Template": ("name", plain), "Id": ("template_id", plain)}
    yield table(report.templates[:limit], columns | _SPENDING, text_columns=2)
    if len(report.templates) > limit:
        yield Paragraph(f"And {len(report.templates) - limit:,} more, in the `templates` view.", is_aside=True)
    for row in report.regressions[:limit]:
        fall = (
            f"the hit ratio fell to {percent(row['hit_ratio'])} in the newest 24 hours, from "
            f"{percent(row['baseline_hit_ratio'])}."
        )
        if row["extra_usd"] is not None:
            fall += f" That cost about {usd(row['extra_usd'])}."
        yield Paragraph(fall, lead=f"{row['template']}:")


def _groups(report: Report, limit: int) -> Iterator[Part]:
    yield Heading(f"By {(report.grouped_by or '').lower()}")
    columns: dict[str, Column] = {report.grouped_by or "": ("value", lambda value: value or "(none)")}
    yield table(report.groups[:limit], columns | _SPENDING)
    if len(report.groups) > limit:
        yield Paragraph(f"And {len(report.groups) - limit:,} more. Raise --limit.", is_aside=True)


def _usage_exports(usage: UsageExports, limit: int) -> Iterator[Part]:
    least = usage["least_wasted_write_usd"]
    yield Heading("Usage exports")
    yield Paragraph(
        f"Spend {usd(usage['cost_usd'])} · hit ratio {percent(usage['hit_ratio'])} · write spend "
        f"{usd(usage['write_usd'])} · wasted writes {'' if least is None else 'at least '}{usd(least)}"
    )
    if usage["unpriced_rows"]:
        yield Paragraph(
            f"Rows with no known price, left out of the dollars: {usage['unpriced_rows']:,}. Export grouped by model."
        )
    by_key: dict[str, Column] = {"Key": ("api_key", plain), "Model": ("model", plain)}
    yield table(usage["by_key_and_model"][:limit], by_key | _USAGE, text_columns=2)
    yield table(usage["by_day"][-limit:], {"Day (UTC)": ("day", plain), **_USAGE})
    if periods := usage["write_only_periods"]:
        yield Heading("Periods with writes and no reads", 3)
        columns: dict[str, Column] = {"From": ("started_at", moment), **by_key, "Written": ("write_tokens", number)}
        yield table(periods[:limit], columns | {"Write spend": _USAGE["Write spend"]}, text_columns=3)
    yield Paragraph(EXPORT_ADVICE, is_aside=True)
