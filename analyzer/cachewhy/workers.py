"""Runs tasks on other cores or on a Dask cluster, or in this process when the job is small."""

import ctypes
import gc
import importlib
import multiprocessing
import os
import pickle
import platform
import signal
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar, cast

import loky

from cachewhy.errors import CachewhyError

T = TypeVar("T")
_FIRST_TASKS = "cachewhy.ingest.tasks"
_WORKER_DIED = "A worker process died, perhaps for lack of memory. Nothing was stored."


class Workers:
    def __init__(self, executor: Executor | None = None, count: int = 1, scratch: Path | None = None) -> None:
        """`scratch` is a folder that the workers can see, as a cluster's cannot."""
        self._executor, self.count, self._scratch = executor, count, scratch

    @property
    def are_remote(self) -> bool:
        return bool(self._executor and not self._scratch)

    def dismiss(self) -> None:
        """Free the workers' memory. Any later task runs in this process."""
        if self._executor:
            self._executor.shutdown(wait=False)
        self._executor, self.count = None, 1

    def results(self, tasks: "Iterable[Callable[[], T]]") -> Iterator[T]:
        """In the order of the tasks, with only a few waiting at a time, so that memory stays bounded."""
        running: deque[Callable[[], T]] = deque()
        try:
            for task in tasks:
                running.append(self._started(task))
                if len(running) > 2 * self.count:
                    yield running.popleft()()
            while running:
                yield running.popleft()()
        except BrokenExecutor:
            raise CachewhyError(_WORKER_DIED) from None

    def _started(self, task: Callable[[], T]) -> Callable[[], T]:
        """A function that waits for the task's result."""
        if self._executor and self._scratch:
            written = self._executor.submit(_run_to_file, task, self._scratch)
            return lambda: cast(T, _taken(written.result()))
        if self._executor:
            return self._executor.submit(_run, task).result
        result = _run(task)
        return lambda: result


@contextmanager
def collector_paused() -> Iterator[None]:
    """A run builds millions of objects and few cycles, so Python's cycle collector would only slow it."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def release_memory() -> None:
    """Give freed memory back to the system. After a large task, Python and glibc each keep up to 150 MB of it."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _run(task: Callable[[], T]) -> T:
    with collector_paused():
        return task()


def _run_to_file(task: Callable[[], object], scratch: Path) -> Path:
    """A large result passes through a file in under half the time that the executor's pipe takes."""
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file:
        pickle.dump(_run(task), file, pickle.HIGHEST_PROTOCOL)
    release_memory()
    return Path(file.name)


def _taken(result_file: Path) -> object:
    with result_file.open("rb") as file:
        result = pickle.load(file)
    result_file.unlink()
    return result


@contextmanager
def local_workers(is_worth_it: bool, scratch: Path) -> Iterator[Workers]:
    if not is_worth_it:
        yield Workers()
        return
    count = loky.cpu_count()
    pool, others = _pool(count), set(multiprocessing.active_children())
    workers = Workers(pool, count, scratch)
    try:
        with _ctrl_c_held_back():
            pool.submit(int)  # starts the processes
        yield workers
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        raise
    finally:
        workers.dismiss()


def _pool(count: int) -> Executor:
    # A fork shares this process's imports, which saves a third of a second, but is safe only with a single thread.
    if sys.platform == "linux" and len(list(Path("/proc/self/task").iterdir())) == 1:
        importlib.import_module(_FIRST_TASKS)
        return ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start, (os.getpid(),))
    # loky's fresh processes, unlike multiprocessing's, need no `if __name__ == "__main__"` in the caller's script.
    pool: Executor = loky.ProcessPoolExecutor(count, initializer=_start, initargs=(os.getpid(),))
    return pool


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """Workers that start meanwhile never get a Ctrl-C. This process does, and ends them quietly."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def cluster_workers(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise CachewhyError("--cluster needs Dask. Install cachewhy with its `cluster` extra.") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CachewhyError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            yield Workers(client.get_executor(pure=False), max(1, sum(client.nthreads().values())))
        except KilledWorker:
            raise CachewhyError(_WORKER_DIED) from None


def _start(parent: int) -> None:
    """Get ready for the first task, and end this worker when its parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a fork has its parent's handler
    os.environ["POLARS_MAX_THREADS"] = "1"
    importlib.import_module(_FIRST_TASKS)
    gc.freeze()  # so that collecting after each task takes no time

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
