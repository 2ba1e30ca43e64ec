"""`check` fails on each fault of a layout, says what it cannot judge, and passes what is sound."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from manual import blocks
from plans_by_hand import plans_for
from random_applications import RandomApplication, logged
from request_shapes import APIS, Shaped
from running import Tool
from typer.testing import CliRunner

import cachewhy
from cachewhy.checks.checker import Checker
from cachewhy.cli import app
from cachewhy.config import Config
from cachewhy.errors import InputError
from cachewhy.ingest.bodies import sent_from
from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import CLAUDE, START, Writer, cached, chat, claude, clock, said, text, write_log

RULES, TOOLS = Writer("rules").prose(2000), Writer("tools").tools(4)
HAIKU = "claude-haiku-4-5"
TURNS = [said(role, Writer(f"{role} {n}").prose(400)) for n in range(8) for role in ("user", "assistant")]


def question(n):
    return Writer(f"question {n}").prose(32)


def one_off(n, system=None, **more):
    return claude(system or [cached(RULES)], [said("user", question(n))], **more)


def turn(n, history=None, **more):
    *earlier, last = history or TURNS[: 2 * n + 1]
    return claude([cached(RULES)], [*earlier, said("user", cached(last["content"][0]))], **more)


def clocked(n):
    return one_off(n, [cached(f"{RULES}\nTime: {clock(START + n)}")])


def unmarked(n):
    return one_off(n, [text(RULES)])


def reordered(tool):
    return tool | {"input_schema": dict(reversed(tool["input_schema"].items()))}


def checked(requests):
    checker = Checker(Config())
    checker.check(sent_from(body, f"request {number}") for number, body in enumerate(requests, 1))
    return checker.result


def causes(requests):
    return [fault.cause for fault in checked(requests).faults]


def command(requests, *options):
    write_log(Path("requests.jsonl"), requests)
    return CliRunner().invoke(app, ["check", "requests.jsonl", *map(str, options)])


THINKING = {"signature": "s", "thinking": "Hm.", "type": "thinking"}
FAULTS = {
    "a clock": (clocked, "prefix_changed", "system[0].text", "split the block in two"),
    "a clock on an automatic cache": (
        lambda n: chat("gpt-4.1", f"Time: {clock(START + n)}\n{RULES}", question(n)),
        "prefix_changed",
        "messages[0].content",
        "Move the changing text",
    ),
    "tools in any order": (
        lambda n: one_off(n, tools=TOOLS[n:] + TOOLS[:n]),
        "prefix_changed",
        "tools[0]",
        "Sort the tools",
    ),
    "tools chosen for each request": (
        lambda n: one_off(n, tools=TOOLS[: n + 1]),
        "prefix_changed",
        "tools[3]",
        "same tool definitions",
    ),
    "keys in any order": (
        lambda n: one_off(n, tools=[reordered(tool) if m == n else tool for m, tool in enumerate(TOOLS)]),
        "prefix_changed",
        "tools[2].input_schema",
        "keys in one fixed order",
    ),
    "a rewritten history": (
        lambda n: turn(n, [TURNS[0], said("assistant", f"Summary {n}"), *TURNS[2 : 2 * n + 9]]),
        "prefix_changed",
        "messages[1].content[0].text",
        "exactly as they were first sent",
    ),
    "a sliding window": (
        lambda n: turn(n, TURNS[2 * n : 2 * n + 9]),
        "prefix_changed",
        "messages[0]",
        "only append",
    ),
    "no marker": (unmarked, "no_breakpoint", "system[0]", "end of the fixed text"),
    "no marker on the turns": (
        lambda n: claude([cached(RULES)], TURNS[: 4 * n + 1]),
        "no_breakpoint",
        "messages[8].content[0]",
        "newest message",
    ),
    "a marker on the question": (
        lambda n: claude([text(RULES)], [said("user", cached(question(n)))]),
        "breakpoint_misplaced",
        "messages[0].content[0].text",
        "Remove any other",
    ),
    "only the provider's breakpoint": (
        lambda n: {"model": "gpt-5.6-terra", "instructions": RULES, "input": question(n)},
        "breakpoint_misplaced",
        "input",
        "developer message",
    ),
    "a short prefix": (lambda n: one_off(n, model=HAIKU), "below_minimum", "system[0]", "add fixed content"),
    "a changing setting": (
        lambda n: turn(n + 3, thinking={"type": "enabled", "budget_tokens": 2000 + n}),
        "parameter_changed",
        None,
        "Keep thinking the same",
    ),
    "a cache key for each request": (
        lambda n: chat("gpt-4.1", RULES, question(n), prompt_cache_key=f"key {n}"),
        "scope_changed",
        None,
        "key",
    ),
    "five markers": (
        lambda n: one_off(n, [cached(RULES), *map(cached, "abcd")]),
        "invalid_markers",
        "system[4]",
        "old markers",
    ),
    "long after short": (
        lambda n: one_off(n, [cached(RULES), cached("More.", "1h")]),
        "invalid_markers",
        "system[1]",
        "earlier markers",
    ),
    "a marker on thinking": (
        lambda n: claude(
            [cached(RULES)], [TURNS[0], said("assistant", cached(THINKING), "Yes."), said("user", question(n))]
        ),
        "invalid_markers",
        "messages[1].content[0]",
        "block before it",
    ),
    "a marker on no text": (
        lambda n: one_off(n, [cached(RULES), cached("")]),
        "invalid_markers",
        "system[1]",
        "block before it",
    ),
    "five cache points and no model": (
        lambda n: {
            "system": [
                item for words in (RULES, *"abcd") for item in ({"text": words}, {"cachePoint": {"type": "default"}})
            ],
            "messages": [{"role": "user", "content": [{"text": question(n)}]}],
        },
        "invalid_markers",
        "system[8]",
        "old markers",
    ),
}
SOUND = {
    "one-off questions": one_off,
    "a conversation": turn,
    "a top-level marker": lambda n: claude([text(RULES)], TURNS[: 2 * n + 1], cache_control={"type": "ephemeral"}),
    "a clock behind the marker": lambda n: one_off(n, [cached(RULES), text(clock(START + n))]),
    "an automatic cache": lambda n: chat("gpt-4.1", RULES, question(n)),
    "a cache key for each user": lambda n: chat("gpt-4.1", RULES, question(n), prompt_cache_key=f"user {n % 2}"),
    "a new image each time": lambda n: claude(
        [cached(RULES)], [said("user", {"type": "image", "source": {"type": "base64", "data": f"{n}" * 900}}, "What?")]
    ),
    "a clock near the end of an automatic cache": lambda n: chat(
        "gpt-4.1", f"{RULES}\n{RULES}\nTime: {clock(START + n)}\n{RULES[:900]}", question(n)
    ),
    "another temperature": lambda n: one_off(n, temperature=n / 10),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_has_its_cause_place_and_fix(name):
    build, cause, path, fix = FAULTS[name]
    (fault,) = checked(map(build, range(4))).faults
    assert (fault.cause, fault.path) == (cause, path)
    assert fix in fault.fix


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_layout_passes_without_a_note(name):
    result = checked(map(SOUND[name], range(4)))
    assert (result.faults, result.notes) == ([], [])


def test_a_rewritten_history_fails_however_long_the_instructions_are():
    build, system = FAULTS["a rewritten history"][0], [cached("\n".join([RULES] * 40))]
    assert causes(build(n) | {"system": system} for n in range(3)) == ["prefix_changed"]


def test_a_small_loss_is_a_note():
    result = checked(one_off(n, [cached(RULES * 4), text(clock(n)), cached(RULES[:1200])]) for n in range(3))
    assert (result.faults, [note.partition(":")[0] for note in result.notes]) == ([], ["Too small to fail"])


def test_each_template_is_judged_on_its_own():
    other = [cached(Writer("other").korean(2000))]
    assert causes(body for n in range(3) for body in (one_off(n, other), unmarked(n))) == ["no_breakpoint"]


@pytest.mark.parametrize("system", [[cached(RULES[:3600])], [text(RULES[:4400])], [cached("1 2 3 4 " * 300)]])
def test_near_the_minimum_is_a_note(system):
    result = checked(one_off(n, system) for n in range(3))
    assert result.faults == []
    assert ["near the minimum of 1,024" in note for note in result.notes] == [True]


@pytest.mark.parametrize(
    ("requests", "words"),
    [
        ([clocked(0)], "Too few requests to judge."),
        ([clocked(0)] * 3, "are all the same"),
        ([chat("gpt-4.1", "Be brief.", "Hello"), chat("gpt-4.1", "Be brief.", "Bye")], "none is cached"),
        ([one_off(0), one_off(1), {"input": "Hi", "previous_response_id": "r"}], "1 more could not be judged"),
        ([chat("my-model", RULES, question(n)) for n in range(2)], "rules of my-model are not known"),
    ],
)
def test_what_cannot_be_judged_is_said_and_does_not_fail(requests, words):
    done = command(requests)
    assert done.exit_code == 0
    assert words in " ".join(done.stdout.split())


def test_a_logs_own_counts_settle_what_the_bodies_cannot():
    def log(characters, model=CLAUDE):
        return list(
            exchanges(Sent(START + 9 * n, one_off(n, [cached(RULES[:characters])], model=model)) for n in range(3))
        )

    short, long = log(3200), log(4700)
    assert [causes(record["request"] for record in one) for one in (short, long)] == [[], []]
    assert causes(short) == ["below_minimum"]
    assert (causes(long), checked(long).notes) == ([], [])


def test_a_log_shows_that_a_gateway_adds_the_markers():
    log = exchanges(Sent(START + 9 * n, one_off(n)) for n in range(3))
    assert causes(record | {"request": unmarked(n)} for n, record in enumerate(log)) == []


def test_a_folder_of_logs_is_checked_as_its_files_are(tmp_path):
    (tmp_path / "notes.txt").write_text("Not a request.")
    with pytest.raises(InputError, match=r"holds no \.json"):
        cachewhy.check(tmp_path)
    for day in range(2):
        write_log(tmp_path / f"{day}.jsonl", [unmarked(2 * day), unmarked(2 * day + 1)])
    assert cachewhy.check(tmp_path)["cause"].to_list() == ["no_breakpoint"]


def test_a_logs_url_names_the_model():
    point = {"cachePoint": {"type": "default"}}
    body = {"system": [{"text": RULES}, point], "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
    url = f"https://bedrock-runtime.us-east-1.amazonaws.com/model/us.anthropic.{HAIKU}-20251001-v1%3A0/converse"
    assert causes([{"url": url, "request": body, "response": "cut off {"}]) == ["below_minimum"]


def has_a_fault(application):
    """By its traits alone. None where the loss may be too small to fail a build."""
    is_claude, is_chat = application.model == CLAUDE, application.turns > 1
    last_fixed = max(place for place, part in enumerate(application.order) if part == "fixed")
    has_early_slot = any(part in ("session", "clock") for part in application.order[:last_fixed])
    if has_early_slot or (is_claude and (application.shuffles_tools or not application.marks)):
        return True
    if is_claude and not is_chat and application.marks == "last":
        return True
    is_marked = application.model == "gpt-4.1" or (is_claude and application.marks == "system last")
    return False if is_marked and not application.slots and not application.has_reminder else None


def test_random_applications_fail_where_they_have_a_fault_and_pass_after_apply(tool):
    applications = [RandomApplication(seed, pause=(40, 200)) for seed in range(100, 124)]
    tool.feed(logged(applications, hours=1))
    cachewhy.plan(db=tool.db, save="plan.json")
    for application in applications:
        bodies = [sent.body for sent in application.traffic(hours=1, day=1)[:12]]
        assert has_a_fault(application) in (None, bool(causes(bodies))), application
        assert causes(cachewhy.apply("plan.json", bodies)) == [], application
    assert {True, False} <= set(map(has_a_fault, applications))


@pytest.mark.parametrize("api", APIS)
def test_the_fix_passes_the_check_in_each_api(api):
    failed = 0
    for seed in range(8):
        application = Shaped(api, seed)
        application.has -= {"over_http", "worked_example"}  # no plan can move a tool's result
        bodies = application.requests(conversations=6)
        _, saved = next(plans_for(bodies, drawn=[]))
        failed += bool(causes(bodies))
        assert causes(map(saved.apply, bodies)) == [], application
    assert failed >= 3


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Two days with a call every four minutes, which reads the rules. The result is the database and those tokens."""
    tool = Tool(tmp_path_factory.mktemp("stored"))
    tool.feed(exchanges(Sent(START + 240 * n, one_off(n)) for n in range(721)))
    return tool.db, tool.value("select max(read_tokens) from requests")


@pytest.mark.parametrize(
    ("build", "usd_per_million"),
    [(unmarked, 3 - 0.3), (clocked, 3.75 - 0.3), (lambda n: one_off(n, model=HAIKU), 1 - 0.1)],
)
def test_a_fault_is_priced_at_the_stored_traffic(stored, build, usd_per_million):
    db, tokens = stored
    done = command(map(build, range(3)), "--db", db, "--format", "json")
    (row,) = json.loads(done.stdout)
    assert done.exit_code == 3
    assert row["usd_per_day"] == pytest.approx(360 * tokens * usd_per_million / 1e6, rel=0.03)


def test_a_lasting_edit_costs_one_write_and_passes(stored):
    edited = command((one_off(n, [cached(f"{RULES}\nName the order.")]) for n in range(3)), "--db", stored[0])
    same = command((one_off(n, [cached(RULES), text(clock(n))]) for n in range(3)), "--db", stored[0])
    assert (edited.exit_code, same.exit_code) == (0, 0)
    assert "costs one write" in " ".join(edited.stdout.split())
    assert "Notes" not in same.stdout


def test_a_new_template_fails_without_a_price(stored):
    other = [text(Writer("other").korean(3000))]
    done = command((one_off(n, other) for n in range(3)), "--db", stored[0], "--format", "json")
    assert [(row["cause"], row["usd_per_day"]) for row in json.loads(done.stdout)] == [("no_breakpoint", None)]
    assert "not priced" in done.stderr


def test_an_edit_to_a_labelled_template_is_priced(tool):
    tool.feed(exchanges(Sent(START + 240 * n, one_off(n), {"template": "support"}) for n in range(361)))
    (row,) = json.loads(command(map(clocked, range(3)), "--db", tool.db, "--format", "json").stdout)
    assert row["template_id"] == tool.value("select template_id from templates")
    assert row["usd_per_day"] > 2


def test_calls_too_rare_to_repay_a_write_need_no_marker(tool):
    tool.feed(exchanges(Sent(START + 7200 * n, unmarked(n)) for n in range(30)))
    done = command(map(unmarked, range(3)), "--db", tool.db)
    assert done.exit_code == 0
    assert "too rarely" in " ".join(done.stdout.split())


def test_the_assertion_shows_the_change_and_the_fix():
    cachewhy.assert_cacheable(map(one_off, range(3)))
    with pytest.raises(AssertionError) as failure:
        cachewhy.assert_cacheable(map(clocked, range(3)))
    lines = str(failure.value).splitlines()
    assert lines[1].startswith("prefix_changed in request 3, at system[0].text")
    assert lines[3][lines[4].index("^") :] == "2Z"
    assert lines[-1].strip() == f'system[1].text: "Time: {clock(START + 2)}"'
    with pytest.warns(UserWarning, match="Too few requests"):
        cachewhy.assert_cacheable([clocked(0)])
    with pytest.raises(InputError, match="takes a list"):
        cachewhy.assert_cacheable(clocked(0))


def test_the_assertion_and_apply_load_no_heavy_library():
    program = """
import json, sys, cachewhy
cachewhy.load_plan
try:
    cachewhy.assert_cacheable(json.load(sys.stdin))
except AssertionError:
    print(sorted({"polars", "duckdb", "genai_prices", "rich", "tiktoken"} & sys.modules.keys()))
"""
    bodies = json.dumps([clocked(n) for n in range(3)])
    assert subprocess.check_output([sys.executable, "-c", program], input=bodies, text=True) == "[]\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read"),
        (b"", "no request to check"),
        (b'[1, null, {"messages": 3}, {"messages": []}]', "no request to check"),
        (b'{"a": 1}\n\n{"model": ', "line 3: not JSON"),
        (b"[" * 100_000, "line 1: not JSON"),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
    ids=range(6),
)
def test_bad_input_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "requests.json").write_bytes(content)
    with pytest.raises(InputError, match=message):
        cachewhy.check("requests.json")


def test_an_indented_array_with_a_byte_order_mark_reads_like_lines(tmp_path):
    (tmp_path / "requests.json").write_text(
        json.dumps([clocked(n) for n in range(3)], indent=2), "utf-8-sig", newline="\r\n"
    )
    assert cachewhy.check("requests.json").select("cause", "origin").rows() == [
        ("prefix_changed", "requests.json, item 3")
    ]


def test_prompt_text_stays_text_in_markdown():
    active = "<img src=x> [a](http://b.example) @team"
    done = command(
        (one_off(n, [cached(f"You are {active}\n{RULES}\n```\r# {n} {active}\x1b[2J")]) for n in range(3)),
        "--format",
        "markdown",
    )
    blocks = done.stdout.split("\n\n")
    prose = "".join(block for block in blocks if not all(line.startswith("    ") for line in block.splitlines()))
    assert "<img" in done.stdout
    assert [part for part in (" <img", "](http", "@team", "```") if part in prose.replace("\\]", "")] == []
    assert "\x1b" not in done.stdout and "\r" not in done.stdout


@pytest.mark.parametrize(("build", "status"), [(one_off, 0), (clocked, 3), (lambda n: "no request", 1)])
def test_the_manuals_workflow_comments_on_a_fault(tmp_path, build, status):
    (workflow,) = [block for block in blocks("yaml") if "cachewhy check" in block]
    write_log(tmp_path / "requests.jsonl", map(build, range(3)))
    (tmp_path / "gh").write_text(
        '#!/bin/sh\n[ "$*" = "pr comment 7 --body-file comment.md" ] && cp comment.md posted.md\n'
    )
    (tmp_path / "gh").chmod(0o700)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    variables = os.environ | {"PATH": path, "PULL_REQUEST": "7", "GITHUB_STEP_SUMMARY": "summary.md"}
    done = subprocess.run(["bash", "-e", "-c", workflow.partition("run: |\n")[2]], env=variables, capture_output=True)
    posted = [file.read_text() for file in tmp_path.glob("posted.md")]
    assert done.returncode == status
    assert ["1 cache fault in 3 requests" in comment for comment in posted] == [True] * (status == 3)


def test_the_manuals_unit_test_fails_on_a_clock():
    (example,) = [block for block in blocks("python") if "def test_the_prompt_can_be_cached" in block]
    names = {"build_request": lambda words: clocked(len(words))}
    exec(example, names)
    with pytest.raises(AssertionError, match="a timestamp"):
        names["test_the_prompt_can_be_cached"]()
