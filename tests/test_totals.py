"""Tables of totals add up where they cover different things, and replace each other where they cover the same."""

import pytest
from reading import as_csv

TOTALS = "select count(*), sum(prompt_tokens), list(distinct epoch(ended_at - started_at)) from usage_buckets"


def total(at, tokens=1000, requests=50, **labels):
    return {"timestamp": at, **labels, "model": "gpt-4o", "requests": requests, "prompt_tokens": tokens}


def hours(first, last, **cells):
    return [total(f"2026-12-01T{hour:02}:00:00Z", **cells) for hour in range(first, last)]


def read(tool, name, rows, **settings):
    (tool.folder / name).write_text(as_csv(*rows))
    tool.analyze(tool.folder / name, **settings)


@pytest.mark.parametrize("label", ["service", "team", "region", "cost_centre_id"])
def test_only_rows_that_agree_in_every_label_replace_each_other(tool, label):
    read(tool, "a.csv", [total("2026-12-01", 1, **{label: "x"}), total("2026-12-01", 20, **{label: "y"})])
    read(
        tool, "b.csv", [total("2026-12-01", n, **{label: name}, note="final") for n, name in ((300, "y"), (4000, "z"))]
    )
    assert tool.rows(TOTALS) == [(3, 4301, [86_400])]


def test_teams_that_are_numbers_are_labels_too(tool):
    read(tool, "a.csv", [total("2026-12-01", 1, team=1)])
    read(tool, "b.csv", [total("2026-12-01", 20, team=2)])
    assert tool.rows(TOTALS) == [(2, 21, [86_400])]


def test_a_date_and_an_hour_in_two_columns(tool):
    read(tool, "a.csv", [total("2026-12-01", hour=hour) for hour in range(3)])
    assert tool.rows(TOTALS) == [(3, 3000, [3600])]


def test_hours_in_several_files_replace_their_day(tool):
    read(tool, "day.csv", [total("2026-12-01", 24_000), total("2026-12-02", 5)])
    read(tool, "am.csv", hours(0, 12))
    assert tool.value("select count(*) from usage_buckets") == 2
    read(tool, "pm.csv", hours(12, 24))
    assert tool.rows(TOTALS)[0][:2] == (25, 24_005)


def test_a_file_for_each_hour(tool):
    for hour in range(3):
        read(tool, f"{hour}.csv", hours(hour, hour + 1))
    assert tool.rows(TOTALS) == [(3, 3000, [3600])]


@pytest.mark.parametrize(
    ("starts", "seconds"),
    [
        (["2026-12-01T00:00Z", "2026-12-01T00:05Z", "2026-12-01T00:20Z"], 300),
        (["2026-12-01T00:00-08:00", "2026-12-02T00:00-08:00"], 86_400),
        (["2026-12-01", "2027-01-01"], 31 * 86_400),
    ],
)
def test_a_row_of_one_request_is_a_total_like_the_others(tool, starts, seconds):
    read(tool, "a.csv", [total(at, requests=1 + number) for number, at in enumerate(starts)])
    assert tool.rows(TOTALS) == [(len(starts), 1000 * len(starts), [seconds])]
    assert tool.value("select count(*) from requests") == 0


def test_a_table_of_single_calls_may_have_one_at_midnight(tool):
    read(tool, "a.csv", [total(at, requests=1) for at in ("2026-12-01T00:00:00Z", "2026-12-01T00:00:07Z")])
    assert tool.rows("select count(*), (select count(*) from usage_buckets) from requests") == [(2, 0)]


def test_rows_that_a_new_mapping_turns_into_totals_are_calls_no_longer(tool):
    rows = [{"timestamp": f"2026-12-0{day}", "n": 50, "prompt_tokens": 1000} for day in (1, 2)]
    read(tool, "a.csv", rows)
    tool.analyze(tool.folder / "a.csv", fields={"requests": "n"})
    assert tool.rows("select count(*), (select count(*) from usage_buckets) from requests") == [(0, 2)]
    assert tool.value("select count(*) from templates") == 0
