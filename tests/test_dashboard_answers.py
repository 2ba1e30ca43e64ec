"""The pages' figures on untidy logs, without a browser."""

from datetime import date
from io import BytesIO
from time import sleep

import polars as pl
import pytest
from nights import day
from reading import as_csv
from running import ROOT
from untidy_logs import (
    MILLION,
    RULES,
    START,
    calls_without_cache_counts,
    console_fortnight,
    console_row,
    counted_call,
    long_run,
    with_instructions,
)

from cachewhy import zstd
from cachewhy.jobs.uploads import WAITING
from cachewhy.store.connection import query
from cachewhy.store.database import reading, writing
from cachewhy.store.selection import EVERYTHING, Selection
from cachewhy.times import seconds
from cachewhy_dashboard.answers.catalogue import catalogue
from cachewhy_dashboard.answers.conversations import MOST_COLUMNS, conversation_around, conversations
from cachewhy_dashboard.answers.overview import overview
from cachewhy_dashboard.answers.ranking import newest_request, ranking
from cachewhy_dashboard.answers.requests import walk_from
from cachewhy_dashboard.answers.spend import CHARTED_PARTS, breakdowns, spend
from cachewhy_dashboard.answers.templates import template_history, trends
from cachewhy_dashboard.characters import visible
from cachewhy_dashboard.grid import for_grid
from cachewhy_dashboard.upload_worker import Worker
from cachewhy_samples.writing import json_lines


def ask(tool, job, *arguments, within=EVERYTHING):
    with reading(tool.db, within) as stored:
        return job(stored, *arguments)


def overview_of(tool, within=EVERYTHING):
    return ask(tool, overview, ask(tool, ranking, within=within), within=within)


def on_day(day):
    return Selection(start := seconds(f"2026-11-{day:02}"), start + 86_400)


def test_nothing_is_avoidable_only_where_that_was_shown(tool):
    tool.feed(with_instructions([RULES] * 10))
    healthy = ask(tool, ranking)
    assert (healthy.open_usd, healthy.is_all_clear) == (0, True)
    tool.feed(calls_without_cache_counts(), "more.jsonl")
    mixed = ask(tool, ranking)
    assert (mixed.open_usd, mixed.is_all_clear, mixed.unjudged) == (None, False, 30)
    assert {row["requests"]: row["avoidable_usd"] for row in mixed.templates} == {10: 0, 30: None}


def test_a_filter_chooses_an_exports_writes_and_hides_none_of_its_reads(tool):
    tool.analyze(console_fortnight(tool.folder / "usage.csv"))

    def waste(within):
        return overview_of(tool, within).exports["least_wasted_write_usd"]

    assert waste(EVERYTHING) == waste(on_day(3)) == waste(Selection(api_key=("writer",))) == pytest.approx(7.5)
    assert waste(on_day(5)) == waste(Selection(api_key=("reader",))) == 0
    assert waste(on_day(14)) is None
    expected = {date(2026, 11, day): {3: 7.5, 14: None}.get(day, 0) for day in range(1, 15)}
    assert {day: waste.least_usd for day, waste in overview_of(tool).waste_by_day.items()} == pytest.approx(expected)


def test_reads_on_the_next_day_lower_the_bound_and_not_the_estimate(tool):
    days = [console_row(1, "a", 0, 10 * MILLION), console_row(2, "a", 4 * MILLION, 0)]
    (export := tool.folder / "usage.csv").write_text(as_csv(*days))
    tool.analyze(export)
    assert overview_of(tool, on_day(1)).waste_by_day[date(2026, 11, 1)] == pytest.approx((4.5, 7.5))


@pytest.mark.parametrize(("read", "write"), [(MILLION, None), ("", MILLION)])
def test_an_export_that_lacks_a_count_has_no_bound_on_its_waste(tool, read, write):
    (export := tool.folder / "usage.csv").write_text(as_csv(*(console_row(day, "a", read, write) for day in (1, 2, 3))))
    tool.analyze(export)
    assert overview_of(tool).exports["least_wasted_write_usd"] is None


def test_a_long_run_is_shown_whole_from_any_of_its_turns(tool):
    tool.feed(long_run())
    start, end = (ask(tool, conversation_around, request_id) for request_id in ("msg_1", "msg_320"))
    for run in (start, end):
        assert (run.totals["turns"], [turn["turn"] for turn in run.rebuilds]) == (320, [290])
        assert run.totals["cost_usd"] == pytest.approx(tool.value("select sum(cost_usd) from requests"))
        assert len(run.outline) <= MOST_COLUMNS and {290, 320} <= {turn["turn"] for turn in run.outline}
    assert (start.other_pages.keys(), end.other_pages.keys()) == ({"next", "last"}, {"first", "previous"})
    run, seen = start, list(start.page)
    while "next" in run.other_pages:
        run = ask(tool, conversation_around, run.other_pages["next"])
        seen += run.page
    assert [(turn["turn"], turn["request_id"]) for turn in seen] == [(n, f"msg_{n}") for n in range(1, 321)]


def test_a_step_into_a_streak_can_be_taken_back(tool):
    tool.feed(with_instructions(f"Ticket {n}. {RULES}" for n in (0, 0, 1, 1, 2, 3, 4, 5)))
    lone = tool.value("select request_id from requests where cause = 'prefix_changed' order by started_at")
    before = ask(tool, walk_from, lone)
    after = ask(tool, walk_from, before.neighbours["next"], before.among)
    assert (before.has_streak, after.has_streak) == (False, True)
    assert (after.neighbours["previous"], after.place, after.requests) == (lone, 2, before.requests)


@pytest.mark.parametrize("dimension", ["service", "team", "end_user", "project", "client_version"])
def test_spend_adds_up_however_it_is_broken_down_or_filtered(tool, dimension):
    # Call n costs (n + 1) * $0.003 of input and $0.0015 of output. Every eleventh names nobody.
    names = [f"name {n % 11}" if n % 11 else None for n in range(44)]
    tool.feed(counted_call(n, plain=1000 * (n + 1), seconds=20_000, **{dimension: names[n]}) for n in range(44))
    expected = {name: sum(0.003 * (n + 1) + 0.0015 for n in range(44) if names[n] == name) for name in names}
    shown = ask(tool, spend, "requests", dimension)
    assert {part.value: part.cost_usd for part in shown.parts} == pytest.approx(expected)
    charted = [sum(bar.cost_usd for bar in shown.bars if bar.part == part) for part in range(CHARTED_PARTS + 1)]
    dearest = sorted(expected.values(), reverse=True)
    assert charted == pytest.approx([*dearest[:CHARTED_PARTS], sum(dearest[CHARTED_PARTS:])])
    assert {bar.at.date() for bar in shown.bars} == {day for (day,) in tool.rows("select day from daily")}
    assert set(ask(tool, catalogue).choices[dimension]) == set(names) - {None}
    narrowed = ask(tool, spend, "requests", "model", within=Selection(**{dimension: ("name 3",)}))
    assert narrowed.totals["cost_usd"] == pytest.approx(expected["name 3"])


def test_spend_keeps_unnamed_unpriced_and_untimed_calls_in_view(tool):
    tool.feed([counted_call(0, plain=1000), counted_call(1, model="home-made", service="lab")])
    tool.feed([counted_call(2, plain=1000) | {"timestamp": None}], "untimed.jsonl")
    shown = ask(tool, spend, "requests", "service")
    assert [(part.value, part.cost_usd, part.unpriced) for part in shown.parts] == [
        (None, pytest.approx(0.009), 0),
        ("lab", None, 1),
    ]
    assert [(bar.at.timestamp(), bar.part, bar.cost_usd) for bar in shown.bars] == [(START, 0, pytest.approx(0.0045))]
    assert shown.totals["untimed_usd"] == pytest.approx(0.0045)


@pytest.mark.parametrize("path", sorted((ROOT / "tests" / "stored").glob("format-*.zst")), ids=lambda path: path.name)
def test_the_pages_answer_from_an_older_database(tool, path):
    tool.db.write_bytes(zstd.decompress(path.read_bytes()))
    calls, request_id = tool.value("select count(*) from requests"), ask(tool, newest_request)
    assert overview_of(tool).totals["requests"] == len(ask(tool, template_history).strip) == calls
    assert ask(tool, trends).keys() == ask(tool, catalogue).templates.keys()
    assert ask(tool, conversations) == []
    assert request_id in [turn["request_id"] for turn in ask(tool, conversation_around, request_id).page]
    for dimension in ask(tool, breakdowns)["requests"]:
        assert sum(part.requests for part in ask(tool, spend, "requests", dimension).parts) == calls


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\u200bb", 'a<span class="unseen">U+200B zero width space</span>b'),
        ("\u00a0<b>", '<span class="unseen">U+00A0 no-break space</span>&lt;b&gt;'),
        ("\u200d", '<span class="unseen">U+200D zero width joiner</span>'),
        ("\x1b", '<span class="unseen">U+001B</span>'),
        ("안녕 🛍️ 👩‍👧 é\n", "안녕 🛍️ 👩‍👧 é⏎"),
    ],
)
def test_invisible_characters_are_named(text, shown):
    assert visible(text) == shown


def test_the_grid_gets_json_and_no_python():
    rows = pl.DataFrame(
        {"tags": [["a"], None], "pair": [{"on": True, "day": date(2026, 1, 2)}, None], "raw": [b"\0a", None]}
    )
    assert for_grid(rows).rows() == [('["a"]', '{"on":true,"day":"2026-01-02"}', "0061"), (None, None, None)]


def test_an_upload_says_that_it_waits_and_a_second_click_starts_nothing(tool):
    worker, files = Worker(), [("log.jsonl", BytesIO(json_lines(long_run(5))))]
    with writing(tool.db):
        worker.upload(0, tool.db, files)
        first = worker.task
        while first.is_running and first.stage != WAITING:
            sleep(0.05)
        assert first.stage == WAITING
    while first.is_running:
        sleep(0.05)
    worker.upload(0, tool.db, [])
    assert worker.task is first
    assert first.outcome["new_requests"] == 5


def test_a_stray_time_stretches_no_period_or_chart(tool):
    tool.feed([*day(1), day(2)[0] | {"timestamp": "2036-12-01T00:00:00Z"}])
    with reading(tool.db) as stored:
        found = spend(stored, "requests", "model")
        assert catalogue(stored).last_at == found.totals["last_at"].timestamp() == START + 39 * 60
    assert {bar.at.year for bar in found.bars} == {2026}


def test_totals_by_template_and_over_time_do_not_join_each_call_to_its_savings(demo):
    with reading(demo.db) as stored:
        for question in (query("report_totals"), "from daily", "from streaks", "select sum(cost_usd) from requests"):
            assert "internal.savings" not in stored.rows(f"explain {question}")[0][1]
        assert "internal.savings" in stored.rows("explain select sum(avoidable_usd) from requests")[0][1]
