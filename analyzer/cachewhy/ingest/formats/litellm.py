"""LiteLLM's StandardLoggingPayload and its SpendLogs table."""

import re
from typing import Any

import msgspec

from cachewhy.calls import CONTRADICTORY, REMAPPED, TRUNCATED, Call
from cachewhy.config import Config
from cachewhy.ingest.apis.responses import Response, as_response, as_usage, tool_calls_in
from cachewhy.ingest.apis.usage import call_from, tier_named
from cachewhy.ingest.completion import end_user_named
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.formats.fields import apply_mapping, describe_maker
from cachewhy.ingest.json_values import as_dict, dig, first_byte, parsed, raw_fields
from cachewhy.ingest.reasons import UNUSABLE
from cachewhy.ingest.rows import Row, folded
from cachewhy.ingest.secrets import joined_tags, key_name
from cachewhy.providers.clients import client_named
from cachewhy.providers.names import provider_named, real_model
from cachewhy.times import elapsed_ms

_REDACTED = b"redacted-by-litellm"
_CUT_MARKS = (b"litellm_truncated", b"[base64_data truncated", _REDACTED)
_NOT_GENERATION = re.compile("embedding|moderation|image|speech|transcription|rerank|mcp|file|batch|search|ocr|video")
_EMPTY_BYTES = len('"null"')


class LiteLlm(Format):
    name = "litellm"

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return row.has("call_type", "start_time") and row.has_any("spend", "response_cost", "custom_llm_provider")

    def read(self, record: bytes) -> None:
        row = _LazyRow(raw_fields(record))
        if _NOT_GENERATION.search(call_type := row.text("call_type") or ""):
            return
        if row.is_true("cache_hit"):
            self.batch.tally.replayed_responses += 1
            return
        metadata = row.row("metadata")
        if "failure" in (row.text("status"), metadata.text("status")):
            self.batch.tally.failed_calls += 1
            return
        call = _call(row, metadata)
        call.request_id, call.model = row.text("request_id", "id"), row.text("model")
        call.provider = provider_named(row.text("custom_llm_provider"))
        if call.model and (prefix := row.text("custom_llm_provider")):
            call.model = call.model.removeprefix(f"{prefix}/")
        answer = _answer(row)
        call.model = real_model(call.model, answer.model, call.provider)
        call.tier = call.tier or tier_named(answer.service_tier or _billed_tier(row, metadata))
        call.tool_calls = tool_calls_in(answer.choices) if answer.choices else None
        call.started_at = row.time("start_time")
        call.duration_ms = elapsed_ms(call.started_at, row.time_if_any("end_time"))
        first_token_ms = elapsed_ms(call.started_at, row.time_if_any("completion_start_time"))
        call.first_token_ms = None if first_token_ms == call.duration_ms else first_token_ms
        call.scope = call.route = row.text("model_id")
        call.api_key = key_name(metadata.text("user_api_key_alias", "user_api_key_hash") or row.text("api_key"))
        call.service = metadata.text("user_api_key_team_alias")
        call.label = metadata.row("prompt_management_metadata").text("prompt_id")
        call.tags = joined_tags(row.json("request_tags"))
        _describe_maker(call, row, metadata)
        if row.has("spend"):
            call.flags |= REMAPPED  # Postgres reorders the keys of stored JSON
        else:
            call.conversation = row.text("session_id")  # in SpendLogs it is mostly a fresh id per call
        apply_mapping(call, record, self.batch)
        body = _body(row, call_type)
        if body and any(mark in body for mark in _CUT_MARKS):
            call.flags |= TRUNCATED
        # Redacted prompts are all alike, and would make one template.
        self.add(call, None if body and _REDACTED in body else body, row.text("api_base"))


class _LazyRow(Row):
    """Most of a payload is price tables and settings, so a value is decoded only when it is asked for."""

    def _first(self, names: tuple[str, ...]) -> Any:
        for key in map(folded, names):
            if isinstance(value := self.fields.get(key), msgspec.Raw):
                self.fields[key] = msgspec.json.decode(value)
        return super()._first(names)


def _answer(row: Row) -> Response:
    logged = row.fields.get("response")
    try:
        is_object = isinstance(logged, msgspec.Raw) and first_byte(logged) == b"{"
        return as_response(bytes(row.fields["response"]) if is_object else as_dict(row.get("response")))
    except UNUSABLE:
        return Response()


def _billed_tier(row: Row, metadata: Row) -> str | None:
    return row.row("cost_breakdown").text("service_tier") or metadata.row("cost_breakdown").text("service_tier")


def _describe_maker(call: Call, row: Row, metadata: Row) -> None:
    call.team = metadata.text("user_api_key_team_alias", "user_api_key_team_id") or row.text("team_id")
    call.end_user = end_user_named(row.text("end_user") or metadata.text("user_api_key_end_user_id"))
    describe_maker(call, metadata.row("spend_logs_metadata", "requester_metadata"))
    call.client, call.client_version = client_named(row.text("user_agent") or metadata.text("user_agent") or "litellm")


def _call(row: Row, metadata: Row) -> Call:
    logged = as_dict(metadata.get("usage_object")) or as_dict(dig(row.get("response"), "usage"))
    if not (logged.get("prompt_tokens") or "input_tokens" in logged):
        logged = as_dict(metadata.get("additional_usage_values")) | {
            "prompt_tokens": row.count("prompt_tokens"),
            "completion_tokens": row.count("completion_tokens"),
        }
        logged.setdefault("cache_read_input_tokens", row.count("cache_read_tokens"))
        logged.setdefault("cache_creation_input_tokens", row.count("cache_write_tokens"))
    usage = as_usage(logged)
    read, write = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    # For five months of 2025, LiteLLM left Anthropic's writes out of prompt_tokens.
    lacks_writes = usage.prompt_tokens is not None and read <= usage.prompt_tokens < read + write
    if lacks_writes:
        usage.prompt_tokens = (usage.prompt_tokens or 0) + write
    if not (call := call_from(usage)) or not call.prompt_tokens:
        raise ValueError("it has no prompt_tokens")
    call.flags |= CONTRADICTORY if lacks_writes else 0
    return call


def _body(row: Row, call_type: str) -> bytes | None:
    if len(sent := row.fields.get("proxyserverrequest", b"")) > _EMPTY_BYTES:
        return bytes(sent)
    if len(messages := row.fields.get("messages", b"")) <= _EMPTY_BYTES:
        return None
    if first_byte(messages) != b"[":
        messages = parsed(msgspec.json.decode(messages))
    if isinstance(messages, dict):  # a pass-through call keeps its whole body here
        return msgspec.json.encode(messages)
    key = "input" if "responses" in call_type else "messages"
    return msgspec.json.encode(as_dict(row.get("model_parameters")) | {key: messages})
