"""Tells a webhook of each change once. Alerts are stored with the run, and sent until they get through."""

import json
import time
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

from cachewhy.config import Alerts
from cachewhy.pipeline.outcome import Check
from cachewhy.prompts.paths import text_free_path
from cachewhy.store import Row
from cachewhy.store.connection import Connection
from cachewhy.store.database import Writer
from cachewhy.words import counted, percent, printable, usd

TIMEOUT_SECONDS, RETRY_PAUSES = 10.0, (1.0, 3.0)
RECOVERED_WITHIN, RECOVERED_REQUESTS = 0.05, 10
_LONGEST_PAUSE_SECONDS, _MOST_LINES = 30, 20
_FINDING_FIELDS = ("finding_id", "template_id", "cause", "status", "saving_usd_per_day", "achieved_saving_usd")
_PLACE_FIELDS = ("path", "char_offset", "token_index")


class _State(NamedTuple):
    """How one subject stands. `with_text` holds the fields that are added or differ when prompt text may be sent."""

    subject: str
    is_problem: bool
    fields: Row
    with_text: Row | None = None


def queue_alerts(store: Connection, settings: Alerts, checks: list[Check], run_id: int) -> None:
    if not settings.webhook:
        return
    problems = store.rows(
        "select subject, arg_max(payload, run_id) from internal.alerts group by all having arg_max(is_problem, run_id)"
    )
    told = {subject: json.loads(payload) for subject, payload in problems}
    for state in (*_findings(store, told), *_regressions(store, told), *map(_checked, checks)):
        if state.is_problem != (state.subject in told):
            payload = {"id": f"{run_id} {state.subject}", "is_problem": state.is_problem} | state.fields
            store.rows(
                "insert into internal.alerts values ($subject, $problem, $run, $payload, false)",
                subject=state.subject,
                problem=state.is_problem,
                run=run_id,
                payload=json.dumps(payload | {"with_text": state.with_text if settings.include_text else None}),
            )


def deliver_alerts(writer: Writer, settings: Alerts) -> list[str]:
    """Send all that is waiting as one message. Returns a warning if that fails."""
    if not settings.webhook:
        return []
    with writer.reading() as stored:
        waiting = stored.rows("select payload from internal.alerts where not is_delivered order by run_id, rowid")
    if not (alerts := [json.loads(payload) for (payload,) in waiting]):
        return []
    for alert in alerts:
        if (with_text := alert.pop("with_text", None)) and settings.include_text:
            alert |= with_text
    if failure := _post(settings.webhook, _slack_message(alerts) if settings.format == "slack" else {"alerts": alerts}):
        return [f"The webhook did not take {counted(len(alerts), 'alert')} ({failure}). The next run will try again."]
    with writer.committing() as store:
        store.rows(
            """update internal.alerts set is_delivered = true, payload = json_merge_patch(payload, '{"with_text":null}')
            where not is_delivered"""
        )
    return []


def _about_template(subject: str, is_problem: bool, row: Row, news: str, fields: Row) -> _State:
    """A discovered template's name is a sentence of its prompt, so it leaves the machine only with prompt text."""
    name = row["name"] or row["template_id"]
    public = row["template_id"] if row["basis"] == "discovered" else name
    service = f" ({row['service']})" if row.get("service") not in (None, name) else ""
    with_text = {"text": f"{name}{service}: {news}"}
    if is_problem and row.get("now") is not None and row.get("was") is not None:
        with_text = {"text": f"{with_text['text']} Was {row['was']!r}, now {row['now']!r}."}
        with_text |= {"was": row["was"], "now": row["now"]}
    return _State(subject, is_problem, fields | {"text": f"{public}{service}: {news}"}, with_text)


def _findings(store: Connection, told: dict[str, Row]) -> Iterator[_State]:
    findings = store.records(
        """select findings.*, name, basis, service, path, char_offset, token_index, was, now
        from findings join internal.templates using (template_id)
        left join internal.calls on request_id = example_request_id order by rank"""
    )
    for row in findings:
        if is_active := row["status"] != "resolved":
            cost = "" if (daily := row["saving_usd_per_day"]) is None else f" costs about {usd(daily)} a day"
            news = f"{row['cause']}{cost}. {row['summary']} Fix: {row['fix']}"
            if (path := row["path"]) and (cut := text_free_path(path)) != path:
                news, row["path"], row["char_offset"] = news.replace(path, cut), cut, None
        else:
            saved = "" if (achieved := row["achieved_saving_usd"]) is None else f" That has saved {usd(achieved)}."
            news = f"{row['cause']} is resolved.{saved}"
        fields = {"kind": "finding"} | {key: row[key] for key in (*_FINDING_FIELDS, *_PLACE_FIELDS)}
        yield _about_template(row["finding_id"], is_active, row, news, fields)
    present = {row["finding_id"] for row in findings}
    for subject, alert in told.items():
        if alert["kind"] == "finding" and subject not in present:
            fields = {key: alert[key] for key in ("kind", "finding_id", "template_id", "cause")}
            text = f"{alert['template_id']}: the stored calls no longer make {alert['cause']} a finding."
            yield _State(subject, False, fields | {"text": text})


def _regressions(store: Connection, told: dict[str, Row]) -> Iterator[_State]:
    """Those that no finding explains. One ends when the ratio is back, not when the baseline has sunk to meet it."""
    fallen = store.records(
        """select * from regressions join internal.templates using (template_id)
        where template_id not in (
            select template_id from internal.findings
            where status != 'resolved' or counted_until > (select newest_at from internal.state) - 86400
        )"""
    )
    for row in fallen:
        news = f"the hit ratio fell from {percent(row['baseline_hit_ratio'])} to {percent(row['hit_ratio'])}."
        yield _regression(row, True, news)
    for alert in told.values():
        if alert["kind"] == "regression" and alert["template_id"] not in {row["template_id"] for row in fallen}:
            for row in store.records(
                """select template_id, name, basis, $baseline as baseline_hit_ratio,
                hit_ratio(read_tokens, prompt_tokens) as hit_ratio
                from internal.calls join internal.templates using (template_id)
                where template_id = $id and started_at > (select newest_at from internal.state) - 86400
                group by template_id, name, basis having count(read_tokens) >= $requests""",
                id=alert["template_id"],
                baseline=alert["baseline_hit_ratio"],
                requests=RECOVERED_REQUESTS,
            ):
                if (row["hit_ratio"] or 0) >= row["baseline_hit_ratio"] - RECOVERED_WITHIN:
                    yield _regression(row, False, f"the hit ratio is back at {percent(row['hit_ratio'])}.")


def _regression(row: Row, is_problem: bool, news: str) -> _State:
    fields = {"kind": "regression"} | {key: row[key] for key in ("template_id", "hit_ratio", "baseline_hit_ratio")}
    return _about_template(f"regression {row['template_id']}", is_problem, row, news, fields)


def _checked(check: Check) -> _State:
    kind = "silence" if check.subject.startswith("silence") else "budget"
    return _State(check.subject, check.is_broken, {"kind": kind, "text": check.message})


def _slack_message(alerts: list[Row]) -> Row:
    lines = [f"{'Alert' if alert['is_problem'] else 'All clear'}: {alert['text']}" for alert in alerts[:_MOST_LINES]]
    if len(alerts) > _MOST_LINES:
        lines.append(f"And {len(alerts) - _MOST_LINES} more. Run `cachewhy report` to see them.")
    text = escape("\n".join(["cachewhy", *map(printable, lines)]), quote=False)
    return {"text": text, "mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}


def _post(url: str, message: Row) -> str | None:
    """Why it failed, without the URL, which is a secret."""
    import httpx2

    for pause in (*RETRY_PAUSES, None):
        asked = ""
        try:
            response = httpx2.post(url, json=message, timeout=TIMEOUT_SECONDS)
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, UnicodeError):
            return "its address is no http or https URL"
        except httpx2.HTTPError as error:
            failure = type(error).__name__
        else:
            if response.is_success:
                return None
            failure, asked = f"status {response.status_code}", response.headers.get("retry-after", "")
            if response.status_code < 500 and response.status_code not in (408, 429):
                break
        if pause is not None:
            time.sleep(min(int(asked), _LONGEST_PAUSE_SECONDS) if asked.isdecimal() else pause)
    return failure
