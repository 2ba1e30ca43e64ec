import pytest
from nights import add_day, day

from cachewhy.config import Budget
from cachewhy.store.database import writing
from cachewhy_samples.writing import write_log


def broken(tool, *paths, **budget):
    return [check.subject for check in tool.analyze(*paths, budget=Budget(**budget)).broken_budgets]


def test_each_budget_covers_its_period(tool):
    logs = add_day(tool.folder / "logs", 1, is_broken=True).parent
    limits = {"min_hit_ratio": 0.8, "max_waste_usd": 0.01, "max_new_finding_usd": 0.1}
    assert broken(tool, logs, **limits) == list(limits)
    assert broken(tool, logs, min_hit_ratio=0, max_waste_usd=5, max_new_finding_usd=500) == []
    add_day(logs, 2, is_broken=True)
    assert broken(tool, logs, period="12h", **limits) == ["min_hit_ratio", "max_waste_usd"]
    add_day(logs, 3)
    assert broken(tool, logs, period="12h", **limits) == []
    assert broken(tool, logs, period="7d", **limits) == ["min_hit_ratio", "max_waste_usd"]
    add_day(logs, 4, is_broken=True)
    assert broken(tool, logs, period="12h", **limits) == list(limits)


def test_a_broken_budget_exits_3_after_the_report_and_an_option_beats_the_file(tool):
    log = add_day(tool.folder, 1, is_broken=True)
    (tool.folder / "cachewhy.toml").write_text("[budget]\nmin_hit_ratio = 0.8\nperiod = '7d'\n")
    done = tool.cli("analyze", log)
    assert done.returncode == 3 and "Prompt cache report" in done.stdout
    assert "The hit ratio is 0.0% in the 7 days up to the newest call; the budget is at least 80.0%." in done.stderr
    assert tool.cli("analyze", log, "--min-hit-ratio", 0).returncode == 0
    assert tool.cli("analyze", log, "--budget-period", "soon").returncode == 2


@pytest.mark.parametrize("budget", [{"max_waste_usd": 100}, {"max_new_finding_usd": 1000}])
@pytest.mark.parametrize("priced", [0, 1])
def test_a_budget_in_dollars_fails_where_prices_are_missing(tool, budget, priced):
    records = day(1, True)
    unpriced = [record | {"response": record["response"] | {"model": "home-made"}} for record in records[priced:]]
    (check,) = tool.feed(records[:priced] + unpriced, budget=Budget(**budget)).broken_budgets
    assert not check.is_checked and "price" in check.message


def test_a_hit_ratio_that_is_unknown_exits_3_and_says_why(tool):
    log = write_log(tool.folder / "log.jsonl", [{"timestamp": "2026-12-01T09:00Z", "prompt_tokens": 5000}])
    done = tool.cli("analyze", log, "--min-hit-ratio", 0.5)
    assert done.returncode == 3 and "none of the input in the 24 hours up to the newest call has a count" in done.stderr


@pytest.mark.parametrize("stray", ["2036-12-01T00:00:00Z", "2026-12-04T00:00:00Z", "1970-01-02T00:00:00Z"])
def test_a_stray_time_does_not_move_the_period(tool, stray):
    log = write_log(tool.folder / "log.jsonl", [*day(1, True), day(2)[-1] | {"timestamp": stray}])
    limits = {"min_hit_ratio": 0.8, "max_waste_usd": 0.01}
    assert broken(tool, log, **limits) == list(limits)
    printed = " ".join(tool.cli("report").stdout.split())
    assert f"such as {stray[:10]}" in printed and stray[:10] not in printed.partition("Files:")[0]


@pytest.mark.parametrize("busy", ["logs2", "logs2/**/*.jsonl", "logs2*"])
def test_a_busy_source_does_not_hide_a_silent_one(tool, busy):
    add_day(tool.folder / "logs", 1)
    add_day(tool.folder / "logs2", 2)
    paths = ("logs", busy, add_day(tool.folder, 3))
    assert broken(tool, *paths, max_silence="1h") == []
    with writing(tool.db) as writer, writer.committing() as store:
        store.rows("update internal.feeds set last_new_at = last_new_at - 7200")
    add_day(tool.folder / "logs2", 4)
    assert broken(tool, *paths, max_silence="1h") == [f"silence {tool.folder / 'logs'}", "silence the files given"]


@pytest.mark.parametrize("is_lost", [True, False])
def test_a_budget_does_not_pass_on_the_days_before_the_logger_broke(tool, is_lost):
    lost = [record | {"response": {}} for record in day(2, True)]
    mixed = [record for pair in zip(lost, day(1), strict=True) for record in pair]
    checks = tool.feed(day(1) + lost if is_lost else mixed + lost[:10], budget=Budget(min_hit_ratio=0.5)).broken_budgets
    assert ["could not be used" in check.message for check in checks] == [True] * is_lost
