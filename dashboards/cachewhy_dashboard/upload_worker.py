"""Runs one visitor's uploads and undos in the background, so that no click or change of page can cut them short."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path

from cachewhy.errors import CachewhyError
from cachewhy.facade import Row
from cachewhy.facade.pages import uploads

Progress = Callable[[str, float], None]


@dataclass
class Task:
    kind: str  # upload or undo
    stage: str
    share: float = 0.0  # of the stage
    outcome: Row | None = None
    failure: str | None = None

    @property
    def is_running(self) -> bool:
        return self.outcome is None and self.failure is None

    def run(self, job: Callable[[Progress], Row]) -> None:
        try:
            self.outcome = job(self._advance)
        except CachewhyError as error:
            self.failure = f"{error}\nNothing was changed." if self.kind == "upload" else str(error)
        except Exception:
            logging.getLogger("cachewhy").exception("The %s failed.", self.kind)
            self.failure = f"The {self.kind} failed. The terminal that started the dashboard says why."

    def _advance(self, stage: str, share: float) -> None:
        self.stage, self.share = stage, share


class Worker:
    """Takes one task at a time. A double click asks twice in the same round, and the second is ignored."""

    def __init__(self) -> None:
        self.round = 0
        self.task: Task | None = None
        self._starting = threading.Lock()

    @property
    def is_busy(self) -> bool:
        return bool(self.task and self.task.is_running)

    def upload(self, seen_round: int, db: Path, files: Sequence[tuple[str, BytesIO]]) -> None:
        self._start(seen_round, Task("upload", "Saving"), partial(uploads.upload, db, files))

    def undo(self, seen_round: int, db: Path, source: str) -> None:
        self._start(seen_round, Task("undo", "Removing"), partial(uploads.undo, db, source))

    def _start(self, seen_round: int, task: Task, job: Callable[[Progress], Row]) -> None:
        with self._starting:
            if seen_round == self.round and not self.is_busy:
                self.round, self.task = self.round + 1, task
                threading.Thread(target=task.run, args=(job,)).start()
