"""However a log is cut up and fed, tokens, causes and dollars are those of one run over everything."""

import gzip
import random
from itertools import pairwise
from typing import NamedTuple

import pytest
from applications import all_traffic
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from running import Tool

from cachewhy.ingest import schedule
from cachewhy_samples.provider import exchanges
from cachewhy_samples.story import APPLICATIONS
from cachewhy_samples.writing import Writer, json_lines, write_log

VERDICTS = """
    select request_id, cause, reference_request_id, prompt_tokens, unread_write_tokens, pending_write_tokens,
        cost_usd, wasted_write_usd, path, char_offset, change
    from requests left join (select * exclude (reference_request_id) from divergences) using (request_id)
    order by request_id"""
STREAKS = "select kind, first_request_id, requests from streaks order by all"
FINDINGS = "select cause, requests, saving_usd, status = 'resolved' from findings order by all"
VERSIONS = "select first_request_id, version, requests from versions order by all"


class Whole(NamedTuple):
    records: list
    results: list

    def _repr_pretty_(self, printer, cycle):
        printer.text("...")  # Hypothesis would print every record


def results(tool):
    assert (
        tool.rows("select request_id from requests where unread_write_tokens + pending_write_tokens > write_tokens")
        == []
    )
    return [tool.figures(query) for query in (VERDICTS, STREAKS, FINDINGS, VERSIONS)]


@pytest.fixture(scope="module", params=["bodies", "usage only"])
def whole(request, tmp_path_factory):
    traffic = [
        sent._replace(extra=sent.extra | {"service": application.__name__})
        for application in APPLICATIONS
        for sent in application(Writer(application.__name__), hours=7)
        if application.__name__ != "support_triage" or sent.at % 3 < 1.5
    ]
    records = list(exchanges(traffic))
    if request.param == "usage only":
        records = [{key: value for key, value in record.items() if key != "request"} for record in records]
    tool = Tool(tmp_path_factory.mktemp("whole"))
    tool.feed(records)
    return Whole(records, results(tool))


@settings(max_examples=2, phases=[Phase.generate])
@given(seed=st.integers(1, 10**6))
def test_shuffled_lines_in_several_files_give_the_same_results(whole, tmp_path_factory, seed):
    records, expected = whole
    shuffled = random.Random(seed).sample(records, len(records))
    tool = Tool(tmp_path_factory.mktemp("shuffled"))
    tool.analyze(*(write_log(tool.folder / f"{part}.jsonl", shuffled[part::3]) for part in range(3)))
    assert results(tool) == expected


@settings(max_examples=3, phases=[Phase.generate])
@given(cuts=st.lists(st.integers(1, 99), min_size=2, max_size=3, unique=True), is_late=st.booleans())
def test_a_log_split_over_runs_gives_the_same_results(whole, tmp_path_factory, cuts, is_late):
    records, expected = whole
    bounds = [0, *sorted(len(records) * cut // 100 for cut in cuts), len(records)]
    parts = [records[max(0, start - 5) : end] for start, end in pairwise(bounds)]
    tool = Tool(tmp_path_factory.mktemp("split"))
    for number, part in enumerate(reversed(parts) if is_late else parts):
        tool.feed(part, f"{number}.jsonl")
    assert results(tool) == expected


def test_every_cause_survives_a_split_and_ids_stay(tmp_path):
    records = list(exchanges(all_traffic("split", hours=3.5)))
    once, twice = Tool(tmp_path / "once"), Tool(tmp_path / "twice")
    once.feed(records)
    twice.feed(records[: len(records) * 4 // 5], "first.jsonl")
    ids = twice.rows("select finding_id, template_id from findings")
    twice.feed(records[len(records) * 4 // 5 :], "second.jsonl")
    assert results(twice) == results(once)
    assert set(ids) <= set(twice.rows("select finding_id, template_id from findings"))


def test_reading_a_log_again_changes_nothing(whole, tool):
    records, expected = whole
    tool.feed(records)
    unchanged = tool.analyze(tool.folder / "log.jsonl")
    (tool.folder / "log.jsonl.1.gz").write_bytes(gzip.compress(json_lines(records), 1))
    rotated = tool.analyze(tool.folder / "log.jsonl.1.gz")
    assert (unchanged.files_skipped, rotated.new_requests, rotated.duplicates) == (1, 0, len(records))
    assert results(tool) == expected
    assert tool.rows("select files_read, new_requests from runs order by run_id") == [(1, len(records)), (0, 0), (1, 0)]


def test_a_growing_file_is_read_from_where_it_was_left(whole, tool, monkeypatch):
    monkeypatch.setattr(schedule, "SMALL_FILE_BYTES", 50_000)
    monkeypatch.setattr(schedule, "PART_BYTES", 50_000)
    records, expected = whole
    content, log = json_lines(records), tool.folder / "log.jsonl"
    log.write_bytes(content[: content.index(b"\n", len(content) // 2) - 20])
    assert tool.analyze(log).rejects == 1
    log.write_bytes(content)
    assert tool.analyze(log).duplicates == 0
    assert results(tool) == expected
    assert tool.value("select count(*) from rejects") == 0
    assert tool.rows("select source_line from requests order by all") == [(line + 1,) for line in range(len(records))]


def test_a_replaced_file_is_read_from_its_start(whole, tool, monkeypatch):
    monkeypatch.setattr(schedule, "SMALL_FILE_BYTES", 50_000)
    monkeypatch.setattr(schedule, "PART_BYTES", 50_000)
    records, expected = whole
    tool.feed(records[:200])
    tool.feed(records[200:])
    assert results(tool) == expected
