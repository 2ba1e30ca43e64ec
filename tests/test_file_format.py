import duckdb
import pytest
from nights import add_day

from cachewhy.errors import StoreError
from cachewhy.store import schema
from cachewhy.store.connection import sql_files

VERSION = schema.current_format()


@pytest.fixture
def log(tool):
    tool.analyze(path := add_day(tool.folder, 1))
    return path


def with_migrations(monkeypatch, *more):
    later = sql_files("migrations") | {f"{number}_later": sql for number, sql in enumerate(more, VERSION + 1)}
    monkeypatch.setattr(schema, "sql_files", lambda folder: later if folder == "migrations" else sql_files(folder))


def assert_refused_and_untouched(tool, log, message):
    before = tool.db.read_bytes()
    for action in (lambda: tool.analyze(log), lambda: tool.rows("select 1")):
        with pytest.raises(StoreError, match=message):
            action()
    assert tool.db.read_bytes() == before


def test_a_newer_file_is_refused(tool, log):
    with duckdb.connect(tool.db) as plain:
        plain.execute("update internal.state set format_version = 99")
    assert_refused_and_untouched(tool, log, r"newer cachewhy \(format 99\). Upgrade")


@pytest.mark.parametrize(
    "sql", ["table t (x int)", "view v as select 1", "schema internal; create table internal.state (x int)"]
)
def test_another_programs_database_is_refused(tool, sql):
    with duckdb.connect(tool.db) as plain:
        plain.execute(f"create {sql}")
    assert_refused_and_untouched(tool, add_day(tool.folder, 1), "some other program")


def test_a_file_that_is_no_database_is_refused(tool):
    tool.db.write_text("notes\n" * 5000)
    assert_refused_and_untouched(tool, add_day(tool.folder, 1), "Choose another file with --db")


def in_the_file(tool, query):
    with duckdb.connect(tool.db, read_only=True) as plain:
        return plain.execute(query).fetchall()


def test_migrations_run_once_in_order_and_only_when_writing(tool, log, monkeypatch):
    with_migrations(monkeypatch, "create table internal.later (x int)", "insert into internal.later values (1) -- last")
    assert tool.value("select count(*) from requests") == 40
    assert in_the_file(tool, "select format_version from internal.state") == [(VERSION,)]
    for _ in range(2):
        tool.analyze(log)
    assert tool.rows("select format_version, x from internal.state, internal.later") == [(VERSION + 2, 1)]
    assert tool.value("select count(*) from requests") == 40


def test_a_failing_migration_changes_nothing(tool, log, monkeypatch):
    with_migrations(monkeypatch, "delete from internal.calls", "select error('no good')")
    with pytest.raises(StoreError, match="no good"):
        tool.analyze(log)
    assert in_the_file(tool, "select format_version, (select count(*) from requests) from internal.state") == [
        (VERSION, 40)
    ]


def test_plain_duckdb_reads_every_view_and_finds_comments(demo):
    with duckdb.connect(demo.db, read_only=True) as plain:
        assert "v1.4.0" in str(plain.execute("select tags from duckdb_databases()").fetchall())
        views = plain.execute("select view_name, comment from duckdb_views() where not internal").fetchall()
        assert {"requests", "findings", "runs"} < dict(views).keys()
        for name, comment in views:
            assert comment.startswith("One row per"), name
            plain.execute(f"from {name}").fetchall()
        bare = "select table_name, column_name from duckdb_columns() where schema_name = 'main' and comment is null"
        assert plain.execute(f"{bare} and not internal").fetchall() == []
