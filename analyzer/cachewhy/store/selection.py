"""Narrows every view to a period or a filter, by shadowing the views that the others are built on."""

from typing import NamedTuple

from cachewhy.store.connection import Connection, literal


class Selection(NamedTuple):
    since: float | None = None
    until: float | None = None
    model: tuple[str, ...] = ()
    provider: tuple[str, ...] = ()
    template_id: tuple[str, ...] = ()
    service: tuple[str, ...] = ()
    api_key: tuple[str, ...] = ()
    tag: tuple[str, ...] = ()
    team: tuple[str, ...] = ()
    end_user: tuple[str, ...] = ()
    project: tuple[str, ...] = ()
    client_version: tuple[str, ...] = ()


EVERYTHING = Selection()
_SAVING_FILTERS = ("since", "until", "template_id")
_BUCKET_FILTERS = ("model", "provider", "api_key")


def narrow(connection: Connection, selection: Selection) -> None:
    calls, buckets = ["true"], ["not is_superseded"]
    if selection.since is not None:
        calls.append(f"started_at >= {selection.since!r}::double")
        buckets.append(f"ended_at > {selection.since!r}::double")
    if selection.until is not None:
        calls.append(f"started_at < {selection.until!r}::double")
        buckets.append(calls[-1])
    for name, values in selection._asdict().items():
        if isinstance(values, tuple) and values:
            listed = ", ".join(map(literal, values))
            calls.append(f"string_split(tags, chr(31)) && [{listed}]" if name == "tag" else f"{name} in ({listed})")
            buckets.append(calls[-1] if name in _BUCKET_FILTERS else "false")
    is_by_call = any(values for name, values in selection._asdict().items() if name not in _SAVING_FILTERS)
    savings = ["call_no in (select call_no from selected_calls)"] if is_by_call else calls
    for table, conditions in (("calls", calls), ("buckets", buckets), ("savings", savings)):
        kept = f"select * from cachewhy.internal.{table} where {' and '.join(conditions)}"
        connection.rows(f"create or replace temp view selected_{table} as {kept}")
