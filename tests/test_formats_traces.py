"""The traps of Langfuse, LangSmith and OpenTelemetry."""

import json
import random

import pytest
from reading import AT, Cases, Totals, as_csv, exchange, fresh_id, lines, parquet, times
from test_apis import BODY

from cachewhy_samples.exports import WRITERS
from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import START, Writer, cached, claude, said

FULL, NO_WRITES = times(1), Totals(1, 1000, 700, None, 10)
SPLIT = {"input": 100, "input_cache_read": 700, "input_cache_creation": 200, "output": 10, "total": 1010}


def generation(usage=SPLIT, **more):
    row = {"id": fresh_id(), "traceId": "t", "type": "GENERATION", "startTime": AT, "level": "DEFAULT"}
    return row | {"usageDetails": usage} | more


def snake_case():
    return {"id": fresh_id(), "trace_id": "t", "type": "GENERATION", "start_time": AT, "usage_details": SPLIT}


def run(details=None, given=1000, **more):
    details = details or {"cache_read": 700, "cache_creation": 200}
    usage = {"input_tokens": given, "output_tokens": 10, "input_token_details": details}
    row = {"id": fresh_id(), "run_type": "llm", "trace_id": "t", "start_time": AT, "inputs": BODY}
    return row | {"outputs": {"usage_metadata": usage}} | more


def halves():
    post = run()
    return post, {"id": post["id"], "dotted_order": "t", "end_time": AT, "outputs": post.pop("outputs")}


def gen_ai(given=1000, **more):
    counts = {"input_tokens": given, "output_tokens": 10, "cache_read.input_tokens": 700}
    counts |= {"cache_creation.input_tokens": 200} | more
    return {f"gen_ai.usage.{key}": value for key, value in counts.items() if value is not None}


def span(attributes, **more):
    return {"trace_id": fresh_id(), "span_id": "1", "start_time": AT, "attributes": attributes} | more


def otlp(*attributes, library="any", key="resourceSpans"):
    typed = [[{"key": k, "value": {"intValue": str(v)}} for k, v in one.items()] for one in attributes]
    spans = [{"traceId": fresh_id(), "spanId": "1", "startTime": AT, "attributes": one} for one in typed]
    return {key: [{"scopeSpans": [{"scope": {"name": library}, "spans": spans}]}]}


OPENINFERENCE = {"prompt": 1000, "completion": 10, "prompt_details": {"cache_read": 700, "cache_write": 200}}
VERCEL = {"ai.usage.promptTokens": 100, "ai.usage.completionTokens": 10}
VERCEL["ai.response.providerMetadata"] = '{"anthropic": {"cacheReadInputTokens": 700, "cacheCreationInputTokens": 200}}'
CLAUDE_CODE = {"input_tokens": 100, "cache_read_tokens": 700, "cache_creation_tokens": 200, "output_tokens": 10}
EARLY = {"startTime": "2026-03-01T00:00:00Z", "metadata": {"scope": {"name": "openinference"}}}
CASES = {
    "langfuse counts as text": (as_csv(generation({k: str(v) for k, v in SPLIT.items()}, startTime=f'"{AT}"')), FULL),
    "langfuse inclusive by total": (lines(generation(SPLIT | {"input": 1000})), FULL),
    "langfuse from litellm": (lines(generation(SPLIT | {"input": 300})), FULL),
    "langfuse early otel": (lines(generation(SPLIT | {"input": 1000, "total": 1910}, **EARLY)), FULL),
    "langfuse lifetimes": (
        lines(generation(SPLIT | {"input_cache_creation": 0, "input_cache_creation_1h": 200})),
        FULL,
    ),
    "langfuse reasoning": (lines(generation(SPLIT | {"output": 4, "output_reasoning_tokens": 6})), FULL),
    "langfuse audio": (lines(generation(SPLIT | {"input": 60, "input_audio_tokens": 40})), FULL),
    "langfuse nothing subtracted": (lines(generation(SPLIT | {"input": 1000, "output_reasoning_tokens": 6})), FULL),
    "langfuse gemini keys": (
        lines(
            generation({"prompt_token_count": 1000, "cached_content_token_count": 700, "candidates_token_count": 10})
        ),
        NO_WRITES,
    ),
    "langfuse with the span": (lines(generation({"input": 1000}, metadata={"attributes": gen_ai()})), FULL),
    "langfuse with the response": (lines(generation({"input": 0}, output=exchange()["response"])), FULL),
    "langfuse error": (lines(generation(), generation({}, level="ERROR")), FULL),
    "langfuse nested": (lines(generation(id="outer"), generation(parentObservationId="outer")), FULL),
    "langfuse api trace": (json.dumps({"id": "t", "timestamp": AT, "observations": [generation()]}), FULL),
    "langfuse download": (json.dumps({"trace": {"id": "t", "observations": [generation()]}}, indent=1), FULL),
    "langfuse api page": (json.dumps({"data": [generation()], "meta": {"page": 1}}), FULL),
    "langfuse parquet": (parquet([snake_case()]), FULL),
    "langfuse with traces": (
        {
            "observations.csv": as_csv(generation(traceId="joined")),
            "traces.csv": as_csv(
                {"id": "joined", "timestamp": AT, "bookmarked": 0, "sessionId": "s", "inputTokens": 9}
            ),
        },
        FULL,
    ),
    "langsmith lifetimes": (
        lines(run({"cache_read": 700, "cache_creation": 0, "ephemeral_1h_input_tokens": 200})),
        FULL,
    ),
    "langsmith both": (lines(run({"cache_read": 700, "cache_creation": 200, "ephemeral_5m_input_tokens": 200})), FULL),
    "langsmith priority": (lines(run({"priority_cache_read": 700, "priority": 300})), NO_WRITES),
    "langsmith old wrapper": (lines(run(given=100)), FULL),
    "langsmith halves": (lines(*halves()), FULL),
    "langsmith patch first": (lines(*reversed(halves())), FULL),
    "langsmith tree": (json.dumps(run(run_type="chain", child_runs=[run()])), FULL),
    "langsmith parquet": (parquet([{k: json.dumps(v) if isinstance(v, dict) else v for k, v in run().items()}]), FULL),
    "langsmith error": (lines(run(), run(outputs=None, error="Timeout")), FULL),
    "otlp array": (json.dumps([otlp(gen_ai())]), FULL),
    "tempo": (json.dumps(otlp(gen_ai(), key="batches")), FULL),
    "tempo v2": (json.dumps({"trace": otlp(gen_ai())}), FULL),
    "otel newest name": (
        lines(span(gen_ai(**{"cache_creation.input_tokens": None, "cache_write.input_tokens": 200}))),
        FULL,
    ),
    "otel bedrock": (
        lines(otlp(gen_ai(2000), library="opentelemetry.instrumentation.bedrock")),
        FULL._replace(prompt=2900),
    ),
    "otel shown exclusive": (lines(otlp(gen_ai(2000), gen_ai(100))), times(2)._replace(prompt=3900)),
    "otel claude code": (lines(otlp(CLAUDE_CODE | gen_ai(), library="com.anthropic.claude_code.tracing")), FULL),
    "otel vercel": (lines(span(VERCEL)), FULL),
    "otel nested attributes": (lines(span({"llm": {"token_count": OPENINFERENCE}})), FULL),
    "otel phoenix": (
        as_csv({"context.span_id": fresh_id()} | {f"attributes.{k}": v for k, v in gen_ai().items()}),
        FULL,
    ),
    "otel embedding": (lines(span(gen_ai()), span(gen_ai() | {"gen_ai.operation.name": "embeddings"})), FULL),
    "otel tree across files": (
        {
            "a": lines(span(gen_ai(), trace_id="tree"), span({}, trace_id="tree", span_id="2", parent_span_id="1")),
            "b": lines(span(gen_ai(), trace_id="tree", span_id="3", parent_span_id="2")),
        },
        FULL,
    ),
    "otel cut messages": (lines(span(gen_ai() | {"gen_ai.input.messages": '[{"role": "us'})), FULL),
}
OTHERS = {
    "unknown key": lines(generation(SPLIT | {"cache_storage": 5})),
    "bad span": lines(otlp(gen_ai("many"), gen_ai())),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("traces"), {name: files for name, (files, _) in CASES.items()} | OTHERS)


@pytest.mark.parametrize("name", CASES)
def test_totals(cases, name):
    assert (cases.totals(name), cases.reasons(name)) == (CASES[name][1], [])
    assert cases.tally(name, "failed_calls") == name.endswith("error")


def test_langfuse_sessions_come_from_the_traces_export(cases):
    assert [cases.of(name)[0]["conversation"] for name in ("langfuse with traces", "langfuse error")] == ["s", None]


def test_unknown_cache_count_is_named(cases):
    assert "cachestorage" in cases.notes("unknown key")


def test_bad_span_loses_only_itself(cases):
    assert cases.totals("bad span") == FULL
    assert cases.reasons("bad span") == ["a span: gen_ai.usage.input_tokens is not a number"]


def test_cut_attribute_is_flagged(cases):
    assert cases.of("otel cut messages")[0]["is_cut"]


@pytest.mark.parametrize("name", ["litellm.spend-logs", "langfuse"])
def test_key_order_that_storage_changed_is_never_blamed(tool, name):
    writer, shuffler = Writer("keys"), random.Random(1)
    tools, system = writer.tools(8), [cached(writer.prose(1500))]
    traffic = [Sent(START + 900 * n, claude(system, [said("user", writer.sentence())], tools=tools)) for n in range(8)]
    records = json.loads(json.dumps(list(exchanges(traffic))))
    for one in (one for record in records for one in record["request"]["tools"]):
        one["input_schema"]["properties"] = dict(shuffler.sample(list(one["input_schema"]["properties"].items()), 3))
    tool.analyze(WRITERS[name](records, tool.folder / "log"))
    assert tool.value("select count(*) from requests where cause = 'prefix_changed'") == 0


def test_a_late_span_settles_a_file_that_is_read_in_parts_but_no_other_file(tool, monkeypatch):
    monkeypatch.setattr("cachewhy.ingest.schedule.SMALL_FILE_BYTES", 500)
    monkeypatch.setattr("cachewhy.ingest.schedule.PART_BYTES", 1000)
    files = {
        "late": lines(*(otlp(gen_ai(2000)) for _ in range(20)), otlp(gen_ai(100))),
        "other": lines(otlp(gen_ai(2000))),
    }
    cases = Cases(tool.folder, files)
    assert [cases.totals(name).prompt for name in files] == [20 * 2900 + 1000, 2000]


def test_calls_count_once_when_an_appended_span_changes_their_counts(tool):
    spans = [otlp(gen_ai(2000)), otlp(gen_ai(2000))]
    tool.feed(spans)
    tool.feed([*spans, otlp(gen_ai(100))])
    assert tool.rows("select prompt_tokens from requests order by all") == [(1000,), (2900,), (2900,)]


def test_the_anthropic_sdks_own_span_gives_the_lifetime_of_its_writes(tool):
    split = {"anthropic.usage.cache_creation.ephemeral_1h_input_tokens": 200}
    model = {"gen_ai.request.model": "claude-sonnet-4-6"}
    tool.feed([span(gen_ai() | model | split), span(gen_ai() | model)])
    one_hour, five_minutes = (cost for (cost,) in tool.rows("select cost_usd from requests order by source_line"))
    assert one_hour - five_minutes == pytest.approx(200 * (6 - 3.75) / 1e6)


def test_a_span_of_the_agents_sdk_gives_the_request_as_it_was_sent(tool):
    prose, spans = Writer(1).prose(2000), []
    for minute in range(4):
        usage = {"input_tokens": 2100, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 0}}
        response = {"id": fresh_id(), "object": "response", "model": "gpt-4.1", "usage": usage}
        attributes = {
            "openinference.span.kind": "LLM",
            "input.value": json.dumps([{"role": "user", "content": "Where is my parcel?"}]),
            "output.value": json.dumps(response | {"instructions": f"Time: 09:0{minute}:00\n{prose}"}),
        }
        spans.append(span(attributes, start_time=START + 60 * minute))
    tool.feed(spans)
    assert tool.rows("select distinct path from divergences") == [("instructions",)]


@pytest.mark.parametrize(("marks_instructions", "causes"), [(False, ["breakpoint_misplaced"]), (True, [])])
def test_the_counts_show_the_markers_that_a_tracer_dropped(tool, marks_instructions, causes):
    writer, spans = Writer(1), []
    prose = writer.prose(4000)
    system = [cached(prose) if marks_instructions else {"type": "text", "text": prose}]
    sent = [Sent(START + 60 * n, claude(system, [said("user", cached(writer.prose(48)))])) for n in range(30)]
    for line in exchanges(sent):
        usage, question = line["response"]["usage"], line["request"]["messages"][0]["content"][0]["text"]
        read, write = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
        counts = {"cache_read.input_tokens": read, "cache_creation.input_tokens": write}
        attributes = gen_ai(usage["input_tokens"] + read + write, **counts) | {
            "gen_ai.request.model": line["request"]["model"],
            "gen_ai.system_instructions": json.dumps([{"type": "text", "content": prose}]),
            "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": question}]}]),
        }
        spans.append(span(attributes, start_time=line["timestamp"]))
    tool.feed(spans)
    assert [cause for (cause,) in tool.rows("select cause from findings")] == causes
