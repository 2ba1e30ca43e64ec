"""The pages' own SQL."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from cachewhy.facade import Connection, Row

IN_ORDER = "started_at nulls first, call_no"


@cache
def query(name: str) -> str:
    return (files(__package__) / "queries" / f"{name}.sql").read_text("utf-8")


def columns_of(stored: Connection, view: str) -> set[str]:
    return {name for name, *_ in stored.rows(f"describe {view}")}


def requests_numbered(stored: Connection, call_nos: Iterable[int | None], columns: str = "*") -> dict[int, Row]:
    """Rows of `requests` by `call_no`. Choosing by number first keeps the wide columns out of a large sort."""
    listed = ", ".join(str(call_no) for call_no in call_nos if call_no is not None) or "null"
    rows = stored.records(f"select {columns}, call_no as wanted from requests where call_no in ({listed})")
    return {row.pop("wanted"): row for row in rows}
