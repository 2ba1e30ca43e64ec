"""Who made a call, under the names that home-made logs use."""

import subprocess
import sys

import pytest
from reading import Cases, exchange, lines
from running import ROOT

from cachewhy.providers.clients import client_named, client_of_cache_key, client_of_scope


def test_an_exchange_log_keeps_who_made_each_call(tmp_path):
    own = {"team": "care", "end_user": 7, "project": "shop", "agent": "triage", "route": "eu-2", "tier": "flex"}
    other = {"teamName": "care", "tenant": "acme", "user_agent": "pydantic-ai/2.85.0", "deployment": "eu-1"}
    cases = Cases(tmp_path, {"log": lines(exchange(**own), exchange(**other), exchange(user="Where is my parcel?"))})
    first, second, third = cases.of("log")
    assert {name: first[name] for name in own} == own | {"end_user": "7"}
    columns = ("team", "end_user", "client", "client_version", "route")
    assert [second[name] for name in columns] == ["care", "acme", "pydantic-ai", "2.85.0", "eu-1"]
    assert third["end_user"] is None


def test_headers_and_metadata_say_who_made_a_call(tmp_path):
    record = exchange(request_headers={"User-Agent": "pydantic-ai/2.85.0"}, metadata={"tenant": "acme"})
    (call,) = Cases(tmp_path, {"log": lines(record)}).of("log")
    assert (call["client"], call["end_user"]) == ("pydantic-ai", "acme")


def test_a_mapped_label_is_read_and_a_mistyped_one_is_pointed_out(tmp_path):
    logs = {"exchange": lines(exchange(), exchange(end_user="acme")), "table": "prompt_tokens,end_user\n5,acme\n"}
    logs["litellm"] = (ROOT / "sample_logs/formats/litellm.jsonl").read_text()
    cases = Cases(tmp_path, logs, fields={"project": "end_user", "team": "tema"})
    assert cases.of("exchange")[1]["project"] == "acme" and "--field project" not in cases.notes("exchange")
    assert all("no column 'tema'" in cases.notes(name) for name in logs)


@pytest.mark.parametrize(
    ("user_agent", "client"),
    [
        ("AsyncAnthropic/Python 2.25.0", ("anthropic-sdk", "2.25.0")),
        ("AnthropicBedrock/Python 2.25.0", ("anthropic-sdk", "2.25.0")),
        ("OpenAI/JS 6.1.0", ("openai-sdk", "6.1.0")),
        ("Agents/Python 0.30.0", ("openai-agents", "0.30.0")),
        ("ai/7.0.185 ai-sdk-anthropic/4.0.1 node.js/22", ("vercel-ai", "7.0.185")),
        ("Boto3/1.45.0 md/Botocore#1.45.0 strands-agents", ("strands", None)),
        ("claude-cli/2.1.302 (external, cli)", ("claude-code", "2.1.302")),
        ("LangChain", ("langchain", None)),
        ("curl/8.5.0", ("curl", "8.5.0")),
        ("", (None, None)),
    ],
)
def test_a_user_agent_names_the_outermost_client(user_agent, client):
    assert client_named(user_agent) == client


def test_a_scope_or_a_made_up_cache_key_names_the_client():
    assert client_of_scope("pydantic-ai", "2.85.0") == ("pydantic-ai", "2.85.0")
    assert client_of_scope("openinference.instrumentation.openai_agents", "2.6") == ("openai-agents", None)
    assert client_of_cache_key("agents-sdk:run:1") == "openai-agents"
    assert client_of_cache_key("tenant-strands-1") is None


def test_requests_are_read_without_the_analysis_libraries():
    code = (
        "import sys, cachewhy.ingest.apis.requests, cachewhy.ingest.apis.responses, cachewhy.ingest.completion;"
        "print(*{'polars', 'duckdb', 'pyarrow', 'genai_prices'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
