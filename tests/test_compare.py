"""`compare`, `--by`, the filters and the Prometheus file, on logs."""

import json
import re
import warnings

import pytest
from nights import DAY, OPENING, day
from reading import as_csv
from running import Tool
from untidy_logs import MILLION, console_row

import cachewhy
from cachewhy.cli.filters import OPTIONS
from cachewhy.errors import ConfigError
from cachewhy.store.selection import DIMENSIONS, dimension_named
from cachewhy_samples.writing import START, clock

DAY_2 = {"since": clock(START + DAY - 60), "until": clock(START + 2 * DAY - 60)}


def counts(number, template, calls=20, model="gpt-4o", prompt=3000, read=2048, output=50, **labels):
    usage = {"prompt_tokens": prompt, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": read}}
    return [
        {"timestamp": START + (number - 1) * DAY + 30 * call, "template": template, **labels}
        | {"response": {"id": f"chatcmpl-{template}-{number}-{call}", "model": model, "usage": usage}}
        for call in range(calls)
    ]


@pytest.fixture(scope="module")
def two_days(tmp_path_factory):
    """On the second day, each template differs in the one way that it is named for."""
    tool = Tool(tmp_path_factory.mktemp("two_days"))
    changes = {"volume": {"calls": 40}, "prompt_size": {"prompt": 9000}, "output_size": {"output": 500}}
    changes["model"] = {"model": "gpt-4.1"}
    labels = {"team": "search", "tags": {"env": "prod", "tier": 'a"b\\'}}
    records = [
        call for name in changes for call in counts(1, name, **labels) + counts(2, name, **changes[name], **labels)
    ]
    tool.feed(records + [record | {"team": "support", "service": "desk"} for record in day(1) + day(2, True)])
    return tool


def compared(tool, **options):
    with warnings.catch_warnings(action="ignore"):
        return cachewhy.compare(db=tool.db, **options).to_dicts()


def test_each_change_is_put_down_to_its_driver_and_they_add_up(two_days):
    rows = compared(two_days, **DAY_2)
    first, second = (cost for (cost,) in two_days.rows("select sum(cost_usd) from daily group by day order by day"))
    assert sum(row["change_usd"] for row in rows) == pytest.approx(second - first, abs=1e-12)
    largest = {row["template"]: row for row in reversed(rows)}
    assert {name: row["driver"] for name, row in largest.items()} == {
        name: name for name in ("volume", "prompt_size", "output_size", "model")
    } | {OPENING: "caching"}
    assert largest[OPENING]["finding_id"] == two_days.value(
        "select finding_id from findings where cause = 'prefix_changed'"
    )
    assert largest[OPENING]["version"] == 2 and "from gpt-4o to gpt-4.1" in largest["model"]["reason"]


def test_the_command_leads_with_one_sentence(two_days):
    printed = two_days.cli("compare", "--by", "team", "--format", "markdown").stdout
    assert (
        re.match(r"Spend rose by \S+ \S+ to \S+, above all from more cache misses", printed)
        and "| support |" in printed
    )


def test_a_new_model_is_named_as_a_version(two_days):
    (row,) = [row for row in compared(two_days, template="model", **DAY_2) if row["driver"] == "model"]
    assert row["version"] == 2 and row["reason"].endswith("when the model changed")


def test_more_traffic_through_a_broken_cache_is_not_called_a_change_of_hit_ratio(tool):
    broken = day(1, True)
    tool.feed(broken[: len(broken) // 2] + day(2, True))
    (row,) = [row for row in compared(tool, **DAY_2) if row["driver"] == "caching"]
    assert re.match(r"avoidable spend \S+ to \S+, with the hit ratio still at 0%", row["reason"])


def test_longer_questions_are_no_regression(two_days):
    assert two_days.rows("select template from regressions") == [(OPENING,)]


def test_filters_and_groups_are_the_same_everywhere(two_days):
    assert {dimension_named(name) for name in OPTIONS} == DIMENSIONS.keys()
    assert {row["template"] for row in compared(two_days, team="support")} == {OPENING}
    assert {row["group"] for row in compared(two_days, by="tag:env")} == {"prod", None}
    groups = cachewhy.report(db=two_days.db, by="team", model=["gpt-4o", "gpt-4.1"], tag="env=prod")
    assert groups.select("value", "requests").rows() == [("search", 180)]
    done = two_days.cli("report", "--by", "tag", "--template", "model", "--template", "volume", "--format", "json")
    report = json.loads(done.stdout)
    assert [row["requests"] for row in report["groups"]] == [report["totals"]["requests"]] == [100]
    assert cachewhy.report(db=two_days.db, service="nobody").is_empty()


@pytest.mark.parametrize("options", [{"by": "colour"}, {"colour": "red"}, {"template": "x"}, {"until": "2020-01-01"}])
def test_what_cannot_be_compared_is_refused(two_days, options):
    with pytest.raises(ConfigError):
        compared(two_days, **options)


def test_a_period_that_the_logs_do_not_cover_is_pointed_out(two_days):
    with pytest.warns(UserWarning) as said:
        cachewhy.compare(db=two_days.db, since=clock(START - 60))
    assert any("begins only at" in str(one.message) for one in said)


@pytest.mark.parametrize(
    ("later", "drivers"),
    [
        ({"cached_tokens": 0}, {"caching"}),
        ({"prompt_tokens": 3_000_000}, {"prompt_size"}),
        ({"model": "o3"}, {"model"}),
    ],
)
def test_usage_exports_tell_what_they_can(tool, later, drivers):
    total = {"model": "gpt-4o", "requests": 500, "prompt_tokens": 1_000_000, "cached_tokens": 800_000}
    tool.feed([total | {"date": "2026-12-01"}, total | {"date": "2026-12-02"} | later])
    assert {row["driver"] for row in compared(tool) if row["change_usd"]} == drivers


def test_no_driver_is_blamed_where_the_period_before_has_no_spend(tool):
    tool.feed(counts(1, "only"))
    assert re.match(r"Spend was \S+ None is stored for the period before", tool.cli("compare").stdout)


def test_an_export_without_request_counts_has_no_prompt_size(tool):
    export = tool.folder / "usage.csv"
    export.write_text(
        as_csv(console_row(1, "key", 9 * MILLION, MILLION), console_row(2, "key", 8 * MILLION, 4 * MILLION))
    )
    tool.analyze(export)
    assert {row["driver"] for row in compared(tool) if row["change_usd"]} == {"volume", "caching"}


def test_the_prometheus_file_is_well_formed_and_has_no_prompt_text(two_days):
    assert two_days.cli("report", "--by", "tag:tier", "-o", "cache.prom").returncode == 0
    text = (two_days.folder / "cache.prom").read_text()
    lines = [line.rpartition(" ") for line in text.splitlines() if not line.startswith("#")]
    samples = {series: float(value) for series, _, value in lines}
    label = r'\w+="([^"\\]|\\["\\n])*"'
    assert all(re.fullmatch(rf"cachewhy_\w+(\{{{label}(,{label})*\}})?", series) for series in samples)
    assert len(samples) == len(lines) and OPENING[:12] not in text
    assert samples["cachewhy_cost_usd"] == pytest.approx(two_days.value("select sum(cost_usd) from requests"))
    assert samples['cachewhy_group_requests{by="tier",value="a\\"b\\\\"}'] == 180
    assert any(series.startswith("cachewhy_finding_saving_usd{") for series in samples)


def test_a_regression_costs_what_its_day_cost_above_the_usual_price_of_a_call(tool):
    tool.feed([record for number in range(1, 8) for record in day(number, is_broken=number > 5)])
    latest = "epoch(started_at) > (select epoch(max(started_at)) - 86400 from requests)"
    extra = tool.value(
        f"""select sum(input_cost_usd) filter ({latest})
        - count(*) filter ({latest}) * avg(input_cost_usd) filter (not {latest}) from requests"""
    )
    assert tool.value("select extra_usd from regressions") == pytest.approx(extra, rel=0.05)


def test_the_avoidable_spend_of_groups_adds_up_to_that_of_the_open_findings(demo):
    by_status = dict(demo.rows("select status = 'resolved', sum(saving_usd) from findings group by all"))
    assert by_status[True] > 1
    assert cachewhy.report(db=demo.db, by="team")["avoidable_usd"].sum() == pytest.approx(by_status[False])
