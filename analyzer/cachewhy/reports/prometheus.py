"""The report in Prometheus's text format. It leaves the machine, so like an alert it holds no prompt text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from cachewhy.jobs.report import Report
from cachewhy.reports.findings import is_accepted
from cachewhy.words import printable

_MEANINGS = {
    "requests": "Calls in the report's period",
    "prompt_tokens": "Input tokens of all kinds",
    "hit_ratio": "Read tokens over input tokens",
    "cost_usd": "The cost of the priced calls",
    "wasted_write_usd": "Paid for unread writes above the input price",
    "avoidable_usd": "Estimate of what the full plan would have saved",
    "unpriced": "Calls with no known price",
    "saving_usd": "Estimate of what the fix would have saved",
    "saving_usd_per_day": "Estimate of what the fix would save a day",
    "extra_usd": "What worse caching cost in the newest 24 hours",
    "rejects": "Records that could not be used",
    "newest_call_timestamp_seconds": "When the newest call began",
}
_COMMON = ("requests", "prompt_tokens", "hit_ratio", "cost_usd", "wasted_write_usd", "avoidable_usd")


class _Series(NamedTuple):
    labels: dict[str, object]
    values: Mapping[str, Any]


def as_prometheus(report: Report) -> str:
    last_at = report.period["last_at"]
    overall = {"rejects": report.coverage["rejects"], "newest_call_timestamp_seconds": last_at and last_at.timestamp()}
    names = {
        row["template_id"]: row["template_id" if row["basis"] == "discovered" else "name"] for row in report.templates
    }

    def of_template(row: Mapping[str, Any], **labels: object) -> _Series:
        return _Series({"template_id": row["template_id"], "template": names[row["template_id"]], **labels}, row)

    findings = [
        of_template(row, finding_id=row["finding_id"], cause=row["cause"], accepted=str(is_accepted(row)).lower())
        for row in report.findings
        if row["status"] != "resolved"
    ]
    groups = [_Series({"by": report.grouped_by, "value": row["value"] or ""}, row) for row in report.groups]
    families: list[tuple[str, Sequence[str], list[_Series]]] = [
        ("", (*_COMMON, "unpriced", *overall), [_Series({}, {**report.totals, **overall})]),
        ("template_", _COMMON, list(map(of_template, report.templates))),
        ("group_", _COMMON, groups),
        ("finding_", ("saving_usd", "saving_usd_per_day"), findings),
        ("regression_", ("extra_usd",), list(map(of_template, report.regressions))),
        ("export_", _COMMON, [_Series({}, report.usage_exports or {})]),
    ]
    return "".join(
        line for prefix, fields, series in families for field in fields for line in _gauge(prefix, field, series)
    )


def _gauge(prefix: str, field: str, series: list[_Series]) -> Iterator[str]:
    """What is unknown has no sample."""
    name = f"cachewhy_{prefix}{field}"
    if known := [one for one in series if one.values.get(field) is not None]:
        yield f"# HELP {name} {_MEANINGS[field]}\n# TYPE {name} gauge\n"
    for labels, values in known:
        listed = ",".join(f'{label}="{_escaped(str(value))}"' for label, value in labels.items())
        yield f"{name}{listed and '{' + listed + '}'} {values[field]!r}\n"


def _escaped(value: str) -> str:
    return printable(value).replace("\\", "\\\\").replace('"', '\\"')
