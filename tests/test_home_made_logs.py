"""Logs under a team's own names: what is found by itself, and what a field mapping changes."""

import pytest
from reading import AT, as_csv, exchange, fresh_id
from running import Tool

from cachewhy_samples import story
from cachewhy_samples.provider import exchanges
from cachewhy_samples.writing import START, Writer, write_log

TRAFFIC = list(exchanges(story.support_triage(Writer("own"), hours=0.2, broken_from=START)))
VERDICTS = "select prompt_tokens, cause, path, char_offset from requests left join divergences using (request_id)"
CALLS = "select count(*), sum(prompt_tokens), any_value(model) from requests"
MAPPING = {"model": "Engine", "write_tokens": "Stored", "id": "Ref"}


def flat(record):
    usage, request = record["response"]["usage"], record["request"]
    counts = {key: count for key, count in usage.items() if isinstance(count, int)}
    return {"id": record["response"]["id"], "when": record["timestamp"], "model": request["model"], **counts}


RESPELLED = {
    "own keys": lambda r: {"logged_at": r["timestamp"], "llm_in": r["request"], "llm_out": r["response"]},
    "counts beside a body": lambda r: flat(r) | {"sent": r["request"]},
    "counts beside its parts": lambda r: (
        flat(r) | {key: r["request"].get(key) for key in ("system", "messages", "tools")}
    ),
}


def odd_rows(count):
    row = {"time": AT, "Engine": "claude-sonnet-4-6", "uncached_tokens": 100, "cached_tokens": 0, "Stored": 900}
    return [row | {"Ref": fresh_id()} for _ in range(count)]


@pytest.mark.parametrize("name", RESPELLED)
def test_the_whole_body_is_found_under_any_key(tool, tmp_path, name):
    plain = Tool(tmp_path / "plain")
    plain.feed(TRAFFIC)
    tool.feed(map(RESPELLED[name], TRAFFIC))
    assert tool.rows(f"{VERDICTS} order by started_at") == plain.rows(f"{VERDICTS} order by started_at")


def test_a_new_mapping_replaces_what_a_file_gave_before(tool):
    tool.feed(odd_rows(3))
    assert "'engine', 'stored', 'ref'" in tool.value("select notes[1] from sources")
    assert tool.analyze("log.jsonl", fields=MAPPING).warnings == []
    assert tool.rows(CALLS) == [(3, 3000, "claude-sonnet-4-6")]
    assert tool.rows("select name from templates") == tool.rows("select name from internal.templates")
    assert [tool.analyze("log.jsonl", fields=fields).files_read for fields in (MAPPING, {})] == [0, 0]


def test_a_new_mapping_keeps_the_calls_of_a_file_that_was_rotated_away(tool):
    tool.feed([row | {"time": "2026-11-30T09:00:00Z"} for row in odd_rows(3)])
    tool.feed(odd_rows(2))
    assert not tool.analyze("log.jsonl", fields=MAPPING).warnings
    assert tool.rows("select count(*), sum(prompt_tokens) from requests") == [(5, 3 * 100 + 2 * 1000)]


def test_a_mapping_leaves_logs_without_its_columns_alone(tool):
    logs = [write_log(tool.folder / "odd.jsonl", odd_rows(1)), write_log(tool.folder / "plain.jsonl", [exchange()])]
    tool.analyze(*logs, fields=MAPPING)
    assert tool.rows("select format, prompt_tokens from requests order by all") == [("exchange", 1000), ("table", 1000)]


def test_rows_that_total_several_calls_are_not_priced_as_one_long_prompt(tool):
    day = {"model": "claude-sonnet-4-5", "input_tokens": 1_000_000, "cache_read_input_tokens": 2_000_000}
    day |= {"cache_creation_input_tokens": 4_000_000, "output_tokens": 100_000}
    (tool.folder / "days.csv").write_text(
        as_csv(*({"day": f"2026-10-0{n}", "requests": n, **day} for n in (1, 2))) + "2026-10-03,,x,1,0,0,0"
    )
    limited = {"time": AT, "prompt_tokens": 5, "limits": {"requests": 5000}}
    tool.analyze("days.csv", write_log(tool.folder / "calls.jsonl", [limited]))
    totals = tool.rows(
        "select requests, round(cost_usd, 2), epoch(ended_at - started_at) from usage_buckets order by all"
    )
    assert totals == [(1, 20.1, 86_400), (2, 20.1, 86_400), (None, None, 86_400)]
    assert tool.rows("select prompt_tokens from requests") == [(5,)]


def test_our_own_report_is_no_call(tool):
    write_log(tool.folder / "logs" / "log.jsonl", TRAFFIC)
    for _ in range(2):
        assert tool.cli("analyze", "logs", "-o", "logs/report.json").returncode == 0
    assert tool.value("select count(*) from requests") == len(TRAFFIC)
