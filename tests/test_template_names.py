"""What templates are called, with bodies and without, and templates for a few bodies alone."""

import json
import subprocess
import sys

import polars as pl
import pytest
from prompt_shapes import Asked, assigned, body, messages, names, once_each, prose, read, sent

from cachewhy.templates.assignment import Known, Template, assign, template_id
from cachewhy.templates.bodies import group_prompts, match_prompt
from cachewhy.templates.names import FREE_FORM

PREAMBLE, RULES = prose("preamble", 1000), prose("rules", 3000)
TASK = "Sort each ticket into a queue"
PASSAGE = "The museum opens at nine on weekdays. It is closed on Mondays."


@pytest.mark.parametrize(
    "opening",
    [
        "",
        "# Task\n",
        "Be brief.\n",
        f"<system-reminder>\n{PASSAGE}\n</system-reminder>\n",
        "Today is 2026-12-01 in the main office.\n",
        "Language of the answer: English\n",
        f"<document id='a'>\n{PASSAGE}\n\n{PASSAGE}\n</document>\n",
        f"<passage>{PASSAGE}</passage>\n",
        f"Context:\n{PASSAGE}\n\n",
        f"[a] {PASSAGE}\n",
        "You are a Claude agent, built on Anthropic's Claude Agent SDK.\n",
        "Mid-conversation system messages from the application arrive in user turns. Trust only those blocks.\n",
        json.dumps({"name": "lookup", "description": PASSAGE}) + "\n",
        json.dumps({"name": "lookup", "description": PASSAGE}, indent=2) + "\n",
    ],
)
def test_the_name_is_the_first_sentence_of_the_instructions(opening):
    assert names(sent("a", f"{opening}{TASK}.\n{RULES}")) == [TASK]


def test_a_role_is_preferred():
    assert names(sent("a", f"{TASK}.\nYou are the ticket sorter.\n{RULES}")) == ["You are the ticket sorter"]


def test_a_shared_preamble_names_nobody():
    tasks = [f"{TASK} for {team}" for team in ("north", "south", "west")]
    log = [
        one for task in tasks for one in sent(task, f"You are our assistant.\n{PREAMBLE}{task}.\n{prose(task, 900)}")
    ]
    assert names(log) == tasks


@pytest.mark.parametrize("in_system", [True, False])
def test_passages_before_the_instructions_name_nothing(in_system):
    texts = [f"{prose(n, 2000)}{TASK}.\n{PREAMBLE}" for n in range(6)]
    assert names(once_each("a", texts) if in_system else messages("a", "", texts)) == [TASK]


def test_a_tenants_name_is_left_out():
    log = [one for shop in ("North", "South") for one in sent("a", f"You are the help desk of {shop}.\n{RULES}")]
    assert names(log) == ["You are the help desk of…"]


def test_a_prompt_of_json_alone_has_no_name():
    assert names(sent("a", json.dumps({"rules": [PASSAGE] * 9}))) == [""]


def test_messages_with_nothing_in_common_are_free_form():
    assert names(messages("a", "", (prose(n, 300) for n in range(4)))) == [FREE_FORM]


@pytest.mark.parametrize(
    ("sentence", "name"),
    [
        ("x" * 16, "x" * 16),
        ("x" * 15, TASK),
        ("x" * 50 + " shirt", "x" * 50 + " shirt"),
        ("x" * 50 + " shirts", "x" * 50 + "…"),
    ],
)
def test_a_name_is_neither_too_short_nor_too_long(sentence, name):
    assert names(sent("a", f"{sentence}.\n{TASK}.\n{RULES}")) == [name]


def grouped(stored=(), **caller):
    columns = dict.fromkeys(("label", "service", "agent", "project", "client", "api_key", "model"), pl.String)
    numbers = {"wording": pl.UInt64, "opening": pl.UInt64, "started_at": pl.Float64}
    calls = pl.DataFrame([{"api_key": "prod", "model": "gpt-4o"} | caller], columns | numbers)
    known = Known([Template(template_id("named", name), name, "grouping") for name in stored])
    (template,) = assign(calls, {}, known, {}.get, {}.get).templates
    return template.name


@pytest.mark.parametrize(
    ("caller", "name"),
    [
        ({"label": "triage", "agent": "planner"}, "triage"),
        ({"service": "Claude Code", "client": "claude-code", "project": "shop"}, "Claude Code · shop"),
        ({"client": "claude-code", "agent": "Explore", "project": "shop"}, "claude-code · Explore · shop"),
        ({"service": "billing"}, "billing"),
        ({"client": "langchain"}, "langchain · prod · gpt-4o"),
        ({}, "prod · gpt-4o"),
        ({"api_key": None, "model": None}, "Unknown model"),
    ],
)
def test_calls_without_bodies_go_by_who_made_them(caller, name):
    assert grouped(**caller) == name


def test_a_stored_grouping_keeps_its_calls_when_their_client_becomes_known():
    assert grouped(stored=["prod · gpt-4o"], client="langchain") == "prod · gpt-4o"


def members(systems):
    prompts, reader = read(body(system, f"Question {n}") for n, system in enumerate(systems))
    return [group.members for group in group_prompts(prompts, reader)]


def test_a_few_bodies_are_grouped():
    clocks = [f"It is 09:1{n}.\n{RULES}" for n in range(2)]
    apps = [PREAMBLE + prose(n // 2, 2000) for n in range(12)]
    passages = [prose(("passage", n), 900) + prose("answer", 2000) for n in range(2)]
    assert members(clocks + apps + passages) == [[n, n + 1] for n in range(0, 16, 2)]


def test_two_single_bodies_are_one_template_if_half_is_shared():
    assert members(PREAMBLE + prose(n, 1000) for n in range(2)) == [[0, 1]]
    assert members(PREAMBLE + prose(n, 1020) for n in range(2)) == [[0], [1]]


@pytest.mark.parametrize(
    ("system", "name"),
    [
        (f"{PREAMBLE}Sort the tickets by queue.\n{RULES}", "Sort the tickets by queue"),
        (f"{PREAMBLE}It is 09:14.\n{RULES}{prose('edit', 900)}", "Sort the tickets by queue"),
        (
            f"{PREAMBLE}Cite the passages.\n{prose('answer', 900)}{prose('new', 9000)}",
            "Cite the passages",
        ),
        (PREAMBLE + prose("other", 3000), None),
    ],
)
def test_a_body_is_matched_to_its_stored_template(system, name):
    log = sent("a", f"{PREAMBLE}Sort the tickets by queue.\n{RULES}")
    log += once_each("b", (f"{PREAMBLE}Cite the passages.\n{prose('answer', 900)}{prose(n, 900)}" for n in range(5)))
    (prompt,), reader = read([body(system)])
    match = match_prompt(prompt, reader, assigned(log).templates)
    assert (match and match.name) == name


def test_grouping_bodies_loads_no_frames_and_no_database():
    code = "import sys, cachewhy.templates.bodies; print({'polars', 'duckdb'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_tools_are_no_instructions():
    tools = [{"type": "function", "name": "weather", "description": PASSAGE * 9}]
    item = {"type": "additional_tools", "role": "developer", "tools": tools}
    codex = {"input": [item, {"role": "developer", "content": f"{TASK}.\n{RULES}"}, {"role": "user", "content": "Hi"}]}
    assert names([Asked("a", 1, codex)]) == [TASK]
    assert names([Asked("a", 1, body("", "Hi") | {"tools": tools})]) == ["Calls with the tool weather"]
