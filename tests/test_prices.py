"""Costs, to the cent, against the price list and the gaps that it leaves."""

from datetime import datetime

import genai_prices
import pytest
from running import Tool

from cachewhy.config import UserPrice, load_config
from cachewhy.errors import ConfigError

WHEN = "2026-12-01T12:00:00Z"


def anthropic(model="claude-sonnet-4-6", plain=0, read=0, write=0, long=0, output=0, when=WHEN, url=None, **more):
    usage = {
        "input_tokens": plain,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": write,
        "cache_creation": {"ephemeral_1h_input_tokens": long},
        "output_tokens": output,
    }
    return {"timestamp": when, "url": url, "response": {"model": model, "usage": usage | more}}


def openai(model, prompt, when=WHEN, tier=None, url=None, **details):
    usage = {"input_tokens": prompt, "output_tokens": 0, "input_tokens_details": {"cached_tokens": 0} | details}
    return {"timestamp": when, "url": url, "response": {"model": model, "service_tier": tier, "usage": usage}}


def listed(model, prompt, read=0, write=0, output=0):
    usage = genai_prices.Usage(
        input_tokens=prompt, cache_read_tokens=read, cache_write_tokens=write, output_tokens=output
    )
    return float(
        genai_prices.calc_price(usage, model, genai_request_timestamp=datetime.fromisoformat(WHEN)).total_price
    )


ADVISOR = [
    {"type": "message", "input_tokens": 100_000, "output_tokens": 0},
    {"type": "advisor_message", "model": "claude-opus-4-8", "input_tokens": 100_000, "output_tokens": 0},
]
CASES = {
    "all four kinds": (
        anthropic(plain=10, read=5000, write=700, output=90),
        listed("claude-sonnet-4-6", 5710, 5000, 700, 90),
    ),
    "at the long-context edge": (anthropic("claude-sonnet-4-5", 200_000), listed("claude-sonnet-4-5", 200_000)),
    "past it, reads counted": (
        anthropic("claude-sonnet-4-5", 1, 200_000),
        listed("claude-sonnet-4-5", 200_001, 200_000),
    ),
    "one-hour writes": (anthropic(write=100_000, long=40_000), 0.06 * 3.75 + 0.04 * 6),
    "twelve-hour writes": (
        openai(
            "gpt-6.1-sol", 100_000, cache_write_tokens=100_000, cache_write_tokens_details={"ttl_12h_tokens": 100_000}
        ),
        0.5,
    ),
    "batch": (anthropic(plain=100_000, service_tier="batch"), 0.15),
    "batch before the list has it": (anthropic(plain=100_000, when="2026-06-01", service_tier="batch"), 0.15),
    "flex": (openai("gpt-5.6-terra", 100_000, tier="flex"), 0.1),
    "fast": (anthropic("claude-opus-4-8", 100_000, speed="fast"), 1.0),
    "US inference": (anthropic(plain=100_000, inference_geo="us"), 0.33),
    "a Vertex region": (anthropic(plain=100_000, url="https://us-east5-aiplatform.googleapis.com/v1/x"), 0.33),
    "a regional Bedrock profile": (
        anthropic(
            plain=100_000,
            url="https://bedrock-runtime.us-east-1.amazonaws.com/model/us.anthropic.claude-sonnet-4-6/invoke",
        ),
        0.33,
    ),
    "reads before a price cut": (anthropic("claude-sonnet-5-5", read=100_000, when="2026-10-06"), 0.02),
    "reads after it": (anthropic("claude-sonnet-5-5", read=100_000, when="2026-10-07"), 0.01),
    "a context suffix": (anthropic("claude-sonnet-4-6[1m]", 100_000), 0.3),
    "web searches": (anthropic(plain=100_000, server_tool_use={"web_search_requests": 3}), 0.33),
    "an advisor's own model": (anthropic(plain=100_000, iterations=ADVISOR), 0.3 + 0.5),
    "an unknown model": (anthropic("house-model", 100_000), None),
}


@pytest.fixture(scope="module")
def costs(tmp_path_factory):
    tool = Tool(tmp_path_factory.mktemp("prices"))
    tool.feed(record | {"template": name} for name, (record, _) in CASES.items())
    return dict(tool.rows("select name, cost_usd from templates"))


@pytest.mark.parametrize("name", CASES)
def test_cost(costs, name):
    assert costs[name] == pytest.approx(CASES[name][1], abs=1e-9)


def test_own_prices_and_aliases_also_price_stored_calls(tool):
    tool.feed([anthropic("house-model", 100_000, read=100_000), anthropic("prod-deployment", 100_000)])
    assert "house-model, prod-deployment" in " ".join(tool.cli("report").stdout.split())
    prices = {"house-model": UserPrice(input=2, output=8, read=0.5)}
    tool.analyze(tool.folder / "log.jsonl", prices=prices, aliases={"prod-deployment": "claude-haiku-4-5"})
    assert dict(tool.rows("select model, cost_usd from requests")) == pytest.approx(
        {"house-model": 0.25, "prod-deployment": 0.1}
    )


def test_unread_writes_are_pending_until_they_expire_and_then_priced_by_lifetime(tool):
    waste = (
        "select unread_write_tokens, pending_write_tokens, unread_write_usd, wasted_write_usd from requests where "
        "write_tokens > 0"
    )
    tool.feed([anthropic(write=100_000, long=40_000)])
    assert tool.rows(waste) == [(0, 100_000, 0, 0)]
    tool.feed([anthropic(plain=1, when="2026-12-01T13:00:01Z")], "later.jsonl")
    assert tool.rows(waste)[0] == pytest.approx((100_000, 0, 0.465, 0.165))


def test_a_wrong_setting_is_named(tmp_path):
    (tmp_path / "cachewhy.toml").write_text("[prices.mine]\ninput = 1\noutptu = 2\n")
    with pytest.raises(ConfigError, match="outptu"):
        load_config()


@pytest.mark.parametrize("model", ["claude-sonnet-4-5-20250929", "gpt-4o-2024-08-06", "claude-sonnet-4-5@20250929"])
def test_an_own_price_holds_for_the_dated_name_in_a_response(tool, model):
    prices = dict.fromkeys(("claude-sonnet-4-5", "gpt-4o"), UserPrice(input=1000, output=0))
    tool.feed([{"response": {"id": "1", "model": model, "usage": {"prompt_tokens": 1000}}}], prices=prices)
    assert tool.value("select cost_usd from requests") == pytest.approx(1)
