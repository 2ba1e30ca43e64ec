"""The commands that write the database."""

import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from cachewhy.cli import options as opt
from cachewhy.cli.output import progress
from cachewhy.cli.read_commands import report
from cachewhy.times import time_bound
from cachewhy.words import counted, moment

if TYPE_CHECKING:
    from cachewhy.facade import Outcome


def _length(text: str) -> Any:
    return typer.Option(callback=opt.checked_length, metavar="LENGTH", help=text)


def analyze(
    paths: Annotated[list[str], typer.Argument(help="Files, folders, globs, archives, s3:// or gs:// paths, or -.")],
    db: opt.Db = opt.DEFAULT_DB,
    config: opt.ConfigFile = None,
    since: opt.Since = None,
    until: opt.Until = None,
    form: opt.ReportFormat = None,
    output: opt.OutputFile = None,
    limit: opt.Limit = 10,
    field: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=COLUMN", help="Where a field is in your log.")
    ] = None,
    input_includes_cache: Annotated[
        bool | None,
        typer.Option(
            "--input-includes-cache/--input-excludes-cache",
            help="Whether a table's input count includes cached tokens.",
        ),
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="The logs' encoding, such as cp1252, if not UTF-8 or UTF-16.")
    ] = None,
    store_text: Annotated[bool | None, typer.Option("--text/--no-text", help="Whether to store prompt text.")] = None,
    min_hit_ratio: Annotated[
        float | None, typer.Option(min=0, max=1, help="Budget: the lowest hit ratio allowed.")
    ] = None,
    max_waste_usd: Annotated[
        float | None, typer.Option(min=0, help="Budget: the most that wasted writes may cost.")
    ] = None,
    max_new_finding_usd: Annotated[
        float | None, typer.Option(min=0, help="Budget: the most that a new finding may cost a day.")
    ] = None,
    budget_period: Annotated[
        str | None, _length("How long before the newest call the budgets begin. Default: 1d.")
    ] = None,
    max_silence: Annotated[str | None, _length("Budget: the longest time without new logs.")] = None,
    webhook: Annotated[
        str | None, typer.Option(envvar="CACHEWHY_WEBHOOK", metavar="URL", help="Where to send alerts.")
    ] = None,
    webhook_format: Annotated[
        Literal["slack", "json"] | None, typer.Option(help="The form of alerts: slack or json. Default: slack.")
    ] = None,
    webhook_text: Annotated[
        bool | None, typer.Option("--webhook-text/--no-webhook-text", help="Whether alerts may hold prompt text.")
    ] = None,
    dashboard_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where the links in alerts lead. Default: this machine.")
    ] = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Do the work on this Dask cluster.")] = None,
) -> None:
    """Read logs, analyse them and print the report. Safe to repeat.

    Example: cachewhy analyze logs/ --min-hit-ratio 0.8
    """
    from cachewhy.config import load_config, overridden
    from cachewhy.facade import Database

    if any("=" not in pair for pair in field or ()):
        raise typer.BadParameter("Write FIELD=COLUMN, such as read_tokens=stats.cached.", param_hint="--field")
    opt.selected(since, until)  # so that a wrong period is refused before the work, not after it
    loaded = load_config(config)
    budget = overridden(
        loaded.budget,
        period=budget_period,
        min_hit_ratio=min_hit_ratio,
        max_waste_usd=max_waste_usd,
        max_new_finding_usd=max_new_finding_usd,
        max_silence=max_silence,
    )
    settings = overridden(
        loaded,
        fields=loaded.fields | dict(pair.split("=", 1) for pair in field or ()),
        input_includes_cache=input_includes_cache,
        encoding=encoding,
        store_text=store_text,
        budget=budget,
        alerts=overridden(
            loaded.alerts,
            webhook=webhook,
            format=webhook_format,
            include_text=webhook_text,
            dashboard_url=dashboard_url,
        ),
    )
    with progress() as show_progress:
        outcome = Database(db).analyze(paths, settings, cluster, show_progress)
    _say_what_was_read(outcome, limit)
    report(db, since, until, form, output, limit)
    for check in outcome.broken_budgets:
        opt.warn(check.message, "Budget broken" if check.is_checked else "Budget not checked")
    for error in outcome.errors:
        opt.warn(error, "Error")
    if outcome.errors or outcome.broken_budgets:
        raise typer.Exit(opt.ExitStatus.ERROR if outcome.errors else opt.ExitStatus.CHECK_FAILED)


def _say_what_was_read(outcome: "Outcome", most_warnings: int) -> None:
    skipped = f", {outcome.files_skipped:,} unchanged" if outcome.files_skipped else ""
    usage_rows = f", {counted(outcome.usage_rows, 'usage row')}" if outcome.usage_rows else ""
    files, calls = counted(outcome.files_read, "file"), counted(outcome.new_requests, "new call")
    print(f"Read {files}{skipped}: {calls}{usage_rows}.", file=sys.stderr)
    for warning in outcome.warnings[:most_warnings]:
        opt.warn(warning)
    if len(outcome.warnings) > most_warnings:
        opt.warn(f"{len(outcome.warnings) - most_warnings:,} more files have problems. See the `rejects` view.")


def accept(
    finding: Annotated[str, typer.Argument(metavar="ID", help="A finding's id, as the report shows it.")],
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Why it is accepted.")] = None,
    until: Annotated[
        str | None, typer.Option(callback=opt.checked_time, metavar="TIME", help="A UTC date, or a length such as 30d.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take the acceptance back.")] = False,
    db: opt.Db = opt.DEFAULT_DB,
) -> None:
    """Keep a finding out of alerts and budgets. It comes back at a date, or when its daily cost doubles.

    Example: cachewhy accept FINDING --note "Needed until the migration" --until 30d
    """
    from cachewhy.facade import Database

    if undo:
        Database(db).withdraw_acceptance(finding)
        print(f"{finding} is back in alerts and budgets.")
        return
    if not note:
        raise typer.BadParameter("Say why the finding is accepted.", param_hint="--note")
    ends_at = Database(db).accept(finding, note, until)["ends_at"]
    print(f"{finding} is accepted{f' until {moment(ends_at)}' if ends_at else ''}. It comes back if its cost doubles.")


def prune(
    db: opt.Db = opt.DEFAULT_DB,
    config: opt.ConfigFile = None,
    older_than: Annotated[
        str | None, typer.Option(callback=opt.checked_time, metavar="TIME", help="An age such as 30d, or a UTC date.")
    ] = None,
    source: Annotated[str | None, typer.Option(metavar="PATH", help="A log, archive or folder that was read.")] = None,
    text_only: Annotated[bool, typer.Option("--text-only", help="Drop prompt text, and keep the figures.")] = False,
) -> None:
    """Drop old data, or all that came from one source.

    Example: cachewhy prune --older-than 30d --text-only
    """
    from cachewhy.config import load_config
    from cachewhy.facade import Database

    if not (older_than or source):
        raise typer.BadParameter("Say what to drop: --older-than, --source, or both.")
    before = time_bound(older_than)
    pruned = Database(db).prune(older_than, source, text_only, load_config(config))
    rows = "" if text_only else f", {counted(pruned.usage_buckets, 'usage row')}"
    requests = "the text of " * text_only + counted(pruned.requests, "request")
    period = f" from before {moment(datetime.fromtimestamp(before, UTC))}" if before else ""
    print(f"Dropped {requests}{rows} and {counted(pruned.text_blocks, 'text block')}{period}.")
