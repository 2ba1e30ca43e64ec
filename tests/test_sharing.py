"""A run gets past the others who use the file."""

import subprocess
import sys

import duckdb
import pytest
from nights import add_day, held

from cachewhy.errors import StoreError
from cachewhy.store import database

COUNT = "select count(*) from requests"


@pytest.fixture
def logs(tool, monkeypatch):
    """Day 1 is stored, and day 2 is waiting."""
    monkeypatch.setattr(database, "WRITER_WAIT_SECONDS", 0.1)
    folder = add_day(tool.folder / "logs", 1).parent
    tool.analyze(folder)
    add_day(folder, 2)
    return folder


def mode(path):
    return path.stat().st_mode & 0o777


def test_a_read_only_client_keeps_its_view_and_stops_no_run(tool, logs):
    with held(tool.db, read_only=True) as (_, ask):
        tool.analyze(logs)
        assert (tool.value(COUNT), ask(COUNT)) == (80, "[(40,)]")
    assert mode(tool.db) == 0o600


def test_a_read_only_connection_in_the_same_process_stops_no_run(tool, logs):
    with duckdb.connect(tool.db, read_only=True) as notebook:
        tool.analyze(logs)
        assert (tool.value(COUNT), notebook.execute(COUNT).fetchall()) == (80, [(40,)])
        add_day(logs, 3)
        tool.analyze(logs)
    assert tool.value(COUNT) == 120


def test_a_read_write_client_is_named_and_loses_nothing(tool, logs, monkeypatch):
    monkeypatch.setattr(database, "READER_WAIT_SECONDS", 0.2)
    with held(tool.db, read_only=False) as (pid, ask):
        ask("create table notes as select 'mine' as note")
        with pytest.raises(StoreError, match=rf"(?s)-readonly.*PID {pid}\b"):
            tool.analyze(logs)
    with held(tool.db, read_only=True):
        tool.analyze(logs)
    assert (tool.value(COUNT), tool.value("from notes")) == (80, "mine")


def test_a_read_write_connection_in_the_same_process_is_refused(tool, logs, monkeypatch):
    monkeypatch.setattr(database, "READER_WAIT_SECONDS", 0.2)
    with duckdb.connect(tool.db), pytest.raises(StoreError, match="read-only"):
        tool.analyze(logs)


def test_a_run_waits_for_a_read_write_client_to_leave(tool, logs):
    script = "import sys, time, duckdb; held = duckdb.connect(sys.argv[1]); print(flush=True); time.sleep(0.5)"
    with subprocess.Popen([sys.executable, "-c", script, tool.db], stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        tool.analyze(logs)
    assert tool.value(COUNT) == 80


def test_what_a_crashed_client_committed_survives_a_swap(tool, logs):
    script = (
        "import os, sys, duckdb; c = duckdb.connect(sys.argv[1]); c.execute('create table n as select 7'); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, tool.db], check=True)
    with held(tool.db, read_only=True):
        tool.analyze(logs)
    assert (tool.value(COUNT), tool.value("from n")) == (80, 7)


def test_a_reader_that_polls_like_the_dashboard_sees_only_whole_runs(tool, logs):
    script = f"""
import sys
from cachewhy.store.database import reading
seen = 0
while seen < 160:
    with reading(sys.argv[1]) as stored:
        print(seen := stored.value({COUNT!r}), flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", script, tool.db], stdout=subprocess.PIPE) as reader:
        try:
            assert reader.stdout.readline().strip() == b"40"
            for number in (2, 3, 4):
                add_day(logs, number)
                tool.analyze(logs)
            seen = [int(count) for count in reader.communicate(timeout=60)[0].split()]
        finally:
            reader.kill()
    assert reader.returncode == 0
    assert seen == sorted(seen) and set(seen) <= {40, 80, 120, 160}


def test_the_file_and_its_log_are_private_unless_the_owner_shares_them(tool, logs):
    with database.writing(tool.db) as writer, writer.committing() as store:
        store.rows("update internal.state set next_call_no = next_call_no; commit; begin")
        assert mode(tool.db) == mode(tool.db.with_suffix(".duckdb.wal")) == 0o600
    tool.db.chmod(0o640)
    with held(tool.db, read_only=True):
        tool.analyze(logs)
    assert mode(tool.db) == 0o640


def test_a_database_among_its_logs_is_not_read_as_one(tool, logs):
    assert not tool.analyze(tool.folder).warnings
    assert tool.value("select count(*) from sources") == 2
