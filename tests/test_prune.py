import re
from contextlib import suppress
from importlib import import_module

import pytest
from nights import DAY, OPENING, add_day, day, held, results
from reading import exchange
from running import Tool

import cachewhy
from cachewhy import zstd
from cachewhy.errors import ConfigError
from cachewhy.store.database import reading
from cachewhy_samples.writing import START, clock, write_log

ZstdDecompressor = import_module(zstd.ZstdFile.__module__.partition("._")[0]).ZstdDecompressor
DAY_2 = clock(START + DAY - 60)
OLD_TEXT = ("Ticket of day 1", "Current time: 2026-12-01")


def contents(tool):
    """The file's bytes, every zstd frame in them whether in use or freed, and every stored value."""
    raw = tool.db.read_bytes()
    parts = [raw]
    for frame in re.finditer(rb"\x28\xb5\x2f\xfd", raw):
        with suppress(zstd.ZstdError):
            parts.append(ZstdDecompressor().decompress(raw[frame.start() :]))
    with reading(tool.db) as stored:
        for (table,) in stored.rows("select table_name from duckdb_tables()"):
            parts.append(repr(stored.rows(f"from internal.{table}")).encode())
        parts += [zstd.decompress(data) for (data,) in stored.rows("select data from internal.pages")]
    return b"".join(parts).decode("latin-1")


def found(tool, *texts):
    everything = contents(tool)
    return [text for text in texts if text in everything]


@pytest.fixture
def logs(tool):
    """Two broken days and a healthy one."""
    for number in (1, 2, 3):
        folder = add_day(tool.folder / "logs", number, is_broken=number < 3).parent
    tool.analyze(folder)
    assert found(tool, *OLD_TEXT) == list(OLD_TEXT)
    return folder


def prune(tool, **what):
    return cachewhy.prune(db=tool.db, **what).row(0, named=True)


def test_old_requests_go_with_their_text_and_do_not_come_back(tool, logs):
    assert prune(tool, older_than=DAY_2)["requests"] == 40
    assert found(tool, *OLD_TEXT, "Ticket of day 2") == ["Ticket of day 2"]
    assert tool.rows("select utc_day(first_seen_at)::varchar, status from findings") == [("2026-12-02", "resolved")]
    (logs / "day1.jsonl").rename(logs / "again.jsonl")
    assert "40 calls from a pruned period" in tool.analyze(logs).warnings[0]
    assert tool.value("select count(*) from requests") == 80 and not found(tool, *OLD_TEXT)


def test_old_text_goes_and_every_figure_stays(tool, logs):
    figures = "select r.*, path, char_offset from requests r left join divergences using (request_id) order by 1"
    before = tool.rows(figures), results(tool)[2]
    prune(tool, older_than=DAY_2, text_only=True)
    assert found(tool, *OLD_TEXT, "Ticket of day 2") == ["Ticket of day 2"]
    assert (tool.rows(figures), results(tool)[2]) == before
    assert tool.value("select name from templates") == OPENING
    (logs / "day1.jsonl").rename(logs / "again.jsonl")
    tool.analyze(logs)
    assert not found(tool, *OLD_TEXT)
    assert cachewhy.explain(day(1, True)[5]["response"]["id"], db=tool.db)["cause"].item() == "prefix_changed"


def test_excerpts_versions_findings_and_names_go_with_the_text(tool, logs):
    assert tool.value("select count(was) from versions") and tool.value("select fix_before like '%time%' from findings")
    done = tool.cli("prune", "--older-than", "2100-01-01", "--text-only")
    assert done.stdout.startswith("Dropped the text of 120 requests")
    assert not found(tool, "Ticket of", "Current time", OPENING[:12], "2026-12-02T")
    assert tool.value("select count(*) from internal.pages") == 0
    assert tool.cli("report").returncode == 0
    assert tool.db.stat().st_mode & 0o777 == 0o600


def test_a_name_goes_when_only_dropped_prompts_held_it(tool):
    def renamed(record):
        block = record["request"]["system"][0]
        system = [block | {"text": block["text"].replace(OPENING, "You work for the Halvorsen bank")}]
        return record | {"request": record["request"] | {"system": system}}

    tool.feed(map(renamed, day(1)), "old.jsonl")
    tool.feed(day(2))
    assert tool.rows("select name from templates") == [("You work for the Halvorsen bank",)]
    prune(tool, source="old.jsonl")
    assert not found(tool, "Halvorsen")


def test_without_a_source_the_database_is_as_if_it_had_never_been_read(tool, logs, tmp_path):
    other = add_day(tool.folder / "logs-other", 1, is_broken=True, opening="You translate menus")
    tool.analyze(other.parent)
    assert prune(tool, source="logs/day1.jsonl")["requests"] == 40
    clean = Tool(tmp_path / "clean")
    clean.analyze(other, logs / "day2.jsonl", logs / "day3.jsonl")
    assert results(tool) == results(clean)
    prune(tool, source="logs")
    assert tool.rows("select source_file from sources") == [(str(other),)]
    assert not found(tool, OPENING, "Ticket of day 2")
    assert tool.analyze(logs).new_requests == 120


def test_calls_that_another_log_also_holds_survive_their_source(tool):
    thin = write_log(tool.folder / "thin.jsonl", [record | {"request": None} for record in day(1, True)])
    tool.analyze(thin)
    before = results(tool)
    tool.feed(day(1, True), "full.jsonl")
    prune(tool, source="full.jsonl")
    assert results(tool) == before and not found(tool, *OLD_TEXT)


def test_calls_without_a_time_are_as_old_as_the_run_that_read_them(tool):
    tool.feed([record | {"timestamp": None} for record in day(1)])
    assert prune(tool, older_than="1d")["requests"] == 0
    assert prune(tool, older_than="2100-01-01")["requests"] == 40
    assert not found(tool, OPENING)


def test_a_date_in_the_future_does_not_keep_later_logs_out(tool, logs):
    prune(tool, older_than="2100-01-01")
    later = [record | {"timestamp": "2099-01-01T00:00:00Z"} for record in day(4)]
    assert tool.feed(later).new_requests == 40


def test_pruning_keeps_comments_and_a_users_tables_and_passes_a_reader(tool, logs):
    with held(tool.db, read_only=False) as (_, ask):
        ask("create table notes as select 7")
    comments = "select table_name, column_name, comment from duckdb_columns() where not internal order by all"
    before = tool.rows(comments)
    with held(tool.db, read_only=True):
        prune(tool, older_than=DAY_2)
    assert tool.rows(comments) == before and tool.value("from notes") == 7


@pytest.mark.parametrize("what", [{}, {"source": ""}, {"source": "log"}])
def test_nothing_is_dropped_unless_it_is_named(tool, logs, what):
    with pytest.raises(ConfigError):
        prune(tool, **what)
    assert tool.value("select count(*) from requests") == 120


def test_with_no_text_stored_the_diagnosis_is_the_same(tool, logs, tmp_path):
    bare = Tool(tmp_path / "bare")
    assert bare.cli("analyze", logs, "--no-text").returncode == 0
    assert not found(bare, "Ticket of", "Current time", OPENING[:12], "2026-12-02T")
    for query in (
        "select request_id, cause, read_tokens from requests",
        "select * exclude (was, now) from divergences",
    ):
        assert bare.rows(f"{query} order by 1") == tool.rows(f"{query} order by 1")
    assert results(bare)[2] == results(tool)[2]


def test_nightly_runs_with_no_text_still_give_causes_and_the_block(tool):
    for number in (1, 2, 3):
        tool.analyze(add_day(tool.folder, number, is_broken=number > 1), store_text=False)
    assert not found(tool, "Ticket of", "Current time", OPENING[:12])
    assert tool.rows("select cause, status from findings") == [("prefix_changed", "ongoing")]
    assert {path.removesuffix(".text") for (path,) in tool.rows("select path from divergences")} == {"system[0]"}


@pytest.mark.parametrize("store_text", [True, False])
def test_a_prompt_that_belongs_to_no_stored_call_is_not_stored(tool, store_text):
    tool.feed([exchange()], store_text=store_text)
    unanswered = {"custom_id": "1", "params": {"messages": [{"role": "user", "content": "Never answered"}]}}
    batch = write_log(tool.folder / "batch.jsonl", [unanswered])
    tool.analyze(tool.folder / "log.jsonl", batch, store_text=store_text, aliases={"judge": "again"})
    assert not found(tool, "Never answered")


def test_a_late_log_from_a_period_without_text_leaves_no_name_and_no_excerpt(tool):
    tool.feed([exchange()])
    prune(tool, older_than=DAY_2, text_only=True)
    tool.analyze(add_day(tool.folder / "logs", 1, is_broken=True))
    assert not found(tool, *OLD_TEXT, OPENING[:30])


def test_an_age_that_could_be_minutes_or_months_drops_nothing(tool, logs):
    with pytest.raises(ConfigError, match="minutes or months"):
        prune(tool, older_than="1m")
    assert "120 requests" in tool.cli("prune", "--older-than", "2027-01-01").stdout
    assert "Calls before 2027-01-01 00:00 UTC were pruned" in tool.cli("report").stdout
