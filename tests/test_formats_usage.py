"""Usage exports: their traps, their prices, and what happens where they overlap."""

import csv
import json

import pytest
from reading import Cases, Totals, as_csv, lines, totals_of

from cachewhy.times import seconds
from cachewhy_samples import story
from cachewhy_samples.exports import WRITERS, usage
from cachewhy_samples.exports.logged import logged
from cachewhy_samples.provider import exchanges
from cachewhy_samples.writing import Writer

COUNTS = Totals(None, 1000, 700, 200, 10)
TOKENS = "select sum(prompt_tokens) from usage_buckets"


def console(date, plain=100, read=700, **more):
    row = {"usage_date_utc": date, "model_version": "claude-sonnet-4-5", "api_key": "a", "workspace": "Default"}
    counts = {"no_cache": plain, "cache_write_5m": 50, "cache_write_1h": 150, "cache_read": read}
    row |= {"usage_type": "standard", "context_window": "≤ 200k", "usage_output_tokens": 10}
    return row | {f"usage_input_tokens_{kind}": count for kind, count in counts.items()} | more


def admin(day, **more):
    return {"starting_at": f"2026-11-{day:02}T00:00:00Z", "ending_at": f"2026-11-{day + 1:02}T00:00:00Z"} | more


def period(day, **more):
    start = seconds(f"2026-11-{day:02}")
    return {"start_time": start, "end_time": start + 86_400, "start_time_iso": "", **more}


ADMIN = {"uncached_input_tokens": 100, "cache_read_input_tokens": 700, "output_tokens": 10}
ADMIN["cache_creation"] = {"ephemeral_5m_input_tokens": 50, "ephemeral_1h_input_tokens": 150}
OPENAI = {"num_model_requests": "13.0", "input_tokens": 1000, "input_cached_tokens": 700, "output_tokens": 10}
OPENAI |= {"input_cache_write_tokens": 200, "input_text_tokens": 100, "input_cached_text_tokens": 700}
ACTIVITY = {"generation_id": "gen-1", "model_permaslug": "a/b", "tokens_prompt": 1000, "tokens_completion": 10}
CASES = {
    "console": (as_csv(console("2026-11-01")), COUNTS),
    "console same rows add up": (as_csv(*[console("2026-11-02")] * 2), Totals(None, 2000, 1400, 400, 20)),
    "console batch": (as_csv(console("2026-11-03", usage_type="batch")), COUNTS),
    "console long context": (as_csv(console("2026-11-04", context_window="200k - 1M")), COUNTS),
    "admin": (json.dumps({"data": [admin(5, results=[]), admin(6, results=[ADMIN])], "has_more": True}), COUNTS),
    "admin flat": (lines({"data": [admin(7, group={}, usage=ADMIN | {"requests": 3})]}), COUNTS._replace(calls=3)),
    "admin cost": (json.dumps({"data": [admin(8, results=[{"amount": "1.5", "currency": "USD"}])]}), Totals()),
    "openai idle rows": (as_csv(period(1, **OPENAI), period(2)), COUNTS._replace(calls=13)),
    "openai all idle": (as_csv(period(3)), Totals()),
    "openai with its neighbours": (
        {
            "completions.csv": as_csv(period(4, **OPENAI)),
            "embeddings.csv": as_csv(period(4, num_model_requests=1, input_tokens=5000)),
            "cost.csv": as_csv(period(4, amount_value="0E-6176", user_email="someone@example.com")),
        },
        COUNTS._replace(calls=13),
    ),
    "openrouter without cache columns": (as_csv(ACTIVITY), Totals(1, 1000, None, None, 10)),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("usage"), {name: files for name, (files, _) in CASES.items()})


@pytest.fixture(scope="module")
def records():
    return list(exchanges([*story.support_triage(Writer("a"), 4), *story.coding_agent(Writer("b"), 2)]))


@pytest.mark.parametrize("name", CASES)
def test_totals(cases, name):
    assert (cases.totals(name), cases.reasons(name)) == (CASES[name][1], [])


def test_missing_pages_and_files_left_out_are_said(cases):
    assert "has_more" in cases.notes("admin")
    assert "cost export" in cases.notes("admin cost")
    assert "embeddings" in cases.notes("openai with its neighbours")


def test_batch_and_long_context_rows_have_their_own_prices(cases):
    plain, batch, long = (cases.of(f"console{kind}", "usage_buckets")[0] for kind in ("", " batch", " long context"))
    assert plain["cost_usd"] == pytest.approx((100 * 3 + 700 * 0.3 + 50 * 3.75 + 150 * 6 + 10 * 15) / 1e6)
    assert batch["cost_usd"] == pytest.approx(plain["cost_usd"] / 2)
    assert long["cost_usd"] > 1.5 * plain["cost_usd"]


def test_console_prices_agree_with_the_cost_file_beside_it(tool, records):
    WRITERS["anthropic-console"](records, tool.folder / "export" / "tokens.csv")
    with WRITERS["cost-export"](records, tool.folder / "export" / "cost.csv").open() as file:
        billed = list(csv.DictReader(file))
    report = " ".join(tool.cli("analyze", "export").stdout.split())
    cost, writes = tool.rows("select sum(cost_usd), sum(write_usd) from usage_buckets")[0]
    assert cost == pytest.approx(sum(float(row["cost_usd"]) for row in billed), abs=0.03)
    assert writes == pytest.approx(sum(float(r["cost_usd"]) for r in billed if "write" in r["token_type"]), abs=0.02)
    assert "wasted writes n/a" in report  # the only day is the last, whose writes may still be read
    assert "Log each call's usage" in report


def test_hourly_export_replaces_the_daily_one_and_bounds_the_waste(tool, records):
    tool.analyze(WRITERS["anthropic-console"](records, tool.folder / "daily.csv"))
    (tool.folder / "hourly.csv").write_text(as_csv(*usage.anthropic_console(map(logged, records), 3600)), "utf-8")
    tool.analyze(tool.folder / "hourly.csv")
    assert tool.value(TOKENS) == totals_of(records).prompt
    assert tool.rows("select distinct epoch(ended_at - started_at) from usage_buckets") == [(3600,)]


@pytest.mark.parametrize(
    ("later", "tokens"),
    [
        pytest.param([console("2026-11-02", plain=600)], 2500, id="newer replaces"),
        pytest.param([console("2026-11-02", workspace="Other")], 3000, id="another workspace adds"),
        pytest.param([console("2026-11-02") | {"model_version": "claude-opus-4-8"}], 3000, id="another model adds"),
        pytest.param([console("2026-11-02 05:00", plain=1)], 2000, id="part of a day does not replace it"),
    ],
)
def test_overlapping_exports(tool, later, tokens):
    for name, rows in {"a.csv": [console("2026-11-01"), console("2026-11-02")], "b.csv": later}.items():
        (tool.folder / name).write_text(as_csv(*rows), "utf-8")
        tool.analyze(tool.folder / name)
    assert tool.value(TOKENS) == tokens


def test_lower_bound_leaves_out_writes_that_could_have_been_read(tool):
    days = [console("2026-11-01", read=0), console("2026-11-05", read=0), console("2026-11-06", read=150)]
    (tool.folder / "usage.csv").write_text(as_csv(*days), "utf-8")
    tool.analyze(tool.folder / "usage.csv")
    assert tool.rows("select least_unread_write_tokens, least_wasted_write_usd from usage_waste") == [
        (250, pytest.approx(250 * 0.75 / 1e6))
    ]
