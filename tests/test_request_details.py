"""What is read from a request besides its text: settings, markers, route and client."""

import json

import pytest

from cachewhy.calls import BODY_TOO_SMALL, TRUNCATED, Call
from cachewhy.config import Config
from cachewhy.ingest.apis.requests import PromptReader, as_request
from cachewhy.ingest.apis.responses import as_response, call_of
from cachewhy.ingest.completion import complete
from cachewhy.prompts import layout
from cachewhy.providers.names import endpoint, known_provider
from cachewhy.providers.rules import Rulebook

ASK = {"role": "user", "content": "Which loans are overdue?"}
MARK = {"type": "ephemeral"}


def read(tokens=0, provider=None, **body):
    call, request = Call(tokens, provider=provider), as_request({"model": "claude-sonnet-4-6"} | body)
    complete(call, request, None)
    PromptReader().attach(call, request, Rulebook(Config())[call.provider, call.model])
    return call


@pytest.mark.parametrize(
    ("sent", "settings"),
    [
        ({"temperature": 0.3, "max_tokens": 9, "user": "u1", "stream": True, "request_id": "r", "top_k": 4}, {}),
        ({"tool_choice": "auto", "parallel_tool_calls": True, "thinking": {"type": "disabled"}}, {}),
        ({"reasoning": {"effort": "low", "summary": "auto"}}, {"effort": '"low"'}),
        ({"additionalModelRequestFields": {"output_config": {"effort": "low"}}}, {"effort": '"low"'}),
        ({"generationConfig": {"topP": 1, "thinkingConfig": {"budget": 0}}}, {"thinking": '{"budget":0}'}),
        ({"enable_search": True, "api_key": "abc", "prompt_cache_key": 7}, {"enable_search": "true"}),
        ({"betas": ["b", "a"]}, {"betas": '["a","b"]'}),
        ({"headers": {"Anthropic-Beta": "b, a"}}, {"betas": '["a","b"]'}),
    ],
)
def test_settings_are_all_that_could_bear_on_the_cache(sent, settings):
    assert json.loads(read(messages=[ASK], **sent).settings) == settings


def test_settings_hold_no_text():
    first, second = (read(messages=[ASK], persona=text).settings for text in ("Ada Quill, 41", "Bo Marsh, 52"))
    assert first != second
    assert "Quill" not in first


def test_only_anthropic_strips_the_billing_line():
    def sent(provider, value):
        line = f"x-anthropic-billing-header: cc_version=2.1.177.01c; cch={value};"
        return read(provider=provider, system=[{"text": line}, {"text": "Help. " * 50}], messages=[ASK])

    assert sent("anthropic", "abc").prompt.blocks == sent("anthropic", "fed").prompt.blocks
    first, second = sent("fireworks", "abc"), sent("fireworks", "fed")
    assert first.prompt.blocks != second.prompt.blocks
    assert first.prompt.wording == second.prompt.wording
    assert (first.client, first.client_version) == ("claude-code", "2.1.177")


@pytest.mark.parametrize(
    ("plain", "marked"),
    [
        (
            {"type": "function_call_output", "output": "3"},
            {
                "type": "function_call_output",
                "output": [{"type": "input_text", "text": "3", "prompt_cache_breakpoint": {"mode": "explicit"}}],
            },
        ),
        (
            {"role": "user", "content": [{"type": "tool_result", "content": [{"text": "3"}]}]},
            {"role": "user", "content": [{"type": "tool_result", "content": [{"text": "3", "cache_control": MARK}]}]},
        ),
        (ASK, ASK | {"providerOptions": {"anthropic": {"cacheControl": MARK}}}),
    ],
)
def test_a_nested_marker_is_kept_and_changes_no_text(plain, marked):
    without, with_marker = read(input=[ASK, plain]).prompt, read(input=[ASK, marked]).prompt
    assert without.blocks == with_marker.blocks
    assert (layout.markers(without.layout), layout.markers(with_marker.layout)) == ({}, {2: layout.SHORT_LIVED})


def test_tools_sent_as_the_first_input_item_are_tools():
    item = {"type": "additional_tools", "role": "developer", "tools": [{"name": "a"}, {"name": "b"}]}
    prompt = read(input=[item, {"role": "developer", "content": "Help."}, ASK]).prompt
    assert (prompt.tool_blocks, prompt.head_blocks) == (2, 3)
    paths = [layout.block_path(prompt.dialect, prompt.layout, block) for block in (1, 2)]
    assert paths == ["input[0].tools[1]", "input[1].content"]


def test_a_body_far_too_small_for_its_count_is_no_prompt():
    cut = read(4600, messages=[ASK])
    assert (cut.prompt, cut.flags) == (None, BODY_TOO_SMALL | TRUNCATED)
    assert read(1900, messages=[ASK]).prompt
    assert read(4600, messages=[ASK], system="x" * 2700).prompt
    assert read(4600, messages=[ASK], tools=[{"type": "web_search"}]).prompt
    assert read(4600, messages=[ASK], previous_response_id="resp_1").prompt
    assert read(4600, messages=[{"role": "user", "content": [{"type": "file", "id": "f"}]}]).prompt


@pytest.mark.parametrize(
    ("answer", "count"),
    [
        ({"content": [{"type": "text", "text": "a"}, {"type": "tool_use"}, {"type": "tool_use"}]}, 2),
        ({"choices": [{"message": {"content": None, "tool_calls": [{"id": "a"}, {"id": "b"}]}}]}, 2),
        ({"output": [{"type": "reasoning"}, {"type": "function_call"}]}, 1),
        ({"output": {"message": {"content": [{"toolUse": {"name": "a"}}]}}}, 1),
        ({"candidates": [{"content": {"parts": [{"functionCall": {"name": "a"}}]}}]}, 1),
        ({"content": [{"type": "text", "text": "a"}]}, 0),
        ({"choices": "[redacted]"}, None),
    ],
)
def test_tool_calls_are_counted(answer, count):
    assert call_of(as_response(answer | {"usage": {"input_tokens": 5}})).tool_calls == count


@pytest.mark.parametrize(
    ("url", "provider", "route"),
    [
        ("https://api.anthropic.com/v1/messages", "anthropic", None),
        ("https://api.novita.ai/v3/chat/completions", "novita", None),
        ("https://eu.api.openai.com/v1/responses", "openai", "eu.api.openai.com"),
        ("https://a.openai.azure.com/openai/deployments/b/chat/completions", "azure", "a.openai.azure.com/b"),
        ("http://me:secret@gateway:4000/v1/messages?key=1", None, "gateway"),
    ],
)
def test_a_url_names_the_provider_and_route(url, provider, route):
    assert (endpoint(url).provider, endpoint(url).route) == (provider, route)


def test_a_framework_is_no_provider():
    assert [known_provider(name) for name in ("groq.chat", "dashscope", "langchain")] == ["groq", "alibaba", None]


def test_rules_are_known_only_where_they_are_published():
    rules = Rulebook(Config(rules=[{"model": "house-model", "minimum_tokens": 16}]))
    assert rules["moonshotai", "kimi-k3"].is_known
    assert rules[None, "house-model"].is_known
    assert not rules["fireworks", "kimi-k3"].is_known
    assert not rules["groq", "gpt-oss-120b"].is_known
    assert not rules["aws", "application-inference-profile/k2v9"].is_known
    assert rules["x-ai", "grok-4.5"].routing_key == "x-grok-conv-id"
    qwen = rules["alibaba", "qwen4-max"]
    assert (qwen.for_request(False).style, qwen.for_request(True).style) == ("automatic", "markers")
