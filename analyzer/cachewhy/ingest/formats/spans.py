"""The envelopes that OpenTelemetry spans come in: OTLP and Tempo, Jaeger, and flat dumps."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from cachewhy.ingest.rows import Row, as_dict, dig, parsed


class Span(NamedTuple):
    span_id: str
    parent_id: str | None
    started_at: float | None
    ended_at: float | None
    attributes: dict[str, Any]
    library: str
    service: str | None
    has_failed: bool


def holds_spans(row: Row) -> bool:
    if row.has_any("span_id", "context", "context.span_id") or row.has("trace_id", "id"):
        return row.has("traceID", "spans") or any(
            key.startswith(("attributes", "spanattributes")) for key in row.fields
        )
    return row.has_any("scope_spans", "instrumentation_library_spans") or row.has("traceID", "spans")


def spans_in(record: dict[str, Any]) -> Iterator[Callable[[], Span]]:
    """Each is read when called, so that a bad one loses only itself."""
    row = Row(record)
    if row.has_any("scope_spans", "instrumentation_library_spans"):
        service = _attributes(row.row("resource").get("attributes")).get("service.name")
        for scope in map(Row, row.json("scope_spans", "instrumentation_library_spans") or ()):
            library = scope.row("scope", "instrumentation_library").text("name")
            yield from (partial(_span, span, library, service) for span in scope.json("spans") or ())
    elif row.has("spans"):
        processes = as_dict(row.get("processes"))
        for span in row.json("spans"):
            yield partial(_span, span, None, as_dict(processes.get(span.get("processID"))).get("serviceName"))
    else:
        resource = row.row("resource")
        service = _attributes(resource.get("attributes")).get("service.name") or resource.text("service.name")
        library = row.row("scope", "instrumentation_scope", "instrumentation_library").text("name")
        yield partial(_span, record, library or row.text("scope_name"), service or row.text("service_name"))


def _span(fields: dict[str, Any], library: str | None, service: object) -> Span:
    row = Row(fields)
    columns = {key.removeprefix("attributes."): value for key, value in fields.items() if key.startswith("attributes.")}
    attributes = _attributes(row.get("attributes", "span_attributes", "tags")) | _attributes(columns)
    context, status = row.row("context"), row.row("status")
    trace = row.text("trace_id", "context.trace_id") or context.text("trace_id")
    own = row.text("span_id", "context.span_id") or context.text("span_id") or row.text("id")
    if not own:
        raise ValueError("it has no span id")
    reference = dig(row.get("references"), 0) or row.json("parent_span_context", "parent")
    parent = row.text("parent_span_id", "parent_id") or Row(as_dict(reference)).text("span_id")
    start = row.time("start_time_unix_nano", "start_time", "start_timestamp", "timestamp")
    end = row.time("end_time_unix_nano", "end_time", "end_timestamp")
    if start and row.has("operation_name", "duration"):
        end = start + (row.number("duration") or 0) / 1e6
    has_failed = (status.text("code", "status_code") or "").endswith(("2", "ERROR")) or attributes.get("error") is True
    library = library or str(attributes.get("otel.scope.name", ""))
    named = service if isinstance(service, str) and not service.startswith("unknown_service") else None
    return Span(f"{trace}/{own}", parent and f"{trace}/{parent}", start, end, attributes, library, named, has_failed)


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
