"""Fills in what a call's request, URL and headers show, for every format alike."""

from functools import lru_cache
from pathlib import PureWindowsPath
from typing import Any

from cachewhy.calls import ESTIMATED_PRICE, REGIONAL, REMAPPED, Call
from cachewhy.ingest.apis.bodies import Request
from cachewhy.ingest.apis.settings import with_setting
from cachewhy.ingest.json_values import as_dict
from cachewhy.ingest.rows import Row
from cachewhy.prompts.layout import markers
from cachewhy.providers.clients import client_named, client_of_cache_key
from cachewhy.providers.names import endpoint, provider_of_model, region_costs_more
from cachewhy.providers.rules import Rules

_LONGEST_NAME, _MOST_WORDS_IN_A_NAME = 200, 3


def complete(call: Call, request: Request | None, url: str | None) -> None:
    provider, model, region, route = endpoint(url)
    if not call.model:
        call.model = (request and (request.model or request.modelId)) or model
    call.provider = call.provider or provider or provider_of_model(call.model)
    if model and provider == "aws" and "application-inference-profile" not in model:
        call.model = model.rpartition("/")[2]  # unlike the response's name, it tells regional from global prices
    if route:
        call.route = call.route or route
    if region:
        call.scope = call.scope or region
        call.flags |= REGIONAL if region_costs_more(call.provider, call.model) else 0
    if request:
        _from_request(call, request)
    elif call.tier and call.tier != "batch":  # with no body, the response shows what was asked for
        call.settings = with_setting(call.settings, "speed" if call.tier == "fast" else "service_tier", call.tier)


def flag_unknown_lifetime(call: Call, rules: Rules) -> None:
    """Writes with no split by lifetime are priced as short-lived. Flag that as a guess, unless the body shows it."""
    prompt = call.prompt  # a rebuilt body may have lost its markers, but that of the Responses API is kept as sent
    is_shown = prompt and (not call.flags & REMAPPED or prompt.dialect == "responses" or markers(prompt.layout))
    if rules.long_lifetime_seconds and not is_shown:
        call.flags |= ESTIMATED_PRICE


def _from_request(call: Call, request: Request) -> None:
    if request.headers:
        from_headers(call, Row(as_dict(request.headers)))
    if request.prompt_cache_key and not call.client:
        call.client = client_of_cache_key(request.prompt_cache_key)
    if not call.end_user and (request.user or request.safety_identifier or request.metadata):
        named = request.user or request.safety_identifier or as_dict(request.metadata).get("user_id")
        call.end_user = end_user_named(named)


def from_headers(call: Call, headers: Row) -> None:
    """What a request's headers say about its client, its beta features and its routing."""
    if not call.client:
        call.client, call.client_version = client_named(headers.text("user-agent"))
    call.settings = with_setting(call.settings, "betas", headers.text("anthropic-beta"))
    call.cache_key = call.cache_key or headers.text("x-grok-conv-id")


@lru_cache(1024)
def folder_name(path: str | None) -> str | None:
    """A project's name from its working folder. The rest of the path would name the user."""
    return PureWindowsPath(path or "").name or None  # it splits at both kinds of slash


def end_user_named(value: Any) -> str | None:
    """The value if it looks like a name. A field called `user` may also hold a message, or a record of ids."""
    text = str(value) if type(value) in (str, int) else ""
    is_a_name = len(text) <= _LONGEST_NAME and len(text.split()) <= _MOST_WORDS_IN_A_NAME and not text.startswith("{")
    return text if text and is_a_name else None
