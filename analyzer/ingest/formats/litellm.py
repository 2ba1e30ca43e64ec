"""LiteLLM's StandardLoggingPayload and its SpendLogs table."""

from typing import Any

import msgspec

from analyzer.calls import REMAPPED, TRUNCATED
from analyzer.config import Config
from analyzer.ingest.apis.requests import as_request
from analyzer.ingest.apis.usage import Usage, call_from
from analyzer.ingest.formats.base import Format
from analyzer.ingest.rows import Row, as_dict, dig
from analyzer.ingest.secrets import joined_tags, key_name
from analyzer.providers.names import provider_named
from analyzer.times import elapsed_ms

_CUT_MARKS = (b"litellm_truncated", b"redacted-by-litellm", b"[base64_data truncated")
_NOT_GENERATION = ("embedding", "moderation", "image", "speech", "transcription", "rerank", "mcp")
_BODIES = ("messages", "proxy_server_request", "model_parameters", "model_map_information")
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class LiteLlm(Format):
    name = "litellm"

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return row.has("call_type", "start_time") and row.has_any("spend", "response_cost")

    def read(self, record: bytes) -> None:
        raw = _fields(record)
        row = Row({key: value if key in _BODIES else msgspec.json.decode(value) for key, value in raw.items()})
        if any(kind in (row.text("call_type") or "") for kind in _NOT_GENERATION):
            return
        if row.is_true("cache_hit"):
            self.batch.tally.replayed_responses += 1
            return
        if row.text("status") == "failure":
            self.batch.tally.failed_calls += 1
            return
        metadata = row.row("metadata")
        if not (call := call_from(msgspec.convert(_usage(row, metadata), Usage, strict=False))):
            raise ValueError("it has no prompt_tokens")
        call.request_id, call.model = row.text("request_id", "id"), row.text("model")
        call.provider = provider_named(row.text("custom_llm_provider"))
        if call.model and (prefix := row.text("custom_llm_provider")):
            call.model = call.model.removeprefix(f"{prefix}/")
        call.started_at = row.time("start_time")
        call.duration_ms = elapsed_ms(call.started_at, row.time("end_time"))
        first_token_ms = elapsed_ms(call.started_at, row.time("completion_start_time"))
        call.first_token_ms = None if first_token_ms == call.duration_ms else first_token_ms
        call.scope = row.text("model_id")
        call.api_key = key_name(metadata.text("user_api_key_alias", "user_api_key_hash") or row.text("api_key"))
        call.service = metadata.text("user_api_key_team_alias")
        call.label = metadata.row("prompt_management_metadata").text("prompt_id")
        call.tags = joined_tags(row.json("request_tags"))
        if row.has("spend"):
            call.flags |= REMAPPED  # Postgres reorders the keys of stored JSON
        else:
            call.conversation = row.text("session_id")  # in SpendLogs it is mostly a fresh id per call
        if any(mark in record for mark in _CUT_MARKS):
            call.flags |= TRUNCATED
        self.batch.add(call, as_request(_body(raw, row.text("call_type") or "")), row.text("api_base"))


def _usage(row: Row, metadata: Row) -> dict[str, Any]:
    usage = as_dict(metadata.get("usage_object")) or as_dict(dig(row.get("response"), "usage"))
    if "prompt_tokens" not in usage:
        columns = {
            "prompt_tokens": row.count("prompt_tokens"),
            "completion_tokens": row.count("completion_tokens"),
            "cache_read_input_tokens": row.count("cache_read_tokens"),
            "cache_creation_input_tokens": row.count("cache_write_tokens"),
        }
        usage = usage or columns | as_dict(metadata.get("additional_usage_values"))
    return usage


def _body(raw: dict[str, msgspec.Raw], call_type: str) -> object:
    if len(raw.get("proxy_server_request", b"")) > len('"{}"') or len(raw.get("messages", b"")) <= len('"{}"'):
        return raw.get("proxy_server_request")
    messages = raw["messages"]
    parameters = as_dict(msgspec.json.decode(raw.get("model_parameters", b"{}")))
    if memoryview(messages)[:1] != b"[":
        messages = dig(msgspec.json.decode(messages))
    return parameters | {"input" if "responses" in call_type else "messages": messages}
