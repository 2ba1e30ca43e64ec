import pytest
from nights import DAY, add_day, day

from cachewhy.config import Budget, load_config
from cachewhy.errors import ConfigError
from cachewhy.store.database import writing
from cachewhy_samples.writing import START, clock, write_log

LIMITS = {"min_hit_ratio": 0.8, "max_waste_usd": 0.01, "max_new_finding_usd": 0.1}
CENTURY = 36_500 * DAY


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


def dated(records, first_second, gap=60):
    return [record | {"timestamp": clock(START + first_second + gap * n)} for n, record in enumerate(records)]


@pytest.mark.parametrize("is_faulty", [True, False])
@pytest.mark.parametrize(
    ("calls", "ahead", "first_second", "gap"),
    [(40, 30, 2 * DAY, 60), (8, 1, 2 * DAY, 60), (100, 30, 9000, 9000), (40, 100, CENTURY, 60), (150, 20, CENTURY, 60)],
    ids=["thirty ahead", "one of nine", "a trickle without a gap", "most in the future", "some in the future"],
)
def test_healthy_calls_with_a_wrong_clock_hide_no_fault(tool, calls, ahead, first_second, gap, is_faulty):
    wrong = dated(day(2, calls=ahead + 1)[1:], first_second, gap)
    log = write_log(tool.folder / "log.jsonl", day(1, is_faulty, calls) + wrong)
    assert broken(tool, log, **LIMITS) == list(LIMITS) * is_faulty


@pytest.mark.parametrize("first_second", [CENTURY, 1000 - START])
def test_faulty_calls_with_a_wrong_clock_are_not_left_out(tool, first_second):
    earlier = day(1, calls=60) + day(3, calls=20)
    log = write_log(tool.folder / "log.jsonl", earlier + dated(day(4, True), first_second))
    assert broken(tool, log, min_hit_ratio=0.8, max_new_finding_usd=1) == ["min_hit_ratio", "max_new_finding_usd"]


def test_a_doubt_about_the_clock_names_its_time_and_ends_once_traffic_is_back(tool):
    (check,) = tool.feed(day(1, True) + day(4)[:15], budget=Budget(min_hit_ratio=0.8)).broken_budgets
    assert not check.is_checked and clock(START + 39 * 60)[:16].replace("T", " ") in check.message
    assert tool.feed(day(1, True) + day(4), budget=Budget(**LIMITS)).broken_budgets == []


def test_a_usage_row_from_the_future_does_not_move_the_period(tool):
    rows = ["date,model,requests,prompt_tokens,cached_tokens", "2026-12-01,gpt-4o,50,900000,0"]
    (tool.folder / "totals.csv").write_text("\n".join([*rows, "2126-12-01,gpt-4o,50,9000000,8900000"]))
    assert broken(tool, tool.folder / "totals.csv", min_hit_ratio=0.8) == ["min_hit_ratio"]


def test_a_finding_of_under_a_day_is_held_to_its_pace_so_far(tool):
    log = add_day(tool.folder, 1, is_broken=True)
    assert broken(tool, log, max_new_finding_usd=100) == []
    so_far = tool.value("select saving_usd from findings")
    (check,) = tool.analyze(log, budget=Budget(max_new_finding_usd=4 * so_far)).broken_budgets
    assert not check.is_checked and "at its pace so far" in check.message


def test_a_finding_without_times_has_no_daily_cost_to_check(tool):
    undated = [record | {"timestamp": None} for record in day(1, True)]
    (check,) = tool.feed(undated, budget=Budget(max_new_finding_usd=100)).broken_budgets
    assert "no times" in check.message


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


@pytest.mark.parametrize("length", ['period = "soon"', 'max_silence = "36"'])
def test_a_wrong_length_of_time_is_refused_with_its_file(tmp_path, length):
    (tmp_path / "cachewhy.toml").write_text(f"[budget]\n{length}\n")
    with pytest.raises(ConfigError, match=r"cachewhy\.toml"):
        load_config()
