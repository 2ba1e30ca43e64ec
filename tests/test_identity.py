"""A call counts once, across files, formats and runs."""

import json
from itertools import permutations

import pytest
from reading import AT, as_csv, exchange, lines, totals_of
from test_apis import BODY

import cachewhy
from cachewhy.store.database import writing
from cachewhy_samples.exports import WRITERS, sample_records
from cachewhy_samples.writing import START, clock


def with_usage(record, **counts):
    return record | {"response": record["response"] | {"usage": record["response"]["usage"] | counts}}


def test_same_calls_in_several_formats_count_once(tool):
    records = sample_records("exchange")
    for name in (
        "exchange",
        "litellm",
        "litellm.spend-logs",
        "bedrock",
        "har",
        "opentelemetry",
        "claude-code",
        "table",
    ):
        WRITERS[name](records, tool.folder / "logs" / name)
    assert tool.analyze(tool.folder / "logs").duplicates == 7 * len(records)
    assert tool.rows("select count(*), sum(prompt_tokens), bool_and(has_body) from requests") == [
        (*totals_of(records)[:2], True)
    ]


def test_fullest_record_wins_across_runs(tool):
    call = exchange()
    tool.feed([with_usage(call, output_tokens=1)], "a.jsonl")
    tool.feed([call | {"request": BODY}], "b.jsonl")
    assert tool.feed([call], "c.jsonl").new_requests == 0
    assert tool.rows("select output_tokens, has_body, parse_filename(source_file) from requests") == [
        (10, True, "b.jsonl")
    ]


def test_different_calls_under_one_id_get_a_suffix_that_lasts(tool):
    first = exchange()
    second, name = with_usage(first, input_tokens=500), first["response"]["id"]
    tool.feed([first, second], "a.jsonl")
    tool.feed([second, first], "b.jsonl")
    assert tool.rows("select request_id, prompt_tokens from requests order by all") == [
        (name, 1000),
        (f"{name}~1400-700", 1400),
    ]


def test_record_without_an_id_is_known_however_it_is_saved(tool):
    record = {"timestamp": AT, "usage": {"prompt_tokens": 5}}
    (tool.folder / "a").write_text(lines(record, record | {"timestamp": "2026-12-01T09:00:01Z"}))
    (tool.folder / "b").write_text(json.dumps([record], indent=2), "utf-16")
    assert tool.analyze(tool.folder / "a", tool.folder / "b").new_requests == 2


def test_same_calls_under_different_ids_are_pointed_out(tool):
    records = sample_records("exchange")
    tool.analyze(*(WRITERS[name](records, tool.folder / name) for name in ("exchange", "helicone")))
    assert "seem to hold the same 6 calls" in " ".join(tool.cli("report").stdout.split())


def test_so_are_they_where_one_log_has_their_start_and_the_other_their_end(tool):
    usages = [{"prompt_tokens": 2000 + number, "completion_tokens": 9} for number in range(4)]
    starts = [
        {"timestamp": START + 300 * number, "duration_ms": 90_000, "response": {"id": f"resp_{number}", "usage": usage}}
        for number, usage in enumerate(usages)
    ]
    tool.feed(starts, "starts.jsonl")
    tool.feed([row(300 * number + 91, 2000 + number) for number in range(4)], "ends.jsonl")
    assert "seem to hold the same 4 calls" in " ".join(tool.cli("report").stdout.split())


def test_row_numbers_of_two_services_do_not_correct_each_other(tool):
    tool.feed([row(1, 2000, id=1, service="search")], "a.jsonl")
    tool.feed([row(1, 3000, id=1, service="chat")], "b.jsonl")
    assert sorted(tokens(tool)) == [2000, 3000]


def row(second, tokens=2000, **cells):
    return {"timestamp": clock(START + second), "model": "gpt-4o", "prompt_tokens": tokens, "output_tokens": 9} | cells


def tokens(tool):
    return [count for (count,) in tool.rows("select prompt_tokens from requests order by started_at, source_line")]


def test_a_logs_own_id_names_a_call_only_with_its_time(tool):
    for day in (0, 1, 2, 1):
        tool.feed([row(day * 86_400 + n, id=n) for n in range(3)], f"{day}.{tool.db.exists()}.jsonl")
    tool.feed([row(86_400 + 1, id=1)], "again.jsonl")
    assert tool.rows("select count(*), count(distinct request_id) from requests") == [(9, 9)]


@pytest.mark.parametrize("has_ids", [False, True])
@pytest.mark.parametrize("has_times", [False, True])
def test_a_corrected_count_replaces_the_old_one(tool, has_ids, has_times):
    for counts in ([2000, 2001, 2002], [2000, 1500, 2002]):
        rows = [row(n, count, id=n + 1 if has_ids else None) for n, count in enumerate(counts)]
        tool.feed([one if has_times else one | {"timestamp": None} for one in rows])
        assert tokens(tool) == counts


def test_a_correction_in_another_file_wins_until_that_is_pruned(tool):
    tool.feed([row(1, 2000, id=7, output_tokens=90)], "a.jsonl")
    tool.feed([row(1, 1500, id=7, output_tokens=80)], "b.jsonl")
    tool.feed([row(1, 2000, id=7, output_tokens=90), row(2, id=8)], "a.jsonl")
    assert tokens(tool) == [1500, 2000]
    cachewhy.prune(source=str(tool.folder / "b.jsonl"), db=tool.db)
    assert tokens(tool) == [2000, 2000]


@pytest.mark.parametrize("last", ["prompt_tokens", "timestamp"])
def test_a_last_cell_that_was_still_being_written_counts_once(tool, last):
    rows = [row(100 + n) for n in range(3)]
    text = as_csv(*({key: one[key] for key in sorted(one, key=last.__eq__)} for one in rows)).rstrip()
    for content in (text[: -10 if last == "timestamp" else -2], text):
        (tool.folder / "log.csv").write_text(content)
        tool.analyze(tool.folder / "log.csv")
    assert tokens(tool) == [2000] * 3


def test_a_log_rotated_within_a_second_loses_no_call(tool):
    tool.feed([row(0), row(1), row(2, 2001)])
    tool.feed([row(2, 2002), row(3)])
    assert sorted(tokens(tool)) == [2000, 2000, 2000, 2001, 2002]
    assert tool.rows("select parse_filename(source_file), requests from sources order by all") == [
        ("log.jsonl", 2),
        ("log.jsonl (as of run 1)", 3),
    ]


def test_equal_calls_count_on_where_a_large_file_is_resumed(tool, monkeypatch):
    monkeypatch.setattr("cachewhy.ingest.schedule.SMALL_FILE_BYTES", 10)
    record = {"timestamp": AT, "response": {"usage": {"prompt_tokens": 5}}}
    assert [tool.feed([record] * count).new_requests for count in (2, 5, 6)] == [2, 3, 1]


def test_a_call_that_an_earlier_format_named_by_its_bytes_is_known_again(tool):
    tool.feed([row(1), row(1), row(2)], "a.jsonl")
    with writing(tool.db) as writer, writer.committing() as store:
        store.rows("update internal.calls set request_id = 'record_' || md5(request_id)[:24]")
    assert tool.feed([row(1), row(1), row(1), row(2)], "b.jsonl").new_requests == 1


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_span_tree_counts_once_in_whatever_runs_it_arrives(tool, order):
    usage = {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 5, "gen_ai.request.model": "gpt-4o"}
    for level in order:
        span = {"name": "chat", "context": {"trace_id": "t", "span_id": f"s{level}"}, "start_time": AT}
        span |= {"parent_id": f"s{level - 1}" if level else None, "attributes": {} if level == 1 else usage}
        other = span | {"context": {"trace_id": "u", "span_id": "other"}, "parent_id": None, "attributes": usage}
        tool.feed([span, other], f"{level}.jsonl")
    assert tool.rows("select request_id from requests order by all") == [("t/s2",), ("u/other",)]


@pytest.mark.parametrize("second", [10 * 365 * 86_400, 3 * 86_400, 1000 - START])
def test_a_stray_time_is_flagged_until_other_calls_catch_up(tool, second):
    tool.feed([*(row(n * 1800) for n in range(40)), row(second)])
    assert tool.rows("select epoch(started_at) from requests where has_stray_time") == [(START + second,)]
    tool.feed([row(n * 1800) for n in range(40, 140)], "later.jsonl")
    assert tool.value("select count(*) from requests where has_stray_time") == (second != 3 * 86_400)


def test_the_first_calls_after_a_usual_night_are_not_stray(tool):
    tool.feed([*(row(day * 86_400 + n * 1800) for day in range(3) for n in range(16)), row(3 * 86_400)])
    assert tool.value("select count(*) from requests where has_stray_time") == 0


def test_an_export_that_gains_renumbers_or_loses_its_ids_counts_once(tool):
    for first_id in (None, 1, 2, None):
        tool.feed([row(number, 2000 + number, id=first_id and first_id + number) for number in range(4)])
        assert tokens(tool) == [2000, 2001, 2002, 2003]
    tool.feed([row(number, 2000 + number, id=f"r{number}") for number in range(4)], "other.jsonl")
    assert "id-less table and table logs seem to hold the same 4" in " ".join(tool.cli("report").stdout.split())
