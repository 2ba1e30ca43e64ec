"""The traps of LiteLLM, Bedrock, HAR, Helicone and batch files."""

import base64
import gzip
import json
import struct

import pyarrow
import pytest
from reading import AT, Cases, Totals, as_csv, exchange, fresh_id, lines, times, zipped
from test_apis import BODY, CONVERSE, TRAILER, anthropic_events, encoded, sse

FULL = times(1)
USAGE = {"prompt_tokens": 1000, "completion_tokens": 10, "cache_read_input_tokens": 700}
USAGE["cache_creation_input_tokens"] = 200


def payload(usage=USAGE, **more):
    record = {"id": fresh_id(), "call_type": "acompletion", "startTime": 1796115600.5, "response_cost": 0}
    return record | {"messages": BODY["messages"], "metadata": {"usage_object": usage}} | more


def spend_log(**more):
    row = {"request_id": fresh_id(), "call_type": "acompletion", "startTime": AT, "spend": 0, "cache_hit": "None"}
    extra = {"additional_usage_values": {"cache_read_input_tokens": 700, "cache_creation_input_tokens": 200}}
    return row | {"prompt_tokens": 1000, "completion_tokens": 10, "metadata": extra, "messages": {}} | more


def invocation(sent=None, answer=None, **more):
    record = {"timestamp": AT, "requestId": fresh_id(), "modelId": "us.anthropic.claude-sonnet-4-6"}
    counts = {"input": (sent or TRAILER | {"inputBodyJson": BODY}), "output": {"outputTokenCount": 10} | (answer or {})}
    return record | counts | {"schemaType": "ModelInvocationLog"} | more


def moved_out():
    log = lines(
        invocation(
            TRAILER | {"inputBodyS3Path": "s3://bucket/09/data/0b6f1c52-7d3e-4a90-b1c4-52e8d97a6f03_input.json.gz"}
        )
    )
    return {
        "09/log.json.gz": gzip.compress(log.encode()),
        "09/data/0b6f1c52-7d3e-4a90-b1c4-52e8d97a6f03_input.json.gz": gzip.compress(lines(BODY).encode()),
    }


def entry(content, url="https://api.anthropic.com/v1/messages", status=200, method="POST", headers=None):
    request = {"method": method, "url": url, "postData": {"text": json.dumps(BODY)}}
    listed = [{"name": name, "value": value} for name, value in (headers or {}).items()]
    response = {"status": status, "content": content, "headers": listed}
    return {"startedDateTime": AT, "time": 900, "request": request, "response": response}


def har(*entries):
    return json.dumps({"log": {"version": "1.2", "pages": [{"id": "page"}], "entries": entries}})


def in_base64(data):
    return {"encoding": "base64", "text": base64.b64encode(data).decode()}


def frames(events):
    payloads = [json.dumps(event).encode() for event in events]
    return b"".join(struct.pack(">III", len(data) + 19, 3, 0) + b"hdr" + data + bytes(4) for data in payloads)


def answer():
    return lines(exchange()["response"]).encode()


def polly():
    data = gzip.compress(answer())
    return {"encoding": "base64", "text": json.dumps([in_base64(part)["text"] for part in (data[:20], data[20:])])}


def helicone(provider, given, **more):
    row = {"request_id": fresh_id(), "request_created_at": AT, "response_status": 200, "provider": provider}
    cache = {"prompt_cache_read_tokens": 700, "prompt_cache_write_tokens": 200}
    return row | {"prompt_tokens": given, "completion_tokens": 10} | cache | more


def batch(question):
    results = [{"type": "succeeded", "message": exchange()["response"]}, {"type": "expired"}]
    body = BODY | {"messages": [{"role": "user", "content": question}]}
    return {
        "requests.json": json.dumps({"requests": [{"custom_id": "a", "params": body}]}),
        "results.jsonl": lines(*({"custom_id": name, "result": r} for name, r in zip("ab", results, strict=True))),
    }


BEDROCK_URL = "https://bedrock-runtime.us-east-1.amazonaws.com/model/us.anthropic.claude-sonnet-4-6/converse-stream"
BROTLI = {"Content-Encoding": "br"}
COUNTS = {"input": 100, "cache-read-input": 700, "cache-write-input": 200, "output": 10}
COUNT_HEADERS = {f"x-amzn-bedrock-{kind}-token-count": str(count) for kind, count in COUNTS.items()}
CUT = [{"role": "user", "content": "a ... (litellm_truncated skipped 900 chars. ...) ... z"}]
# Each holds one call that counts.
CASES = {
    "litellm replay": lines(payload(), payload(cache_hit=True)),
    "litellm failure": lines(payload(), payload({}, status="failure"), payload(call_type="aembedding")),
    "litellm without writes in its count": lines(payload(USAGE | {"prompt_tokens": 800})),
    "litellm usage in response": lines(payload(None, response={"usage": USAGE})),
    "litellm cut": lines(payload(messages=CUT)),
    "litellm cut answer": lines(payload(response={"choices": CUT})),
    "litellm redacted": lines(payload(messages=[{"role": "user", "content": "redacted-by-litellm"}])),
    "litellm one object": json.dumps(payload(), indent=2),
    "spend logs csv": as_csv(spend_log(), spend_log(cache_hit="True"), spend_log(metadata={"status": "failure"})),
    "spend logs page": json.dumps({"data": [spend_log()], "total": 1, "page": 1}),
    "spend logs torn body": lines(spend_log(proxy_server_request='{"messages": [{"role": "us')),
    "spend logs clickhouse": lines(spend_log(metadata="", cache_read_tokens=700, cache_write_tokens=200)),
    "bedrock counts only": lines(invocation(TRAILER)),
    "bedrock cache only in body": lines(invocation({"inputTokenCount": 100}, {"outputBodyJson": {"usage": CONVERSE}})),
    "bedrock stream": lines(invocation({"inputTokenCount": 100}, {"outputBodyJson": anthropic_events()})),
    "bedrock odd bodies": lines(invocation(TRAILER | {"inputBodyJson": {"input": {}}}, {"outputBodyJson": {"id": []}})),
    "bedrock failure": lines(invocation(), invocation(errorCode="Throttling"), invocation(operation="CountTokens")),
    "bedrock subscription": json.dumps(
        {
            "messageType": "DATA_MESSAGE",
            "logEvents": [{"id": "1", "message": m} for m in ("check", lines(invocation()))],
        }
    ),
    "bedrock insights": json.dumps([{"@timestamp": AT, "@message": invocation()}]),
    "bedrock insights csv": as_csv({"@timestamp": AT, "@message": invocation()}),
    "bedrock export task": f"{AT} {lines(invocation())}",
    "bedrock moved out": moved_out(),
    "bedrock moved out in zip": zipped(moved_out()),
    "bedrock moved out and missing": {"log.gz": moved_out()["09/log.json.gz"]},
    "har among other traffic": har(
        entry({"text": "<html>"}, "https://example.com/", method="GET"),
        entry({"text": '{"input_tokens": 5}'}, "https://api.anthropic.com/v1/messages/count_tokens"),
        entry({}, status=529),
        entry({"text": sse(anthropic_events())}),
    ),
    "har invoke stream": har(entry(in_base64(frames(encoded(event)["chunk"] for event in anthropic_events())))),
    "har converse stream": har(entry(in_base64(frames([{"role": "assistant"}, {"usage": CONVERSE}])), BEDROCK_URL)),
    "har brotli": har(entry(in_base64(pyarrow.compress(answer(), "brotli", asbytes=True)), headers=BROTLI)),
    "har said to be brotli": har(entry(in_base64(answer()), headers=BROTLI)),
    "har usage in headers": har(
        entry({"text": '{"completion": "Hi"}'}, BEDROCK_URL, headers=COUNT_HEADERS)
        | {"startedDateTime": "2026-12-01T09:07:00Z"}  # with no id, its time tells it from the other cases
    ),
    "har polly": har(entry(polly())),
    "helicone anthropic": lines(helicone("ANTHROPIC", 100), helicone("ANTHROPIC", 0, cache_reference_id="a-1")),
    "helicone openai": lines(helicone("OPENAI", 1000), helicone("OPENAI", 0, response_status=-2)),
    "helicone subtracted": lines(helicone("OPENAI", 100)),
    "helicone body first": lines(helicone("OPENAI", 5, response_body=exchange()["response"])),
    "batch one": batch("One"),
    "batch two": batch("Two"),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("gateways"), CASES | {"har no text": har(entry({}))})


@pytest.mark.parametrize("name", CASES)
def test_totals(cases, name):
    assert (cases.totals(name), cases.reasons(name)) == (FULL, [])


@pytest.mark.parametrize("name", ["litellm replay", "spend logs csv", "helicone anthropic"])
def test_answers_from_a_gateways_own_cache_are_counted_apart(cases, name):
    assert cases.tally(name, "replayed_responses") == 1


@pytest.mark.parametrize(
    "name",
    ["litellm failure", "spend logs csv", "bedrock failure", "har among other traffic", "helicone openai", "batch one"],
)
def test_failed_calls_are_counted_apart(cases, name):
    assert cases.tally(name, "failed_calls") == 1


@pytest.mark.parametrize(
    ("name", "has_body", "is_cut"),
    [
        ("litellm cut", True, True),
        ("litellm cut answer", True, False),
        ("litellm redacted", False, True),
        ("spend logs torn body", False, True),
        ("bedrock moved out", True, False),
        ("bedrock moved out in zip", True, False),
        ("bedrock moved out and missing", False, False),
        ("batch one", True, False),
        ("batch two", True, False),
    ],
)
def test_state_of_the_body(cases, name, has_body, is_cut):
    assert [(row["has_body"], row["is_cut"]) for row in cases.of(name)] == [(has_body, is_cut)]


def test_what_is_missing_is_said(cases):
    assert "data/" in cases.notes("bedrock moved out and missing")
    assert cases.totals("har no text") == Totals()
    assert "browsers may save no text" in cases.reasons("har no text")[0]


def test_bedrock_model_comes_from_the_url(cases):
    assert cases.of("har converse stream")[0]["model"] == "us.anthropic.claude-sonnet-4-6"


def test_batch_in_which_every_call_wrote_is_explained(tool):
    results = [
        {"custom_id": name, "result": {"type": "succeeded", "message": exchange()["response"]}} for name in "abc"
    ]
    for result in results:
        result["result"]["message"]["usage"]["cache_read_input_tokens"] = 0
    assert "run at the same time" in Cases(tool.folder, {"batch": lines(*results)}).notes("batch")


def test_batch_calls_cost_half(cases):
    assert cases.of("batch one")[0]["cost_usd"] == pytest.approx(cases.of("har polly")[0]["cost_usd"] / 2)
