"""Tells from a URL, a gateway's label or a model name who served a call. Names are those of genai-prices."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

_HOSTS = {
    "anthropic.com": "anthropic",
    "openai.com": "openai",
    "azure.com": "azure",
    "amazonaws.com": "aws",
    "api.aws": "aws",
    "googleapis.com": "google",
    "openrouter.ai": "openrouter",
    "deepseek.com": "deepseek",
    "x.ai": "x-ai",
    "groq.com": "groq",
    "mistral.ai": "mistral",
    "together.xyz": "together",
    "together.ai": "together",
    "fireworks.ai": "fireworks",
    "cerebras.ai": "cerebras",
    "moonshot.ai": "moonshotai",
    "moonshot.cn": "moonshotai",
    "perplexity.ai": "perplexity",
    "z.ai": "zai",
    "githubcopilot.com": "github-copilot",
}
_LABELS = {
    "bedrock|aws|amazon": "aws",
    "azure": "azure",
    "vertex|gemini|google|gcp": "google",
    "anthropic": "anthropic",
    "openai": "openai",
    "^x.?ai": "x-ai",
    "mistral": "mistral",
    "together": "together",
    "fireworks": "fireworks",
}
_MAKERS = {
    r"^arn:aws|(^|\.)(anthropic|amazon)\.": "aws",
    r"^claude.*@|^(models/)?gemini": "google",
    r"^claude": "anthropic",
    r"^(gpt-|chatgpt|o\d|codex)": "openai",
    r"^deepseek-": "deepseek",
    r"^grok": "x-ai",
    r"^(mistral|codestral)": "mistral",
}
_URL = re.compile(r"(?:\w+://)?(?:[^/@]*@)?(?P<host>[^/:?]*)[^/?]*(?P<path>[^?]*)")
_MODEL_IN_PATH = re.compile(r"/model/(.+)/(?:converse|invoke)|/models/([^/:]+):|/deployments/([^/]+)/")
_REGION = re.compile(r"bedrock[\w-]*\.([\w-]+)\.|^([\w-]+)-aiplatform\.|^(\w\w)\.api\.openai\.com")
_REGION_COSTS_MORE = re.compile(r"(opus|sonnet|haiku)-(4-[5-9]|[5-9])|fable|mythos|gpt-(5\.[4-9]|[6-9])")


class Endpoint(NamedTuple):
    provider: str | None
    model: str | None
    region: str | None


@lru_cache(1024)
def endpoint(url: str | None) -> Endpoint:
    parts = _URL.match(url or "")
    assert parts
    host = parts["host"].lower()
    provider = next((name for domain, name in _HOSTS.items() if f".{host}".endswith(f".{domain}")), None)
    model, region = _MODEL_IN_PATH.search(unquote(parts["path"])), _REGION.search(host)
    return Endpoint(provider, model and model[model.lastindex or 0], region and region[region.lastindex or 0])


@lru_cache(1024)
def provider_named(label: str | None) -> str | None:
    name = (label or "").lower()
    return next((provider for pattern, provider in _LABELS.items() if re.search(pattern, name)), name or None)


@lru_cache(1024)
def provider_of_model(model: str | None) -> str | None:
    return next((provider for pattern, provider in _MAKERS.items() if re.search(pattern, (model or "").lower())), None)


def region_costs_more(provider: str | None, model: str | None) -> bool:
    """Bedrock is left out: its regional prices follow from the model id."""
    return provider != "aws" and bool(_REGION_COSTS_MORE.search(model or ""))
