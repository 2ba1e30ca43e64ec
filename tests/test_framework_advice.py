"""Advice in each framework's own terms."""

import subprocess
import sys

import pytest

from cachewhy.plans.frameworks import STEPS, find_framework, framework_slugs

FRAMEWORKS = [find_framework(slug) for slug in framework_slugs()]


@pytest.mark.parametrize(
    ("slug", "step", "provider", "option"),
    [
        ("pydantic-ai", "mark-instructions", "anthropic", "anthropic_cache_instructions"),
        ("pydantic-ai", "mark-instructions", "aws", "bedrock_cache_instructions"),
        ("pydantic-ai", "mark-instructions", "azure", "openai_cache_instructions"),
        ("pydantic-ai", "mark-instructions", None, "`cache="),
        ("anthropic-sdk", "mark-turns", "aws", "last block of the last message"),
        ("claude-code", "long-lifetime", "anthropic", "promptCacheTtl"),
    ],
)
def test_the_advice_names_the_option_for_that_provider(slug, step, provider, option):
    assert option in find_framework(slug).advice(step, provider)


def test_what_is_not_known_gets_no_advice():
    assert find_framework(None) is None
    assert find_framework("home-made") is None
    assert find_framework("langchain").advice("mark-turns", None) is None
    assert find_framework("claude-code").advice("explicit-mode", "anthropic") is None


def test_only_coding_agents_cannot_edit_their_requests():
    agents = {framework.slug for framework in FRAMEWORKS if not framework.can_edit_requests}
    assert agents == {"claude-code", "codex", "gemini-cli", "opencode", "pi"}


@pytest.mark.parametrize("framework", FRAMEWORKS, ids=framework_slugs())
def test_every_entry_is_for_a_known_step_and_can_be_reached(framework):
    for entry in framework.entries:
        assert entry.source
        for step, words in entry.steps.items():
            assert step in STEPS
            assert words in [framework.advice(step, provider) for provider in entry.providers or [None]]


def test_the_advice_loads_without_the_analysis_libraries():
    script = "import sys, cachewhy.plans.frameworks; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"polars", "duckdb"} & set(loaded)
