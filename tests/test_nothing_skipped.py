"""Every log under a path is read, or the run says why not. What is far too much is refused early."""

import json
import tracemalloc

import pytest
from reading import AT, as_csv, exchange, lines
from test_identity import with_usage

from cachewhy import zstd
from cachewhy.errors import ConfigError, InputError, StoreError
from cachewhy.store.connection import Connection
from cachewhy_samples.writing import write_log

COUNT = "select count(*) from requests"


def test_linked_folders_are_read_once_and_circles_end(tool):
    write_log(tool.folder / "logs/data/llm_output.json", [exchange()])
    write_log(tool.folder / "elsewhere/log.jsonl", [exchange()])
    write_log(tool.folder / "outside.jsonl", [exchange()])
    for link, target in {"a": "../elsewhere", "b": "../elsewhere", "up": "..", "../elsewhere/back": "../logs"}.items():
        (tool.folder / "logs" / link).symlink_to(target)
    outcome = tool.analyze(tool.folder / "logs")
    assert (outcome.files_read, outcome.new_requests) == (2, 2)


@pytest.mark.parametrize("other", ["starting up", '{"level": "info", "message": "starting up"}'])
def test_calls_after_many_other_lines(tool, other):
    (tool.folder / "app.log").write_text(f"{other}\n" * 30_000 + lines(exchange(), exchange()))
    assert tool.analyze(tool.folder / "app.log").new_requests == 2


def test_a_large_file_whose_middle_was_replaced(tool, monkeypatch):
    monkeypatch.setattr("cachewhy.ingest.schedule.SMALL_FILE_BYTES", 1000)
    records = [exchange(padding="x" * 70_000) for _ in range(3)]
    tool.feed(records)
    records[1] = with_usage(records[1], input_tokens=500)
    tool.feed([*records, exchange()])
    assert tool.rows("select prompt_tokens from requests order by source_line") == [(1000,), (1400,), (1000,), (1000,)]


@pytest.mark.parametrize("write", [as_csv, lambda *rows: "\n".join(json.dumps(r, ensure_ascii=False) for r in rows)])
def test_another_encoding_is_named_and_then_read(tool, write):
    rows = [{"timestamp": AT, "id": n, "service": name, "prompt_tokens": 5} for n, name in enumerate(["Bär", "Bör"])]
    tool.feed([exchange()], "first.jsonl")
    (log := tool.folder / "log").write_bytes(write(*rows).encode("cp1252"))
    outcome = tool.analyze(log, tool.folder / "first.jsonl")
    assert "--encoding" in "".join(outcome.errors + outcome.warnings)
    with pytest.raises(ConfigError, match="no encoding"):
        tool.analyze(log, encoding="klingon")
    tool.analyze(log, encoding="cp1252")
    assert tool.rows("select service from requests where service is not null order by all") == [("Bär",), ("Bör",)]


def test_impossible_counts_stay_out_of_the_totals_and_are_named(tool):
    tool.feed([exchange(), *(with_usage(exchange(), **{key: 2**32 - 1}) for key in ("input_tokens", "output_tokens"))])
    assert tool.rows("select count(*), sum(prompt_tokens), sum(output_tokens) from requests") == [(2, 2000, 10)]
    printed = tool.cli("report").stdout
    assert "impossible input count" in printed and "impossible output count" in printed


def test_a_huge_line_of_tiny_values_is_not_decoded(tool):
    line = b'{"usage": {"prompt_tokens": 5}, "x": [' + b"[]," * 7_000_000 + b"[]]}\n"
    (log := tool.folder / "log.zst").write_bytes(zstd.compress(lines(exchange()).encode() + b"\n" + line))
    tracemalloc.start()
    try:
        (warning,) = tool.analyze(log).warnings
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "tiny values" in warning and peak < 8 * len(line)


def test_a_file_that_is_only_such_a_line_is_refused_for_that(tool):
    (log := tool.folder / "log.zst").write_bytes(zstd.compress(b'{"x": [' + b"[]," * 3_000_000 + b"[]]}"))
    with pytest.raises(InputError, match="on line 1, it holds millions of tiny values"):
        tool.analyze(log)


def test_rejects_are_listed_up_to_a_limit_and_junk_is_given_up_on(tool):
    some = (lines(exchange()) + "\n" + "junk\n" * 60_000).encode()
    (log := tool.folder / "log.zst").write_bytes(zstd.compress(some * 200))
    assert "of its records are unusable" in tool.analyze(log).warnings[0]
    assert tool.rows("select count(*), (select rejects // 10_000 from sources) from rejects") == [(10_000, 10)]


def test_a_table_with_ever_new_keys_has_few_notes(tool):
    tool.feed([{"prompt_tokens": 5, f"cache_{n}_tokens": 1} for n in range(500)])
    assert len(tool.cli("report").stdout) < 5000


def test_a_full_disk_after_the_commit_is_a_warning(tool, monkeypatch, caplog):
    tool.feed([exchange()], "first.jsonl")
    rows = Connection.rows

    def full_at_the_checkpoint(self, query, /, **given):
        if query == "checkpoint":
            raise StoreError("IO Error: Could not write file: No space left on device")
        return rows(self, query, **given)

    monkeypatch.setattr(Connection, "rows", full_at_the_checkpoint)
    tool.feed([exchange()])
    assert "This run is stored" in caplog.text and tool.value(COUNT) == 2


@pytest.mark.parametrize("first", ["input", "results"])
def test_a_batch_whose_files_arrive_apart(tool, first):
    body = {"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "Hello " * 800}]}
    files = {
        "input": {"custom_id": "1", "params": body},
        "results": {"custom_id": "1", "result": {"type": "succeeded", "message": exchange()["response"]}},
    }
    write_log(tool.folder / "logs/other.jsonl", [exchange()])
    for name in sorted(files, key=first.__ne__):
        tool.analyze(write_log(tool.folder / f"logs/{name}.jsonl", [files[name]]).parent)
    assert tool.rows("select has_body from requests where format = 'batch'") == [(True,)]


@pytest.mark.parametrize("names", [("Input", "Cached", "Output"), ("prompt", "cache_read", "completion")])
def test_plain_column_names(tool, names):
    (log := tool.folder / "log.csv").write_text(f"Date,Model,{','.join(names)}\n{AT},gpt-4o,1000,700,10\n")
    tool.analyze(log, input_includes_cache=True)
    assert tool.rows("select prompt_tokens, read_tokens, output_tokens from requests") == [(1000, 700, 10)]


@pytest.mark.parametrize(
    "table",
    [
        "when,a,b\n2026-12-01,1,2",
        "input_tokens,cached_tokens\n1000,700",
        "requests,prompt_tokens\n5,1000",
        "x,tokens_in\n1,",
    ],
)
def test_every_refusal_of_a_table_names_the_mapping(tool, table):
    (log := tool.folder / "log.csv").write_text(table)
    with pytest.raises(InputError, match="--field"):
        tool.analyze(log)
