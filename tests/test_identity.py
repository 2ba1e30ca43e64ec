"""A call counts once, across files, formats and runs."""

import json

from reading import AT, exchange, lines, totals_of
from test_apis import BODY

from cachewhy_samples.exports import WRITERS, sample_records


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
