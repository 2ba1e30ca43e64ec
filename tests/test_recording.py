import asyncio
import gzip
import json
import socket
import subprocess
import sys
import threading
import tomllib
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anthropic
import httpx2
import openai
import pytest
from loopback import serving
from running import ROOT

from cachewhy.recording import async_recording_client, labelled, record, recording_client
from cachewhy_samples.writing import CLAUDE, Writer, cached

KEY, ANSWER = "test-key-0123456789abcdef", "The parcel left on Tuesday."
NOTES = Writer("notes").prose(100)  # a body far smaller than its token count would be taken as cut
QUESTION = [{"role": "user", "content": f"Where is my parcel? 📦\nOrder 7.\n{NOTES}"}]
ARGUMENTS = {
    "messages": {"model": CLAUDE, "max_tokens": 9, "messages": QUESTION},
    "chat": {"model": "gpt-4o", "messages": QUESTION},
    "responses": {"model": "gpt-4o", "input": QUESTION},
}


def replies(path, body):
    """The whole response, and the same as events."""
    head = {"id": uuid.uuid4().hex, "model": body["model"]}
    if "/messages" in path:
        usage = {"input_tokens": 100, "cache_read_input_tokens": 2000, "cache_creation_input_tokens": 0}
        message, text = head | {"type": "message", "role": "assistant"}, {"type": "text", "text": ANSWER}
        return message | {"content": [text], "usage": usage | {"output_tokens": 7}}, [
            {"type": "message_start", "message": message | {"content": [], "usage": usage | {"output_tokens": 1}}},
            {"type": "content_block_start", "index": 0, "content_block": text | {"text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": ANSWER}},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 7}},
            {"type": "message_stop"},
        ]
    if "/chat" in path:
        usage = {"prompt_tokens": 2100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 2000}}
        last = [head | {"choices": [], "usage": usage}] if body.get("stream_options") else []
        first = head | {"choices": [{"index": 0, "delta": {"content": ANSWER}}], "usage": None}
        return head | {"choices": [{"message": {"content": ANSWER}}], "usage": usage}, [first, *last, "[DONE]"]
    usage = {"input_tokens": 2100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 2000}}
    output = [{"type": "message", "content": [{"type": "output_text", "text": ANSWER}]}]
    whole = head | {"object": "response", "output": output, "usage": usage, "tools": body.get("tools"), "error": None}
    return whole, [
        {"type": "response.created", "response": whole | {"output": [], "usage": None}},
        {"type": "response.output_text.delta", "delta": ANSWER},
        {"type": "response.completed", "response": whole},
    ]


class Provider:
    def __init__(self):
        self.bodies, self.may_go_on = [], threading.Event()
        self.may_go_on.set()

    def __call__(self, path, body):
        self.bodies.append(body)
        if body["model"] == "refused":
            return 401, {}, [json.dumps({"error": {"message": f"Bad key {KEY[:-4]}"}}).encode()]
        whole, events = replies(path, body)
        if body.get("stream"):
            return 200, {"content-type": "text/event-stream"}, self.streamed(events)
        headers = {"content-type": "application/json", "content-encoding": "gzip"}
        return 200, headers, [gzip.compress(json.dumps(whole, indent=1).encode())]

    def streamed(self, events):
        for event in events:
            name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            yield f"{name}data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode()
            self.may_go_on.wait(60)


@pytest.fixture
def provider():
    stub = Provider()
    with serving(stub) as stub.url:
        yield stub
        stub.may_go_on.set()


def endpoint(provider, api, http_client=None, **options):
    http_client = http_client or recording_client("logs")
    is_async = isinstance(http_client, httpx2.AsyncClient)
    options |= {"api_key": KEY, "http_client": http_client, "max_retries": 0}
    if api == "messages":
        return (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(
            base_url=provider.url, **options
        ).messages
    sdk = (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=f"{provider.url}/v1", **options)
    return sdk.chat.completions if api == "chat" else sdk.responses


def logged():
    return "".join(path.read_text("utf-8") for path in Path("logs").iterdir())


def lines():
    return [json.loads(line) for line in logged().splitlines() if line]


@pytest.mark.parametrize("api", ARGUMENTS)
def test_whole_and_streamed_calls_are_recorded_sync_and_async(provider, tool, api):
    whole = ARGUMENTS[api]
    streamed = whole | {"stream": True} | ({"stream_options": {"include_usage": True}} if api == "chat" else {})

    async def call_async():
        async with async_recording_client("logs", service="shop") as client:
            calls = endpoint(provider, api, client)
            return [await calls.create(**whole), [event async for event in await calls.create(**streamed)]]

    calls = endpoint(provider, api, recording_client("logs", service="shop"))
    answers = [calls.create(**whole), list(calls.create(**streamed)), *asyncio.run(call_async())]

    assert all(ANSWER in repr(answer) for answer in answers)
    assert [line["request"] for line in lines()] == provider.bodies
    assert ANSWER not in logged()
    tool.analyze("logs")
    assert tool.rows("select distinct client from requests") == [
        ("anthropic-sdk" if api == "messages" else "openai-sdk",)
    ]
    columns = "prompt_tokens, read_tokens, output_tokens, service, has_body, first_token_ms <= duration_ms"
    assert tool.rows(f"select {columns} from requests order by source_line") == [
        (2100, 2000, 7, "shop", True, timed) for timed in (None, True, None, True)
    ]


def test_a_recorded_timestamp_is_found_at_its_character(provider, tool):
    calls, prose = endpoint(provider, "messages"), Writer(1).prose(2000)
    for second in range(3):
        system = [cached(f"Time: 2026-12-01T09:14:0{second}Z\n{prose}")]
        calls.create(**ARGUMENTS["messages"], system=system)
    usage = {"input_tokens": 10, "cache_creation_input_tokens": 2090, "cache_read_input_tokens": 0}
    tool.feed([line | {"response": line["response"] | {"usage": usage}} for line in lines()])
    assert set(tool.rows("select path, char_offset, change from divergences")) == {("system[0].text", 24, "timestamp")}


def test_events_arrive_before_the_stream_ends_and_a_stream_left_early_is_recorded(provider, tool):
    provider.may_go_on.clear()
    for api in ("messages", "chat"):
        with endpoint(provider, api).create(**ARGUMENTS[api], stream=True) as stream:
            next(stream)
    tool.analyze("logs")
    assert tool.rows("select requests, failed_calls, rejects from sources") == [(1, 1, 0)]


def test_a_chat_stream_without_usage_is_rejected_with_the_remedy(provider, tool):
    calls = endpoint(provider, "chat")
    calls.create(**ARGUMENTS["chat"])
    list(calls.create(**ARGUMENTS["chat"], stream=True))
    assert "include_usage" in tool.analyze("logs").warnings[0]


def test_no_credential_is_written(provider):
    schema = {"type": "object", "properties": {"password": {"type": "string"}}}
    server = {"type": "mcp", "server_url": "https://mcp.example/sse?key=hush", "headers": {"X-Key": "hush"}}
    tools = [server | {"authorization": "hush"}, {"type": "function", "name": "log_in", "parameters": schema}]
    calls = endpoint(provider, "responses", default_query={"key": "hush"}, default_headers={"cookie": "hush"})
    calls.create(model="gpt-4o", input=f"My key is {KEY}", tools=tools)
    servers = {"mcp_servers": [{"name": "crm", "authorization_token": "hush"}]}
    endpoint(provider, "messages").create(**ARGUMENTS["messages"], extra_body=servers)
    with pytest.raises(openai.AuthenticationError):
        calls.create(model="refused", input="Hello")

    assert [line["status"] for line in lines()] == [200, 200, 401]
    assert "hush" not in logged() and KEY[:-4] not in logged()
    assert lines()[0]["request"]["tools"][1]["parameters"] == schema
    assert provider.bodies[0]["tools"] == tools
    assert {path.stat().st_mode & 0o777 for path in Path("logs").iterdir()} == {0o600}


def test_a_log_that_cannot_be_written_breaks_no_call_and_warns_once(provider, caplog):
    Path("logs").write_text("a file where the folder should be")
    calls = endpoint(provider, "messages")
    assert calls.create(**ARGUMENTS["messages"]).content[0].text == ANSWER
    with calls.stream(**ARGUMENTS["messages"]) as stream:
        assert stream.get_final_text() == ANSWER
    assert caplog.text.count("cannot record calls") == 1
    Path("logs").unlink()
    calls.create(**ARGUMENTS["messages"])
    assert len(lines()) == 1


def test_a_torn_line_does_not_spoil_the_next(provider, tool):
    calls = endpoint(provider, "messages")
    for _ in range(2):
        calls.create(**ARGUMENTS["messages"])
    next(Path("logs").iterdir()).write_text(logged()[:-40], "utf-8")
    calls.create(**ARGUMENTS["messages"])
    outcome = tool.analyze("logs")
    assert (outcome.new_requests, outcome.rejects) == (2, 1)


def test_threads_share_a_log_and_keep_their_own_labels(provider, tool):
    calls = endpoint(provider, "messages", record(anthropic.DefaultHttpxClient(), "logs", template="outer"))

    def call(number):
        with labelled(template="triage", conversation=str(number)):
            calls.create(**ARGUMENTS["messages"], system=f"{number} " * 30_000)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(24)))
    calls.count_tokens(model=CLAUDE, messages=QUESTION)
    assert {(line["template"], line["conversation"], line["request"]["system"].split()[0]) for line in lines()} == {
        ("triage", str(number), str(number)) for number in range(24)
    }
    outcome = tool.analyze("logs")
    assert (outcome.new_requests, outcome.rejects) == (24, 0)


def test_a_mock_transport_is_recorded_too(provider):
    whole, _ = replies("/messages", ARGUMENTS["messages"])
    client = httpx2.Client(transport=httpx2.MockTransport(lambda request: httpx2.Response(200, json=whole)))
    endpoint(provider, "messages", record(client, "logs")).create(**ARGUMENTS["messages"])
    assert [line["response"]["id"] for line in lines()] == [whole["id"]]


def test_the_sdk_keeps_its_own_timeout():
    for sdk in (anthropic.Anthropic, openai.OpenAI):
        assert sdk(api_key=KEY, http_client=recording_client("logs")).timeout == sdk(api_key=KEY).timeout


def test_connections_keep_the_sdks_tcp_keep_alive(provider):
    def options(response):
        connection = response.extensions["network_stream"].get_extra_info("socket")
        return connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)

    async def call_async():
        async with async_recording_client("logs") as client, client.stream("POST", **call) as response:
            return options(response)

    call = {"url": f"{provider.url}/v1/messages", "json": ARGUMENTS["messages"]}
    with recording_client("logs").stream("POST", **call) as response:
        assert options(response)
    assert asyncio.run(call_async())


def test_it_works_without_the_anthropic_sdk(provider, monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    raw = endpoint(provider, "chat").with_raw_response.create(**ARGUMENTS["chat"])
    assert raw.elapsed.total_seconds() > 0
    assert len(lines()) == 1


def test_importing_it_loads_nothing_heavy():
    script = "import sys, cachewhy.recording; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT).split()
    assert not {"duckdb", "polars", "pyarrow", "streamlit", "tiktoken", "genai_prices", "typer"} & set(loaded)


def test_cachewhy_has_what_the_recorders_own_distribution_needs():
    recorder, whole = (tomllib.loads((folder / "pyproject.toml").read_text()) for folder in (ROOT / "recorder", ROOT))
    assert set(recorder["project"]["dependencies"]) <= set(whole["project"]["dependencies"])
