"""Options and exit statuses that several commands share."""

import sys
from enum import IntEnum, StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

import cachewhy
from cachewhy.errors import ConfigError
from cachewhy.words import printable

if TYPE_CHECKING:
    from cachewhy.facade import Selection

F = TypeVar("F", bound=StrEnum)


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


def checked_time(value: str | None) -> str | None:
    from cachewhy.times import time_bound

    try:
        time_bound(value)
    except ConfigError as error:
        raise typer.BadParameter(str(error)) from None
    return value


Db = Annotated[Path, typer.Option(envvar="CACHEWHY_DB", metavar="FILE", help="The database.")]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="Settings. Default: cachewhy.toml.")]
Since = Annotated[
    str | None, typer.Option(callback=checked_time, metavar="TIME", help="A UTC date or time, or an age such as 7d.")
]
Until = Annotated[
    str | None, typer.Option(callback=checked_time, metavar="TIME", help="The same. This moment is left out.")
]
Format = Annotated[Output, typer.Option("--format", help="How to print the result.")]
ReportFormat = Annotated[
    ReportOutput | None, typer.Option("--format", help="Default: by the ending of --output, else terminal.")
]
OutputFile = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to a file.")]
Limit = Annotated[int, typer.Option(min=1, help="The most findings or table rows to show. JSON has them all.")]
DEFAULT_DB = Path(cachewhy.DEFAULT_DB)


def selected(since: str | None, until: str | None, filters: dict[str, list[str]] | None = None) -> "Selection":
    from cachewhy.facade import Selection, filtered
    from cachewhy.times import time_bound

    start, end = time_bound(since), time_bound(until)
    if start and end and start >= end:
        raise typer.BadParameter("--since must be earlier than --until.")
    return filtered(Selection(start, end), **filters or {})


def format_for(output: Path | None, default: F) -> F:
    """The format that a file's name ends in, if it is one of the default's kind."""
    ending = output.suffix.lower().removeprefix(".") if output else ""
    return type(default).__members__.get(
        {"md": "markdown", "htm": "html", "prom": "prometheus"}.get(ending, ending), default
    )


def warn(message: str, kind: str = "Warning") -> None:
    print(f"{kind}: " + "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
