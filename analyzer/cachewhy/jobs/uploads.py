"""Analyses uploaded files, and undoes that. Writing happens in a child process, as file locks belong to a process."""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from io import BytesIO
from pathlib import Path

from xxhash import xxh3_64

from cachewhy.errors import CachewhyError, InputError
from cachewhy.store import Row
from cachewhy.store.connection import Connection, query
from cachewhy.store.database import WAITING_NOTICE

MOST_REJECTS = 200
WAITING = "Waiting for another run on this database to end"
_PYTHON = [sys.executable, "-P", "-m"]
_UPLOADED = r"^(.*\.uploads[/\\][0-9a-f]{16})[/\\](.*)"


def upload(db: Path, files: Sequence[tuple[str, BytesIO]], progress: Callable[[str, float], None]) -> Row:
    """Returns the run's `Outcome` as a row. The files are on disk only while they are read."""
    if not any(file.getvalue() for _, file in files):
        raise InputError("The files are empty.")
    digest = xxh3_64()
    for name, file in files:
        digest.update(name.encode(errors="replace"))
        digest.update(file.getvalue())
    # Named for its content, so that the same upload twice is one source.
    folder = db.with_name(f"{db.name}.uploads") / digest.hexdigest()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        paths = [_saved(folder, name, file) for name, file in files]
        outcome = _in_child(["analyze", str(db), *map(str, paths)], progress)
    except OSError as error:
        raise InputError(f"Cannot save the upload beside {db}: {error.strerror}.") from None
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if folder.parent.is_dir() and not any(folder.parent.iterdir()):
            folder.parent.rmdir()
    for key in ("warnings", "errors", "failure"):
        outcome[key] = [line.replace(f"{folder}{os.sep}", "") for line in outcome.get(key, ())]
    if outcome["failure"]:
        raise InputError("\n".join(outcome["failure"]))
    return outcome


def undo(db: Path, source: str, progress: Callable[[str, float], None] = lambda stage, share: None) -> Row:
    """Returns how much went: `Pruned` as a row."""
    pruned = _in_child(["undo", str(db), source], progress)
    if "failure" in pruned:
        raise CachewhyError("\n".join(pruned["failure"]))
    return pruned


def build_samples(db: Path) -> None:
    command = [*_PYTHON, "cachewhy", "demo", "--no-dashboard", "--db", str(db)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise CachewhyError(done.stderr.strip())


def uploads(stored: Connection) -> list[Row]:
    """The newest first, each with its `source` for `undo`, its files and its first rejects."""
    return stored.records(query("uploads"), pattern=_UPLOADED, most_rejects=MOST_REJECTS)


def shown_name(source_file: str) -> str:
    """A log's file name, without its folders."""
    return re.split(r"[/\\]", source_file)[-1]


def _saved(folder: Path, name: str, file: BytesIO) -> Path:
    name = re.sub(r'[\x00-\x1f<>:"|?*]', "_", shown_name(name)).lstrip(".")[-80:] or "log"
    while (path := folder / name).exists():
        name = f"_{name}"
    path.write_bytes(file.getvalue())
    return path


def _in_child(arguments: list[str], progress: Callable[[str, float], None]) -> Row:
    command = [*_PYTHON, __name__, *arguments]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as child:
        try:
            for line in child.stdout or ():
                message: Row = json.loads(line)
                if "stage" not in message:
                    return message
                progress(message["stage"], message["share"])
        finally:
            child.communicate()  # the run goes on if its watcher leaves
    raise InputError("The work stopped early, perhaps for lack of memory. Try `cachewhy analyze` or `cachewhy prune`.")


def _main(job: str, db: str, *paths: str) -> None:
    """The child process. It prints a line of JSON for each step of its progress, and a last one with the result."""
    from cachewhy.config import load_config
    from cachewhy.jobs.analysis import run
    from cachewhy.jobs.retention import prune

    def tell(**message: object) -> None:
        print(json.dumps(message, default=str), flush=True)

    class WaitNotice(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.msg == WAITING_NOTICE:
                tell(stage=WAITING, share=0)

    logging.getLogger("cachewhy").addHandler(WaitNotice())
    try:
        if job == "undo":
            tell(**prune(db, None, paths[0], False, load_config())._asdict())
            return
        outcome = run(paths, db, load_config(), None, lambda stage, done, of: tell(stage=stage, share=done / (of or 1)))
        tell(**asdict(outcome))
    except CachewhyError as error:
        tell(failure=str(error).splitlines())


if __name__ == "__main__":
    _main(*sys.argv[1:])
