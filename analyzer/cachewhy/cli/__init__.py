"""The `cachewhy` command. Each subcommand imports what it needs when it runs, so that --help stays quick."""

import gc
import signal
import sys
from typing import Annotated

import typer

from cachewhy import __version__
from cachewhy.cli import dashboard_commands, plan_commands, read_commands, write_commands
from cachewhy.cli.filters import with_filters
from cachewhy.cli.options import ExitStatus, warn
from cachewhy.errors import CachewhyError

app = typer.Typer(
    help="Find out why your LLM prompt cache misses, and what that costs.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    dashboard_commands.demo,
    write_commands.analyze,
    with_filters(read_commands.report),
    with_filters(read_commands.compare),
    read_commands.explain,
    with_filters(plan_commands.plan),
    plan_commands.apply,
    plan_commands.check,
    read_commands.whatif,
    read_commands.sql,
    dashboard_commands.dashboard,
    write_commands.accept,
    write_commands.prune,
):
    app.command()(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"cachewhy {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


def main() -> None:
    gc.disable()  # a command is brief and makes few cycles, and collecting would cost a tenth of its time
    # A cancelled job unwinds as on Ctrl-C, and so removes its scratch files, which hold prompt text.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app(prog_name="cachewhy")
    except CachewhyError as error:
        warn(str(error), "Error")
        sys.exit(ExitStatus.ERROR)
    except OSError as error:
        warn(f"{error.filename or 'A file'} cannot be used: {error.strerror or error}.", "Error")
        sys.exit(ExitStatus.ERROR)
    finally:
        gc.freeze()  # or Python would still collect on its way out
