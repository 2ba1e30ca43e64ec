"""The envelopes that OpenTelemetry spans and log records come in: OTLP and Tempo, Jaeger, and flat dumps."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from cachewhy.ingest.json_values import as_dict, dig, parsed
from cachewhy.ingest.rows import Row
from cachewhy.times import seconds

_SCOPES = ("scope_spans", "instrumentation_library_spans", "scope_logs")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_CONTENT_EVENTS = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt")
_TELLING_KEYS = {
    "model_request_parameters": "pydantic-ai",
    "gen_ai.agent.call.id": "pydantic-ai",
    "ai.operationId": "ai",
    "anthropic.message.stop_reason": "com.anthropic.sdk",
    "openinference.span.kind": "openinference",
}
_USUAL_ATTRIBUTE_LIMIT = 128


class Origin(NamedTuple):
    """What wrote a span: the instrumentation library, and the process that it ran in."""

    library: str
    version: str | None
    resource: Row


class Span(NamedTuple):
    """A log record is read as a span below the one that it was written in."""

    span_id: str
    parent_id: str | None
    started_at: float | None
    ended_at: float | None
    attributes: dict[str, Any]
    origin: Origin
    has_failed: bool
    lost_attributes: bool = False
    is_log_record: bool = False


def holds_spans(row: Row) -> bool:
    if row.has_any("span_id", "context", "context.span_id", "span_context") or row.has("trace_id", "id"):
        return row.has("traceID", "spans") or any(
            key.startswith(("attributes", "spanattributes")) for key in row.fields
        )
    return row.has_any(*_SCOPES) or row.has("traceID", "spans") or _is_a_log_record(row)


def _is_a_log_record(row: Row) -> bool:
    return row.has("attributes") and row.has_any("hr_time", "observed_timestamp", "severity_number")


def spans_in(record: dict[str, Any]) -> Iterator[Callable[[], Span]]:
    """A function for each span in a record. It reads the span when called, so that a bad one loses only itself."""
    row = Row(record)
    if row.has_any("resource_spans", "resource_logs"):  # a whole export, as one line among flat ones
        for resource in row.json("resource_spans", "resource_logs") or ():
            yield from spans_in(resource)
    elif row.has_any(*_SCOPES):
        for scope in map(Row, row.json(*_SCOPES) or ()):
            origin = _origin(scope, row)
            yield from (partial(_span, span, origin) for span in scope.json("spans") or ())
            yield from (partial(_log_record, logged, origin) for logged in scope.json("log_records") or ())
    elif row.has("spans"):
        processes = as_dict(row.get("processes"))
        for span in row.json("spans"):
            yield partial(_span, span, Origin("", None, Row(as_dict(processes.get(span.get("processID"))))))
    elif not row.has_any("data_points", "scope_metrics", "resource_metrics"):  # a file exporter mixes metrics in
        yield partial(_log_record if _is_a_log_record(row) else _span, record, _origin(row, row))


def _origin(scoped: Row, row: Row) -> Origin:
    scope, resource = scoped.row("scope", "instrumentation_scope", "instrumentation_library"), row.row("resource")
    pairs = resource.json("raw_attributes")  # JavaScript's SDK keeps them as pairs
    described = dict(pairs) if isinstance(pairs, list) else _attributes(resource.get("attributes")) or resource.fields
    library = scope.text("name") or row.text("scope_name") or ""
    return Origin(library, scope.text("version"), Row({"service.name": row.get("service_name")} | described))


def _span(fields: dict[str, Any], origin: Origin) -> Span:
    row = Row(fields)
    columns = {key.removeprefix("attributes."): value for key, value in fields.items() if key.startswith("attributes.")}
    attributes = _attributes(row.get("attributes", "span_attributes", "tags")) | _attributes(columns)
    is_full = len(attributes) == _USUAL_ATTRIBUTE_LIMIT  # some dumps do not say how many were dropped
    context, status = row.row("context", "span_context"), row.row("status")
    trace = row.text("trace_id", "context.trace_id") or context.text("trace_id")
    own = row.text("span_id", "context.span_id") or context.text("span_id") or row.text("id")
    if not own:
        raise ValueError("it has no span id")
    reference = dig(row.get("references"), 0) or row.json("parent_span_context", "parent")
    parent = row.text("parent_span_id", "parent_id") or Row(as_dict(reference)).text("span_id")
    start = _time(row.get("start_time_unix_nano", "start_time", "start_timestamp", "timestamp"))
    end = _time(row.get("end_time_unix_nano", "end_time", "end_timestamp"))
    if start and not end and row.has("duration") and row.has_any("operation_name", "instrumentation_scope"):
        end = start + (row.number("duration") or 0) / 1e6  # Jaeger's and JavaScript's are in microseconds
    return Span(
        f"{trace}/{own}",
        parent and f"{trace}/{parent}",
        start,
        end,
        _content_in(row.json("events")) | attributes,
        origin if origin.library else origin._replace(library=_library_of(attributes)),
        (status.text("code", "status_code") or "").endswith(("2", "ERROR")) or attributes.get("error") is True,
        bool(row.number("dropped_attributes_count")) or is_full,
    )


def _library_of(attributes: dict[str, Any]) -> str:
    """The library as its attributes show it, for dumps that name no scope, such as the Python SDK's."""
    named = attributes.get("otel.scope.name")
    return str(named or next((library for key, library in _TELLING_KEYS.items() if key in attributes), ""))


def _log_record(fields: dict[str, Any], origin: Origin) -> Span:
    row = Row(fields)
    attributes, context = _attributes(row.get("attributes")), row.row("span_context")
    within = row.text("span_id") or context.text("span_id")
    parent = within and f"{row.text('trace_id') or context.text('trace_id')}/{within}"
    end = _time(row.get("time_unix_nano", "timestamp", "hr_time")) or row.time("observed_time_unix_nano")
    start = end and end - (Row(attributes).number("duration_ms") or 0) / 1000
    own = xxh3_64_hexdigest(repr((end, sorted(attributes.items()))).encode())
    has_failed = "error.type" in attributes or attributes.get("event.name") == "api_error"
    return Span(own, parent, start, None if start == end else end, attributes, origin, has_failed, is_log_record=True)


def _time(value: Any) -> float | None:
    match value:
        case [int(whole), int(nanoseconds)]:  # JavaScript's high-resolution time
            return seconds(whole + nanoseconds / 1e9)
    return seconds(value)


def _content_in(events: Any) -> dict[str, Any]:
    """The attributes that a span keeps in its events."""
    found: dict[str, Any] = {}
    messages = []
    for event in map(as_dict, events if isinstance(events, list) else ()):
        name = str(event.get("name"))
        if name in _CONTENT_EVENTS:
            found |= _attributes(event.get("attributes"))
        elif role := _MESSAGE_EVENT.fullmatch(name):
            messages.append({"role": role[1], "content": parsed(_attributes(event.get("attributes")).get("content"))})
    return {"gen_ai.input.messages": messages} | found if messages else found


def _attributes(listed: Any, prefix: str = "") -> dict[str, Any]:
    listed = parsed(listed)
    if isinstance(listed, list):
        return {item["key"]: _value(item.get("value")) for item in listed}
    flat: dict[str, Any] = {}
    for key, value in as_dict(listed).items():
        flat |= _attributes(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _value(typed: Any) -> Any:
    if not isinstance(typed, dict):
        return typed
    if "stringValue" in typed:
        return typed["stringValue"]
    if "arrayValue" in typed:
        return [_value(item) for item in typed["arrayValue"].get("values", ())]
    if "kvlistValue" in typed:
        return _attributes(typed["kvlistValue"].get("values", []))
    return next(iter(typed.values()), None)
