"""Words an alert for each change, once. Alerts are stored with the run, and sent until they get through."""

from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote

from cachewhy.config import Alerts
from cachewhy.jobs.budgets import ends_if_a_clock_is_wrong
from cachewhy.pipeline.outcome import Check
from cachewhy.prompts.paths import text_free_path
from cachewhy.store import Row, alerts, figures
from cachewhy.store.acceptances import Acceptance, acceptances
from cachewhy.store.alerts import Caller, FindingNews
from cachewhy.store.connection import Connection
from cachewhy.words import percent, usd

RECOVERED_WITHIN, RECOVERED_REQUESTS = 0.05, 10
_BASELINE_DAYS, _DAY_SECONDS = 7, 86_400
_FINDING_FIELDS = """finding_id cause status saving_usd saving_usd_per_day achieved_saving_usd path char_offset
    token_index""".split()


class _State(NamedTuple):
    """Whether a finding, regression, budget or feed is a problem now, and the fields of an alert that says so.

    `with_text` holds the fields that are added or differ when prompt text may be sent.
    """

    subject: str
    is_problem: bool
    fields: Row
    with_text: Row | None = None
    is_news: bool = True  # False where the user brought it about, and needs no telling


def queue_alerts(store: Connection, settings: Alerts, checks: list[Check], run_id: int) -> None:
    if not settings.webhook:
        return
    told, callers, findings = alerts.open_problems(store), alerts.callers(store), alerts.findings(store)
    findings = _with_doubtful_fixes_open(store, findings, told)
    states = (
        *_findings(findings, acceptances(store), callers, told),
        *_regressions(store, findings, callers, told),
        *map(_checked, checks),
    )
    for state in states:
        if state.is_problem != (state.subject in told):  # it has changed since the last alert
            payload = {"id": f"{run_id} {state.subject}", "is_problem": state.is_problem} | state.fields
            payload["link"] = _link(settings.dashboard_url, state.fields.get("template_id"))
            payload["with_text"] = state.with_text if settings.include_text else None
            alerts.add(store, state.subject, state.is_problem, run_id, payload, state.is_news)


def _with_doubtful_fixes_open(
    store: Connection, findings: list[FindingNews], told: dict[str, Row]
) -> list[FindingNews]:
    """A fault that lasted into the last busy day gets no all-clear from calls that may only have a wrong clock."""
    fixed = [finding for finding in findings if finding.status == "resolved" and finding.finding_id in told]
    if not fixed or not (ends := ends_if_a_clock_is_wrong(store, _DAY_SECONDS)):
        return findings
    doubtful = {one for one in fixed if any(abs(end - (one.last_seen_at or 0)) < _DAY_SECONDS for end in ends)}
    return [finding._replace(status="ongoing") if finding in doubtful else finding for finding in findings]


def _link(dashboard_url: str, template_id: str | None) -> str:
    return f"{dashboard_url.rstrip('/')}/" + (f"templates?template={quote(template_id)}" if template_id else "")


def _about(caller: Caller, subject: str, is_problem: bool, news: str, fields: Row) -> _State:
    """News about a template. A discovered one goes by its id unless text may be sent, as its name is prompt text."""
    public = caller.template_id if caller.is_name_prompt_text else caller.name
    users = ", ".join(name for name in (caller.service, caller.model) if name and name != public)
    rest = f"{users and f' ({users})'}: {news}"
    fields |= {"template_id": caller.template_id, "service": caller.service, "model": caller.model}
    return _State(subject, is_problem, fields | {"text": public + rest}, {"text": caller.name + rest})


def _findings(
    findings: list[FindingNews], accepted: dict[str, Acceptance], callers: dict[str, Caller], told: dict[str, Row]
) -> Iterator[_State]:
    for finding in findings:
        caller = callers[finding.template_id]
        caller = caller._replace(service=finding.service or caller.service, model=finding.model or caller.model)
        yield _finding(finding, accepted.get(finding.finding_id), caller)
    present = {finding.finding_id for finding in findings}
    for subject, alert in told.items():
        if alert["kind"] == "finding" and subject not in present:
            fields = {key: alert[key] for key in ("kind", "finding_id", "template_id", "cause")}
            text = f"{alert['template_id']}: the stored calls no longer make {alert['cause']} a finding."
            yield _State(subject, False, fields | {"text": text})


def _finding(finding: FindingNews, acceptance: Acceptance | None, caller: Caller) -> _State:
    is_accepted = bool(acceptance and acceptance["is_in_force"])
    is_problem = finding.status != "resolved" and not is_accepted
    if is_problem:
        news = f"{finding.cause} {_cost(finding)}.{_why_it_is_back(acceptance)} {finding.summary} Fix: {finding.fix}"
    else:
        saved = "" if finding.achieved_saving_usd is None else f" That has saved {usd(finding.achieved_saving_usd)}."
        news = f"{finding.cause} is resolved.{saved}"
    if finding.path and (cut := text_free_path(finding.path)) != finding.path:
        news, finding = news.replace(finding.path, cut), finding._replace(path=cut, char_offset=None)
    fields = {"kind": "finding"} | {key: getattr(finding, key) for key in _FINDING_FIELDS}
    state = _about(caller, finding.finding_id, is_problem, news, fields)._replace(is_news=not is_accepted)
    if is_problem and state.with_text and finding.was is not None and finding.now is not None:
        text = f"{state.with_text['text']} Was {finding.was!r}, now {finding.now!r}."
        return state._replace(with_text={"text": text, "was": finding.was, "now": finding.now})
    return state


def _cost(finding: FindingNews) -> str:
    if finding.saving_usd_per_day is not None:
        return f"costs about {usd(finding.saving_usd_per_day)} a day"
    return "has no known price" if finding.saving_usd is None else f"has cost about {usd(finding.saving_usd)} so far"


def _why_it_is_back(acceptance: Acceptance | None) -> str:
    if not acceptance:
        return ""
    if acceptance["has_grown"]:
        return f" It was accepted at {usd(acceptance['accepted_usd_per_day'])} a day."
    return " Its acceptance has ended."


def _regressions(
    store: Connection, findings: list[FindingNews], callers: dict[str, Caller], told: dict[str, Row]
) -> Iterator[_State]:
    """The regressions that no finding explains, and those that have ended.

    One ends when the reads are back at their level before it, not when the baseline has sunk to meet them.
    """
    explained = {finding.template_id for finding in findings if finding.status != "resolved" or finding.is_recent}
    worse = {row["template_id"]: row for row in figures.regressions(store) if row["template_id"] not in explained}
    for template_id, row in worse.items():
        cost = "" if row["extra_usd"] is None else f", which cost about {usd(row['extra_usd'])} in 24 hours"
        news = f"the hit ratio fell from {percent(row['baseline_hit_ratio'])} to {percent(row['hit_ratio'])}{cost}."
        fields = {
            "hit_ratio": row["hit_ratio"],
            "baseline_hit_ratio": row["baseline_hit_ratio"],
            "baseline_read_tokens": alerts.reads(store, template_id, _BASELINE_DAYS + 1, 1).read_tokens,
            "extra_usd": row["extra_usd"],
        }
        yield _regression(callers[template_id], True, news, fields)
    for alert in told.values():
        if alert["kind"] == "regression" and alert["template_id"] in callers.keys() - worse.keys():
            now = alerts.reads(store, alert["template_id"], 1, 0)
            if now.calls >= RECOVERED_REQUESTS and _has_recovered(now, alert):
                fields = {"hit_ratio": now.hit_ratio, "baseline_hit_ratio": alert["baseline_hit_ratio"]}
                news = f"the hit ratio is back at {percent(now.hit_ratio)}."
                yield _regression(callers[alert["template_id"]], False, news, fields)


def _has_recovered(now: alerts.Reads, alert: Row) -> bool:
    """Whether the hit ratio is back, or else the tokens that a call reads, since longer questions lower the ratio."""
    read_before = alert.get("baseline_read_tokens")
    reads_as_much = bool(read_before) and (now.read_tokens or 0) >= (1 - RECOVERED_WITHIN) * (read_before or 0)
    return reads_as_much or (now.hit_ratio or 0) >= alert["baseline_hit_ratio"] - RECOVERED_WITHIN


def _regression(caller: Caller, is_problem: bool, news: str, fields: Row) -> _State:
    return _about(caller, f"regression {caller.template_id}", is_problem, news, {"kind": "regression"} | fields)


def _checked(check: Check) -> _State:
    kind = "silence" if check.subject.startswith("silence") else "budget"
    return _State(check.subject, check.is_broken, {"kind": kind, "text": check.message})
