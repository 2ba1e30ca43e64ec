"""Times commands as fresh processes, beside a loop that only parses the same JSON lines."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

CACHEWHY = [str(Path(sys.executable).with_name("cachewhy"))]
_FOUND_A_FAULT = 3  # the exit status of a `check` that did its work
_PARSE_ONLY = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    for line in path.open("rb"):
        json.loads(line)
"""


class Timing(NamedTuple):
    seconds: float
    peak_mb: float  # resident memory, summed over the process and its children


def timed(command: Sequence[object], environment: dict[str, str] | None = None) -> Timing:
    start, peak = time.perf_counter(), 0
    arguments, quiet = list(map(str, command)), subprocess.DEVNULL
    with psutil.Popen(arguments, stdout=quiet, stderr=quiet, env=os.environ | (environment or {})) as process:
        children, looks = [], 0
        while process.poll() is None:
            with suppress(psutil.Error):
                if looks % 20 == 0:  # listing processes is slow enough to disturb what is timed
                    children = process.children()
                alive = [one for one in (process, *children) if one.is_running()]
                peak = max(peak, sum(one.memory_info().rss for one in alive))
            looks += 1
            time.sleep(0.02)
    if process.returncode and not (process.returncode == _FOUND_A_FAULT and "check" in arguments):
        raise SystemExit(f"{' '.join(arguments)} exited with status {process.returncode}")
    return Timing(time.perf_counter() - start, peak / 1e6)


def parse_only(folder: Path) -> Timing:
    return timed([sys.executable, "-c", _PARSE_ONLY, folder])


def median(runs: int, measure: Callable[[], Sequence[float]]) -> list[float]:
    """The median of each figure over the runs."""
    return [statistics.median(figures) for figures in zip(*(measure() for _ in range(runs)), strict=True)]
