"""Tells a webhook of each change once. Alerts are stored with the run, and sent until they get through."""

import json
import time
from collections.abc import Iterator
from typing import Any

from analyzer.config import Alerts
from analyzer.jobs.budgets import Check
from analyzer.store.connection import Connection
from analyzer.store.database import Writer

TIMEOUT_SECONDS, RETRY_PAUSES = 10, (1, 3)
_MOST_LINES = 20

Alert = dict[str, Any]


def queue_alerts(store: Connection, settings: Alerts, checks: list[Check], run_id: int) -> None:
    if not settings.webhook:
        return
    told = dict(store.rows("select subject, arg_max(is_problem, run_id) from internal.alerts group by subject"))
    for subject, is_problem, alert in (
        *_findings(store, settings),
        *_regressions(store, settings, told),
        *_checks(checks),
    ):
        if is_problem != told.get(subject, False):
            store.rows(
                "insert into internal.alerts values ($subject, $problem, $run, $payload, false)",
                subject=subject,
                problem=is_problem,
                run=run_id,
                payload=json.dumps(alert | {"is_problem": is_problem}),
            )


def deliver_alerts(writer: Writer, settings: Alerts) -> list[str]:
    """Send all that is waiting as one message. Returns a warning if that fails."""
    if not settings.webhook:
        return []
    with writer.reading() as stored:
        waiting = stored.rows("select payload from internal.alerts where not is_delivered order by run_id, rowid")
    if not (alerts := [json.loads(payload) for (payload,) in waiting]):
        return []
    if failure := _post(settings.webhook, _slack_message(alerts) if settings.format == "slack" else {"alerts": alerts}):
        return [f"The webhook did not take {len(alerts)} alerts ({failure}). The next run will send them."]
    with writer.committing() as store:
        # The payload goes too, as it may hold prompt text that `prune` should not have to find.
        store.rows("update internal.alerts set is_delivered = true, payload = null")
    return []


def _name(template: dict[str, Any], settings: Alerts) -> str:
    """A discovered template's name is a sentence of its prompt, so it leaves the machine only with prompt text."""
    is_private = template["basis"] == "discovered" and not settings.include_text
    service = f" ({template['service']})" if template["service"] else ""
    return str(template["template_id"] if is_private else template["name"] or template["template_id"]) + service


def _findings(store: Connection, settings: Alerts) -> Iterator[tuple[str, bool, Alert]]:
    findings = store.records(
        """select findings.*, name, basis, service, path, char_offset, token_index, was, now
        from findings join internal.templates using (template_id)
        left join internal.calls on request_id = example_request_id order by rank"""
    )
    for finding in findings:
        name, is_active = _name(finding, settings), finding["status"] != "resolved"
        if is_active:
            cost = (
                ""
                if finding["saving_usd_per_day"] is None
                else f" costs about ${finding['saving_usd_per_day']:,.2f} a day"
            )
            text = f"{name}: {finding['cause']}{cost}. {finding['summary']} Fix: {finding['fix']}"
        else:
            saved = (
                ""
                if finding["achieved_saving_usd"] is None
                else f" It has saved ${finding['achieved_saving_usd']:,.2f}."
            )
            text = f"{name}: {finding['cause']} is resolved.{saved}"
        fields = [
            "finding_id",
            "template_id",
            "cause",
            "status",
            "saving_usd_per_day",
            "path",
            "char_offset",
            "token_index",
        ]
        if settings.include_text and is_active and finding["now"]:
            fields += ["was", "now"]
            text += f" Was {finding['was']!r}, now {finding['now']!r}."
        yield (
            finding["finding_id"],
            is_active,
            {"kind": "finding", "text": text} | {key: finding[key] for key in fields},
        )
    present = {finding["finding_id"] for finding in findings}
    for (gone,) in store.rows("select distinct subject from internal.alerts where starts_with(subject, 'f_')"):
        if gone not in present:
            yield gone, False, {"kind": "finding", "text": f"Finding {gone} no longer applies.", "finding_id": gone}


def _regressions(store: Connection, settings: Alerts, told: dict[str, bool]) -> Iterator[tuple[str, bool, Alert]]:
    """Only those that no finding explains."""
    fallen = store.records(
        """select *, null as service from regressions join internal.templates using (template_id)
        where template_id not in (
            select template_id from internal.findings
            where status != 'resolved' or counted_until > (select newest_at from internal.state) - 86400
        )"""
    )
    for row in fallen:
        text = f"{_name(row, settings)}: the hit ratio fell from {row['baseline_hit_ratio']:.0%} to {row['hit_ratio']:.0%}."
        yield (
            f"regression {row['template_id']}",
            True,
            {"kind": "regression", "text": text, "template_id": row["template_id"]},
        )
    for subject in told.keys() - {f"regression {row['template_id']}" for row in fallen}:
        if subject.startswith("regression "):
            template = subject.removeprefix("regression ")
            text = f"{template}: the hit ratio is no longer below that of the week before."
            yield subject, False, {"kind": "regression", "text": text, "template_id": template}


def _checks(checks: list[Check]) -> Iterator[tuple[str, bool, Alert]]:
    for check in checks:
        kind = "silence" if check.subject.startswith("silence") else "budget"
        yield check.subject, check.is_broken, {"kind": kind, "text": check.message}


def _slack_message(alerts: list[Alert]) -> Alert:
    lines = [f"{'Alert' if alert['is_problem'] else 'All clear'}: {alert['text']}" for alert in alerts[:_MOST_LINES]]
    if len(alerts) > _MOST_LINES:
        lines.append(f"And {len(alerts) - _MOST_LINES} more. Run `cachewhy report` to see them.")
    text = "\n".join(["cachewhy", *lines]).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return {"text": text, "mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}


def _post(url: str, message: Alert) -> str | None:
    """Why it failed, without the URL, which is a secret."""
    import httpx2

    failure = None
    for pause in (0, *RETRY_PAUSES):
        time.sleep(pause)
        try:
            response = httpx2.post(url, json=message, timeout=TIMEOUT_SECONDS)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            failure = type(error).__name__
            continue
        if response.is_success:
            return None
        failure = f"status {response.status_code}"
        if response.status_code < 500 and response.status_code != 429:
            break
    return failure
