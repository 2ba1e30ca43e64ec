"""The file's format: ordered migrations for the tables, and views that are replaced whenever they change."""

import re
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from cachewhy.errors import StoreError
from cachewhy.store.connection import Connection, literal, sql_files

_COMMENTED_COLUMN = re.compile(r"(\w+),? -- (.+)")
_INTERNAL = literal("Internal: may change in any release")


class View(NamedTuple):
    name: str
    comment: str
    columns: dict[str, str]
    sql: str


def views() -> list[View]:
    """A view's comment opens its file, and a column's ends its line."""
    found = []
    for name, sql in sql_files("views").items():
        if header := re.match(r"(-- .*\n)+", sql):
            comment = " ".join(line[3:] for line in header[0].splitlines())
            found.append(View(name[3:], comment, dict(_COMMENTED_COLUMN.findall(sql)), sql))
    return found


def current_format() -> int:
    return max(map(_format_of, sql_files("migrations")))


def is_current(connection: Connection) -> bool:
    """Raises for a file that is not ours, or is from a later version."""
    version, views_hash = _stamp(connection)
    return version == current_format() and views_hash == _views_hash()


def check_readable(connection: Connection) -> None:
    if _stamp(connection)[0] == 0:
        raise StoreError(f"{connection.path} holds no analysis. Run `cachewhy analyze LOGS` first.")


def upgrade(connection: Connection) -> None:
    """Run within a transaction, so that the file is never left between formats."""
    version, _ = _stamp(connection)
    statements = [sql for name, sql in sql_files("migrations").items() if _format_of(name) > version]
    statements += [sql_files("views")["00_macros"]]
    for view in views():
        statements.append(f"create or replace view {view.name} as\n{view.sql}")
        statements.append(f"comment on view {view.name} is {literal(view.comment)}")
        statements += [
            f'comment on column {view.name}."{name}" is {literal(text)}' for name, text in view.columns.items()
        ]
    statements.append(f"update internal.state set format_version = {current_format()}, views_hash = '{_views_hash()}'")
    connection.rows("\n;".join(statements))
    # The views that a period shadows pass a whole table on, so their files name no columns.
    passed_on = connection.rows(
        """select table_name, column_name from duckdb_columns()
        where database_name = current_database() and starts_with(table_name, 'selected_') and comment is null"""
    )
    connection.rows(";".join(f'comment on column {view}."{name}" is {_INTERNAL}' for view, name in passed_on))


def _stamp(connection: Connection) -> tuple[int, str | None]:
    own = "where database_name = current_database()"
    tables = connection.rows(f"select schema_name, table_name, 'views_hash' in sql from duckdb_tables() {own}")
    if not tables and not connection.rows(f"from duckdb_views() {own} and not internal"):
        return 0, None
    if ("internal", "state", True) not in tables:
        raise StoreError(f"{connection.path} is a database of some other program. Choose another file with --db.")
    version, views_hash = connection.rows("select format_version, views_hash from internal.state")[0]
    if version > current_format():
        raise StoreError(
            f"{connection.path} was written by a newer cachewhy (format {version}). Upgrade cachewhy to use it."
        )
    return version, views_hash


def _format_of(migration: str) -> int:
    """A migration's name opens with the number of its format. One format may take several."""
    return int(migration.partition("_")[0])


def _views_hash() -> str:
    return xxh3_64_hexdigest("".join(sql_files("views").values()).encode())
