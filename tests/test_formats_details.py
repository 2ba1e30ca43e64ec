"""All that a record holds is used: tiers, lifetimes, zeros, tools, markers, real models and who made the call."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from reading import AT, Cases, Totals, exchange, fresh_id, lines, times
from test_formats_traces import CLAUDE_CODE, gen_ai, generation, otlp, run, span

from cachewhy.calls import Call
from cachewhy.ingest.apis.responses import as_response, call_of
from cachewhy.ingest.formats.span_bodies import span_body
from cachewhy.providers.prices import old_prices_note, price_list_date
from cachewhy.tokens import count_tokens

CLAUDE, GPT = {"gen_ai.request.model": "claude-sonnet-4-6"}, {"gen_ai.request.model": "gpt-5.5"}
PLAIN = {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 10}
CHAT = {"prompt_tokens": 1000, "completion_tokens": 10}
LONG = exchange()["response"]["usage"] | {"cache_creation": {"ephemeral_1h_input_tokens": 200}}
RULES = "Check each loan against the register before you answer. " * 400
SIZE = count_tokens(RULES)
MARKED = {"role": "system", "content": [{"type": "text", "text": "Help.", "cache_control": {"type": "ephemeral"}}]}


def traced(library, *attributes):
    return lines(*(span(one, scope={"name": library}) for one in attributes))


def litellm(**more):
    row = {"id": fresh_id(), "call_type": "completion", "startTime": AT, "response_cost": 0, "model": "gpt-5.5"}
    return lines(row | {"metadata": {"usage_object": CHAT, "user_api_key_team_alias": "care"}} | more)


def log_records(*attributes, **more):
    typed = [[{"key": key, "value": {"stringValue": str(v)}} for key, v in one.items()] for one in attributes]
    records = [{"timeUnixNano": 1796115600 * 10**9, "attributes": one} | more for one in typed]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def with_body(given, cached):
    usage = {"input": given, "input_cached_tokens": cached, "output": 10, "total": given + cached + 10}
    return lines(generation(usage, input=[{"role": "system", "content": RULES}, {"role": "user", "content": "Go."}]))


def langchain_span():
    usage = {"input_tokens": 1000, "output_tokens": 10, "input_token_details": {"cache_read": 700}}
    answer = {"usage_metadata": usage, "response_metadata": {"id": "msg_langchain", "usage": LONG}}
    result = {"generations": [[{"message": {"kwargs": answer}}]]}
    about = {"metadata": '{"lc_agent_name": "triage", "tenant": "acme", "lc_versions": {"langchain": "1.7.1"}}'}
    return span({"openinference.span.kind": "LLM", "output.value": json.dumps(result)} | about)


SDK = {"anthropic.usage.cache_creation.ephemeral_1h_input_tokens": 200, "anthropic.message.stop_reason": "end_turn"}
UNMARKED = {"gen_ai.input.messages": '[{"role": "user", "content": "Go."}]'}
FRAMEWORK = UNMARKED | {"gen_ai.agent.name": "triage", "gen_ai.agent.call.id": "1"}
CONVERSE = '{"bedrock": {"usage": {"cacheWriteInputTokens": 200}}}'
LLM = {"openinference.span.kind": "LLM"}
TOTALS = {
    "write without a read": (traced("any", gen_ai(**{"cache_read.input_tokens": None})), Totals(1, 1000, 0, 200, 10)),
    "known to drop zeros": (traced("pydantic-ai", PLAIN | GPT), Totals(1, 1000, 0, None, 10)),
    "host that may not report": (traced("pydantic-ai", PLAIN | {"model": "llama"}), Totals(1, 1000, None, None, 10)),
    "unknown tracer": (traced("any", PLAIN | GPT), Totals(1, 1000, None, None, 10)),
    "shown to drop zeros": (traced("any", PLAIN | CLAUDE, gen_ai() | CLAUDE), Totals(2, 2000, 700, 200, 20)),
    "typed zero": (
        lines(generation({}, metadata={"attributes": gen_ai(**{"cache_read.input_tokens": '{"intValue":0}'})})),
        Totals(1, 1000, 0, 200, 10),
    ),
    "odd fields": (
        lines(exchange(request={"messages": [MARKED], "tools": "[redacted]"}, duration_ms="slow", service={})),
        times(1),
    ),
    "log records": (lines(log_records(CLAUDE_CODE, gen_ai())), times(2)),
    "log record in its span": (
        lines(span(gen_ai(), trace_id="both"), log_records(gen_ai() | GPT, traceId="both", spanId="1")),
        times(1),
    ),
    "span event": (
        lines(span({}, events=[{"name": "gen_ai.client.inference.operation.details", "attributes": gen_ai()}])),
        times(1),
    ),
    "javascript": (
        lines({"_spanContext": {"spanId": fresh_id()}, "startTime": [1796115600, 5 * 10**8], "attributes": gen_ai()}),
        times(1),
    ),
    "vercel on bedrock": (
        traced("ai", gen_ai(**{"cache_creation.input_tokens": None}) | {"ai.response.providerMetadata": CONVERSE}),
        times(1),
    ),
    "unlisted parameter": (lines(exchange(request={"messages": [MARKED], "enable_search": True})), times(1)),
    "langchain": (lines(langchain_span()), times(1)),
    "counted twice": (with_body(SIZE + 20, SIZE), Totals(1, SIZE + 20, SIZE, None, 10)),
    "half cached": (with_body(SIZE * 3 // 4, SIZE * 3 // 4), Totals(1, SIZE * 3 // 4 * 2, SIZE * 3 // 4, None, 10)),
}
TIERED = {
    "litellm tier": litellm(response={"service_tier": "flex"}),
    "langsmith tier": lines(run({"flex_cache_read": 700, "flex_cache_creation": 200})),
    "langfuse tier": lines(generation({"input": 300, "input_flex_cache_read": 700})),
    "span tier": traced("any", PLAIN | {"openai.response.service_tier": "flex"}),
    "vercel tier": traced("ai", PLAIN | {"ai.response.providerMetadata": '{"openai": {"serviceTier": "flex"}}'}),
    "vertex tier": lines({"response": {"usageMetadata": {"promptTokenCount": 9, "trafficType": "ON_DEMAND_FLEX"}}}),
    "converse tier": lines({"response": {"usage": {"inputTokens": 8}, "serviceTier": {"type": "flex"}}}),
}
OTHERS = {
    "deployment": litellm(model="prod-chat", response={"model": "gpt-5.4"}, end_user="acme"),
    "vercel lifetime": traced(
        "ai", gen_ai() | CLAUDE | {"ai.response.providerMetadata": json.dumps({"anthropic": {"usage": LONG}})}
    ),
    "no lifetime": traced("any", gen_ai() | CLAUDE),
    "lifetime from markers": traced("any", gen_ai() | CLAUDE | {"gen_ai.input.messages": json.dumps([MARKED])}),
    "attribute limit": lines(
        span(LLM, dropped_attributes_count=40),
        span(LLM | PLAIN, dropped_attributes_count=3),
        span(LLM | gen_ai(), dropped_attributes_count=1),
    ),
    "sdk inside a framework": lines(
        span(gen_ai() | CLAUDE | SDK, trace_id="nested", span_id="2", parent_span_id="1"),
        span(gen_ai() | CLAUDE | FRAMEWORK, trace_id="nested"),
    ),
    "two tracers": traced(
        "any", *(gen_ai() | CLAUDE | {"gen_ai.response.id": "msg_twice"} | own for own in (SDK, UNMARKED))
    ),
    "no counts": lines(span(LLM), otlp(gen_ai())),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    files = {name: content for name, (content, _) in TOTALS.items()} | TIERED | OTHERS
    return Cases(tmp_path_factory.mktemp("details"), files)


@pytest.mark.parametrize("name", TOTALS)
def test_totals(cases, name):
    assert (cases.totals(name), cases.reasons(name)) == (TOTALS[name][1], [])


@pytest.mark.parametrize("name", TIERED)
def test_the_tier_is_kept(cases, name):
    assert cases.of(name)[0]["tier"] == "flex"


def test_a_tracer_seen_to_leave_zeros_out_has_its_misses_counted(cases):
    assert [call["read_tokens"] for call in cases.of("shown to drop zeros")] == [0, 700]


def test_a_price_is_an_estimate_where_nothing_shows_the_lifetime(cases):
    names = ("no lifetime", "lifetime from markers", "vercel lifetime")
    assert [cases.of(name)[0]["is_price_estimated"] for name in names] == [True, False, False]
    assert [cases.of(name)[0]["long_write_tokens"] for name in ("vercel lifetime", "langchain")] == [200, 200]


def test_spans_that_lost_their_counts_are_rejected_and_name_the_setting(cases):
    assert cases.totals("attribute limit") == times(1)
    assert ["OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in reason for reason in cases.reasons("attribute limit")] == [True, True]
    assert "include_usage" in cases.notes("no counts")


@pytest.mark.parametrize("name", ["sdk inside a framework", "two tracers"])
def test_two_spans_of_one_call_give_the_body_of_one_and_the_lifetime_of_the_other(cases, name):
    [call] = cases.of(name)
    assert (call["has_body"], call["long_write_tokens"], call["is_price_estimated"]) == (True, 200, False)


def test_the_framework_around_an_sdk_names_the_call(cases):
    [call] = cases.of("sdk inside a framework")
    assert (call["client"], call["agent"]) == ("pydantic-ai", "triage")


def test_the_real_model_and_the_maker_are_kept(cases):
    [gateway], [traced_call] = cases.of("deployment"), cases.of("langchain")
    assert [gateway[name] for name in ("model", "team", "end_user", "client")] == ["gpt-5.4", "care", "acme", "litellm"]
    columns = ("request_id", "agent", "end_user", "client", "client_version")
    assert [traced_call[name] for name in columns] == ["msg_langchain", "triage", "acme", "langchain", "1.7.1"]


def test_a_mapping_names_labels_in_a_format_with_fixed_fields(tmp_path):
    cases = Cases(tmp_path, {"log": litellm(end_user="acme")}, fields={"tags": "end_user"})
    assert cases.of("log")[0]["tags"] == ["acme"]


def test_pydantic_ai_markers_are_put_back_and_keep_their_lifetime():
    def parts(*texts):
        return [{"type": "text", "content": text} for text in texts]

    attributes = {
        "gen_ai.system_instructions": parts("Fixed.", "Today is Monday."),
        "pydantic_ai.instructions": [{"dynamic": False}, {"dynamic": True}],
        "gen_ai.input.messages": [{"role": "tool", "parts": parts("3")}, {"role": "user", "parts": parts("a", "b")}],
        "pydantic_ai.cache.applied_breakpoints": ["system[1]", "messages[0].content[1]"],
    }
    long_lived = set()
    for call in (Call(900, 0, 800, 500), Call(900, 500, 300, 0)):
        body = span_body(attributes, call, long_lived)
        blocks = body["system"] + [part for message in body["messages"] for part in message["parts"]]
        assert [block.get("cache_control", {}).get("ttl") for block in blocks] == ["1h", None, None, "5m", None]


def test_vercel_tools_come_from_their_own_attribute():
    attributes = {"ai.prompt.messages": '[{"role": "user", "content": "a"}]', "ai.prompt.tools": ['{"name": "find"}']}
    assert span_body(attributes, Call(9), set())["tools"] == [{"name": "find"}]


@pytest.mark.parametrize(("category", "output", "tokens"), [("bio", 0, 200), ("cyber", 0, 100), ("cyber", 5, 200)])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_only_a_billed_attempt_counts(category, output, tokens, is_streamed):
    declined = {"type": "message", "model": "claude-fable-5", "input_tokens": 100, "output_tokens": output}
    served = {"type": "fallback_message", "model": "claude-opus-4-8", "input_tokens": 100, "output_tokens": 10}
    block = {"type": "fallback", "trigger": {"category": category}}
    usage = {"usage": {"input_tokens": 100, "output_tokens": 10, "iterations": [declined, served]}}
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in ({}, {"content_block": block}, usage))
    call = call_of(as_response(stream if is_streamed else {"content": [block]} | usage))
    assert (call.prompt_tokens, "fable" in (call.other_passes or "")) == (tokens, tokens == 200)


@pytest.mark.parametrize(("category", "billed_usd"), [("cyber", 0), ("bio", None)])
def test_a_refusal_before_any_output_may_be_free(category, billed_usd):
    refusal = {"stop_details": {"type": "refusal", "category": category}, "usage": {"input_tokens": 100}}
    assert call_of(as_response(refusal)).billed_usd == billed_usd


def test_streams_that_put_their_usage_in_odd_places():
    in_choice = [{"choices": [{"delta": {}}]}, {"choices": [{"usage": CHAT | {"cached_tokens": 700}}]}]
    revised = [{"usage": {"input_tokens": 700}}, {"usage": {"input_tokens": 0, "cache_read_input_tokens": 700}}]
    calls = [call_of(as_response(events)) for events in (in_choice, revised)]
    assert [(call.prompt_tokens, call.read_tokens) for call in calls] == [(1000, 700), (700, 700)]


def test_the_report_says_when_prices_are_old(tool):
    listed_at = datetime.combine(price_list_date(), datetime.min.time(), UTC)
    assert old_prices_note(listed_at + timedelta(45)) is None
    tool.feed([exchange(timestamp=(listed_at + timedelta(46)).isoformat())])
    assert "46 days before the last call" in " ".join(tool.cli("report").stdout.split())
