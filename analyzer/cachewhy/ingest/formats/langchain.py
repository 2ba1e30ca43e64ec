"""LangChain's messages and results, as LangSmith and OpenInference both keep them."""

from typing import Any

from cachewhy.calls import Call
from cachewhy.ingest.apis.bodies import known_fields
from cachewhy.ingest.apis.responses import call_in
from cachewhy.ingest.apis.usage import reconciled
from cachewhy.ingest.formats.fields import describe_maker
from cachewhy.ingest.json_values import as_dict, dig
from cachewhy.ingest.rows import Row

_ROLES = {"human": "user", "ai": "assistant", "aimessagechunk": "assistant"}


def call_in_result(result: dict[str, Any]) -> Call | None:
    """From an `LLMResult`: LangChain's own counts, completed by the provider's usage where it kept that."""
    if "generations" not in result:
        return None
    message = dig(result, "generations", 0, 0, "message") or dig(result, "generations", 0, "message")
    answer = as_dict(dig(message, "kwargs") or message)
    reply = as_dict(result.get("llm_output")) | as_dict(answer.get("response_metadata"))
    about = {"id": reply.get("id"), "model": reply.get("model_name") or reply.get("model")}
    about["service_tier"] = reply.get("service_tier")
    own = call_in(about | {"usage": answer.get("usage_metadata")})
    original = call_in(about | {"usage": reply.get("token_usage") or reply.get("usage")})
    if own and original and (original.read_tokens or 0) != (own.read_tokens or 0):
        original = None  # of a stream, it is only one event's
    if (call := reconciled(own, original)) and isinstance(tool_calls := answer.get("tool_calls"), list):
        call.tool_calls = len(tool_calls)
    return call


def body_of(inputs: dict[str, Any], parameters: dict[str, Any]) -> dict[str, Any] | None:
    """None unless the inputs are LangChain's list of lists of messages."""
    if not isinstance(messages := dig(inputs, "messages", 0), list):
        return None
    sent = known_fields(as_dict(parameters.get("model_kwargs")) | parameters)
    return sent | {"messages": [_message(as_dict(item)) for item in messages]}


def describe_run(call: Call, metadata: Row) -> None:
    call.agent = call.agent or metadata.text("lc_agent_name")
    describe_maker(call, metadata)
    if metadata.has_any("lc_versions", "langgraph_node") or "langchain" in (metadata.text("ls_integration") or ""):
        call.client, call.client_version = "langchain", metadata.row("lc_versions").text("langchain", "langchain-core")


def _message(item: dict[str, Any]) -> dict[str, Any]:
    fields = as_dict(item.get("kwargs") or item.get("data")) or item
    class_name = item["id"][-1] if isinstance(item.get("id"), list) else ""
    role = str(fields.get("role") or fields.get("type") or class_name).lower().removesuffix("message")
    kept = {key: fields[key] for key in ("content", "tool_calls", "tool_call_id") if key in fields}
    if isinstance(content := kept.get("content"), list) and any(dig(block, "type") == "tool_use" for block in content):
        kept.pop("tool_calls", None)  # they repeat those blocks, and are sent only once
    return {"role": _ROLES.get(role, role)} | kept
