"""Options and exit statuses that several commands share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

import cachewhy
from cachewhy.errors import ConfigError
from cachewhy.times import duration, time_bound
from cachewhy.words import printable

if TYPE_CHECKING:
    from cachewhy.facade import Selection

F = TypeVar("F", bound=StrEnum)
_FORMAT_OF_ENDING = {"md": "markdown", "htm": "html", "prom": "prometheus"}


class ExitStatus(IntEnum):
    DONE = 0
    ERROR = 1
    WRONG_USAGE = 2
    CHECK_FAILED = 3


class Output(StrEnum):
    terminal = "terminal"
    json = "json"
    markdown = "markdown"
    html = "html"


class ReportOutput(StrEnum):
    terminal = "terminal"
    json = "json"
    markdown = "markdown"
    html = "html"
    prometheus = "prometheus"


@contextmanager
def as_wrong_usage() -> Iterator[None]:
    """A wrong setting within the block came from the command line, so it gets the usage text and exit status 2."""
    try:
        yield
    except ConfigError as error:
        raise typer.BadParameter(str(error)) from None


def checked_time(value: str | None) -> str | None:
    with as_wrong_usage():
        time_bound(value)
    return value


def checked_length(value: str | None) -> str | None:
    if value:
        with as_wrong_usage():
            duration(value)
    return value


Db = Annotated[Path, typer.Option(envvar="CACHEWHY_DB", metavar="FILE", help="The database.")]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="Settings. Default: cachewhy.toml.")]
Since = Annotated[
    str | None,
    typer.Option(callback=checked_time, metavar="TIME", help="The start: a UTC date or time, or an age such as 7d."),
]
Until = Annotated[
    str | None, typer.Option(callback=checked_time, metavar="TIME", help="The end, which is itself left out.")
]
Format = Annotated[Output, typer.Option("--format", help="How to print the result.")]
ReportFormat = Annotated[
    ReportOutput | None, typer.Option("--format", help="Default: by the ending of --output, else terminal.")
]
OutputFile = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to a file.")]
Limit = Annotated[int, typer.Option(min=1, help="The most findings or table rows to show. JSON has them all.")]
DEFAULT_DB = Path(cachewhy.DEFAULT_DB)


def selected(since: str | None, until: str | None, filters: dict[str, list[str]] | None = None) -> "Selection":
    from cachewhy.facade import between, filtered

    with as_wrong_usage():
        return filtered(between(since, until), **filters or {})


def format_for(output: Path | None, default: F) -> F:
    """The format that the file's ending names, if the command has that format, and otherwise the default."""
    ending = output.suffix.lower().removeprefix(".") if output else ""
    return type(default).__members__.get(_FORMAT_OF_ENDING.get(ending, ending), default)


def warn(message: str, kind: str = "Warning") -> None:
    print(f"{kind}: " + "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
