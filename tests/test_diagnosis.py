"""Unlabelled, interleaved traffic of many applications: each gets its own template, and only its own fault."""

import random
from collections import Counter

import pytest
from applications import APPLICATIONS, all_traffic
from nights import day
from running import Tool

from cachewhy_samples.provider import exchanges

SEED, HOURS = "diagnosis", 3
HEALTHY = [name for name, application in APPLICATIONS.items() if not application.fault]
FAULTY = [name for name in APPLICATIONS if name not in HEALTHY]


@pytest.fixture(scope="module")
def records():
    return list(exchanges(all_traffic(SEED, HOURS)))


@pytest.fixture(scope="module")
def logged(records, tmp_path_factory):
    tool = Tool(tmp_path_factory.mktemp("logged"))
    tool.feed(records)
    return tool


@pytest.fixture(scope="module")
def fixed_costs(tmp_path_factory):
    tool = Tool(tmp_path_factory.mktemp("fixed"))
    tool.feed(exchanges(all_traffic(SEED, HOURS, fixed=True)))
    return input_costs(tool)


def input_costs(tool):
    return dict(tool.rows("select tags[1], sum(input_cost_usd) from requests group by all"))


def findings(tool, name):
    own = f"select template_id from requests where tags[1] = '{name}'"
    return tool.records(f"select * from findings where template_id in ({own}) order by saving_usd desc")


def test_each_application_is_one_template_of_its_own(logged):
    pairs = logged.rows("select distinct tags[1], template_id from requests")
    assert [name for name, count in Counter(name for name, _ in pairs).items() if count > 1] == []
    owners = Counter(template for _, template in pairs)
    assert [name for name, template in pairs if owners[template] > 1] == []


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_application_has_no_finding(logged, name):
    assert [finding["summary"] for finding in findings(logged, name)] == []


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_found_named_and_priced(logged, fixed_costs, name):
    application, found = APPLICATIONS[name], findings(logged, name)
    assert [finding["cause"] for finding in found] == [application.fault]
    if application.change:
        changes = logged.rows(
            f"select change from divergences join requests using (request_id) where tags[1] = '{name}'"
        )
        assert changes.count((application.change,)) >= 0.98 * len(changes) > 0
    if application.is_priced:
        assert found[0]["saving_usd"] == pytest.approx(input_costs(logged)[name] - fixed_costs[name], rel=0.1)


def test_a_second_changing_value_is_named_too(logged):
    summary = findings(logged, "request_id_and_clock")[0]["summary"]
    assert "an identifier in system[0].text" in summary
    assert "Also a timestamp in system[0].text" in summary


def test_deploys_are_versions(logged):
    own = "select template_id from requests where tags[1] = 'chat_deployed_three_times'"
    versions = logged.rows(f"select version, path from versions where template_id in ({own}) order by version")
    assert versions == [(1, None), (2, "system[0].text"), (3, "system[0].text"), (4, "system[0].text")]


@pytest.mark.parametrize(("share", "has_bodies"), [(0.1, True), (0.5, True), (1, False), (0.3, False)])
def test_sampled_and_bodiless_logs_raise_no_false_alarm(records, tool, share, has_bodies):
    luck = random.Random(1)
    kept = [record for record in records if record["tags"][0] in HEALTHY and luck.random() < share]
    tool.feed(kept if has_bodies else [record | {"request": None, "template": record["tags"][0]} for record in kept])
    assert tool.rows("select template, cause from findings") == []
    assert tool.value("select bool_or(is_partial) from templates") == (share < 1)


def test_a_dear_fault_of_a_few_hours_ranks_above_a_cheap_one_with_a_daily_pace(tool):
    cheap = [record for number in (1, 2, 3) for record in day(number, is_broken=True, calls=5)]
    tool.feed([*cheap, *day(3, is_broken=True, calls=100, opening="You answer questions about refunds")])
    ranked = tool.rows("select requests > 50, saving_usd_per_day is null from findings order by rank")
    assert ranked == [(True, True), (False, False)]
