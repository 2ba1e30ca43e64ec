"""Runs tasks on other cores or on a Dask cluster, or in this process when the job is small."""

import gc
import importlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import loky

from cachewhy.errors import CachewhyError

T = TypeVar("T")
_FIRST_TASKS = "cachewhy.ingest.tasks"
_WORKER_DIED = "A worker process died, perhaps for lack of memory. Nothing was stored."


class Workers:
    def __init__(self, executor: Executor | None = None, count: int = 1, are_remote: bool = False) -> None:
        self._executor, self.count = executor, count
        self.are_remote = are_remote  # so they cannot see the scratch folder

    def dismiss(self) -> None:
        """Free the workers' memory. Any later task runs in this process."""
        if self._executor:
            self._executor.shutdown(wait=False)
        self._executor, self.count, self.are_remote = None, 1, False

    def submit(self, task: Callable[[], T]) -> "Future[T]":
        if self._executor:
            return self._executor.submit(_run, task)
        done: Future[T] = Future()
        done.set_result(_run(task))
        return done

    def results(self, tasks: "Iterable[Callable[[], T]]") -> Iterator[T]:
        """In the order of the tasks, with only a few waiting at a time, so that memory stays bounded."""
        running: deque[Future[T]] = deque()
        try:
            for task in tasks:
                running.append(self.submit(task))
                if len(running) > 2 * self.count:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except BrokenExecutor:
            raise CachewhyError(_WORKER_DIED) from None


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


def _run(task: Callable[[], T]) -> T:
    with collector_paused():
        return task()


@contextmanager
def local_workers(is_worth_it: bool) -> Iterator[Workers]:
    if not is_worth_it:
        yield Workers()
        return
    count = loky.cpu_count()
    workers, others = Workers(_pool(count), count), set(multiprocessing.active_children())
    try:
        with _ctrl_c_held_back():
            workers.submit(int)  # starts the processes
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
            yield Workers(client.get_executor(pure=False), max(1, sum(client.nthreads().values())), are_remote=True)
        except KilledWorker:
            raise CachewhyError(_WORKER_DIED) from None


def _start(parent: int) -> None:
    """Get ready for the first task, and end this worker when its parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["POLARS_MAX_THREADS"] = "1"
    importlib.import_module(_FIRST_TASKS)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
