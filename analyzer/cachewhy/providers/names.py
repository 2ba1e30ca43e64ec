"""Tells from a URL, a gateway's label or a model name who served a call. Names are those of genai-prices.

Its list of providers takes a quarter of a second to load, so the usual hosts and labels are looked up here first.
"""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

if TYPE_CHECKING:
    from genai_prices.types import Provider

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
    "mistral.ai": "mistral",
    "together.ai": "together",
    "kimi.com": "moonshotai",
    "aliyuncs.com": "alibaba",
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
    "moonshot|^kimi": "moonshotai",
    "dashscope|alibaba|^qwen": "alibaba",
    "copilot|^github$": "github-copilot",
}
_MAKERS = {
    r"^arn:aws|(^|\.)(anthropic|amazon)\.": "aws",
    r"^claude.*@|^(models/)?gemini": "google",
    r"^claude": "anthropic",
    r"^(gpt-|chatgpt|o\d|codex)": "openai",
    r"^deepseek-": "deepseek",
    r"^grok": "x-ai",
    r"^kimi-": "moonshotai",
    r"^qwen[\d.]*-(max|plus|flash|turbo)": "alibaba",
    r"^(mistral|codestral)": "mistral",
}
_URL = re.compile(r"(?:\w+://)?(?:[^/@]*@)?(?P<host>[^/:?]*)[^/?]*(?P<path>[^?]*)")
_MODEL_IN_PATH = re.compile(r"/model/(.+)/(?:converse|invoke)|/models/([^/:]+):|/deployments/([^/]+)/")
_REGION = re.compile(
    r"bedrock[\w-]*\.([\w-]+)\.|^([\w-]+)-aiplatform\.|^(\w\w)\.api\.openai\.com|^aiplatform\.(\w+)\.rep\."
)
_MAIN_HOSTS = ("api.", "openrouter.", "generativelanguage.", "bedrock-runtime.amazonaws.")
_REGION_COSTS_MORE = re.compile(r"(opus|sonnet|haiku)-(4-[5-9]|[5-9])|fable|mythos|gpt-(5\.[4-9]|[6-9])")


class Endpoint(NamedTuple):
    provider: str | None
    model: str | None
    region: str | None
    route: str | None  # the host and deployment, unless that is the provider's only one


@lru_cache(1024)
def endpoint(url: str | None) -> Endpoint:
    parts = _URL.match(url or "")
    assert parts
    host = parts["host"].lower()
    provider = next((name for domain, name in _HOSTS.items() if f".{host}".endswith(f".{domain}")), None)
    if not provider and re.search(r"\.[a-z]", host):
        address = f"https://{host}{parts['path']}"
        provider = next((listed.id for listed in _listed() if re.match(listed.api_pattern, address)), None)
    model, region = _MODEL_IN_PATH.search(unquote(parts["path"])), _REGION.search(host)
    route = None if provider and not region and host.startswith(_MAIN_HOSTS) else host or None
    if model and model[3]:
        route = f"{host}/{model[3]}"
    return Endpoint(provider, model and model[model.lastindex or 0], region and region[region.lastindex or 0], route)


@lru_cache(1024)
def provider_named(label: str | None) -> str | None:
    name = (label or "").lower()
    return next((provider for pattern, provider in _LABELS.items() if re.search(pattern, name)), name or None)


@lru_cache(1024)
def known_provider(label: str | None) -> str | None:
    """Like `provider_named`, but None for a label that is no provider's, such as a framework's or a gateway's."""
    name = provider_named(label)
    if not name or name in _HOSTS.values():
        return name
    return next((listed.id for listed in _listed() if listed.id == name.partition(".")[0]), None)


def _listed() -> "list[Provider]":
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot().providers


@lru_cache(1024)
def provider_of_model(model: str | None) -> str | None:
    return next((provider for pattern, provider in _MAKERS.items() if re.search(pattern, (model or "").lower())), None)


@lru_cache(1024)
def real_model(logged: str | None, answered: str | None, provider: str | None) -> str | None:
    """The response's model, where a logger gives the name of a deployment, a profile or an alias in its place."""
    is_a_stand_in = provider == "azure" or not provider_of_model(logged) or "inference-profile/" in (logged or "")
    is_regional_id = "anthropic." in (logged or "")  # which also tells the price
    return answered if is_a_stand_in and not is_regional_id and provider_of_model(answered) else logged or answered


def region_costs_more(provider: str | None, model: str | None) -> bool:
    """Whether a regional endpoint adds a surcharge. Not at Bedrock, whose regional prices follow from the model id."""
    return provider != "aws" and bool(_REGION_COSTS_MORE.search(model or ""))
