"""The commands as a user runs them: streams, exit statuses and formats."""

import csv
import io
import json
import subprocess
import sys

import polars as pl
import pytest
from reading import exchange
from running import COMMAND

import cachewhy
from cachewhy.cli import app
from cachewhy_samples import story
from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import START, Writer, chat, clock, json_lines

LOG = json_lines(exchanges(story.support_triage(Writer("cli"), hours=0.3, broken_from=START))).decode()


def test_analyze_leads_with_the_finding_and_points_at_the_character(tool):
    done = tool.cli("analyze", "-", input=LOG + "not json\n")
    lines = done.stdout.splitlines()
    now = next(number for number, line in enumerate(lines) if line.strip().startswith("now "))
    was_line, now_line, caret = lines[now - 1], lines[now], lines[now + 1].index("^")
    assert done.returncode == 0
    assert "1. You triage support tickets for the shop" in lines
    assert was_line[12:caret] == now_line[12:caret]
    assert was_line[caret] != now_line[caret]
    assert "1 rejected record" in " ".join(done.stdout.split())
    assert f"line {LOG.count(chr(10)) + 1}: it is not valid JSON" in done.stderr


def test_a_file_with_nothing_usable_is_an_error_and_leaves_no_database(tool):
    (tool.folder / "notes.txt").write_text("Remember the milk.\n")
    done = tool.cli("analyze", "notes.txt")
    assert (done.returncode, done.stdout, tool.db.exists()) == (1, "", False)
    assert "notes.txt" in done.stderr
    assert "Expected JSON lines" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "advice"),
    [
        (["report", "--since", "last week"], 2, "2026-12-01"),
        (["report", "--since", "7"], 2, "7d"),
        (["explain", "before.json"], 1, "give both files"),
        (["sql", "", "--format", "csv"], 1, "empty"),
        (["whatif", "free-lunch"], 2, "long-ttl"),
        (["prune"], 2, "--older-than"),
        (["explain", "nobody"], 1, "cachewhy report"),
        (["sql", "select nothing from requests"], 1, "nothing"),
        (["sql", "delete from internal.calls"], 1, "read-only"),
        (["analyze", "missing.jsonl"], 1, "does not exist"),
        (["analyze", "missing.jsonl", "--since", "1d", "--until", "2d"], 2, "earlier than"),
        (["dashboard", "--config", "missing.toml"], 1, "missing.toml"),
        (["report", "-o", "missing/metrics.prom"], 1, "missing/metrics.prom cannot"),
    ],
)
def test_a_mistake_gets_its_status_and_advice(demo, arguments, status, advice):
    done = demo.cli(*arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert advice in done.stderr
    assert "Traceback" not in done.stderr


def test_explain_takes_a_request_a_template_or_two_requests(demo):
    request, template = demo.rows("select example_request_id, template from findings where rank = 1")[0]
    explained = json.loads(demo.cli("explain", request, "--format", "json").stdout)
    assert (explained["cause"], explained["path"], explained["change"]) == (
        "prefix_changed",
        "system[0].text",
        "timestamp",
    )
    assert "Diverging token:" in demo.cli("explain", request).stdout
    assert "Version 2" in demo.cli("explain", template).stdout
    compared = json.loads(demo.cli("explain", explained["reference_request_id"], request, "--format", "json").stdout)
    assert compared[0]["char_offset"] == explained["char_offset"]


def test_whatif_says_in_words_when_a_change_loses(demo):
    def printed(change, template):
        return " ".join(demo.cli("whatif", change, "--template", template).stdout.split())

    assert "long-ttl: loses $" in printed("long-ttl", "You look up and change customers' orders")
    assert "caching costs more than it saves" in printed(
        "no-caching", "You write the stock report for the warehouse team"
    )


def test_sql_gives_the_same_rows_in_every_format(demo):
    query = "select model, sum(prompt_tokens) as tokens, 1.5 as price from requests group by all order by all"
    expected = [dict(zip(("model", "tokens", "price"), row, strict=True)) for row in demo.rows(query)]
    assert json.loads(demo.cli("sql", query, "--format", "json").stdout) == expected
    printed = csv.DictReader(io.StringIO(demo.cli("sql", query, "--format", "csv").stdout))
    assert list(printed) == [{key: str(value) for key, value in row.items()} for row in expected]
    demo.cli("sql", query, "--output", "rows.parquet")
    assert pl.read_parquet(demo.folder / "rows.parquet").to_dicts() == expected
    assert str(expected[0]["tokens"]) in demo.cli("sql", query).stdout


def test_sql_writes_every_row_of_a_long_or_empty_result(demo):
    for count in (0, 5000):
        query = f"select range as n, 'row ' || range as name from range({count})"
        assert [row["n"] for row in json.loads(demo.cli("sql", query, "--format", "json").stdout)] == list(range(count))
        assert len(demo.cli("sql", query, "--format", "csv").stdout.splitlines()) == count + 1


def test_a_wide_result_is_printed_row_by_row(demo):
    printed = demo.cli("sql", "from requests order by call_no limit 2").stdout.split("\n\n")
    ids = demo.rows("select request_id from requests order by call_no limit 2")
    assert [row.split()[:2] for row in printed] == [["request_id", request_id] for (request_id,) in ids]


def test_a_report_keeps_to_its_period_and_names_it(demo):
    before_the_deploy = json.loads(demo.cli("report", "--until", "2026-12-03T17:00Z", "--format", "json").stdout)
    assert before_the_deploy["period"]["until"] == "2026-12-03T17:00:00Z"
    assert before_the_deploy["totals"]["requests"] == demo.value(
        "select count(*) from requests where day(started_at) <= 3"
    )
    assert sorted(finding["template"][:10] for finding in before_the_deploy["findings"]) == [
        "You look u",
        "You write ",
        "당신은 온라인 쇼핑",
    ]
    assert "no calls, since 2030-01-01" in demo.cli("report", "--since", "2030-01-01").stdout


def test_a_period_says_that_it_leaves_out_calls_without_a_time(tool):
    tool.feed([exchange(), exchange(timestamp=None)])
    assert "left out because a period was given: 1." in tool.cli("report", "--since", "2026-01-01").stdout
    assert "because a period" not in tool.cli("report").stdout


@pytest.mark.parametrize(
    ("arguments", "start"),
    [(["a.HTML"], "<!doctype"), (["a.md"], "# Prompt"), (["a.txt"], "Prompt"), (["a.html", "--format", "json"], "{")],
)
def test_a_file_name_sets_the_format_unless_one_is_given(demo, tmp_path, arguments, start):
    demo.cli("report", "-o", tmp_path / arguments[0], *arguments[1:])
    assert (tmp_path / arguments[0]).read_text("utf-8").startswith(start)


def test_output_never_destroys_a_log_the_database_or_an_earlier_result(tool):
    tool.feed([exchange()])
    (tool.folder / "rows.csv").write_text("earlier")
    failing = "select if(range = 900000, error('late'), range) from range(1000000)"
    commands = {"log.jsonl": ["analyze", "log.jsonl"], tool.db.name: ["report"], "rows.csv": ["sql", failing]}
    for name, command in commands.items():
        before = (tool.folder / name).read_bytes()
        assert tool.cli(*command, "-o", name).returncode == 1
        assert (tool.folder / name).read_bytes() == before


def test_a_resolved_finding_reads_as_past(tool):
    fault = {"broken_from": START, "broken_until": START + 1200}
    tool.feed(exchanges(story.support_triage(Writer("cli"), hours=1, **fault)))
    printed = tool.cli("report").stdout
    assert "was avoidable" in printed and "avoidable $0.00, besides $" in printed and "Fix:" not in printed


def test_the_demo_keeps_out_of_the_users_database(tool):
    done = subprocess.run([*COMMAND, "demo", "--no-dashboard"], capture_output=True, encoding="utf-8")
    assert "1. You triage support tickets for the shop" in done.stdout
    assert list(tool.folder.iterdir()) == []


def test_every_command_has_an_example():
    assert [
        command.callback.__name__
        for command in app.registered_commands
        if "Example: cachewhy" not in command.callback.__doc__
    ] == []


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("cachewhy.cli", {"duckdb", "polars", "msgspec", "rich"}),
        ("cachewhy.api", {"streamlit", "pandas", "cachewhy_dashboard"}),
    ],
)
def test_imports_stay_light(module, unwanted):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert unwanted.intersection(loaded) == set()


def test_a_reader_that_stops_early_gets_no_traceback(demo):
    command = [*COMMAND, "sql", "from range(50000000)", "--format", "csv", "--db", demo.db]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as running:
        assert running.stdout.readline().strip() == b"range"
        running.stdout.close()
        assert running.stderr.read() == b""


def test_python_refuses_what_the_commands_refuse_and_keeps_columns_without_rows(demo):
    assert cachewhy.report(db=demo.db, by="team", model="none")["cost_usd"].to_list() == []
    for mistake in (
        lambda: cachewhy.report(db=demo.db, since="1d", until="2d"),
        lambda: cachewhy.check(["requests.jsonl"]),
        lambda: cachewhy.plan(db=demo.db, save="missing/plan.json"),
    ):
        with pytest.raises(cachewhy.CachewhyError):
            mistake()


def test_explain_follows_the_aliases_that_the_run_followed(tool):
    (tool.folder / "cachewhy.toml").write_text('[aliases]\n"prod-chat" = "gpt-5.6"\n')
    rules = Writer("alias").prose(3000)
    bodies = [chat("gpt-5.6", f"You answer.\nTime: {clock(START + n)}\n{rules}", f"Question {n}") for n in range(30)]
    log = json_lines(exchanges(Sent(START + 60 * n, body) for n, body in enumerate(bodies)))
    (tool.folder / "log.jsonl").write_bytes(log.replace(b"gpt-5.6", b"prod-chat"))
    finding = cachewhy.analyze("log.jsonl", db=tool.db).row(0, named=True)
    assert finding["fix_after"]
    assert cachewhy.explain(finding["example_request_id"], db=tool.db)["fix_after"][0] == finding["fix_after"]
