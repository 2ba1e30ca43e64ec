"""A run that is too large for memory is cut into windows. Its results must not depend on their size."""

import json
from contextlib import nullcontext

import pytest
from running import Tool
from test_incremental import results

import cachewhy
from cachewhy import piles
from cachewhy.analysis import planned_changes
from cachewhy.jobs import analysis
from cachewhy.pipeline import assessment, findings, update
from cachewhy.workers import Workers
from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.story import APPLICATIONS
from cachewhy_samples.writing import START, Writer, cached, claude, clock, said, write_log

HOLDINGS = (
    "select request_id, call_no, template_id, source_file, source_line from requests order by all",
    "select source_file, records from sources order by all",
    "select new_requests, duplicates from runs order by run_id",
    "select finding_id, status from findings order by all",
)


def everything(tool):
    own = [*results(tool), *map(tool.rows, HOLDINGS)]
    return [json.loads(json.dumps(rows).replace(str(tool.folder), "")) for rows in own]


@pytest.fixture(scope="module", params=["bodies", "usage only"])
def records(request):
    traffic = [
        sent._replace(extra=sent.extra | {"service": application.__name__})
        for application in APPLICATIONS
        for sent in application(Writer(application.__name__), hours=4)
        if application.__name__ != "support_triage" or sent.at % 3 < 1
    ]
    left_out = "request" if request.param == "usage only" else None
    return [{key: value for key, value in record.items() if key != left_out} for record in exchanges(traffic)]


def shrink_windows(monkeypatch, records):
    """To about a fifth of the log. Calls with bodies count for more."""
    monkeypatch.setattr(piles, "WINDOW_LOAD", len(records) * (7 if "request" in records[0] else 1) // 5)
    monkeypatch.setattr(planned_changes, "FAMILY_CALLS", 50)
    monkeypatch.setattr(planned_changes, "PIECE_CALLS", 50)


@pytest.fixture
def compare(tmp_path, monkeypatch, records):
    """Takes the same steps with the usual windows and with tiny ones. Returns the tiny windows."""
    monkeypatch.setattr(analysis, "local_workers", lambda *_: nullcontext(Workers()))  # quicker

    def both_ways(steps):
        usual, tiny, windows, context_of = Tool(tmp_path / "usual"), Tool(tmp_path / "tiny"), [], update.context_of
        steps(usual)
        shrink_windows(monkeypatch, records)
        monkeypatch.setattr(update, "context_of", lambda *given: windows.append(given[1]) or context_of(*given))
        steps(tiny)
        assert everything(tiny) == everything(usual)
        assert len(windows) > 3
        return windows

    return both_ways


def test_a_first_run_with_overlapping_logs_and_calls_without_a_time(compare, records):
    untimed = [{key: value for key, value in record.items() if key != "timestamp"} for record in records[-40:]]

    def steps(tool):
        logs = {"a": records[:-40][::-1], "b": records[100:160], "c": untimed}
        tool.analyze(*(write_log(tool.folder / f"{name}.jsonl", some) for name, some in logs.items()))

    windows = compare(steps)
    assert len({window.start for window in windows}) > 1
    assert len({tuple(window.templates) for window in windows}) > 1


def test_late_calls_and_then_new_rules(compare, records):
    def steps(tool):
        tool.feed(records[60:])
        tool.feed(records[:60], "late.jsonl")
        tool.analyze(rules=[{"model": "claude", "lifetime_seconds": 120}])

    compare(steps)


def test_a_log_that_is_corrected_and_then_rotated(compare, records):
    def without_id(record, output_tokens=None):
        response = record["response"] | {"id": None}
        if output_tokens and "output_tokens" in response["usage"]:
            response["usage"] = response["usage"] | {"output_tokens": output_tokens}
        return record | {"response": response}

    def steps(tool):
        half = len(records) // 2
        tool.feed([*map(without_id, records[:50]), *records[50:half]])
        tool.feed([*(without_id(record, 777) for record in records[:50]), *records[50:half]])
        tool.feed(records[half:])
        assert tool.value("select count(*) from requests") == len(records)

    compare(steps)


def test_an_export_that_gains_its_ids(compare, records):
    def steps(tool):
        tool.feed([record | {"response": record["response"] | {"id": None}} for record in records])
        tool.feed(records)
        assert tool.value("select count(*) from requests") == len(records)

    compare(steps)


def test_a_run_that_fails_in_its_last_step_stores_no_window(tool, records, monkeypatch):
    tool.feed(records[:20])
    before = everything(tool)
    shrink_windows(monkeypatch, records)
    monkeypatch.setattr(analysis, "queue_alerts", lambda *given: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        tool.feed(records[20:], "more.jsonl")
    assert everything(tool) == before


def test_a_large_table_is_settled_by_all_of_its_rows(tool, monkeypatch):
    """Only the last row shows that the input count leaves out the cached tokens."""
    monkeypatch.setattr(piles, "WINDOW_LOAD", 20)
    rows = [{"id": f"msg_{n}", "input_tokens": 3000 if n < 99 else 10, "cached_tokens": 2000} for n in range(100)]
    tool.feed([row | {"timestamp": 1_790_000_000 + 60 * n, "model": "house-model"} for n, row in enumerate(rows)])
    assert tool.rows("select prompt_tokens, count(*) from requests group by all order by all") == [
        (2010, 1),
        (5000, 99),
    ]


@pytest.mark.parametrize("has_bodies", [True, False])
@pytest.mark.parametrize("broken_hours", [range(12, 48), range(26)])
def test_a_template_that_is_assessed_in_eras_has_the_same_finding(tmp_path, monkeypatch, has_bodies, broken_hours):
    writer = Writer("eras")
    rules = writer.prose(1500)

    def traffic():
        for at in writer.times(48, 200, 280):
            system = f"{clock(at) if (at - START) // 3600 in broken_hours else ''}\n{rules}"
            yield Sent(at, claude([cached(system)], [said("user", writer.sentence())]), {"template": "triage"})

    log = [record if has_bodies else record | {"request": None} for record in exchanges(traffic())]
    whole, in_eras = Tool(tmp_path / "whole"), Tool(tmp_path / "in eras")
    whole.feed(log)
    monkeypatch.setattr(assessment, "ERA_CALLS", 300 if has_bodies else 150)
    assessed, assess = [], findings.assess
    monkeypatch.setattr(findings, "assess", lambda *given, **era: assessed.append(era) or assess(*given, **era))
    in_eras.feed(log)
    figures = "select requests, saving_usd, saving_usd_per_day, coalesce(achieved_saving_usd, -1) from findings"
    (expected,) = whole.rows(figures)
    assert len(assessed) == 4
    assert in_eras.rows(figures) == [pytest.approx(expected, rel=0.02)]
    assert in_eras.rows("select cause, status from findings") == whole.rows("select cause, status from findings")
    (planned,) = cachewhy.plan(db=in_eras.db).to_dicts()
    still_open = "select coalesce(sum(saving_usd), 0), sum(saving_usd_per_day) from findings where status != 'resolved'"
    assert in_eras.figures(still_open) == [(planned["saving_usd"], planned["saving_usd_per_day"])]
