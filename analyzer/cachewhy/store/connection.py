"""A connection to the database, with DuckDB's errors translated."""

import re
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib.resources import files
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from cachewhy.errors import StoreError
from cachewhy.store import Row

if TYPE_CHECKING:
    import polars as pl

ROW_GROUP_ROWS = 32_768  # small enough for a night's calls to be stored and queried on all cores
_FETCHED_ROWS = 2048
_HELD = re.compile("(?<!b)lock|handle conflict|already open")
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}


class Locked(StoreError):
    """Another connection holds the file."""


class _Stream:
    """Offers a frame as a bare Arrow stream. Given the frame itself, DuckDB would import PyArrow and pandas."""

    def __init__(self, frame: "pl.DataFrame") -> None:
        self._frame = frame

    def release(self) -> None:
        """DuckDB holds on to this object until the transaction ends, and would keep every inserted frame alive."""
        self._frame = self._frame.clear()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        # In batches, which DuckDB shares among its threads. A frame would hand itself over as one.
        batches = self._frame.head(ROW_GROUP_ROWS).to_struct()
        for batch in self._frame.slice(ROW_GROUP_ROWS).iter_slices(ROW_GROUP_ROWS):
            batches.append(batch.to_struct())
        return batches.__arrow_c_stream__()


class Connection:
    """Keyword arguments are a query's parameters, or, if they are frames, tables that it can name."""

    def __init__(self, path: Path, attach_options: str) -> None:
        self.path = path
        self.is_long_draft = False
        # Attaching sees a file that was swapped in, where `duckdb.connect(path)` would reuse the old one.
        self.duckdb = duckdb.connect(":memory:", config=_SETTINGS)
        try:
            self.duckdb.execute(f"attach {literal(str(path))} as cachewhy ({attach_options}); use cachewhy")
            self.duckdb.execute("set timezone = 'UTC'; set enable_progress_bar = false")
        except duckdb.Error as error:
            self.duckdb.close()
            if _HELD.search(str(error)):
                raise Locked(str(error)) from None
            raise StoreError(f"Cannot open {path} as a database: {error}. Choose another file with --db.") from None

    def close(self) -> None:
        self.duckdb.close()

    def rows(self, query: str, /, **given: Any) -> list[tuple[Any, ...]]:
        with self._bound(given) as parameters:
            return self.duckdb.execute(query, parameters).fetchall()

    def value(self, query: str, /, **given: Any) -> Any:
        return next(iter(self.rows(query, **given)), (None,))[0]

    @contextmanager
    def streaming(self, query: str, /, **given: Any) -> Iterator[tuple[list[str], Iterator[tuple[Any, ...]]]]:
        """The names of the columns, and the rows as they come."""
        with self._bound(given) as parameters:
            if (result := self.duckdb.execute(query, parameters)) is None:
                raise StoreError("The query is empty.")
            names = distinct_names([column[0] for column in result.description or ()])
            yield names, chain.from_iterable(iter(partial(result.fetchmany, _FETCHED_ROWS), []))

    def records(self, query: str, /, **given: Any) -> list[Row]:
        with self.streaming(query, **given) as (names, rows):
            return [dict(zip(names, row, strict=True)) for row in rows]

    def frame(self, query: str, /, **given: Any) -> "pl.DataFrame":
        import polars as pl

        with self._bound(given) as parameters:
            result = self.duckdb.sql(query, params=parameters or None)
            return pl.DataFrame(None if result is None else polars_friendly(result))

    def frames(self, query: str, /, **given: Any) -> Generator["pl.DataFrame", None, None]:
        """The result in parts, as it comes. The first is empty. Close it if you stop early."""
        import polars as pl

        with self._bound(given) as parameters:
            if (result := self.duckdb.sql(query, params=parameters or None)) is None:
                raise StoreError("The query is empty, or gives no rows to write.")
            rows = pl.scan_arrow_c_stream(polars_friendly(result))
            yield rows.collect_schema().to_frame()
            batches = iter(rows.collect_batches(chunk_size=ROW_GROUP_ROWS))
            try:
                while (batch := next(batches, None)) is not None:
                    yield batch
            except GeneratorExit:  # Polars reads ahead in a thread, and a connection that is in use cannot be closed
                self.duckdb.interrupt()
                with suppress(pl.exceptions.PolarsError):
                    deque(batches, maxlen=0)
                raise
            except pl.exceptions.PolarsError as error:
                raise StoreError(str(error).removeprefix("got external error: ")) from None

    def sparse_frame(self, query: str, /, **given: Any) -> "pl.DataFrame":
        """For many calls at once. The columns that hold only nulls take no memory, and names are kept as categories."""
        from cachewhy.frames import stacked, with_categories

        parts = map(with_categories, self.frames(query, **given))
        columns = next(parts).schema
        return stacked(parts, columns).select(columns.names())

    def insert(self, table: str, frame: "pl.DataFrame") -> None:
        """Columns that hold only nulls are left to their default, which is faster and needs no type."""
        if len(frame):
            from cachewhy.frames import without_empty

            self.rows(f"insert into internal.{table} by name select * from inserted", inserted=without_empty(frame))

    def limit_memory(self) -> None:
        """Spill to the scratch folder from now on. DuckDB would keep all of a transaction's large values in memory."""
        self.rows("set threads = 2; set memory_limit = '500MB'")  # each thread needs its share of the limit

    def free_memory(self) -> None:
        """Write out what a long run has changed so far. Its draft is thrown away unless the run ends."""
        if self.is_long_draft:
            self.rows("commit; checkpoint; begin")

    @contextmanager
    def _bound(self, given: dict[str, Any]) -> Iterator[dict[str, Any]]:
        frames = {name: _Stream(value) for name, value in given.items() if hasattr(value, "__arrow_c_stream__")}
        try:
            for name, frame in frames.items():
                self.duckdb.register(name, frame)
            yield {name: value for name, value in given.items() if name not in frames}
            for name, frame in frames.items():
                self.duckdb.unregister(name)
                frame.release()
        except duckdb.Error as error:
            raise StoreError(str(error)) from None


def polars_friendly(result: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Sums of integers as integers, and intervals, which Polars cannot take, as text."""
    casts = {"HUGEINT": "::bigint", "INTERVAL": "::varchar"}
    names = distinct_names(result.columns)
    if names == result.columns and not any(str(kind) in casts for kind in result.types):
        return result
    named = enumerate(zip(names, result.types, strict=True), 1)
    return result.project(", ".join(f"#{n}{casts.get(str(kind), '')} as {_quoted(name)}" for n, (name, kind) in named))


def distinct_names(names: list[str]) -> list[str]:
    """A join can give two columns one name. The second becomes name_1."""
    found: list[str] = []
    for name in names:
        found.append(next(free for n in count() if (free := f"{name}_{n}" if n else name) not in found))
    return found


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@cache
def sql_files(folder: str) -> dict[str, str]:
    """The SQL in one of this package's folders, by file name without its ending, in order."""
    found = sorted(files(__package__).joinpath(folder).iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".sql"): file.read_text("utf-8") for file in found if file.name.endswith(".sql")}


def query(name: str) -> str:
    return sql_files("queries")[name]
