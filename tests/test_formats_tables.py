"""Any other table, and CSV files as spreadsheets save them."""

from datetime import datetime

import pytest
from reading import AT, Cases, Totals, as_csv, fresh_id, lines, parquet, times

from cachewhy.errors import ConfigError, InputError

FULL = times(1)
CACHE = {"cache_read_tokens": 700, "cache_write_tokens": 200, "output_tokens": 10}
HEADER = "time,id,prompt_tokens,cached_tokens,completion_tokens"
SAVED = {
    "semicolons": HEADER.replace(",", ";") + "\r\n{at};{id};1307;700;13,0\r\n",
    "tabs": HEADER.replace(",", "\t") + "\n{at}\t{id}\t1307\t700\t13\n",
    "header case": "Time, ID, Prompt Tokens, Cached-Tokens, completionTokens\n{at}, {id}, 1307, 700, 13\n",
    "title and total": f"sep=,\nUsage, December\n\n{HEADER}\n,,,,\n{{at}},{{id}},1307,700,13\nTotal,,1307,700,13\n",
    "numbers": HEADER + '\n{at},{id},"1,307",700.0,13.0\n',
    "thousands points": HEADER + "\n{at},{id},1.307,700,13\n",
    "joined files": f"{HEADER}\n{HEADER}\n{{at}},{{id}},1307,700,13",
    "date and time apart": f"date,{HEADER}\n2026-12-01,09:00:00,{{id}},1307,700,13\n",
    "long first row": f"note,{HEADER}\n{'x' * 2_000_000},{{at}},{{id}},1307,700,13\n",
}


def row(**cells):
    return {"id": fresh_id(), "timestamp": AT} | cells


CASES = {
    "named inclusive": (as_csv(row(prompt_tokens=1000, **CACHE)), FULL),
    "named uncached": (as_csv(row(uncached_input_tokens=100, **CACHE)), FULL),
    "one row proves exclusive": (
        as_csv(row(input_tokens=100, **CACHE), row(input_tokens=2000, **CACHE)),
        times(2)._replace(prompt=3900),
    ),
    "total proves exclusive": (as_csv(row(input_tokens=2000, total_tokens=2910, **CACHE)), FULL._replace(prompt=2900)),
    "no cache columns": (as_csv(row(tokens_in=1000, tokens_out=10)), Totals(1, 1000, None, None, 10)),
    "nested": (lines(row(stats={"tokens": {"prompt_tokens": 1000, **CACHE}})), FULL),
    "failures": (lines(row(prompt_tokens=1000, **CACHE), row(status=500), row(error="timeout")), FULL),
    "parquet": (parquet([row(prompt_tokens=1000, **CACHE)]), FULL),
}
UNCLEAR = {
    "unclear": as_csv(row(input_tokens=1000, **CACHE)),
    "two providers": as_csv(
        row(model="claude-sonnet-4-6", input_tokens=100, **CACHE), row(model="gpt-5.6", input_tokens=1000, **CACHE)
    ),
}
OTHERS = {
    "month first": f"{HEADER}\n12/2/2026 9:00,us1,1,0,1\n12/13/2026 9:00,us2,1,0,1\n",
    "day first": f"{HEADER}\n02/12/2026,uk1,1,0,1\n13/12/2026,uk2,1,0,1\n",
    "unknown column": as_csv(row(prompt_tokens=1000, kv_cache_reused_tokens=700)),
    "bad rows": f"{HEADER}\n{AT},good,1307,700,13\n"
    f"{AT},bad2,13.000,0,1\n01/02/2026,bad3,1,0,1\n{AT},bad4,-5,0,1\n{AT},ba",
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    saved = {name: text.format(at=AT, id=fresh_id()) for name, text in SAVED.items()}
    files = {name: content for name, (content, _) in CASES.items()}
    return Cases(tmp_path_factory.mktemp("tables"), files | saved | UNCLEAR | OTHERS)


@pytest.mark.parametrize("name", CASES)
def test_totals(cases, name):
    assert (cases.totals(name), cases.reasons(name), cases.notes(name)) == (CASES[name][1], [], "")


@pytest.mark.parametrize("name", SAVED)
def test_csv_as_people_save_it(cases, name):
    assert (cases.totals(name), cases.reasons(name)) == (Totals(1, 1307, 700, None, 13), [])
    assert cases.of(name)[0]["started_at"] == datetime.fromisoformat(AT)


@pytest.mark.parametrize("name", UNCLEAR)
def test_unclear_input_count_is_asked_for(cases, name):
    assert cases.totals(name) == Totals()
    assert "--input-includes-cache" in cases.reasons(name)[0]


def test_cache_column_that_was_not_read_is_named(cases):
    assert "kvcachereusedtokens" in cases.notes("unknown column")


@pytest.mark.parametrize("name", ["month first", "day first"])
def test_one_clear_date_settles_the_others(cases, name):
    assert [f"{row['started_at']:%b %d}" for row in cases.of(name)] == ["Dec 02", "Dec 13"]


def test_each_bad_row_has_its_line_and_cause(cases):
    assert cases.totals("bad rows").calls == 1
    causes = ["may or may not be thousands", "day-first or month-first", "whole number", "fewer cells"]
    for line, (reject, cause) in enumerate(zip(cases.of("bad rows", "rejects"), causes, strict=True), 3):
        assert (reject["source_line"], cause in reject["reason"]) == (line, True)


def test_mapping_covers_any_columns(tool):
    fields = {"input_tokens": "n.in", "read_tokens": "n.hit", "timestamp": "when"}
    records = [{"when": AT, "n": {"in": 1000, "hit": 700}}]
    with pytest.raises(InputError, match="--input-excludes-cache"):
        tool.feed(records, fields=fields)
    with pytest.raises(ConfigError, match="no field called 'hits'"):
        tool.feed(records, fields={"hits": "n.hit"})
    options = [f"--field={name}={column}" for name, column in fields.items()]
    assert tool.cli("analyze", "log.jsonl", *options, "--input-excludes-cache").returncode == 0
    assert tool.rows("select prompt_tokens, read_tokens, hour(started_at) from requests") == [(1700, 700, 9)]


def test_a_late_row_settles_a_file_that_is_read_in_parts_and_grows(tool, monkeypatch):
    monkeypatch.setattr("cachewhy.ingest.schedule.SMALL_FILE_BYTES", 500)
    monkeypatch.setattr("cachewhy.ingest.schedule.PART_BYTES", 500)
    rows = [row(input_tokens=2000, **CACHE) for _ in range(40)] + [row(input_tokens=100, **CACHE)]
    tool.feed(rows)
    tool.feed([*rows, row(input_tokens=2000, **CACHE)])
    assert tool.rows("select prompt_tokens, count(*) from requests group by all order by all") == [
        (1000, 1),
        (2900, 41),
    ]


def test_lines_are_counted_on_after_a_huge_cell(tool, monkeypatch):
    monkeypatch.setattr("cachewhy.ingest.tables.LARGE_RECORD_BYTES", 100)
    rows = [{"time": AT, "prompt_tokens": 5, "note": note} for note in ("a", "long\n" * 50, "b", "c" * 200, "d")]
    assert [row["source_line"] for row in Cases(tool.folder, {"a": as_csv(*rows)}).of("a")] == [2, 3, 54, 55, 56]
