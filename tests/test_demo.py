"""The demo shows what its story says."""

from cachewhy import zstd
from cachewhy.jobs.demo import SAMPLES
from cachewhy_samples.shop import week


def test_the_bundled_demo_is_what_its_script_writes():
    """If this fails, run `python -m cachewhy_samples.shop`."""
    written = week.demo_logs()
    assert sorted(file.name for file in SAMPLES.iterdir()) == sorted(written)
    assert [name for name, log in written.items() if zstd.decompress((SAMPLES / name).read_bytes()) != log] == []


def test_each_fault_is_found_and_the_fixed_one_is_resolved(demo):
    found = demo.rows(
        "select template, findings.cause, change, status = 'resolved' from findings "
        "left join divergences on request_id = example_request_id order by rank"
    )
    assert found == [
        ("You triage support tickets for the shop", "prefix_changed", "timestamp", False),
        ("You write the stock report for the warehouse team", "ttl_expired", None, False),
        ("당신은 온라인 쇼핑몰의 고객 상담 도우미입니다 🛍️", "prefix_changed", "timestamp", False),
        ("You look up and change customers' orders", "prefix_changed", "tool_order", True),
    ]
    assert set(demo.rows("select distinct kind from streaks")) == {("creation_only",), ("no_read",)}


def test_the_bad_deploy_is_a_version_that_is_slower_and_reads_nothing(demo):
    triage = "template_id = (select template_id from templates where name like 'You triage%')"
    ((started_at, before, after),) = demo.rows(
        f"select epoch(started_at), hit_ratio_before, hit_ratio from versions where version > 1 and {triage}"
    )
    assert (0 <= started_at - week.CLOCK_ADDED_AT < 200, before > 0.95, after) == (True, True, 0)
    assert demo.value(f"select miss_first_token_ms > 2 * hit_first_token_ms from templates where {triage}")


def test_the_dearer_model_costs_more_at_the_same_hit_ratio(demo):
    (cheap_ratio, cheap_usd), (dear_ratio, dear_usd) = demo.rows(
        "select sum(read_tokens) / sum(prompt_tokens), avg(cost_usd) from requests "
        f"where team = 'platform' group by model order by model = '{week.DEARER_MODEL}'"
    )
    assert abs(dear_ratio - cheap_ratio) < 0.05 and dear_usd > 1.4 * cheap_usd


def test_every_call_is_marked_as_synthetic_and_says_who_made_it(demo):
    assert demo.value("select bool_and(tags = ['synthetic']) from requests")
    for column in ("team", "end_user", "project", "client", "client_version"):
        assert demo.value(f"select count(distinct {column}) from requests") >= 3
