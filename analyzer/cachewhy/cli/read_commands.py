"""The commands that only read the database."""

import sys
from contextlib import closing, nullcontext
from enum import StrEnum
from itertools import islice
from typing import Annotated

import typer

from cachewhy.cli import options as opt
from cachewhy.cli.filters import By, Filters
from cachewhy.cli.output import emit, opened, replace_whole
from cachewhy.plans.changes import CHANGES, parts_of

_CHANGES_HELP = f"Join two with + to price them together. Default: each of {', '.join(CHANGES)}."


class SqlOutput(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    parquet = "parquet"


def report(
    db: opt.Db = opt.DEFAULT_DB,
    since: opt.Since = None,
    until: opt.Until = None,
    form: opt.ReportFormat = None,
    output: opt.OutputFile = None,
    limit: opt.Limit = 10,
    by: By = None,
    filters: Filters = None,
) -> None:
    """Print the report from what is stored.

    Example: cachewhy report --since 7d -o report.html
    """
    from cachewhy.facade import Database
    from cachewhy.reports.document import Chart
    from cachewhy.reports.prometheus import as_prometheus
    from cachewhy.reports.summary import summary

    form = form or opt.format_for(output, opt.ReportOutput.terminal)
    database = Database(db)
    selection = database.with_template_ids(opt.selected(since, until, filters))
    database.check_output(output)
    found = database.report(selection, by)
    if form != opt.ReportOutput.prometheus:
        timeline = database.timeline(found, selection) if form == opt.ReportOutput.html else None
        emit(found, summary(found, limit, Chart(*timeline) if timeline else None), opt.Output(form), output)
    elif output:
        replace_whole(output, as_prometheus(found))
    else:
        sys.stdout.write(as_prometheus(found))


def compare(
    db: opt.Db = opt.DEFAULT_DB,
    since: opt.Since = None,
    until: opt.Until = None,
    form: opt.Format = opt.Output.terminal,
    limit: opt.Limit = 10,
    by: By = None,
    filters: Filters = None,
) -> None:
    """Say why spend rose or fell. A period, by default the newest 24 hours, is set against the one before it.

    Example: cachewhy compare --by service
    """
    from cachewhy.facade import Database
    from cachewhy.reports.comparison import periods_document

    database = Database(db)
    found = database.compare(database.with_template_ids(opt.selected(since, until, filters)), by)
    emit([change._asdict() for change in found.changes], periods_document(found, limit), form)
    if form == opt.Output.json:
        for note in found.notes:
            opt.warn(note, "Note")


def explain(
    identifier: Annotated[str, typer.Argument(metavar="ID", help="A request, template or finding, or a JSON file.")],
    other: Annotated[
        str | None, typer.Argument(metavar="[OTHER]", help="A later request or file to compare it with.")
    ] = None,
    db: opt.Db = opt.DEFAULT_DB,
    config: opt.ConfigFile = None,
    since: opt.Since = None,
    until: opt.Until = None,
    form: opt.Format = opt.Output.terminal,
) -> None:
    """Explain one request or template, or compare two requests.

    Example: cachewhy explain before.json after.json
    """
    from cachewhy.config import load_config
    from cachewhy.facade import Database
    from cachewhy.jobs.explanation import TemplateExplanation
    from cachewhy.reports import explanations

    if other:
        changes = Database(db).differences(identifier, other, load_config(config))
        emit([change.described() for change in changes], explanations.differences_document(changes), form)
        return
    found = Database(db).explain(identifier, opt.selected(since, until), load_config(config))
    if isinstance(found, TemplateExplanation):
        emit(found, explanations.template_document(found), form)
    else:
        later = [change.described() for change in found.later_changes]
        emit(found.request | {"later_changes": later}, explanations.request_document(found), form)


def whatif(
    changes: Annotated[list[str] | None, typer.Argument(help=_CHANGES_HELP)] = None,
    template: Annotated[str | None, typer.Option(metavar="ID", help="One template, by id or name.")] = None,
    db: opt.Db = opt.DEFAULT_DB,
    config: opt.ConfigFile = None,
    since: opt.Since = None,
    until: opt.Until = None,
    form: opt.Format = opt.Output.terminal,
    limit: opt.Limit = 20,
) -> None:
    """Replay the traffic under a change, and price it.

    Example: cachewhy whatif sort-tools+long-ttl no-caching
    """
    from cachewhy.config import load_config
    from cachewhy.facade import Database
    from cachewhy.reports.explanations import whatif_document

    with opt.as_wrong_usage():
        for change in changes or ():
            parts_of(change)
    selection = opt.selected(since, until)
    rows = Database(db).what_if(changes or [*CHANGES], template, selection, load_config(config)).to_dicts()
    emit(rows, whatif_document(rows, limit), form)


def sql(
    query: Annotated[str, typer.Argument(help="DuckDB SQL over the views, or - to read it from standard input.")],
    db: opt.Db = opt.DEFAULT_DB,
    since: opt.Since = None,
    until: opt.Until = None,
    form: Annotated[
        SqlOutput | None, typer.Option("--format", help="Default: by the ending of --output, else table.")
    ] = None,
    output: opt.OutputFile = None,
    limit: Annotated[int, typer.Option(min=1, help="The most rows of a table. Other formats have them all.")] = 200,
) -> None:
    """Run a read-only query.

    Example: cachewhy sql "select name, hit_ratio from templates"
    """
    from cachewhy.facade import Database
    from cachewhy.reports.data import write_json
    from cachewhy.reports.document import Table

    form = form or opt.format_for(output, SqlOutput.table)
    if form == SqlOutput.parquet and not output and sys.stdout.isatty():
        raise typer.BadParameter("Parquet is binary. Name a file with --output.")
    query = sys.stdin.read() if query == "-" else query
    database = Database(db)
    database.check_output(output)
    with database.reading(opt.selected(since, until)) as stored:
        if form == SqlOutput.parquet:
            result = stored.frame(query)
            with output.open("wb") if output else nullcontext(sys.stdout.buffer) as binary:
                result.write_parquet(binary)
            return
        if form == SqlOutput.csv:
            from cachewhy.reports.spreadsheet import write_csv

            with opened(output) as file, closing(stored.frames(query)) as parts:
                write_csv(file, parts)
            return
        with stored.streaming(query) as (names, rows):
            if form == SqlOutput.json:
                with opened(output) as file:
                    write_json(file, names, rows)
                return
            cells = [[_cell(value) for value in row] for row in islice(rows, limit + 1)]
    emit(None, [Table(names, cells[:limit], len(names))], opt.Output.terminal, output)
    if len(cells) > limit:
        opt.warn(f"Only the first {limit:,} rows are shown. Raise --limit, or use --format csv.")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{round(value, 6):.12g}"
    return "NULL" if value is None else str(value)
