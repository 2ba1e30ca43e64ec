"""Fills in what a call's request and URL show, for every format alike."""

from cachewhy.calls import REGIONAL, Call
from cachewhy.ingest.apis.requests import Request
from cachewhy.providers.names import endpoint, provider_of_model, region_costs_more


def complete(call: Call, request: Request | None, url: str | None) -> None:
    provider, model, region = endpoint(url)
    if not call.model:
        call.model = (request and (request.model or request.modelId)) or model
    call.provider = call.provider or provider or provider_of_model(call.model)
    if model and provider == "aws" and "application-inference-profile" not in model:
        call.model = model.rpartition("/")[2]  # unlike the response's name, it tells regional from global prices
    if region:
        call.scope = call.scope or region
        call.flags |= REGIONAL if region_costs_more(call.provider, call.model) else 0
