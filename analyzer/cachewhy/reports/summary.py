"""The report, as a document."""

from collections.abc import Iterator

from cachewhy.jobs.report import Report, avoidable_usd, resolved_usd
from cachewhy.reports.document import Chart, Column, Contrast, Heading, Paragraph, Part, Table, table
from cachewhy.store import Row
from cachewhy.store.acceptances import Acceptance
from cachewhy.store.figures import CauseCount, Coverage, Totals, UsageExports
from cachewhy.store.selection import DIMENSIONS
from cachewhy.words import counted, moment, number, percent, period, plain, usd

STREAKS = {
    "creation_only": "wrote the cache and read nothing",
    "stalled": "read no more than the one before and wrote in vain",
    "no_read": "were long enough to cache and read nothing",
}
EXPORT_ADVICE = (
    "An aggregate export shows where cache money goes, but not why. Log each call's usage to get streaks and unread "
    "writes, and its request body to get the diverging token (docs/recording.md)."
)
_NO_FINDINGS = "None: no recurring miss that a change of yours would cure."
_NOTABLE_PENDING_SHARE = 0.1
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


def findings(rows: list[Row], limit: int, causes: list[CauseCount], is_priced: bool) -> Iterator[Part]:
    if not rows:
        unknown = sum(row["requests"] for row in causes if row["cause"] == "unknown")
        doubts = [f"{counted(unknown, 'call')} could not be judged"] if unknown else []
        doubts += [] if is_priced else ["some calls have no price"]
        yield Paragraph(f"None proven: {' and '.join(doubts)}." if doubts else _NO_FINDINGS)
    accepted = [row for row in rows if _is_accepted(row)]
    rows = [row for row in rows if not _is_accepted(row)]
    for row in rows[:limit]:
        yield Heading(f"{row['rank']}. {row['template']}", 3)
        yield Paragraph(_standing(row), lead=headline(row))
        if row["acceptance"] and row["status"] != "resolved":
            yield Paragraph(_lapsed(row["acceptance"]))
        yield Paragraph(row["summary"])
        if row["now"] is not None and row["was"] is not None and row["cause"] == "prefix_changed":
            yield Contrast(("was", "now"), (row["was"], row["now"]), row["caret"])
        if streak := row["streak"]:
            since = f", from {moment(streak['started_at'])}" if streak["started_at"] else ""
            yield Paragraph(f"{streak['requests']:,} requests in a row {STREAKS[streak['kind']]}{since}.")
        is_open = row["status"] != "resolved"
        if is_open:
            yield Paragraph(row["fix"], lead="Fix:")
        if is_open and row["fix_before"] and row["fix_after"]:
            yield Contrast(("before", "after"), (row["fix_before"], row["fix_after"]))
        yield Paragraph(f"Finding {row['finding_id']} · cachewhy explain {row['example_request_id']}", is_aside=True)
    if len(rows) > limit:
        yield Paragraph(f"And {len(rows) - limit:,} more. Raise --limit, or query the `findings` view.", is_aside=True)
    if accepted:
        yield Heading("Accepted", 3)
    for row in accepted:
        ends_at = row["acceptance"]["ends_at"]
        until = f", until {moment(ends_at)}" if ends_at else ""
        about = f"{row['cause']}, {headline(row)}. Finding {row['finding_id']}, accepted{until}"
        yield Paragraph(f"{about}: {row['acceptance']['note']}", lead=f"{row['template']}:")


def _is_accepted(finding: Row) -> bool:
    return bool(finding["acceptance"] and finding["acceptance"]["is_in_force"] and finding["status"] != "resolved")


def _lapsed(acceptance: Acceptance) -> str:
    if acceptance["has_grown"]:
        return f"It was accepted at {usd(acceptance['accepted_usd_per_day'])} a day, and has more than doubled."
    return f"It was accepted until {moment(acceptance['ends_at'])}."


def headline(finding: Row) -> str:
    if finding["cause"] == "unknown":
        return "Cannot be judged"
    if finding["saving_usd"] is None:
        return f"{number(finding['lost_tokens'])} tokens lost (no price known)"
    if finding["status"] == "resolved":
        return f"Resolved: {usd(finding['saving_usd'])} was avoidable"
    daily = finding["saving_usd_per_day"]
    return f"{usd(finding['saving_usd'])} avoidable" + ("" if daily is None else f" ({usd(daily)} a day at this rate)")


def causes_table(rows: list[CauseCount]) -> Table:
    return table(
        rows, {"Cause": ("cause", plain), "Requests": ("requests", number), "Tokens lost": ("lost_tokens", number)}
    )


def coverage_line(coverage: Coverage, totals: Totals) -> str:
    files = ", ".join(f"{row['files']:,} {row['format'] or 'unreadable'}" for row in coverage["formats"])
    line = (
        f"Files: {files or 'none'}. Calls: {totals['requests']:,}, with bodies {totals['with_bodies']:,}, "
        f"unpriced {totals['unpriced']:,}. Left out: {counted(coverage['duplicates'], 'duplicate')}, "
        f"{counted(coverage['failed_calls'], 'failed call')}, {counted(coverage['rejects'], 'rejected record')}"
    )
    if coverage["replayed_responses"]:
        line += f", {counted(coverage['replayed_responses'], 'answer')} from a gateway's own cache"
    for row in coverage["provider_totals"]:
        share = percent(row["logged_tokens"] / row["exported_tokens"] if row["exported_tokens"] else None)
        line += f". The logs hold {share} of the input tokens in the {row['provider']} usage export for the same days"
    return line + "."


def _standing(finding: Row) -> str:
    extent = f"· {finding['cause']} in {counted(finding['requests'], 'request')}"
    ratio, achieved = finding["hit_ratio_after_fix"], finding["achieved_saving_usd"]
    if finding["status"] == "resolved":
        saved = "" if achieved is None else f" · the change has saved {usd(achieved)} since"
        return f"{extent} · last seen {moment(finding['last_seen_at'])}{saved}"
    after = "" if ratio is None else f", about {percent(ratio)} with the fix"
    since = f", since {moment(finding['first_seen_at'])}" if finding["first_seen_at"] else ""
    return f"{extent} · hit ratio {percent(finding['hit_ratio'])}{after} · {finding['status']}{since}"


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
    columns: dict[str, Column] = {
        "Template": ("name", plain),
        "Id": ("template_id", plain),
        "Requests": ("requests", number),
        "Hit ratio": ("hit_ratio", percent),
        "Cost": ("cost_usd", usd),
        "Wasted": ("wasted_write_usd", usd),
        "Avoidable": ("avoidable_usd", usd),
    }
    yield table(report.templates[:limit], columns, text_columns=2)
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
    columns: dict[str, Column] = {
        report.grouped_by or "": ("value", lambda value: value or "(none)"),
        "Requests": ("requests", number),
        "Hit ratio": ("hit_ratio", percent),
        "Cost": ("cost_usd", usd),
        "Wasted": ("wasted_write_usd", usd),
        "Avoidable": ("avoidable_usd", usd),
    }
    yield table(report.groups[:limit], columns)
    if len(report.groups) > limit:
        yield Paragraph(f"And {len(report.groups) - limit:,} more. Raise --limit.", is_aside=True)


def _usage_exports(usage: UsageExports, limit: int) -> Iterator[Part]:
    yield Heading("Usage exports")
    yield Paragraph(
        f"Spend {usd(usage['cost_usd'])} · hit ratio {percent(usage['hit_ratio'])} · write spend "
        f"{usd(usage['write_usd'])} · wasted writes at least {usd(usage['least_wasted_write_usd'])} (a lower bound)"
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
