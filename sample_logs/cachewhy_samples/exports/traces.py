"""Rows as tracing tools write them. Each call has a parent that repeats its usage, as in real traces."""

import json
from collections.abc import Iterable, Iterator

from cachewhy_samples.exports.logged import Logged, iso, zoneless
from cachewhy_samples.provider import Json


def langfuse(calls: Iterable[Logged]) -> Iterator[Json]:
    for call in calls:
        counts = {"input": call.plain, "input_cache_read": call.read, "input_cache_creation": call.write}
        generation = {
            "id": call.id,
            "traceId": f"trace-{call.id}",
            "traceName": call.service,
            "type": "GENERATION",
            "name": "synthetic",
            "startTime": zoneless(call.start),
            "endTime": zoneless(call.end),
            "sessionId": call.record.get("conversation"),
            "level": "DEFAULT",
            "providedModelName": call.model,
            "usageDetails": counts | {"output": call.output, "total": call.prompt + call.output},
            "input": {"messages": call.messages, "tools": call.record["request"].get("tools")},
            "parentObservationId": f"agent-{call.id}",
        }
        yield generation | {"id": f"agent-{call.id}", "type": "AGENT", "input": None, "parentObservationId": None}
        yield generation


def langsmith(calls: Iterable[Logged]) -> Iterator[Json]:
    for call in calls:
        details = {"cache_read": call.read, "cache_creation": call.write}
        usage = {"input_tokens": call.prompt, "output_tokens": call.output, "input_token_details": details}
        shared = {"trace_id": f"chain-{call.id}", "start_time": zoneless(call.start), "end_time": zoneless(call.end)}
        yield shared | {"id": f"chain-{call.id}", "run_type": "chain", "outputs": {"usage_metadata": usage}}
        yield shared | {
            "id": call.id,
            "parent_run_id": f"chain-{call.id}",
            "run_type": "llm",
            "inputs": {"messages": [[{"lc": 1, "kwargs": message} for message in call.messages]]},
            "outputs": {"generations": [[{"message": {"kwargs": {"usage_metadata": usage}}}]]},
            "extra": {
                "metadata": {"ls_model_name": call.model, "ls_provider": call.provider},
                "invocation_params": {"tools": call.record["request"].get("tools")},
            },
        }


def otlp(call: Logged) -> Json:
    """Under the current `gen_ai` names."""
    messages = [{"role": message["role"], "parts": _parts(message["content"])} for message in call.messages]
    counts = {"gen_ai.usage.input_tokens": call.prompt, "gen_ai.usage.output_tokens": call.output}
    own = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": call.provider,
        "gen_ai.response.id": call.id,
        "gen_ai.response.model": call.model,
        "gen_ai.usage.cache_read.input_tokens": call.read,
        "gen_ai.usage.cache_creation.input_tokens": call.write,
        "gen_ai.input.messages": json.dumps(messages),
        "gen_ai.tool.definitions": json.dumps(call.record["request"].get("tools", [])),
    }
    shared = {"traceId": call.id, "startTimeUnixNano": f"{call.start * 1e9:.0f}"}
    shared["endTimeUnixNano"] = f"{call.end * 1e9:.0f}"
    spans = [
        shared | {"spanId": "02", "parentSpanId": "01", "attributes": _typed(counts | own)},
        shared | {"spanId": "01", "attributes": _typed(counts | {"gen_ai.operation.name": "invoke_agent"})},
    ]
    resource = {"attributes": _typed({"service.name": call.service})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": "synthetic"}, "spans": spans}]}]}


def jaeger(call: Logged) -> Json:
    """Under the older `gen_ai` names."""
    tags = {
        "gen_ai.system": call.provider,
        "gen_ai.request.model": call.model,
        "gen_ai.usage.prompt_tokens": call.prompt,
        "gen_ai.usage.completion_tokens": call.output,
        "gen_ai.usage.cache_read_input_tokens": call.read,
        "gen_ai.usage.cache_creation_input_tokens": call.write,
    }
    for number, message in enumerate(call.messages):
        content = message["content"]
        tags[f"gen_ai.prompt.{number}.role"] = message["role"]
        tags[f"gen_ai.prompt.{number}.content"] = content if isinstance(content, str) else json.dumps(content)
    span = {
        "traceID": call.id,
        "spanID": "01",
        "operationName": f"{call.provider}.chat",
        "startTime": round(call.start * 1e6),
        "duration": 1000 * call.record["duration_ms"],
        "tags": [{"key": key, "value": value} for key, value in tags.items()],
        "processID": "p1",
    }
    return {"traceID": call.id, "spans": [span], "processes": {"p1": {"serviceName": call.service}}}


def openinference(call: Logged) -> Json:
    """As a flat dump."""
    return {
        "context": {"trace_id": call.id, "span_id": "01"},
        "start_time": iso(call.start),
        "end_time": iso(call.end),
        "attributes": {
            "openinference.span.kind": "LLM",
            "llm.model_name": call.model,
            "llm.token_count.prompt": call.prompt,
            "llm.token_count.completion": call.output,
            "llm.token_count.prompt_details.cache_read": call.read,
            "llm.token_count.prompt_details.cache_write": call.write,
            "input.value": json.dumps(call.record["request"]),
        },
    }


def _parts(content: str | list[Json]) -> list[Json]:
    blocks = [{"text": content}] if isinstance(content, str) else content
    return [{"type": "text", "content": block["text"]} if "text" in block else block for block in blocks]


def _typed(attributes: Json) -> list[Json]:
    return [
        {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
        for key, value in attributes.items()
    ]
