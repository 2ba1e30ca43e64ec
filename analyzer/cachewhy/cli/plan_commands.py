"""The commands that find the cheapest layout, apply it, and check requests before they ship."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from cachewhy.cli import options as opt
from cachewhy.cli.filters import Filters
from cachewhy.cli.output import emit, opened

Framework = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Word the fixes for this framework, such as langchain. Default: as the log shows."
    ),
]


def plan(
    db: opt.Db = opt.DEFAULT_DB,
    markers_only: Annotated[bool, typer.Option("--markers-only", help="Leave every word where it is.")] = False,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the plan for `cachewhy apply`.")] = None,
    framework: Framework = None,
    config: opt.ConfigFile = None,
    since: opt.Since = None,
    until: opt.Until = None,
    form: opt.Format = opt.Output.terminal,
    limit: opt.Limit = 10,
    filters: Filters = None,
) -> None:
    """Find the cheapest layout of each template.

    Example: cachewhy plan --markers-only --save plan.json
    """
    from cachewhy.config import load_config
    from cachewhy.facade import Database
    from cachewhy.reports.plans import plan_document

    database = Database(db)
    database.check_output(save)
    selection = database.with_template_ids(opt.selected(since, until, filters))
    found = database.plan(selection, load_config(config), markers_only, framework)
    if save:
        with opened(save) as file:
            file.write(found.saved.as_json())
    emit(found.templates, plan_document(found.templates, markers_only, limit), form)


def apply(
    plan: Annotated[Path, typer.Argument(help="A file from `cachewhy plan --save`.")],
    file: Annotated[str, typer.Argument(help="Request bodies, or - for standard input.")],
    config: opt.ConfigFile = None,
) -> None:
    """Rewrite request bodies by a saved plan. They are printed one a line.

    Example: cachewhy apply plan.json requests.jsonl
    """
    from cachewhy.ingest.bodies import bodies_in
    from cachewhy.plans.saved import load_plan

    saved, changed, count = load_plan(plan, config=config), 0, 0
    for sent in bodies_in(file):
        # Compared as text, since a plan may change only the order of keys.
        before, after = (json.dumps(body, separators=(",", ":")) for body in (sent.body, saved.apply(sent.body)))
        changed, count = changed + (after != before), count + 1
        print(after)
    print(f"Changed {changed:,} of {count:,} requests.", file=sys.stderr)


def check(
    files: Annotated[list[str], typer.Argument(help="Request bodies in the order sent, or a recorder's log.")],
    db: Annotated[
        Path | None,
        typer.Option(envvar="CACHEWHY_DB", metavar="FILE", help="Price each fault at this database's traffic."),
    ] = None,
    framework: Framework = None,
    config: opt.ConfigFile = None,
    form: opt.Format = opt.Output.terminal,
) -> None:
    """Judge request bodies before they ship, and exit 3 on a fault.

    Example: cachewhy check requests.jsonl --format markdown
    """
    from cachewhy.config import load_config
    from cachewhy.jobs.check import check_requests
    from cachewhy.reports.checks import check_document

    result = check_requests(files, db, load_config(config), framework)
    if form == opt.Output.json:
        for note in result.notes:
            opt.warn(note, "Note")
    emit(result.faults, check_document(result), form)
    if result.faults:
        raise typer.Exit(opt.ExitStatus.CHECK_FAILED)
