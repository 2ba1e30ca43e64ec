"""Narrows every view to a period or a filter, by shadowing the views that the others are built on."""

from collections.abc import Iterable
from typing import NamedTuple

from cachewhy.errors import ConfigError
from cachewhy.store.connection import Connection, literal


class Selection(NamedTuple):
    """A call must pass every filter that is set, by having any one of its values."""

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
    client: tuple[str, ...] = ()
    agent: tuple[str, ...] = ()

    @property
    def filters(self) -> dict[str, tuple[str, ...]]:
        return {name: values for name in DIMENSIONS if (values := getattr(self, name))}


EVERYTHING = Selection()
# What calls can be filtered and grouped by. Each is a field of `Selection` and, but for `tag`, a column of `requests`.
DIMENSIONS = {
    "template_id": "Template",
    "model": "Model",
    "provider": "Provider",
    "service": "Service",
    "team": "Team",
    "end_user": "End user",
    "project": "Project",
    "agent": "Agent",
    "client": "Client",
    "client_version": "Client version",
    "api_key": "Key",
    "tag": "Tag",
}
_SHORT_NAMES = {"template": "template_id", "user": "end_user", "key": "api_key"}
_OF_EXPORTS = ("model", "provider", "api_key", "service")
_TAG_PREFIX = "tag:"


class Grouping(NamedTuple):
    """What `--by` names. Both expressions are SQL, over `requests` and over `usage_buckets`."""

    title: str
    of_calls: str
    of_exports: str


UNGROUPED = Grouping("", "null::varchar", "null::varchar")


def dimension_named(name: str) -> str:
    plain = name.replace("-", "_")
    if (dimension := _SHORT_NAMES.get(plain, plain)) not in DIMENSIONS:
        raise ConfigError(f"Calls have no {name!r}. Choose from: {', '.join(DIMENSIONS)}. Group by a tag as tag:NAME.")
    return dimension


def filtered(selection: Selection, **filters: str | Iterable[str] | None) -> Selection:
    """The selection with these filters added. Each takes one value or several."""
    fields = selection._asdict()
    for name, values in filters.items():
        fields[dimension_named(name)] += (values,) if isinstance(values, str) else tuple(map(str, values or ()))
    return Selection(**fields)


def grouping(by: str | None) -> Grouping:
    """The grouping that `--by` names. By `tag`, a call's group is its whole set of tags, so that groups add up."""
    if not by:
        return UNGROUPED
    if by.startswith(_TAG_PREFIX):
        name = by.removeprefix(_TAG_PREFIX)
        named = " or ".join(f"starts_with(tag, {literal(name + mark)})" for mark in "=:")
        return UNGROUPED._replace(title=name, of_calls=f"[tag[{len(name) + 2}:] for tag in tags if {named}][1]")
    dimension = dimension_named(by)
    of_calls = "array_to_string(list_sort(tags), ', ')" if dimension == "tag" else dimension
    return Grouping(DIMENSIONS[dimension], of_calls, dimension if dimension in _OF_EXPORTS else UNGROUPED.of_exports)


def narrow(connection: Connection, selection: Selection) -> None:
    """From now on, every view on this connection shows only the selection."""
    calls, buckets = ["true"], ["not is_superseded"]
    if selection.since is not None:
        calls.append(f"started_at >= {selection.since!r}::double")
        buckets.append(f"ended_at > {selection.since!r}::double")
    if selection.until is not None:
        calls.append(f"started_at < {selection.until!r}::double")
        buckets.append(calls[-1])
    for name, values in selection.filters.items():
        calls.append(_condition(name, ", ".join(map(literal, values))))
        buckets.append(calls[-1] if name in _OF_EXPORTS else "false")
    is_by_call = selection.filters.keys() - {"template_id"}
    savings = ["call_no in (select call_no from selected_calls)"] if is_by_call else calls
    for table, conditions in (("calls", calls), ("buckets", buckets), ("savings", savings)):
        kept = f"select * from cachewhy.internal.{table} where {' and '.join(conditions)}"
        connection.rows(f"create or replace temp view selected_{table} as {kept}")


def _condition(dimension: str, listed: str) -> str:
    return f"string_split(tags, chr(31)) && [{listed}]" if dimension == "tag" else f"{dimension} in ({listed})"
