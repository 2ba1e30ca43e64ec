import pytest
from nights import add_day, day

from cachewhy.config import Budget
from cachewhy.store.database import writing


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


def test_a_budget_that_cannot_be_checked_says_so(tool, caplog):
    unpriced = [record | {"response": record["response"] | {"model": "home-made"}} for record in day(1, True)]
    assert not tool.feed(unpriced, budget=Budget(max_waste_usd=0)).broken_budgets
    assert "max_waste_usd was not checked" in caplog.text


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
