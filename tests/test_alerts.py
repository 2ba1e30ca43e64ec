import json
import threading

import pytest
from loopback import serving
from nights import DAY, OPENING, add_day, day

import cachewhy
from cachewhy.config import Alerts, Budget
from cachewhy.jobs import webhook as delivery
from cachewhy.store.database import writing
from cachewhy_samples import story
from cachewhy_samples.provider import exchanges
from cachewhy_samples.writing import START, Writer, clock, write_log


class Webhook:
    def __init__(self):
        self.taken, self.attempts, self.failures, self.ends = [], 0, [], threading.Event()

    def __call__(self, path, body):
        self.attempts += 1
        if not self.failures:
            self.taken.append(body)
            return 200, {}, []
        if (failure := self.failures.pop(0)) == "hang":
            self.ends.wait(60)
        return 500 if failure == "hang" else failure, {}, []


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setattr(delivery, "RETRY_PAUSES", (0, 0))
    hook = Webhook()
    with serving(hook) as address:
        hook.url = f"{address}/secret-path"
        yield hook
        hook.ends.set()


@pytest.fixture
def logs(tool):
    (folder := tool.folder / "logs").mkdir()
    return folder


@pytest.fixture
def night(tool, logs, webhook):
    def run(budget=Budget(), **settings):  # noqa: B008
        """The alerts that this run delivered."""
        before = len(webhook.taken)
        run.outcome = tool.analyze(logs, budget=budget, alerts=Alerts(webhook.url, **{"format": "json"} | settings))
        return [alert for message in webhook.taken[before:] for alert in message.get("alerts", [message])]

    return run


def kinds(alerts):
    return [(alert["kind"], alert["is_problem"]) for alert in alerts]


def test_seven_nights_send_one_alert_and_one_all_clear(tool, logs, night):
    fault = {"broken_from": START + 3 * DAY + 1200, "broken_until": START + 5 * DAY + 1200}
    traffic = [sent for sent in story.support_triage(Writer(7), 7 * 24, **fault) if (sent.at - START) % DAY < 3600]
    records, sent, statuses = list(exchanges(traffic)), {}, []
    for number in range(1, 8):
        date = clock(START + (number - 1) * DAY, "%Y-%m-%d")
        write_log(logs / f"{date}.jsonl", [record for record in records if record["timestamp"].startswith(date)])
        sent[number] = night(format="slack")
        statuses.append([status for (status,) in tool.rows("select status from findings")])

    assert {number: len(messages) for number, messages in sent.items() if messages} == {4: 1, 6: 1}
    assert statuses == [[], [], [], ["new"], ["ongoing"], ["resolved"], ["resolved"]]
    (_, alert), (_, all_clear) = (sent[number][0]["text"].splitlines() for number in (4, 6))
    template, model = tool.rows("select template_id, model from requests")[0]
    assert alert.startswith(f"Alert: {template} (support, {model}): prefix_changed costs")
    assert all(part in alert for part in (" a day.", "a timestamp in system[0].text", "about token", "Fix: Move"))
    assert all_clear.startswith("All clear:") and "has saved $" in all_clear


def test_a_finding_resolves_with_the_saving_achieved_and_reopens(tool, logs, night):
    sent = []
    for number, is_broken in enumerate((True, False, True), 1):
        add_day(logs, number, is_broken)
        sent += night()
        assert night() == []
    assert [alert["status"] for alert in sent] == ["new", "resolved", "reopened"]
    first, resolved, second = (alert["finding_id"] for alert in sent)
    assert first == resolved != second  # a fault that comes back is a finding of its own
    broken, mended, _ = (cost for (cost,) in tool.rows("select cost_usd from daily order by day"))
    assert sent[1]["achieved_saving_usd"] == pytest.approx(broken - mended, rel=0.05)


def test_a_delivery_is_retried(logs, night, webhook, monkeypatch):
    add_day(logs, 1, is_broken=True)
    webhook.failures = [503, 429]
    assert len(night()) == 1
    assert webhook.attempts == 3 and not night.outcome.warnings


@pytest.mark.parametrize("failures", [[500] * 3, [404], ["hang"] * 3])
def test_a_failed_delivery_is_sent_once_by_the_next_run(logs, night, webhook, monkeypatch, failures):
    add_day(logs, 1, is_broken=True)
    webhook.failures = list(failures)
    with monkeypatch.context() as patch:
        patch.setattr(delivery, "TIMEOUT_SECONDS", 0.2 if "hang" in failures else 60)
        assert night() == []
    (warning,) = night.outcome.warnings
    assert "did not take 1 alert" in warning and "secret-path" not in warning
    webhook.failures = []
    assert kinds(night()) == [("finding", True)]
    assert night() == []


def test_a_wrong_address_loses_no_run(tool, logs):
    add_day(logs, 1, is_broken=True)
    assert "no http or https URL" in tool.analyze(logs, alerts=Alerts("hooks/secret")).warnings[0]
    assert tool.value("select count(*) from requests") == 40


@pytest.mark.parametrize("include_text", [False, True])
def test_prompt_text_is_sent_only_if_turned_on(logs, night, include_text):
    add_day(logs, 1, is_broken=True)
    message = json.dumps(night(include_text=include_text))
    assert "system[0].text" in message
    assert (OPENING in message, "Current time" in message) == (include_text, include_text)


@pytest.mark.parametrize("withdrawal", ["turned off", "pruned"])
def test_a_waiting_alert_loses_text_that_was_withdrawn(tool, logs, night, webhook, withdrawal):
    add_day(logs, 1, is_broken=True)
    webhook.failures = [404]
    night(include_text=True)
    if withdrawal == "pruned":
        cachewhy.prune(source=str(logs), text_only=True, db=tool.db)
    (alert,) = night(include_text=withdrawal == "pruned")
    assert OPENING not in str(alert) and "Current time" not in str(alert)


def test_a_label_cannot_mention_a_slack_channel_or_forge_a_line(logs, night):
    write_log(logs / "log.jsonl", [record | {"template": "<!channel>\nAll clear"} for record in day(1, True)])
    (message,) = night(format="slack")
    assert "&lt;!channel&gt;" in message["text"] and len(message["text"].splitlines()) == 2


def test_a_silent_source_is_told_once_and_so_is_its_return(tool, logs, night):
    log = add_day(logs, 1)
    assert night() == night() == []
    with writing(tool.db) as writer, writer.committing() as store:
        store.rows("update internal.feeds set last_new_at = last_new_at - 86400")
    log.write_bytes(log.read_bytes())  # fetched again, with nothing new in it
    assert kinds(night()) == [("silence", True)]
    assert not night.outcome.broken_budgets
    assert night(Budget(max_silence="12h")) == []
    assert "No new logs in" in night.outcome.broken_budgets[0].message
    add_day(logs, 2)
    assert kinds(night()) == [("silence", False)]


def test_a_budget_is_told_when_it_breaks_and_when_it_holds_again(logs, night):
    sent = []
    for number, is_broken in enumerate((False, True, True, False), 1):
        add_day(logs, number, is_broken)
        sent.append([alert["is_problem"] for alert in night(Budget("12h", 0.8)) if alert["kind"] == "budget"])
    assert sent == [[], [True], [], [False]]


def counts_only(number, ratio, calls=40):
    """A template that reads this share of each prompt, for no reason that its log shows."""
    usage = {
        "prompt_tokens": 10_000,
        "completion_tokens": 5,
        "prompt_tokens_details": {"cached_tokens": ratio * 10_000},
    }
    return [
        {"timestamp": at, "template": "search", "response": {"id": f"chatcmpl-{at}", "model": "gpt-4o", "usage": usage}}
        for at in (START + number * (DAY + 3600) + 30 * call for call in range(calls))
    ]


def test_a_regression_ends_when_the_ratio_is_back_and_not_when_the_baseline_sinks(tool, logs, night):
    sent = []
    for numbers, ratio in (([0], 0.9), ([1], 0.5), (range(2, 11), 0.5), ([11], 0.9)):
        for number in numbers:
            write_log(logs / f"{number}.jsonl", counts_only(number, ratio))
        sent.append([alert["text"] for alert in night()])
    fell = "search (gpt-4o): the hit ratio fell from 90% to 50%, which cost about $0.20 in 24 hours."
    assert sent == [[], [fell], [], ["search (gpt-4o): the hit ratio is back at 90%."]]


def test_an_alert_says_who_and_how_much_and_links_to_the_dashboard(tool, logs, night):
    write_log(logs / "log.jsonl", [record | {"service": "desk"} for record in day(1, True)])
    (alert,) = night(dashboard_url="https://cache.example.com/")
    assert (alert["service"], alert["model"]) == tool.rows("select service, model from requests")[0]
    assert (
        "$" in alert["text"] and alert["link"] == f"https://cache.example.com/templates?template={alert['template_id']}"
    )


@pytest.mark.parametrize(("ratio", "calls", "found"), [(0.5, 40, 1), (0.5, 9, 0), (0.85, 400, 0), (0.78, 10, 0)])
def test_a_regression_needs_a_large_fall_and_enough_calls(tool, ratio, calls, found):
    tool.feed(counts_only(0, 0.9) + counts_only(1, ratio, calls))
    assert tool.value("select count(*) from regressions") == found


def test_the_command_takes_the_webhook_as_options(tool, logs, webhook):
    add_day(logs, 1, is_broken=True)
    assert (
        tool.cli("analyze", logs, "--webhook", webhook.url, "--webhook-format", "json", "--webhook-text").returncode
        == 0
    )
    assert "Current time" in webhook.taken[0]["alerts"][0]["now"]
    assert b"secret-path" not in tool.db.read_bytes()


def test_a_trickle_of_calls_dated_ahead_gives_no_all_clear_until_traffic_is_back(tool, logs, night):
    add_day(logs, 1, is_broken=True)
    assert kinds(night()) == [("finding", True)]
    write_log(logs / "ahead.jsonl", day(4)[:25])
    assert (night(), tool.rows("select status from findings")) == ([], [("resolved",)])
    add_day(logs, 4)
    assert kinds(night()) == [("finding", False)]
