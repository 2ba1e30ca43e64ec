import socket
import sys

import pytest

from cachewhy.errors import StoreError
from cachewhy.store.console import MOST_ROWS, run_confined
from cachewhy.store.selection import Selection
from cachewhy_dashboard.example_queries import EXAMPLES


@pytest.mark.parametrize("question", EXAMPLES)
def test_an_example_gives_what_the_sql_command_gives(demo, question):
    rows = run_confined(demo.db, EXAMPLES[question]).rows
    assert len(rows) == len(demo.rows(EXAMPLES[question]))


def test_filters_narrow_the_views(demo):
    model, count = demo.rows("select model, count(*) from requests group by all order by 2 limit 1")[0]
    assert run_confined(demo.db, "select count(*) from requests;", Selection(model=(model,))).rows.item() == count


def test_a_long_answer_is_cut_and_says_so(demo):
    answer = run_confined(demo.db, "from range(1000000000000)")
    assert (len(answer.rows), answer.is_cut) == (MOST_ROWS, True)


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("delete from internal.calls", "read-only"),
        ("copy (select 1) to 'own.csv' (use_tmp_file false)", "disabled"),
        ("with x as (copy (select 1) to 'own.csv' (use_tmp_file false)) select 1", "disabled"),
        ("copy (select 1) to '{db}' (use_tmp_file false)", "disabled"),
        ("copy (select 1) to '{db}.wal' (use_tmp_file false)", "disabled"),
        ("attach 'new.duckdb'", "disabled"),
        ("from read_text('own.csv')", "disabled"),
        ("from glob('*')", "disabled"),
        ("set enable_external_access = true; from 'own.csv'", "locked"),
    ],
)
def test_nothing_is_written_and_no_file_is_read(demo, tmp_path, sql, reason):
    (own := tmp_path / "own.csv").write_text("a\nprivate\n")
    before = {file: file.read_bytes() for file in (own, *demo.folder.iterdir())}
    with pytest.raises(StoreError, match=reason):
        run_confined(demo.db, sql.format(db=demo.db))
    assert {file: file.read_bytes() for file in (*tmp_path.iterdir(), *demo.folder.iterdir())} == before


@pytest.mark.parametrize("sql", ["from read_csv('{url}/a.csv')", "install httpfs from '{url}'"])
def test_no_connection_is_opened(demo, sql):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with pytest.raises(StoreError):
            run_confined(demo.db, sql.format(url=f"http://127.0.0.1:{listener.getsockname()[1]}"))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_runaway_is_stopped_and_the_next_query_runs(demo):
    with pytest.raises(StoreError, match="stopped after 2 seconds"):
        run_confined(demo.db, "select sum(hash(range)) from range(1000000000000000)", seconds=2)
    assert run_confined(demo.db, "select 42").rows.item() == 42


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_memory_is_capped(demo):
    with pytest.raises(StoreError, match=r"(?i)memory|alloc"):
        run_confined(demo.db, "select repeat('x', 4000000000)")
