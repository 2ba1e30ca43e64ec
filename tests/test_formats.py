"""The synthetic sample of each format."""

import json
from pathlib import Path

import pytest
from reading import Cases, totals_of
from running import ROOT, Tool

from cachewhy.config import Config
from cachewhy.ingest.formats import FORMATS, PRODUCERS, recognise
from cachewhy.ingest.logs import logs_in
from cachewhy.ingest.rows import Row
from cachewhy.ingest.sources import find_sources
from cachewhy_samples import story
from cachewhy_samples.exports import WRITERS, sample_records, write_samples
from cachewhy_samples.provider import exchanges
from cachewhy_samples.writing import Writer

SAMPLES = {path.stem: path for path in sorted((ROOT / "sample_logs" / "formats").iterdir())}
WITH_BODIES = ("exchange", "litellm", "bedrock", "har", "helicone", "batch", "langfuse", "langsmith", "opentelemetry")


def content(sample):
    """A file's bytes, or those of each file in a folder."""
    if sample.is_file():
        return sample.read_bytes()
    return {path.relative_to(sample).as_posix(): path.read_bytes() for path in sample.rglob("*.json*")}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("samples"), {name: content(path) for name, path in SAMPLES.items()})


def test_every_format_has_a_sample_and_a_row_in_the_docs():
    names = {format_.name for format_ in FORMATS}
    assert {name.partition(".")[0] for name in SAMPLES} == names
    docs = (ROOT / "docs" / "formats.md").read_text("utf-8")
    assert [name for name in names if f"| `{name}` |" not in docs] == []


def test_samples_are_what_the_writers_write(tmp_path):
    written = {name: content(path) for name, path in write_samples(tmp_path).items()}
    assert written == {name: content(path) for name, path in SAMPLES.items()}


@pytest.mark.parametrize("name", WRITERS)
def test_sample_is_claimed_by_exactly_one_format(name, tmp_path):
    claims = set()
    for log in logs_in(find_sources([SAMPLES[name]], tmp_path)[0], Config()):
        for record in log.records:
            claims |= {producer.name for producer in PRODUCERS if producer.claims(Row(record[1]), Config())}
            claims |= {format_.name for format_ in [recognise([record], Config())] if format_} - {"table"}
        claims.add(log.format.name)
    assert claims == {name.partition(".")[0]}


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - {"cost-export"}))
def test_sample_has_the_totals_of_its_traffic(samples, name):
    expected = totals_of(sample_records(name))
    if name.startswith("anthropic"):
        expected = expected._replace(calls=None)
    if name == "gemini-cli":
        expected = expected._replace(write=None)
    assert samples.totals(name) == expected
    assert samples.reasons(name) == []
    assert all(row["cost_usd"] > 0 for row in samples.of(name) + samples.of(name, "usage_buckets"))


@pytest.mark.parametrize("name", [*(name for name in WRITERS if name.startswith(WITH_BODIES)), "claude-code-bodies"])
def test_sample_with_bodies_shows_the_timestamp(samples, name):
    last = max(samples.of(name), key=lambda row: row["source_line"])
    assert last["cause"] == "prefix_changed"
    assert samples.value(f"select change from divergences where request_id = '{last['request_id']}'") == "timestamp"


def test_same_traffic_gives_the_same_findings_in_every_format_that_keeps_bodies(tmp_path):
    traffic = [
        *story.coding_agent(Writer("a"), 1),
        *story.support_triage(Writer("b"), 0.5, broken_from=story.START + 600),
        *story.order_assistant(Writer("c"), 1),
        *story.stock_report(Writer("d"), 3),
    ]
    records, found = list(exchanges(traffic)), {}
    for name in ("exchange", "litellm", "bedrock", "har", "langfuse", "langsmith", "helicone", "opentelemetry"):
        tool = Tool(tmp_path / name)
        tool.analyze(WRITERS[name](records, tool.folder / "log"))
        found[name] = (
            tool.rows("select cause, requests, round(saving_usd, 2), status from findings order by all"),
            tool.figures("select request_id, cause, unread_write_tokens, cost_usd from requests order by all"),
            tool.rows("select request_id, reference_request_id, change, char_offset from divergences order by all"),
        )
    assert [cause for cause, *_ in found["exchange"][0]] == ["prefix_changed", "prefix_changed", "ttl_expired"]
    assert found["litellm"] == found["exchange"]
    assert found["bedrock"] == found["exchange"]
    assert found["har"] == found["exchange"]
    assert [name for name in found if found[name][0] != found["exchange"][0]] == []


def test_report_opens_with_coverage(tool):
    records = sample_records("exchange")
    records[0] = records[0] | {"request": None}
    unknown = sample_records("table")[0]
    unknown["response"]["model"] = "house-model"
    failed = {"timestamp": records[0]["timestamp"], "status": 529, "request": {}, "response": {"error": {}}}
    text = "".join(json.dumps(record) + "\n" for record in (*records[:3], records[1], unknown, failed)) + "{torn"
    Path("logs").mkdir()
    Path("logs/calls.jsonl").write_text(text)
    WRITERS["anthropic-console"](records, Path("logs/usage.csv"))
    run = tool.cli("analyze", "logs")
    report = " ".join(run.stdout.split())
    share = totals_of(records[:3]).prompt / totals_of(records).prompt
    assert run.returncode == 0
    assert "Files: 1 exchange, 1 anthropic-console. Calls: 4, with bodies 3, unpriced 1." in report[:200]
    assert "1 duplicate, 1 failed call, 1 rejected record" in report
    assert f"The logs hold {share:.0%} of the input tokens in the anthropic usage export" in report
    assert "calls.jsonl, line 7" in "".join(run.stderr.split("\n")) or "line 7" in " ".join(run.stderr.split())
