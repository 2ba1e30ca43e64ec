"""Recording Bedrock, Vertex AI and background responses. No call leaves the process or loopback."""

import asyncio
import base64
import json
import struct
import zlib
from pathlib import Path

import anthropic
import boto3
import httpx2
import openai
import pytest
from botocore.exceptions import ClientError, EventStreamError
from loopback import serving
from test_recording import ANSWER, KEY, NOTES, QUESTION, lines, logged, replies

from cachewhy_recorder import labelled, record, record_boto3

BEDROCK_MODEL, VERTEX_MODEL = "us.anthropic.claude-sonnet-4-6", "claude-sonnet-4-6@default"
FRAMED = {"content-type": "application/vnd.amazon.eventstream"}
CONVERSE = {"modelId": BEDROCK_MODEL, "messages": [{"role": "user", "content": [{"text": NOTES}]}]}


@pytest.fixture(autouse=True)
def no_cloud_account(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, "absent")
    for name in ("AWS_PROFILE", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.delenv(name, raising=False)


def frame(name, payload, kind="event"):
    """One message of Amazon's event stream."""
    named = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in named.items()
    )
    body = json.dumps(payload).encode()
    start = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = start + struct.pack(">I", zlib.crc32(start)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def sse(events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()


class Pieces(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """A body that arrives in pieces which ignore the boundaries of events."""

    def __init__(self, body):
        self.pieces = [body[start : start + 97] for start in range(0, len(body), 97)]

    def __iter__(self):
        yield from self.pieces

    async def __aiter__(self):
        for piece in self.pieces:
            yield piece


def cloud(request):
    whole, events = replies("/messages", {"model": "claude-sonnet-4-6"})
    if request.url.path.endswith("invoke-with-response-stream"):
        chunks = [frame("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}) for event in events]
        return httpx2.Response(200, headers=FRAMED, stream=Pieces(b"".join(chunks)))
    if request.url.path.endswith("streamRawPredict"):
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, stream=Pieces(sse(events)))
    return httpx2.Response(200, json=whole)


@pytest.mark.parametrize(
    ("sdk", "account", "model", "provider", "region"),
    [
        ("AnthropicBedrock", {"aws_access_key": "made-up", "aws_secret_key": KEY}, BEDROCK_MODEL, "aws", "aws_region"),
        ("AnthropicVertex", {"access_token": KEY, "project_id": "shop"}, VERTEX_MODEL, "google", "region"),
    ],
)
def test_claude_on_bedrock_and_vertex_is_recorded(tool, sdk, account, model, provider, region):
    def messages(name, kind):
        http_client = record(kind(transport=httpx2.MockTransport(cloud)), "logs")
        return getattr(anthropic, name)(**account, **{region: "us-east-1"}, http_client=http_client).messages

    async def call_async():
        calls = messages(f"Async{sdk}", httpx2.AsyncClient)
        return [await calls.create(**call), [event async for event in await calls.create(**call, stream=True)]]

    call, calls = {"model": model, "max_tokens": 9, "messages": QUESTION}, messages(sdk, httpx2.Client)
    answers = [calls.create(**call), list(calls.create(**call, stream=True)), *asyncio.run(call_async())]
    calls.count_tokens(model=model, messages=QUESTION)

    assert all(ANSWER in repr(answer) for answer in answers)
    assert ANSWER not in logged() and KEY not in logged()
    assert tool.analyze("logs").rejects == 0
    columns = "provider, scope, prompt_tokens, read_tokens, output_tokens, has_body, cost_usd > 0, first_token_ms >= 0"
    assert tool.rows(f"select {columns} from requests order by source_line") == [
        (provider, "us-east-1", 2100, 2000, 7, True, True, timed) for timed in (None, True, None, True)
    ]


@pytest.mark.parametrize("method", ["generateContent", "streamGenerateContent"])
def test_gemini_is_recorded(tool, method):
    usage = {"promptTokenCount": 2100, "cachedContentTokenCount": 2000, "candidatesTokenCount": 7}
    whole = {"candidates": [{"content": {"parts": [{"text": ANSWER}]}}], "usageMetadata": usage}
    streamed = httpx2.Response(
        200, headers={"content-type": "text/event-stream"}, text=f"data: {json.dumps(whole)}\n\n"
    )
    response = streamed if "stream" in method else httpx2.Response(200, json=whole)
    record(httpx2.Client(transport=httpx2.MockTransport(lambda request: response)), "logs").post(
        f"https://aiplatform.googleapis.com/v1/publishers/google/models/gemini-2.5-flash:{method}",
        headers={"x-goog-api-key": KEY},
        json={"contents": [{"role": "user", "parts": [{"text": f"My key is {KEY}. {NOTES}"}]}]},
    )
    assert ANSWER not in logged() and KEY not in logged()
    tool.analyze("logs")
    assert tool.rows("select model, read_tokens, has_body from requests") == [("gemini-2.5-flash", 2000, True)]


def converse(path, body):
    usage = {"inputTokens": 100, "cacheReadInputTokens": 2000, "cacheWriteInputTokens": 0, "outputTokens": 7}
    about = {"usage": usage | {"totalTokens": 2107}, "metrics": {"latencyMs": 900}}
    headers = {"x-amzn-RequestId": path.rpartition("/")[2]}
    if "refused" in path:
        return 403, headers, [json.dumps({"message": f"Bad key {KEY[:-4]}"}).encode()]
    if path.endswith("/converse"):
        output = {"message": {"role": "assistant", "content": [{"text": ANSWER}]}}
        return 200, headers, [json.dumps(about | {"output": output, "stopReason": "end_turn"}).encode()]
    start = [frame("messageStart", {"role": "assistant"}), frame("contentBlockDelta", {"delta": {"text": ANSWER}})]
    end = frame("throttlingException", {"message": "Slow"}, "exception") if "busy" in path else frame("metadata", about)
    return 200, headers | FRAMED, [*start, end]


@pytest.fixture
def bedrock():
    session = boto3.Session("made-up", "made-up", KEY, "us-east-1")
    with serving(converse) as url:
        yield record_boto3(session.client("bedrock-runtime", endpoint_url=url), "logs", service="shop")


def test_boto3_converse_calls_are_recorded(tool, bedrock):
    schema = {"json": {"type": "object", "properties": {"password": {"type": "string"}}}}
    call = CONVERSE | {"toolConfig": {"tools": [{"toolSpec": {"name": "log_in", "inputSchema": schema}}]}}
    with labelled(template="triage"):
        answers = [bedrock.converse(**call), list(bedrock.converse_stream(**call)["stream"])]

    assert all(ANSWER in repr(answer) for answer in answers)
    assert ANSWER not in logged()
    assert [(line["template"], line["request"]["toolConfig"]) for line in lines()] == [
        ("triage", call["toolConfig"])
    ] * 2
    tool.analyze("logs")
    columns = "request_id, provider, model, prompt_tokens, read_tokens, service, has_body, first_token_ms >= 0"
    assert tool.rows(f"select {columns} from requests order by source_line") == [
        ("converse", "aws", BEDROCK_MODEL, 2100, 2000, "shop", True, None),
        ("converse-stream", "aws", BEDROCK_MODEL, 2100, 2000, "shop", True, True),
    ]


def test_boto3_calls_that_fail_count_as_failed(tool, bedrock):
    bedrock.converse(**CONVERSE)
    with pytest.raises(ClientError):
        bedrock.converse(**CONVERSE | {"modelId": "refused"})
    with pytest.raises(EventStreamError):
        list(bedrock.converse_stream(**CONVERSE | {"modelId": "busy"})["stream"])
    bedrock.converse_stream(**CONVERSE)["stream"].close()

    assert KEY[:-4] not in logged()
    tool.analyze("logs")
    assert tool.rows("select requests, failed_calls, rejects from sources") == [(1, 3, 0)]


class Background:
    """OpenAI with one response, which runs until a test ends it."""

    def __init__(self):
        whole, _ = replies("/responses", {"model": "gpt-4o"})
        self.completed = whole | {"background": True, "status": "completed", "created_at": 1_796_000_000}
        self.state = self.completed | {"status": "queued", "usage": None, "output": []}
        self.completed["completed_at"] = 1_796_000_090

    def __call__(self, request):
        if request.url.path.endswith("/cancel"):
            self.state |= {"status": "cancelled"}
        if b'"stream":true' not in request.content and "stream" not in request.url.params:
            return httpx2.Response(200, json=self.state)
        name = "response.created" if request.method == "POST" else "response.completed"
        events = sse([{"type": name, "response": self.state}])
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, stream=Pieces(events))

    def responses(self, **labels):
        """A client that shares only the folder with the others, as one in another process would."""
        http_client = record(httpx2.Client(transport=httpx2.MockTransport(self)), "logs", **labels)
        return openai.OpenAI(api_key=KEY, http_client=http_client).responses


@pytest.mark.parametrize("stream", [False, True])
def test_a_background_response_is_one_call_with_its_request_and_its_usage(tool, stream):
    provider = Background()
    started = provider.responses(service="shop").create(
        model="gpt-4o", input=KEY + NOTES, background=True, stream=stream
    )
    response_id = next(started).response.id if stream else started.id
    if stream:
        started.close()
    provider.responses().retrieve(response_id)
    (held,) = (path for path in Path("logs").rglob("*") if path.is_file())
    assert KEY not in held.read_text() and held.stat().st_mode & 0o777 == 0o600

    provider.state = provider.completed
    for _ in range(2):
        list(provider.responses().retrieve(response_id, stream=stream))

    assert not held.exists()
    assert tool.analyze("logs").rejects == 0
    assert tool.rows("select prompt_tokens, read_tokens, has_body, service, duration_ms from requests") == [
        (2100, 2000, True, "shop", 90_000)
    ]


def test_an_unfinished_background_response_is_no_call_and_a_cancelled_one_failed(tool):
    finished, cancelled, unfinished = Background(), Background(), Background()
    for provider in (finished, cancelled, unfinished):
        provider.responses().create(model="gpt-4o", input="Hello", background=True)
    finished.state = finished.completed
    finished.responses().retrieve(finished.state["id"])
    cancelled.responses().cancel(cancelled.state["id"])
    tool.analyze("logs")
    assert tool.rows("select requests, failed_calls, rejects from sources") == [(1, 1, 0)]


def test_fetching_an_ordinary_response_again_is_no_call():
    provider = Background()
    provider.state = provider.completed | {"background": False}
    provider.responses().retrieve(provider.state["id"])
    assert not Path("logs").exists()
