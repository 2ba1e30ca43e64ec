"""Prints a command's result in the format asked for, and its progress."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from cachewhy.cli.options import Output
from cachewhy.reports.document import Part

_QUIET_BELOW_BYTES = 50 << 20
_READING_SHARE = 2 / 3  # of the bar. The rest stands for judging and storing, which report no bytes


@contextmanager
def opened(output: Path | None) -> Iterator[IO[str]]:
    """Standard output, or a file, which keeps its old content until the new one is complete."""
    if not output:
        yield sys.stdout
        return
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as draft:
        yield draft
        draft.seek(0)
        with output.open("w", encoding="utf-8", newline="") as file:
            shutil.copyfileobj(draft, file)


def replace_whole(output: Path, text: str) -> None:
    """Write a file in one step, as another program may read it at any moment."""
    if output.exists() and not output.is_file():
        output.write_text(text, "utf-8")
        return
    target = output.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.draft")
    try:
        draft.write_text(text, "utf-8", newline="")
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(output)) from None
    finally:
        draft.unlink(missing_ok=True)


def emit(data: object, document: Iterable[Part], form: Output, output: Path | None = None) -> None:
    """Print `data` as JSON, or `document` in any other format."""
    with opened(output) as file:
        if form == Output.json:
            from cachewhy.reports.data import as_json

            print(as_json(data), file=file)
        elif form == Output.markdown:
            from cachewhy.reports.markdown import as_markdown

            file.write(as_markdown(document))
        elif form == Output.html:
            from cachewhy.reports.html import as_html

            file.write(as_html(document))
        else:
            from cachewhy.reports.terminal import show

            show(document, file)


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """A bar on a terminal. Elsewhere, a line for each quarter of a large job."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("Reading", total=None)
            yield lambda stage, done, total: bar.update(
                task, description=stage, completed=done, total=total / _READING_SHARE or 1
            )
        return
    said = set()

    def say(stage: str, done: int, total: int) -> None:
        line = f"{stage}: {4 * done // max(1, total) * 25}%" if stage == "Reading" else stage
        if total >= _QUIET_BELOW_BYTES and line not in said:
            said.add(line)
            print(line, file=sys.stderr, flush=True)

    yield say
