"""Whatever ends a run, the database opens, keeps what was committed, and is completed by the next run."""

import multiprocessing
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import nullcontext
from itertools import pairwise

import psutil
import pytest
from nights import add_day, held, results
from running import COMMAND, Tool

from cachewhy.config import Config
from cachewhy.errors import CachewhyError
from cachewhy.jobs import analysis, retention
from cachewhy.store import database
from cachewhy.store.connection import Connection

# Children are forked with the imports done, so that each moment falls within the work itself.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    ["cachewhy.api", "cachewhy.pipeline.update", "genai_prices", "pytest", "hypothesis", "psutil"]
)


class Scene:
    """Day 1 is stored, and day 2 is waiting."""

    def __init__(self, folder):
        self.logs, self.first = folder / "logs", Tool(folder / "first")
        add_day(self.logs, 1)
        self.first.analyze(self.logs)
        add_day(self.logs, 2, is_broken=True)
        clean = Tool(folder / "clean")
        clean.analyze(self.logs)
        self.before, self.after = results(self.first), results(clean)

    def copy(self, folder):
        tool = Tool(folder)
        shutil.copy(self.first.db, tool.db)
        return tool

    def check_recovery(self, tool):
        if tool.db.exists():
            assert results(tool) in (self.before, self.after)
        tool.analyze(self.logs)
        assert results(tool) == self.after
        assert {path.name for path in tool.folder.iterdir()} == {tool.db.name, f".{tool.db.name}.lock"}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("scene"))


def work(db, logs, pipe, most_bytes=None):
    database.WRITER_WAIT_SECONDS = 0
    if most_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    rows = Connection.rows

    def announcing(connection, query, /, **given):
        if query.startswith("commit") and not most_bytes:
            pipe.send("committing")
        return rows(connection, query, **given)

    Connection.rows = announcing
    pipe.send("begun")
    try:
        analysis.run([logs], db, Config()) if logs else retention.prune(db, time.time(), None, True, Config())
        pipe.send("done")
    except CachewhyError as error:
        pipe.send(str(error))


def started(db, logs, **more):
    ours, theirs = FORKS.Pipe()
    child = FORKS.Process(target=work, args=(db, logs, theirs), kwargs=more)
    child.start()
    theirs.close()
    assert ours.recv() == "begun"
    return child, ours


def stages_of(db, logs):
    """The seconds from the start to the first commit, from each commit to the next, and from the last to the end."""
    (child, pipe), times = started(db, logs), [time.monotonic()]
    while (said := pipe.recv()) == "committing":
        times.append(time.monotonic())
    times.append(time.monotonic())
    child.join()
    assert said == "done"
    return [end - start for start, end in pairwise(times)]


def kill(db, logs, stages, chance):
    """Mostly within a commit or just after it, which is brief and where the danger is."""
    stage = len(stages) - 1 if chance.random() < 0.6 else chance.randrange(len(stages) - 1)
    child, pipe = started(db, logs)
    for _ in range(stage):
        pipe.recv()
    time.sleep(chance.random() * stages[stage])
    child.kill()
    child.join()


def exposed(folder):
    return [path.name for path in folder.iterdir() if path.stat().st_mode & 0o077]


@pytest.mark.parametrize("way", ["new file", "in place", "on a copy"])
def test_kill_9_at_ten_moments(scene, tmp_path, way):
    def attempt(name, action):
        tool = Tool(tmp_path / name) if way == "new file" else scene.copy(tmp_path / name)
        with held(tool.db, read_only=True) if way == "on a copy" else nullcontext():
            return tool, action(tool.db)

    _, stages = attempt("whole", lambda db: stages_of(db, scene.logs))
    chance = random.Random(way)
    for number in range(10):
        tool, _ = attempt(str(number), lambda db: kill(db, scene.logs, stages, chance))
        assert not exposed(tool.folder)
        assert tool.db.exists() or way == "new file"
        scene.check_recovery(tool)


def test_a_killed_prune_drops_all_or_nothing(scene, tmp_path):
    stages, chance = stages_of(scene.copy(tmp_path / "whole").db, None), random.Random(1)
    for number in range(4):
        tool = scene.copy(tmp_path / str(number))
        kill(tool.db, None, stages, chance)
        assert results(tool) == scene.before
        assert tool.value("select count(*) from internal.calls where has_text") in (0, 40)


@pytest.mark.parametrize("is_held", [False, True])
def test_a_full_disk(scene, tmp_path, is_held):
    size, refusals = scene.first.db.stat().st_size, 0
    for most_bytes in (1000, 30_000, size // 2, size + 1):
        tool = scene.copy(tmp_path / str(most_bytes))
        with held(tool.db, read_only=True) if is_held else nullcontext():
            child, pipe = started(tool.db, scene.logs, most_bytes=most_bytes)
            said = pipe.recv()
            child.join()
        refusals += said != "done"
        assert said == "done" or (said.startswith("Cannot write") and "run again" in said)
        scene.check_recovery(tool)
    assert refusals >= 2


def with_workers(tool, logs):
    """The command, once its workers are up."""
    script = "from cachewhy import cli; from cachewhy.jobs import analysis; analysis.PARALLEL_BYTES = 0; cli.main()"
    run = subprocess.Popen(
        [sys.executable, "-c", script, "analyze", logs, "--db", tool.db],
        env=os.environ | {"TMPDIR": str(tool.folder)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while run.poll() is None and not list(tool.folder.glob("*/pages")):
        time.sleep(0.005)
    return run, psutil.Process(run.pid).children(recursive=True)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_worker_or_scratch_file_outlives_an_ended_run(scene, tmp_path, ending):
    tool = scene.copy(tmp_path / "run")
    run, workers = with_workers(tool, scene.logs)
    (os.killpg if ending == signal.SIGINT else os.kill)(run.pid, ending)  # a terminal signals the whole group
    errors = run.communicate(timeout=60)[1]
    assert workers and run.returncode
    alive = psutil.wait_procs(workers, timeout=0.2)[1]
    while alive := [one for one in alive if one.is_running() and one.status() != psutil.STATUS_ZOMBIE]:
        time.sleep(0.1)
        assert time.time() < alive[0].create_time() + 60
    if ending != signal.SIGKILL:
        assert run.returncode in (130, 128 + ending) and "Traceback" not in errors, errors
        assert not list(tool.folder.glob("*/pages"))
    scene.check_recovery(tool)


def test_ctrl_c_within_a_query_is_no_error_and_commits_nothing(scene, tmp_path):
    tool, before = scene.copy(tmp_path / "run"), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), database.writing(tool.db) as writer, writer.committing() as store:
            store.rows("delete from internal.calls")
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            store.rows("select max(hash(range)) from range(2000000000)")  # DuckDB may notice only at its end
            time.sleep(60)
    finally:
        signal.signal(signal.SIGINT, before)
    assert results(tool) == scene.before


def test_two_runs_at_once_take_turns(scene, tmp_path):
    tool = Tool(tmp_path / "run")
    runs = [
        subprocess.Popen([*COMMAND, "analyze", scene.logs, "--db", tool.db], stdout=subprocess.DEVNULL) for _ in "ab"
    ]
    assert [run.wait() for run in runs] == [0, 0]
    assert tool.rows("select run_id, new_requests from runs order by 1") == [(1, 80), (2, 0)]
    scene.check_recovery(tool)
