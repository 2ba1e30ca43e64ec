"""Kinds of cache break that are easily taken for another, or for health, on small synthetic logs."""

import random

import pytest
from running import Tool
from small_logs import DAY, SmallLog, feed_logs, own_findings

import cachewhy
from cachewhy import piles
from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import START, cached, chat, claude, clock, said, text

CASES = {}


def finds(causes, words=""):
    """The causes of the log's findings, and words that the first one holds."""

    def register(write):
        CASES[write.__name__] = (write, causes, words)

    return register


def on_gpt(rules, history):
    return {"model": "gpt-4.1", "messages": [{"role": "system", "content": rules}, *history]}


@finds(["prefix_changed"], "began under other tools or instructions")
def summariser_with_instructions_of_its_own(log):
    own_rules = log.prose(50)
    for start in range(0, 800, 200):
        for turn, history in enumerate(log.conversation(3)):
            log.send(start + 20 * turn, on_gpt(log.rules, history))
        log.send(start + 60, on_gpt(own_rules, [*history, said("user", "Summarise.")]), template=" summariser")


@finds(["prefix_changed"], "Build this text once")
def mode_that_adds_instructions(log):
    in_mode = f"{log.rules}\n{log.prose(500)}"
    for start in range(0, 800, 200):
        for turn, history in enumerate(log.conversation(5, 2000)):
            log.send(start + 20 * turn, log.turn(history, in_mode if turn > 2 else log.rules))


@finds(["prefix_changed"], "exactly as they were first sent")
def wrapper_on_the_newest_message(log):
    for turn, (*earlier, newest) in enumerate(log.conversation(8, 1500)):
        wrapped = said("user", "Keep to the plan.\n" + newest["content"][0]["text"])
        log.send(20 * turn, on_gpt(log.rules, [*earlier, wrapped]))


@finds(["prefix_changed"], "tool_choice")
def setting_hidden_behind_a_clock(log):
    for turn, history in enumerate(log.conversation(9)):
        choice = {"type": "any" if turn % 3 == 2 else "auto"}
        log.send(20 * turn, log.turn(history, log.rules + clock(START + turn), tool_choice=choice))


@finds(["scope_changed"], "deployment")
def short_questions_on_three_routes(log):
    """A route's own copy of the instructions is nearly as long as another's entry, which must not clear the route."""
    luck, by_route = random.Random(1), {route: [] for route in "xyz"}
    for start in range(0, 600, 200):
        for turn, history in enumerate(log.conversation(8, 70)):
            by_route[luck.choice("xyz")].append(Sent(START + start + 20 * turn, log.turn(history)))
    for route, traffic in by_route.items():
        for record in exchanges(traffic):
            usage = record["response"]["usage"]
            counts = (usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"])
            at = next(sent.at for sent in traffic if sent.body is record["request"]) - START
            log.state(at, record["request"], *counts, route=route)


@finds([])
def route_and_setting_that_do_not_matter(log):
    for turn, history in enumerate(log.conversation(9)):
        log.send(20 * turn, log.turn(history, mode="ab"[turn % 2]), route="xyz"[turn % 3])


@finds(["provider_miss"], "prompt_cache_key")
def costly_misses_in_one_call_of_six(log):
    for number in range(72):
        read = 1920 * bool(number % 6)
        log.state(20 * number, chat("gpt-5", log.rules, f"Question {number}"), read, plain=2000 - read)


@finds(["unknown"], "the turn before sent")
def costly_misses_without_bodies(log):
    for turn in range(12):
        prompt = 9000 + 500 * turn
        read = (prompt - 500) * bool(turn % 3)
        log.state(20 * turn, read=read, plain=prompt - read, model="gpt-5", conversation=log.name)


@finds(["unknown"], "no marker arrives")
def markers_lost_late_in_a_log_without_bodies(log):
    for number in range(100):
        counts = (0, 0, 2020) if number >= 70 else (2000, 0, 20) if number else (0, 2000, 20)
        log.state(20 * number, None, *counts)


@finds(["write_not_reused"], "a changing value")
def identifier_whose_sizes_repeat_by_chance(log):
    for number in range(40):
        log.state(200 * number, write=2000 + number % 5)


@finds(["prefix_changed"])
def writes_that_only_the_fault_leaves_unread(log):
    for start in range(0, 800, 200):
        for turn in range(4):
            log.state(
                start + 20 * turn,
                read=2000 * bool(start + turn),
                write=2000 + 900 * turn + start,
                conversation=f"{log.name} {start}",
            )


@finds(["prefix_changed"])
def strays_on_each_day_and_then_a_fault(log):
    for number in range(360):
        log.ask(number // 60 * DAY + number % 60 * 280, has_clock=number % 30 == 5 or number >= 300)


@finds([])
def read_beyond_the_estimated_place_of_a_difference(log):
    rest = log.prose(2000)
    for number, read in enumerate((0, 2304)):
        log.state(20 * number, chat("gpt-5", f"{log.rules} Session {number} {rest}", "Why?"), read, plain=4000 - read)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return feed_logs(Tool(tmp_path_factory.mktemp("breaks")), {name: case[0] for name, case in CASES.items()})


@pytest.mark.parametrize("name", CASES)
def test_a_break_gets_its_own_finding(logs, name):
    (_, causes, words), findings = CASES[name], own_findings(logs, name)
    assert [finding["cause"] for finding in findings] == causes
    assert words in "".join(f"{finding['summary']} {finding['fix']}" for finding in findings[:1])


def test_strays_do_not_date_the_fault_that_follows_them(logs):
    latest = own_findings(logs, "strays_on_each_day_and_then_a_fault")[-1]
    assert latest["first_seen_at"].timestamp() == START + 5 * DAY


def test_a_side_call_saves_the_reads_of_its_history(logs):
    (finding,) = own_findings(logs, "summariser_with_instructions_of_its_own")
    history_tokens = logs.value("select sum(prompt_tokens) from templates where name like '% summariser'")
    assert finding["saving_usd"] == pytest.approx(history_tokens * (2 - 0.5) / 1e6, rel=0.06)


def test_a_difference_is_never_placed_within_what_was_read(logs):
    assert logs.value("select min(token_index - read_tokens) from divergences join requests using (request_id)") == 0


def test_a_saving_shrinks_with_a_billed_cost_below_list(tool):
    def records(name, share):
        log = SmallLog(name)
        for number in range(8):
            log.state(20 * number, chat("gpt-4.1", clock(START + number) + log.rules, "Why?"), plain=2000)
        for record in (found := log.records()):
            record["response"]["usage"]["cost"] = share * 2000 * 2 / 1e6
        return found

    tool.feed([*records("list", 1.0), *records("tenth", 0.1)])
    listed, billed = cachewhy.whatif("stable-prefix", db=tool.db).sort("template").to_dicts()
    assert billed["saving_usd"] == pytest.approx(listed["saving_usd"] / 10, rel=0.02)
    assert 0 < billed["cost_after_usd"] < billed["cost_usd"]


def test_the_report_says_that_a_log_lacks_its_markers(tool):
    log = SmallLog("export")
    log.state(0, claude([text(log.rules)], [log.question()]), write=2000)
    log.state(20, claude([text(log.rules)], [log.question()]), read=2000)
    log.state(40, claude([cached(log.rules)], [log.question()]), read=2000)
    tool.feed(log.records())
    assert "logged body has no cache marker: 2." in " ".join(tool.cli("report").stdout.split())


def test_a_side_call_is_followed_in_a_run_that_is_cut_into_windows(tool, monkeypatch):
    monkeypatch.setattr(piles, "WINDOW_LOAD", 30)
    feed_logs(tool, {"cut": CASES["summariser_with_instructions_of_its_own"][0]})
    assert tool.value("select count(*) from requests where cause = 'prefix_changed'") == 4
