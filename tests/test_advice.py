"""A step of a plan is worded so that its reader can take it, and shown as a short diff of their own request."""

import pytest
from plans_by_hand import plans_for

import cachewhy
from cachewhy.causes.cause import Evidence
from cachewhy.causes.verdict import Verdict
from cachewhy.config import Config
from cachewhy.plans.advice import counted_actions, worded
from cachewhy.plans.diff import diff_of
from cachewhy.plans.frameworks import find_framework
from cachewhy.providers.rules import Rulebook
from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import CLAUDE, START, Writer, cached, chat, claude, clock, said, text

RULES = Writer("rules").prose(2000)


def diff_for(build):
    _, saved = next(plans_for([build(n) for n in range(6)], drawn=[]))
    return diff_of(build(9), saved.apply(build(9)))


def test_a_clock_in_its_own_block_goes_behind_a_top_level_marker(tool):
    w, sent = Writer("agent"), []
    for start in w.times(1, 200, 300):
        history = [said("user", w.prose(300))]
        for at in range(int(start), int(start) + 100, 20):
            system = [cached(RULES), text(f"Current time: {clock(at)}")]
            sent.append(Sent(at, claude(system, history, cache_control={"type": "ephemeral"})))
            history = [*history, said("assistant", w.prose(300)), said("user", w.prose(300))]
    tool.feed(exchanges(sent))
    (row,) = cachewhy.plan(db=tool.db, framework="langchain").to_dicts()
    (step,) = row["steps"]
    assert "so mark the newest message instead" in step["fix"]
    assert "In LangChain: " in step["fix"]
    assert "of its own" not in step["fix"]
    paths = [
        [line.partition(":")[0].rpartition(".")[2] for line in row[side].split("\n")] for side in ("before", "after")
    ]
    assert paths == [["text", "cache_control"], ["cache_control", "role", "text"]]


def test_instructions_become_a_developer_message_to_hold_a_breakpoint():
    diff = diff_for(lambda n: {"model": "gpt-5.6-terra", "instructions": RULES, "input": f"Question {n}"})
    assert diff.before.startswith("instructions: ")
    assert diff.after.startswith('input[0].role: "developer"')
    assert 'input[0].content[0].prompt_cache_breakpoint: {"mode": "explicit"}' in diff.after


def test_a_diff_shows_the_slot_inside_a_long_string():
    diff = diff_for(lambda n: chat("gpt-4.1", f"{RULES[:900]}\nTime: {clock(START + n)}\n{RULES}", f"Question {n}"))
    assert f"…Time: {clock(START + 9)}…" in diff.before
    assert diff.after.endswith(f'…Time: {clock(START + 9)}\\n"')
    assert max(map(len, diff)) < 160


def test_a_diff_shows_the_order_of_keys():
    one, other = ({"tools": [{"name": "find", "input_schema": dict.fromkeys(keys)}]} for keys in ("ba", "ab"))
    assert diff_of(one, other) == (
        'keys of tools[0].input_schema: ["b", "a"]',
        'keys of tools[0].input_schema: ["a", "b"]',
    )


def test_one_slot_is_one_place(tool):
    w = Writer("examples")

    def system():
        examples = "".join(f"Ticket: {w.korean(60)}\nLabel: {w.choice(['billing', 'delivery'])}\n" for _ in range(5))
        return [cached(f"{RULES}\nExamples:\n{examples}{RULES[:2000]}")]

    tool.feed(exchanges(Sent(at, claude(system(), [said("user", w.prose(30))])) for at in w.times(0.5, 40, 80)))
    assert tool.value("select summary from findings").count("system[0].text") == 1


@pytest.mark.parametrize(("reported", "advice"), [("tools_changed", "MCP servers"), (None, "/compact")])
def test_a_coding_agents_user_gets_the_habit_for_what_the_provider_reports(reported, advice):
    evidence = Evidence(Verdict("prefix_changed", detail=reported), Rulebook(Config())["anthropic", CLAUDE], CLAUDE)
    assert advice in worded(counted_actions("stable-prefix", evidence), find_framework("claude-code"), "anthropic")
