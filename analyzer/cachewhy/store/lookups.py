"""Fetches single calls and their text. It needs no frame library, so that short commands start quickly."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

from cachewhy.errors import ConfigError
from cachewhy.prompts.pages import OpenPages, Page, Texts
from cachewhy.store import Row
from cachewhy.store.connection import Connection

if TYPE_CHECKING:
    import polars as pl

_RANGE_ROWS = 64


def template_named(stored: Connection, identifier: str) -> str | None:
    found: str | None = stored.value(
        """select template_id from internal.templates where $id in (template_id, name)
        union all select template_id from internal.template_aliases where alias_id = $id
        union all select template_id from internal.findings where finding_id = $id""",
        id=identifier,
    )
    return found


def name_of(stored: Connection, template_id: str) -> str | None:
    name: str | None = stored.value("select name from internal.templates where template_id = $id", id=template_id)
    return name


def stored_blocks(stored: Connection, wanted: "pl.DataFrame") -> "pl.DataFrame":
    """Those of the `block_id`s whose text is stored."""
    return stored.frame("select block_id from internal.blocks semi join fresh using (block_id)", fresh=wanted)


def calls_where(stored: Connection, column: str, values: Sequence[object]) -> dict[Any, Row]:
    if not values:
        return {}
    # In two steps, so that only the wanted rows of the wide columns are read.
    rows = stored.rows(f"select rowid from internal.calls where {column} in (select unnest($wanted))", wanted=values)
    listed = ", ".join(str(row) for (row,) in rows) or "null"
    return {call[column]: call for call in stored.records(f"select * from internal.calls where rowid in ({listed})")}


def call_named(stored: Connection, request_id: str | None) -> Row | None:
    return calls_where(stored, "request_id", [request_id] if request_id else []).get(request_id)


def known_call(stored: Connection, request_id: str) -> Row:
    if call := call_named(stored, request_id):
        return call
    raise ConfigError(f"No request is called {request_id!r}. It may have been pruned, or be in another database.")


def nearest_calls(stored: Connection, call: Row, alike: Literal["thread_id", "template_id"], most: int) -> list[Row]:
    """The latest calls before this one that have a body and its thread or template. If there are none, the next."""
    for side, order in (("<", "desc"), (">", "asc")):
        if numbers := stored.rows(
            f"""select call_no from internal.calls where {alike} = $own and dialect is not null
            and (coalesce(started_at, 0), call_no) {side} ($at::double, $no::bigint)
            order by started_at {order}, call_no {order} limit {most}""",
            own=call[alike],
            at=call["started_at"] or 0,
            no=call["call_no"],
        ):
            return list(calls_where(stored, "call_no", [number for (number,) in numbers]).values())
    return []


def usual_caching(stored: Connection) -> tuple[str | None, str | None, str | None, bool]:
    """The provider, model and retention of most selected calls, and whether most of their writes are long-lived."""
    provider, model, retention, is_long_lived = stored.rows(
        """select mode(provider), mode(model), mode(retention),
        coalesce(2 * sum(long_write_tokens) > sum(write_tokens), false) from selected_calls"""
    )[0]
    return provider, model, retention, is_long_lived


def request_of(stored: Connection, call: Row) -> Row:
    """A stored call's row of the `requests` view."""
    return stored.records(f"select * from requests where call_no = {call['call_no']}")[0]


def request_named(stored: Connection, request_id: str) -> Row:
    return request_of(stored, known_call(stored, request_id))


def distinct_blocks(prompts: Iterable[bytes | None]) -> set[int]:
    ids: set[int] = set()
    for blocks in filter(None, prompts):
        ids.update(array("Q", blocks))
    return ids


def pages_holding(stored: Connection, block_ids: Iterable[int]) -> Iterator[Page]:
    """Each with only the ids that were asked for."""
    wanted = stored.rows(
        """select page_id, list(block_id) from internal.blocks
        where block_id in (select unnest(string_split(nullif($ids, ''), ' '))::ubigint) group by page_id""",
        ids=" ".join(map(str, block_ids)),  # as text, which binds far faster than a list
    )
    listed = ", ".join(str(page_id) for page_id, _ in wanted) or "null"
    # By ranges of rows, because DuckDB reads every page's data to answer a list.
    ranges = stored.rows(
        f"select min(rowid), max(rowid) from internal.pages where page_id in ({listed}) group by rowid // {_RANGE_ROWS}"
    )
    in_range = "select page_id, data from internal.pages where rowid between {} and {}"
    ids_of = dict(wanted)
    for bounds in ranges:
        for page_id, data in stored.rows(in_range.format(*bounds)):
            if ids := ids_of.pop(page_id, None):
                yield Page(page_id, ids, data, is_whole=False)


def stored_texts(stored: Connection, prompts: Iterable[bytes | None]) -> Texts:
    """The text of these prompts' blocks. It stays readable after the connection is closed."""
    return texts_in(list(pages_holding(stored, distinct_blocks(prompts))))


def texts_in(pages: Sequence[Page]) -> Texts:
    data_with = {block_id: page.data for page in pages for block_id in page.block_ids}
    return OpenPages(data_with.get, data_with).__getitem__
