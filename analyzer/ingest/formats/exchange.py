"""The exchange log, home-made logs like it, and bare response objects."""

import re
from typing import Any

import msgspec

from analyzer.config import Config
from analyzer.ingest.apis.requests import Request, as_request
from analyzer.ingest.apis.responses import Response, as_response, call_of
from analyzer.ingest.apis.usage import Usage
from analyzer.ingest.formats.base import Format
from analyzer.ingest.rows import Row, as_dict, folded
from analyzer.ingest.secrets import joined_tags, key_name
from analyzer.providers.names import provider_named
from analyzer.times import elapsed_ms, seconds

SPELLINGS = {
    "timestamp": "start_time started_at request_time ts time created_at created datetime date logging_time",
    "ended_at": "end_time finished_at",
    "url": "endpoint request_url uri api_base base_url",
    "status": "status_code http_status response_status response_status_code",
    "request": "request_body req request_json full_request request_payload params kwargs payload input prompt",
    "response": "response_body resp res response_json full_response response_payload output result completion "
    "events chunks",
    "duration_ms": "latency_ms elapsed_ms response_time_ms",
    "first_token_ms": "ttft_ms time_to_first_token_ms",
    "template": "template_id template_name prompt_name prompt_id prompt_slug",
    "conversation": "conversation_id session_id session thread_id",
    "scope": "workspace workspace_id",
    "service": "service_name app application app_name",
    "api_key": "api_key_name api_key_id key_name",
    "tags": "labels",
    "provider": "vendor",
    "model": "model_name model_id",
    "id": "request_id",
    "error": "",
}
NAMES = {name: (name, *others.split()) for name, others in SPELLINGS.items()}
_USAGE_KEYS = ("usage", "usageMetadata")
_MENTIONS_USAGE = re.compile(rb'(?i)usage(_?metadata)?\\*"|invocationMetrics')
_BODY_KEYS = ("messages", "contents")
_EMPTY = (msgspec.Raw(b"null"), msgspec.Raw(b'""'))


class _Record(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    timestamp: Any = None
    ended_at: Any = None
    url: str | None = None
    status: int | str | None = None
    request: Request | list[msgspec.Raw] | str | None = None
    response: Response | list[Any] | str | None = None
    duration_ms: float | None = None
    first_token_ms: float | None = None
    template: str | int | None = None
    conversation: str | int | None = None
    scope: str | int | None = None
    service: str | None = None
    api_key: str | None = None
    tags: Any = None
    provider: str | None = None
    model: str | None = None
    id: str | int | None = None
    error: Any = None
    usage: Usage | None = None


_decode = msgspec.json.Decoder(_Record, strict=False).decode
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Exchange(Format):
    name = "exchange"

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        if config.fields.keys() - NAMES.keys():
            return False
        if usage := as_dict(row.get(*_USAGE_KEYS)):
            counts = {key for key in usage if "cach" in key.lower()} - set(Usage.__struct_fields__)
            is_unclear = "input_tokens" in usage and "cached_tokens" in usage
            return bool(usage.keys() & set(Usage.__struct_fields__)) and not counts and not is_unclear
        response = row.get(config.fields.get("response", ""), *NAMES["response"])
        return bool(_MENTIONS_USAGE.search(msgspec.json.encode(response))) or (
            row.has_any("request") and row.has_any("response") and not any("token" in key for key in row.fields)
        )

    def read(self, record: bytes) -> None:
        try:
            logged = _decode(record)
        except msgspec.ValidationError:
            logged = _decode(self._respelled(record))
        response = logged.response if isinstance(logged.response, Response) else as_response(logged.response)
        if response.body:
            response = as_response(response)
        response.usage = response.usage or logged.usage
        call = call_of(response)
        if (logged.status != 200 and _is_failure(logged.status)) or (not call and (logged.error or response.error)):
            self.batch.tally.failed_calls += 1
            return
        if not call:
            raise ValueError("the response has no usage; for OpenAI streams, set stream_options.include_usage")
        call.started_at = seconds(logged.timestamp) or call.started_at
        call.duration_ms = logged.duration_ms or call.duration_ms
        if logged.ended_at:
            call.duration_ms = elapsed_ms(call.started_at, seconds(logged.ended_at))
        call.first_token_ms = logged.first_token_ms
        call.model = call.model or logged.model
        call.service = logged.service
        if logged.id and not call.request_id:
            call.request_id = str(logged.id)
        if logged.template:
            call.label = str(logged.template)
        if logged.conversation:
            call.conversation = str(logged.conversation)
        if logged.scope:
            call.scope = str(logged.scope)
        if logged.provider:
            call.provider = provider_named(logged.provider)
        if logged.api_key:
            call.api_key = key_name(logged.api_key)
        if logged.tags:
            call.tags = joined_tags(logged.tags)
        request = as_request(logged.request) if logged.request else None
        self.batch.add(call, request, logged.url or (request.url if request else None))

    def _respelled(self, record: bytes) -> bytes:
        """The record under the exchange log's own keys. Bodies are passed on without being parsed."""
        fields = {folded(key): raw for key, raw in _fields(record).items() if raw not in _EMPTY}
        mapped = self.batch.config.fields
        found: dict[str, Any] = {}
        for name, spellings in NAMES.items():
            keys = map(folded, (mapped[name],) if name in mapped else spellings)
            if raw := next((fields[key] for key in keys if key in fields and _fits(name, fields[key])), None):
                found[name] = raw
        has_usage = any(folded(key) in fields for key in _USAGE_KEYS)
        if has_usage and not _MENTIONS_USAGE.search(found.get("response", b"")):
            found["response"] = _with_parsed_usage(record)
            if "choices" in fields and "provider" in found:
                found["provider"] = "openrouter"  # only it names a provider in the response: the upstream
        if any(key in fields for key in _BODY_KEYS):
            found["request"] = msgspec.Raw(record)
        return msgspec.json.encode(found)


def _with_parsed_usage(record: bytes) -> dict[str, Any]:
    """A bare response, whose usage is text if it came from a CSV."""
    return {k: as_dict(msgspec.json.decode(v)) if k in _USAGE_KEYS else v for k, v in _fields(record).items()}


def _fits(name: str, raw: msgspec.Raw) -> bool:
    """A common word such as `input` or `session` may hold something else than our field."""
    first = bytes(memoryview(raw)[:1])
    if name in ("request", "response"):
        return first in b'{["'
    return name in ("timestamp", "ended_at", "tags", "error") or first not in b"{[tf"


def _is_failure(status: int | str | None) -> bool:
    text = str(status or "").lower()
    return int(text) >= 400 if text.isdecimal() else text in ("error", "failed", "failure")
