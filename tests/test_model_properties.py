"""What must hold for any application, checked on random ones against the independent model of the provider."""

import copy
from collections import Counter

import pytest
from random_applications import RandomApplication, input_usd, logged
from running import Tool

import cachewhy
from cachewhy.plans import trials
from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import CLAUDE, Writer, cached, claude, clock, said

APPLICATIONS = [RandomApplication(seed) for seed in range(16)]
EACH = pytest.mark.parametrize("application", APPLICATIONS, ids=lambda one: one.name)
VERDICTS = "select request_id, cause, lost_tokens, unread_write_tokens, thread_id from requests order by request_id"
FINDINGS = "select template, cause, requests, saving_usd, first_seen_at from findings order by all"


@pytest.fixture(scope="module")
def records():
    return logged(APPLICATIONS)


@pytest.fixture(scope="module")
def whole(records, tmp_path_factory):
    tool = Tool(tmp_path_factory.mktemp("whole"))
    tool.feed(records)
    return tool


@pytest.fixture(scope="module")
def what_ifs(whole):
    changes = ("short-ttl", "long-ttl", "sort-tools", "remove-last-breakpoint", "no-caching", "sort-tools+long-ttl")
    rows = cachewhy.whatif(*changes, "one-model", "one-scope", "fixed-settings", "reach-minimum", db=whole.db)
    return {(row["template"], row["change"]): row["saving_usd"] for row in rows.to_dicts()}


@pytest.fixture(scope="module", params=[True, False], ids=["markers only", "full"])
def planned(request, whole):
    path = whole.folder / f"plan-{request.param}.json"
    rows = cachewhy.plan(markers_only=request.param, save=path, db=whole.db)
    return {row["template"]: row for row in rows.to_dicts()}, cachewhy.load_plan(path)


def marked_blocks(body):
    blocks = [*body["system"], *(block for message in body["messages"] for block in message["content"])]
    return [block for block in blocks if "cache_control" in block]


def edited(sent, change):
    """The request with a change made by hand."""
    body = copy.deepcopy(sent.body)
    marked = marked_blocks(body)
    if "sort-tools" in change:
        body["tools"].sort(key=lambda tool: tool["name"])
    for block in marked if "ttl" in change else ():
        block["cache_control"] = {"type": "ephemeral"} | ({"ttl": "1h"} if "long" in change else {})
    for block in {"remove-last-breakpoint": marked[-1:], "no-caching": marked}.get(change, ()):
        del block["cache_control"]
    return sent._replace(body=body)


@EACH
def test_a_change_that_changes_nothing_saves_exactly_nothing(what_ifs, application):
    idle = ["one-model", "one-scope", "fixed-settings", "reach-minimum"]
    idle += ["short-ttl"] * (not application.lifetime or application.model != CLAUDE)
    idle += ["sort-tools"] * (not application.shuffles_tools)
    assert {change: what_ifs[application.name, change] for change in idle} == dict.fromkeys(idle, 0)


@pytest.mark.parametrize("application", [one for one in APPLICATIONS if one.model == CLAUDE], ids=lambda one: one.name)
def test_a_what_if_equals_the_cost_of_the_edited_traffic(what_ifs, application):
    traffic = application.traffic()
    today = input_usd(traffic)
    for change in (
        "short-ttl",
        "long-ttl",
        "sort-tools",
        "remove-last-breakpoint",
        "no-caching",
        "sort-tools+long-ttl",
    ):
        true = today - input_usd([edited(sent, change) for sent in traffic])
        assert what_ifs[application.name, change] == pytest.approx(true, rel=0.03, abs=0.02 * today), change


def test_split_runs_equal_one_run(records, whole, tool):
    for number, start in enumerate(range(0, len(records), step := len(records) // 5 + 1)):
        tool.feed(records[start : start + step], f"part-{number}.jsonl")
    assert tool.rows(VERDICTS) == whole.rows(VERDICTS)
    assert tool.figures(FINDINGS) == whole.figures(FINDINGS)


def test_without_bodies_a_miss_has_the_same_cause_or_none(records, whole, tool):
    threads = dict(whole.rows("select request_id, thread_id::varchar from requests"))
    tool.feed(record | {"request": None, "conversation": threads[record["response"]["id"]]} for record in records)
    with_bodies = dict(whole.rows("select request_id, cause from requests"))
    counted = tool.rows("select request_id, cause from requests where cause != 'unknown'")
    # A call whose text changed can be late, or unmarked, as well. Counts then show only that second fault.
    differing = Counter((cause, with_bodies[one]) for one, cause in counted if cause != with_bodies[one])
    assert differing.keys() <= {("ttl_expired", "prefix_changed"), ("no_breakpoint", "prefix_changed")}
    assert differing.total() < len(counted) / 10
    assert len(counted) > len(records) / 3


@EACH
def test_a_plan_saves_what_it_says(planned, application):
    rows, plan = planned
    traffic = application.traffic()
    today = input_usd(traffic)
    true = today - input_usd([sent._replace(body=plan.apply(sent.body)) for sent in traffic])
    assert rows[application.name]["saving_usd"] == pytest.approx(true, abs=0.03 * today)


@EACH
def test_a_plan_holds_on_another_day(planned, application):
    rows, plan = planned
    share = rows[application.name]["saving_usd"] / input_usd(application.traffic())
    traffic = application.traffic(day=1)
    assert (
        1 - input_usd([sent._replace(body=plan.apply(sent.body)) for sent in traffic]) / input_usd(traffic)
        > share - 0.15
    )


def test_the_avoidable_dollars_are_the_plans_saving_and_its_steps_are_the_findings(whole):
    plans = {row["template_id"]: row for row in cachewhy.plan(db=whole.db).to_dicts()}
    found = dict(whole.rows("select template_id, sum(saving_usd) from findings group by all"))
    by_call = dict(whole.rows("select template_id, sum(avoidable_usd) from requests group by all"))
    assert len(found) > len(APPLICATIONS) / 2
    for template_id, avoidable in whole.rows("select template_id, avoidable_usd from templates"):
        plan = plans[template_id]
        assert [plan["saving_usd"], found.get(template_id, 0), by_call[template_id]] == pytest.approx([avoidable] * 3)
        assert plan["floor_usd"] <= plan["plan_cost_usd"] <= plan["cost_usd"]


def test_a_fixed_application_has_nothing_left_to_fix(whole, tool):
    cachewhy.plan(save=whole.folder / "plan.json", db=whole.db)
    plan = cachewhy.load_plan(whole.folder / "plan.json")
    tool.feed(exchanges(sent._replace(body=plan.apply(sent.body)) for one in APPLICATIONS for sent in one.traffic()))
    assert tool.rows("select template, cause, saving_usd from findings") == []


def test_a_search_on_a_sample_sees_how_soon_each_tenant_comes_back(tool, monkeypatch):
    monkeypatch.setattr(trials, "LARGE_SAMPLE", 200)
    writer = Writer("tenants")
    rules, tenants = writer.prose(1500), [f"Client: {writer.identifier()}\n{writer.prose(300)}" for _ in range(10)]
    traffic = []
    for at in writer.times(3, 4, 8):
        system = f"{writer.choice(tenants)}\nCurrent time: {clock(at)}\n{rules}"
        traffic.append(Sent(at, claude([cached(system)], [said("user", writer.sentence())]), {"template": "desk"}))
    tool.feed(exchanges(traffic))
    steps = tool.value("select steps from findings")
    assert "long-lifetime" not in steps
    assert tool.value("select (cost_usd - avoidable_usd) / floor_usd from templates") < 1.03
