"""Every API's usage and stream shape, and the ways that home-made logs spell the exchange log."""

import base64
import json
from datetime import UTC, datetime

import pytest
from reading import AT, Cases, Totals, as_csv, exchange, fresh_id, lines, times

from cachewhy.times import seconds

FULL, NO_WRITES, NO_CACHE = times(1), Totals(1, 1000, 700, None, 10), Totals(1, 1000, None, None, 10)
ANTHROPIC = exchange()["response"]["usage"]
CHAT = {"prompt_tokens": 1000, "completion_tokens": 10}
DETAILS = {"cached_tokens": 700, "cache_write_tokens": 200}
RESPONSES = {"input_tokens": 1000, "output_tokens": 10, "input_tokens_details": DETAILS}
CONVERSE = {"inputTokens": 100, "cacheReadInputTokens": 700, "cacheWriteInputTokens": 200, "outputTokens": 10}
GEMINI = {"promptTokenCount": 1000, "cachedContentTokenCount": 700, "candidatesTokenCount": 4, "thoughtsTokenCount": 6}
TRAILER = {"inputTokenCount": 100, "cacheReadInputTokenCount": 700, "cacheWriteInputTokenCount": 200}
SPLIT = {"ephemeral_5m_input_tokens": 50, "ephemeral_1h_input_tokens": 150}

USAGES = {
    "anthropic": (ANTHROPIC, FULL),
    "anthropic split": (ANTHROPIC | {"cache_creation": SPLIT}, FULL),
    "anthropic without cache fields": ({"input_tokens": 1000, "output_tokens": 10}, NO_CACHE),
    "anthropic compaction": (
        ANTHROPIC | {"iterations": [{"type": "compaction", "input_tokens": 500, "output_tokens": 5}, ANTHROPIC]},
        Totals(1, 1500, 700, 200, 15),
    ),
    "counts as text and floats": (ANTHROPIC | {"input_tokens": "100", "output_tokens": 10.0}, FULL),
    "chat": (CHAT | {"prompt_tokens_details": {"cached_tokens": 700}}, NO_WRITES),
    "chat with writes": (CHAT | {"prompt_tokens_details": DETAILS}, FULL),
    "responses": (RESPONSES, FULL),
    "converse": (CONVERSE, FULL),
    "deepseek": (CHAT | {"prompt_cache_hit_tokens": 700, "prompt_cache_miss_tokens": 300}, NO_WRITES),
    "moonshot": (CHAT | {"cached_tokens": 700}, NO_WRITES),
    "mistral": (CHAT | {"num_cached_tokens": 700}, NO_WRITES),
    "qwen": (CHAT | {"prompt_tokens_details": {"cached_tokens": 700, "cache_creation_input_tokens": 200}}, FULL),
    "vllm": (CHAT | {"prompt_tokens_details": {"cached_tokens": 700, "created_cache_tokens": 200}}, FULL),
    "sglang miss": (CHAT | {"prompt_tokens_details": None}, NO_CACHE),
    "litellm aliases": (ANTHROPIC | CHAT | {"prompt_tokens_details": DETAILS}, FULL),
    "xai reasoning": (
        CHAT | {"completion_tokens": 4, "total_tokens": 1010, "completion_tokens_details": {"reasoning_tokens": 6}},
        NO_CACHE,
    ),
    "gemini interactions": (
        {"total_input_tokens": 1000, "total_cached_tokens": 700, "total_output_tokens": 10},
        NO_WRITES,
    ),
    "contradictory": (
        CHAT | {"prompt_tokens_details": DETAILS | {"cache_write_tokens": 900}},
        Totals(1, 1000, 700, 300, 10),
    ),
}


def anthropic_events():
    return [
        {"type": "message_start", "message": {"id": fresh_id(), "usage": ANTHROPIC | {"output_tokens": 1}}},
        {"type": "content_block_delta", "delta": {"text": "usage"}},
        {"type": "message_delta", "usage": {"input_tokens": None, "cache_read_input_tokens": 700, "output_tokens": 10}},
    ]


def sse(events, end="\n"):
    return "".join(f"event: any{end}data: {json.dumps(event)}  {end}{end}" for event in events) + "data: [DONE]"


def chunks():
    return [{"id": fresh_id(), "usage": None}, {"choices": [], "usage": CHAT | {"prompt_tokens_details": DETAILS}}]


def encoded(event):
    return {"chunk": {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}}


ANSWERS = {
    **{name: ({"id": fresh_id(), "usage": usage}, totals) for name, (usage, totals) in USAGES.items()},
    "gemini": ({"usageMetadata": GEMINI}, NO_WRITES),
    "gemini miss": (
        {"usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 10}},
        Totals(1, 1000, 0, None, 10),
    ),
    "gemini sdk": (
        {"usage_metadata": {"prompt_token_count": 1000, "cached_content_token_count": 700, "thoughts_token_count": 10}},
        NO_WRITES,
    ),
    "gemini stream": ([{"usageMetadata": {"promptTokenCount": 1000}}, {"usageMetadata": GEMINI}], NO_WRITES),
    "anthropic events": (anthropic_events(), FULL),
    "anthropic sse": (sse(anthropic_events()), FULL),
    "anthropic sse with crlf": (sse(anthropic_events(), "\r\n"), FULL),
    "anthropic sse lines": (sse(anthropic_events()).splitlines(), FULL),
    "anthropic cut stream": (sse(anthropic_events())[:-60], FULL._replace(output=1)),
    "chat chunks": (chunks(), FULL),
    "chat sse": (sse(chunks()), FULL),
    "groq stream": ([{"id": fresh_id()}, {"x_groq": {"usage": CHAT}}], NO_CACHE),
    "responses stream": (
        sse([{"response": {"usage": None}}, {"response": {"usage": RESPONSES, "metadata": {"model": ["mine"]}}}]),
        FULL,
    ),
    "converse stream": ([{"messageStart": {}}, {"metadata": {"usage": CONVERSE, "metrics": {"latencyMs": 5}}}], FULL),
    "invoke trailer": ([{"amazon-bedrock-invocationMetrics": TRAILER | {"outputTokenCount": 10}}], FULL),
    "invoke chunks": (list(map(encoded, anthropic_events())), FULL),
    "json in a string": (json.dumps({"id": fresh_id(), "usage": ANTHROPIC}), FULL),
    "beside its headers": ({"status": 200, "headers": {}, "body": {"usage": ANTHROPIC}}, FULL),
}
BODY = {"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "Hello"}]}


def answer():
    return exchange()["response"]


SPELLINGS = {
    "short": lines({"ts": seconds(AT), "req": BODY, "res": answer()}),
    "bodies": lines({"created_at": AT, "request_body": json.dumps(BODY), "response_body": json.dumps(answer())}),
    "camel": lines({"startTime": 1000 * seconds(AT), "requestBody": BODY, "responseBody": answer(), "statusCode": 200}),
    "input and output": lines({"time": AT, "input": BODY, "output": answer(), "level": "info"}),
    "events": lines({"ts": AT, "req": BODY, "events": anthropic_events()}),
    "flat": lines({"timestamp": AT, **BODY, "usage": ANTHROPIC}),
    "wrapped": lines({"timestamp": AT, "request": {"url": "/v1", "body": BODY}, "response": {"body": answer()}}),
    "vertex": lines({"logging_time": AT, "full_request": json.dumps(BODY), "full_response": json.dumps(answer())}),
    "portkey": lines({"id": "p", "created_at": AT, "request": BODY, "response": answer(), "cost": 3, "ai_org": "a"}),
    "answer as text": lines({"id": "t", "timestamp": AT, "request": BODY, "response": "[1] Yes", "usage": ANTHROPIC}),
    "log prefix": "2026-12-01 09:00:00 INFO " + lines(exchange(request=BODY)),
    "csv": as_csv(exchange(request=BODY, status=200)),
}
OTHERS = {
    "bare": lines(answer(), answer() | {"created": seconds(AT)}),
    "failures": lines(
        exchange(), exchange(status=429), {"request": BODY, "response": {"error": {"type": "overloaded"}}}
    ),
    "odd bodies": lines(exchange(request='{"messages": [{"ro'), exchange(request={"messages": {"a": 1}})),
    "own counts": lines({"response": {"usage": {"promptTokens": 1000, "cachedTokens": 700, "completionTokens": 10}}}),
    "no usage": lines(exchange(), {"request": BODY, "response": sse([{"id": "a", "choices": []}])}),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    answers = {name: lines({"id": name, "request": BODY, "response": said}) for name, (said, _) in ANSWERS.items()}
    return Cases(tmp_path_factory.mktemp("apis"), answers | SPELLINGS | OTHERS)


@pytest.mark.parametrize("name", ANSWERS)
def test_usage_is_read_into_one_convention(cases, name):
    assert (cases.totals(name), cases.reasons(name)) == (ANSWERS[name][1], [])
    assert cases.of(name)[0]["has_contradictory_counts"] == (name == "contradictory")


def test_long_writes_are_told_apart(cases):
    assert cases.of("anthropic split")[0]["long_write_tokens"] == 150


@pytest.mark.parametrize("name", SPELLINGS)
def test_home_made_spellings_keep_time_body_and_usage(cases, name):
    assert cases.totals(name) == FULL
    assert (cases.of(name)[0]["started_at"], cases.of(name)[0]["has_body"]) == (datetime.fromisoformat(AT), True)


def test_bare_responses_have_only_their_own_time(cases):
    assert [row["started_at"] for row in cases.of("bare")] == [None, datetime.fromisoformat(AT)]


def test_failed_calls_are_counted_apart(cases):
    assert (cases.totals("failures"), cases.tally("failures", "failed_calls")) == (FULL, 2)


def test_body_that_cannot_be_read_costs_only_itself(cases):
    assert (cases.totals("odd bodies"), cases.reasons("odd bodies")) == (times(2), [])


def test_counts_under_a_librarys_own_names_are_read_as_a_table(cases):
    assert cases.totals("own counts") == NO_WRITES


def test_stream_without_usage_says_how_to_get_it(cases):
    assert "include_usage" in cases.reasons("no usage")[0]


@pytest.mark.parametrize(
    "written",
    [
        *("2026-12-13T09:00:00Z", "2026-12-13 10:00:00+01:00", "2026-12-13 09:00:00,000", "2026-12-13 09:00:00 UTC"),
        *("2026-12-13 04:00:00 -0500", '"2026-12-13T09:00:00.000Z"', "2026/12/13 09:00", "20261213T090000Z"),
        *("13.12.2026 09:00", "12/13/2026 9:00:00 AM", "13/12/26 09:00", "13 Dec 2026 09:00:00.000"),
        *("Sun, 13 Dec 2026 09:00:00 GMT", "/Date(1797152400000)/", "1,797,152,400", "1797152400000000000"),
        *(1797152400, 1797152400000.0, 46369.375, {"$date": {"$numberLong": "1797152400000"}}),
    ],
)
def test_times_as_people_write_them(written):
    assert seconds(written) == datetime(2026, 12, 13, 9, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("written", [None, "", 0, "1970-01-01T00:00:00Z"])
def test_missing_time_is_unknown(written):
    assert seconds(written) is None


def test_ambiguous_date_is_not_guessed():
    with pytest.raises(ValueError, match="day-first or month-first"):
        seconds("01/02/2026")


def test_a_gateways_billed_cost_is_used_whatever_the_shape_of_the_usage(tool):
    def billed(usage):
        return exchange(response=answer() | {"usage": usage})

    stream = [*anthropic_events(), {"type": "message_delta", "usage": {"cost": 0.25}}]
    tool.feed(
        [
            billed(CHAT | {"cost": 0.25}),
            billed(ANTHROPIC | {"cost": 0.25}),
            billed(USAGES["anthropic compaction"][0] | {"cost": 0.25}),
            exchange(response=stream),
            billed(ANTHROPIC | {"cost": 0.25, "is_byok": True}),
            billed(ANTHROPIC),
        ]
    )
    *as_billed, own_key, at_list_price = (
        cost for (cost,) in tool.rows("select cost_usd from requests order by source_line")
    )
    assert as_billed == pytest.approx([0.25] * 4)
    assert own_key == pytest.approx(at_list_price)
