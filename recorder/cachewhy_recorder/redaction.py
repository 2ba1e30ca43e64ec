"""Takes credentials out of a request, and the model's answer out of a response."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-amz-security-token")
_SHORTEST_KEY = 16  # a placeholder such as "none" is also an ordinary word
_CREDENTIAL = re.compile(r"authorization|headers$|api.?key|secret|password|credential|(access|session).?token", re.I)
# Kept exactly: a field there that is called `password` is part of the prompt.
_PROMPT_FIELDS = {
    *("messages", "input", "system", "instructions", "input_schema", "parameters", "schema", "input_examples"),
    "inputSchema",  # Bedrock Converse
    *("contents", "systemInstruction", "functionDeclarations", "responseSchema", "responseJsonSchema"),  # Gemini
}
# A list of what to keep, because each model on Bedrock and Vertex has its own name for the answer.
_RESPONSE_FIELDS = {
    *("id", "type", "object", "model", "status", "usage", "service_tier", "stop_reason", "system_fingerprint"),
    *("created", "created_at", "completed_at", "background", "diagnostics", "prompt_cache_diagnostics"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "previous_response_id", "provider"),
    *("metrics", "serviceTier", "stopReason", "performanceConfig", "amazon-bedrock-invocationMetrics"),  # Bedrock
    *("usageMetadata", "responseId", "modelVersion", "createTime"),  # Gemini
}
_WRAPPERS = ("message", "response", "x_groq")


def without_credentials(body: bytes) -> Any:
    """The request, without such things as the tokens of MCP servers. The prompt itself is not parsed."""
    fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    return _cleaned({name: raw if name in _PROMPT_FIELDS else msgspec.json.decode(raw) for name, raw in fields.items()})


def without_keys(line: bytes, headers: Mapping[str, str]) -> bytes:
    """The line with stars in place of the keys in these request headers, wherever they appear."""
    for name in _KEY_HEADERS:
        key = headers.get(name, "").rpartition(" ")[2].encode()
        if len(key) >= _SHORTEST_KEY:
            line = line.replace(key, b"*" * len(key))
    return line


def without_answer(body: Mapping[str, Any]) -> dict[str, Any]:
    """What a response or stream event says about the call: its id, model, usage and the like."""
    kept = {name: value for name, value in body.items() if name in _RESPONSE_FIELDS}
    kept |= {name: without_answer(body[name]) for name in _WRAPPERS if isinstance(body.get(name), dict)}
    if not kept.get("usage"):
        for choice in body.get("choices") or []:
            if choice.get("usage"):  # where some compatible providers end a stream with it
                kept["usage"] = choice["usage"]
    if body.get("error"):  # its message may quote the key
        kept["error"] = "reported by the provider"
    return kept


def _cleaned(value: Any) -> Any:
    if isinstance(value, list):
        return [_cleaned(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {name: item for name, item in value.items() if not _CREDENTIAL.search(name)}
    for name, item in kept.items():
        if name.endswith("url") and isinstance(item, str):
            kept[name] = re.sub(r"(?<=://)[^/]*@|\?.*", "", item)
        elif name not in _PROMPT_FIELDS:
            kept[name] = _cleaned(item)
    return kept
