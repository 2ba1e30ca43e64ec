"""The exchange log, home-made logs like it, and bare response objects."""

import re
from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from typing import Any, cast

import msgspec

from cachewhy.calls import OWN_ID, TRUNCATED
from cachewhy.config import Config
from cachewhy.ingest.apis.bodies import Request, as_request, request_from
from cachewhy.ingest.apis.responses import Response, as_response, call_in, call_of, without_odd_fields
from cachewhy.ingest.apis.usage import Usage
from cachewhy.ingest.batch import Batch
from cachewhy.ingest.completion import from_headers
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.formats.fields import (
    NAMES,
    Columns,
    apply_mapping,
    describe,
    describe_maker,
    flattened,
    is_a_request,
    is_failure,
)
from cachewhy.ingest.json_values import as_dict, dig, first_byte, raw_fields
from cachewhy.ingest.reasons import UNUSABLE
from cachewhy.ingest.rows import Row, folded
from cachewhy.ingest.secrets import joined_tags, key_name
from cachewhy.ingest.sources import Source
from cachewhy.providers.names import provider_named
from cachewhy.times import elapsed_ms, seconds, seconds_if_any

_USAGE_KEYS = ("usage", "usageMetadata", "usage_metadata")
_USAGE_FIELDS = frozenset(Usage.__struct_fields__)
_MENTIONS_USAGE = re.compile(rb'(?i)usage(_?metadata)?\\*"|invocationMetrics')
_NUMBER = re.compile(rb":-?\d[\d.e+-]*")  # as a value in compact JSON
_TELLING_COUNTS = {"input_tokens", "cached_tokens", "input_tokens_details", "cache_read_input_tokens"}
_LOG_KEYS = ("conversation", "thread", "body")  # which mean something else in a request body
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
    team: str | int | None = None
    end_user: str | int | None = None
    project: str | int | None = None
    agent: str | int | None = None
    client: str | int | None = None
    client_version: str | float | None = None
    route: str | int | None = None
    tier: str | int | None = None
    headers: Any = None
    metadata: Any = None
    provider: str | None = None
    model: str | None = None
    id: str | int | None = None
    error: Any = None
    usage: Usage | None = None


class _LooseRecord(_Record, gc=False):
    """For a body with a parameter that `Request` does not name, or with a field of an odd shape."""

    request: dict[str, msgspec.Raw] | list[msgspec.Raw] | str | None = None  # type: ignore[assignment]
    response: Any = None


_MAKERS: Columns = {name: (name,) for name in "team end_user project agent client client_version route tier".split()}
_makers = attrgetter(*_MAKERS)
_OWN_KEYS = frozenset(_Record.__struct_fields__)
_decode = msgspec.json.Decoder(_Record, strict=False).decode
_decode_loosely = msgspec.json.Decoder(_LooseRecord, strict=False).decode


class Exchange(Format):
    name = "exchange"

    def __init__(self, batch: Batch, source: Source) -> None:
        super().__init__(batch, source)
        self._mapping = tuple(batch.config.fields.items())
        self._has_other_keys = False  # as the record before had

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        counts = [column for name, column in config.fields.items() if name not in NAMES]
        if counts and flattened(Row(row.fields)).has_any(*counts):
            return False
        by_content = (value for value in row.fields.values() if isinstance(value, dict) and _is_a_response(value))
        response = row.get(config.fields.get("response", ""), *NAMES["response"]) or next(by_content, None)
        if usage := as_dict(dig(response, "usage")):
            return _is_a_providers_usage(usage)
        if usage := as_dict(row.get(*_USAGE_KEYS)):
            return _is_a_providers_usage(usage) and not any("cach" in key and "token" in key for key in row.fields)
        return bool(_MENTIONS_USAGE.search(msgspec.json.encode(response))) or (
            row.has("request", "response") and not any("token" in key for key in row.fields)
        )

    def read(self, record: bytes) -> None:
        try:
            logged = self._respelled(record) if self._has_other_keys else _decoded(record)
        except msgspec.ValidationError:
            logged = self._respelled(record)
        response = logged.response
        if not isinstance(response, Response):
            is_only_the_answer = logged.usage and not call_in(response)
            response = Response() if is_only_the_answer else as_response(response)
        elif response.body:
            response = as_response(response)
        response.usage = response.usage or logged.usage
        call = call_of(response)
        if (logged.status != 200 and is_failure(logged.status)) or (not call and (logged.error or response.error)):
            self.batch.tally.failed_calls += 1
            return
        if not call:
            raise ValueError(
                "it has no response with usage; an OpenAI stream has that only with stream_options.include_usage"
            )
        call.started_at = seconds(logged.timestamp) or call.started_at
        call.duration_ms = logged.duration_ms or call.duration_ms
        if logged.ended_at:
            call.duration_ms = elapsed_ms(call.started_at, seconds_if_any(logged.ended_at)) or call.duration_ms
        call.first_token_ms = logged.first_token_ms
        call.model = call.model or logged.model
        call.service = logged.service
        if logged.id and not call.request_id:
            call.request_id = str(logged.id)
            call.flags |= OWN_ID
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
        if any(makers := _makers(logged)):
            describe(call, Row(dict(zip(_MAKERS, makers, strict=True))), _MAKERS)
        if logged.headers:
            from_headers(call, Row(as_dict(logged.headers)))
        if logged.metadata:
            describe_maker(call, Row(as_dict(logged.metadata)))
        if self._mapping:
            apply_mapping(call, record, self.batch)
        try:
            request = as_request(logged.request) if logged.request else None
        except UNUSABLE:
            request = None
            call.flags |= TRUNCATED
        self.batch.add(call, request, logged.url or (request.url if request else None))

    def _respelled(self, record: bytes) -> _Record:
        """The record under the exchange log's own keys. Bodies are passed on without being parsed."""
        fields = raw_fields(record)
        self._has_other_keys = not fields.keys() <= _OWN_KEYS
        found: dict[str, Any] = {}
        for name, key in _candidates(tuple(fields), self._mapping):
            if name not in found and _fits(name, fields[key]):
                found[name] = fields[key]
        if "request" not in found or "response" not in found:
            found = _by_content(raw for raw in fields.values() if raw not in found.values()) | found
        if not fields.keys().isdisjoint(_USAGE_KEYS) and not _MENTIONS_USAGE.search(found.get("response", b"")):
            found["response"] = _with_parsed_usage(fields)
            if "choices" in fields and "provider" in found:
                found["provider"] = "openrouter"  # only it names a provider in the response: the upstream
        is_flat = "messages" in fields or "contents" in fields
        if is_flat:
            found.pop("request", None)
        logged = _record_of(found)
        if is_flat:  # its other keys are the logger's, and no settings
            body = {key: value for key, value in fields.items() if key not in _LOG_KEYS}
            logged.request = request_from(body, keeps_unlisted=False)
        return logged


def _record_of(fields: dict[str, Any]) -> _Record:
    """A field of an odd shape is left out."""
    try:
        return _converted(fields)
    except msgspec.ValidationError:
        return _converted(without_odd_fields(fields, _converted))


def _converted(fields: dict[str, Any]) -> _Record:
    return _decoded(msgspec.json.encode(fields))


def _decoded(text: bytes) -> _Record:
    try:
        return _decode(text)
    except msgspec.ValidationError:
        logged: _Record = _decode_loosely(text)
    if isinstance(body := cast(object, logged.request), dict):
        logged.request = request_from(body)
    return logged


@lru_cache(256)
def _candidates(keys: tuple[str, ...], mapping: tuple[tuple[str, str], ...]) -> list[tuple[str, str]]:
    """Each field with each of these keys that may hold it, the likeliest first."""
    present = {folded(key): key for key in keys}
    names = NAMES | {name: (key, *NAMES[name]) for name, key in mapping if name in NAMES}
    return [(name, present[key]) for name in NAMES for key in map(folded, names[name]) if key in present]


def _by_content(values: Iterable[msgspec.Raw]) -> dict[str, msgspec.Raw]:
    """The request and the response among values whose keys are not known."""
    objects = [(raw, raw_fields(raw)) for raw in values if first_byte(raw) == b"{"]
    tests = {"request": is_a_request, "response": _is_a_response}
    return {name: raw for raw, fields in reversed(objects) for name, test in tests.items() if test(fields)}


def _is_a_response(fields: dict[str, Any]) -> bool:
    return "usage" in fields and ("id" in fields or "choices" in fields)


def _is_a_providers_usage(usage: dict[str, Any]) -> bool:
    """Every number is taken as 1, so that a bad count in the first record does not decide a file's format."""
    return _has_a_providers_shape(_NUMBER.sub(b":1", msgspec.json.encode(usage)))


@lru_cache(256)
def _has_a_providers_shape(encoded: bytes) -> bool:
    """Counts under other names are left to the table format, which asks what they mean."""
    usage = msgspec.json.decode(encoded)
    unknown = [key for key in usage.keys() - _USAGE_FIELDS if "cach" in key.lower() and "miss" not in key]
    is_unclear = usage.keys() & _TELLING_COUNTS == {"input_tokens", "cached_tokens"}
    has_known_cache = any("cach" in key.lower() or "details" in key for key in usage.keys() & _USAGE_FIELDS)
    return bool(call_in({"usage": usage})) and not is_unclear and (has_known_cache or not unknown)


def _with_parsed_usage(fields: dict[str, msgspec.Raw]) -> dict[str, Any]:
    """A bare response, whose usage is text if it came from a CSV."""
    return {k: as_dict(msgspec.json.decode(v)) if k in _USAGE_KEYS else v for k, v in fields.items()}


def _fits(name: str, raw: msgspec.Raw) -> bool:
    """A common word such as `input` or `session` may hold something else than our field."""
    if len(raw) < 5 and raw in _EMPTY:
        return False
    first = first_byte(raw)
    if name in ("request", "response"):
        return first in b'{["'
    return name in ("timestamp", "ended_at", "tags", "headers", "metadata", "error") or first not in b"{[tf"
