"""Rows as gateways, clouds and captures write them."""

import json
from collections.abc import Iterable, Iterator

from cachewhy_samples.exports.logged import Logged, iso, zoneless
from cachewhy_samples.provider import Json

_MADE_UP_KEY = "sk-synthetic-0000-not-a-key"


def litellm_payload(call: Logged) -> Json:
    request = call.record["request"]
    return {
        "id": call.id,
        "call_type": "acompletion",
        "cache_hit": None,
        "status": "success",
        "custom_llm_provider": call.provider,
        "startTime": call.start,
        "endTime": call.end,
        "completionStartTime": call.first_token,
        "model": call.model,
        "session_id": call.record.get("conversation", ""),
        "metadata": {"user_api_key_team_alias": call.service, "usage_object": _litellm_usage(call)},
        "response_cost": 0.0,
        "prompt_tokens": call.prompt,
        "completion_tokens": call.output,
        "request_tags": ["synthetic"],
        "messages": call.messages,
        "model_parameters": {key: request[key] for key in request if key not in ("model", "system", "messages")},
        "model_map_information": {"model_map_key": call.model},
    }


def litellm_spend_log(call: Logged) -> Json:
    return {
        "request_id": call.id,
        "call_type": "acompletion",
        "api_key": "0" * 64,
        "spend": 0.0,
        "prompt_tokens": call.prompt,
        "completion_tokens": call.output,
        "startTime": zoneless(call.start),
        "endTime": zoneless(call.end),
        "model": call.model,
        "custom_llm_provider": call.provider,
        "cache_hit": "None",
        "metadata": json.dumps({"usage_object": _litellm_usage(call)}),
        "request_tags": '["synthetic"]',
        "messages": "{}",
        "proxy_server_request": json.dumps(call.record["request"]),
        "status": "success",
    }


def _litellm_usage(call: Logged) -> Json:
    usage: Json = call.record["response"]["usage"]
    if call.provider == "openai":
        return usage
    details = {"cached_tokens": call.read, "cache_creation_tokens": call.write}
    return {
        "prompt_tokens": call.prompt,
        "completion_tokens": call.output,
        "prompt_tokens_details": details | {"cache_creation_token_details": usage["cache_creation"]},
        "cache_read_input_tokens": call.read,
        "cache_creation_input_tokens": call.write,
    }


def bedrock(call: Logged) -> Json:
    body = {key: value for key, value in call.record["request"].items() if key != "model"}
    counts = {"cacheReadInputTokenCount": call.read, "cacheWriteInputTokenCount": call.write}
    return {
        "schemaType": "ModelInvocationLog",
        "timestamp": iso(call.start, "seconds"),
        "accountId": "000000000000",
        "identity": {"arn": f"arn:aws:sts::000000000000:assumed-role/{call.service}/synthetic"},
        "region": "us-east-1",
        "requestId": f"request-{call.id}",
        "operation": "InvokeModel",
        "modelId": f"global.{call.provider}.{call.model}",
        "input": {"inputBodyJson": body, "inputTokenCount": call.plain, **counts},
        "output": {"outputBodyJson": call.record["response"], "outputTokenCount": call.output},
    }


def cloudwatch(call: Logged) -> Json:
    return {"timestamp": round(1000 * call.end), "message": json.dumps(bedrock(call))}


def har_entry(call: Logged) -> Json:
    record = call.record
    return {
        "startedDateTime": iso(call.start),
        "time": record["duration_ms"],
        "timings": {"wait": record["first_token_ms"], "receive": record["duration_ms"] - record["first_token_ms"]},
        "request": {
            "method": "POST",
            "url": record["url"],
            "headers": [{"name": "x-api-key", "value": _MADE_UP_KEY}],
            "postData": {"mimeType": "application/json", "text": json.dumps(record["request"])},
        },
        "response": {"status": 200, "headers": [], "content": {"text": json.dumps(record["response"])}},
    }


def helicone(call: Logged) -> Json:
    return {
        "request_id": f"helicone-{call.id}",
        "request_created_at": iso(call.start),
        "response_status": 200,
        "delay_ms": call.record["duration_ms"],
        "model": call.model,
        "provider": call.provider.upper(),
        "prompt_tokens": call.plain if call.provider == "anthropic" else call.prompt,
        "prompt_cache_read_tokens": call.read,
        "prompt_cache_write_tokens": call.write,
        "completion_tokens": call.output,
        "cache_reference_id": "00000000-0000-0000-0000-000000000000",
        "request_body": call.record["request"],
    }


def batch(calls: Iterable[Logged]) -> Iterator[Json]:
    """Inputs and results, which providers keep in two files."""
    for call in calls:
        request, response, name = call.record["request"], call.record["response"], {"custom_id": f"job-{call.id}"}
        if call.provider == "anthropic":
            yield name | {"params": request}
            yield name | {"result": {"type": "succeeded", "message": response}}
        else:
            yield name | {"method": "POST", "url": "/v1/chat/completions", "body": request}
            yield name | {"response": {"status_code": 200, "body": response}, "error": None}


def table(call: Logged) -> Json:
    return {
        "time": iso(call.start),
        "request_id": call.id,
        "model": call.model,
        "app": call.service,
        "prompt_tokens": call.prompt,
        "cached_tokens": call.read,
        "cache_write_tokens": call.write,
        "completion_tokens": call.output,
    }
