"""The commands as Python functions. Each returns a Polars frame, and raises CachewhyError where the command fails."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path

import polars as pl

from cachewhy.checks.results import Fault
from cachewhy.config import load_config
from cachewhy.errors import ConfigError, InputError
from cachewhy.facade import Database, DriverChange, Group, Location, Selection, Time, between, filtered
from cachewhy.jobs.check import check_requests
from cachewhy.jobs.explanation import RequestExplanation
from cachewhy.plans.changes import CHANGES

Filter = str | Iterable[str] | None


def analyze(
    *paths: str | Path, db: Location = None, config: Location = None, cluster: str | None = None
) -> pl.DataFrame:
    """Read and analyse logs, and return the findings. Rejected records and broken budgets are warnings."""
    _check_paths(paths, "analyze")
    outcome = Database(db).analyze(paths, load_config(config), cluster)
    for warning in (*outcome.warnings, *(check.message for check in outcome.broken_budgets)):
        warnings.warn(warning, stacklevel=2)
    if outcome.errors:
        raise InputError("\n".join(outcome.errors))
    return report(db=db)


def report(
    *, db: Location = None, since: Time = None, until: Time = None, by: str | None = None, **filters: Filter
) -> pl.DataFrame:
    """The findings, in order of rank. With `by`, one row per group instead. Filters are such as `team="search"`."""
    database = Database(db)
    selection = _selection(database, since, until, filters)
    if by:
        return _frame(database.groups(by, selection), Group.__annotations__)
    with database.reading(selection) as stored:
        return stored.frame(
            """select *, finding_id in (select finding_id from acceptances where is_in_force) as is_accepted
            from findings order by rank"""
        )


def compare(
    *, db: Location = None, since: Time = None, until: Time = None, by: str | None = None, **filters: Filter
) -> pl.DataFrame:
    """One row per template and driver of the change in spend from the period before. Notes are warnings."""
    database = Database(db)
    found = database.compare(_selection(database, since, until, filters), by)
    for note in found.notes:
        warnings.warn(note, stacklevel=2)
    return _frame([change._asdict() for change in found.changes], DriverChange._fields)


def accept(
    finding_id: str, note: str = "", *, until: Time = None, undo: bool = False, db: Location = None
) -> pl.DataFrame:
    """Keep a finding out of alerts and budgets, or take that back. Returns all acceptances."""
    if undo:
        Database(db).withdraw_acceptance(finding_id)
    else:
        Database(db).accept(finding_id, note, until)
    return sql("select * from acceptances order by accepted_at", db=db)


def explain(
    identifier: str | Path, other: str | Path | None = None, *, db: Location = None, config: Location = None
) -> pl.DataFrame:
    """One row for a request or a template, or one row per difference between two requests or JSON files."""
    if other:
        changes = Database(db).differences(str(identifier), str(other), load_config(config))
        return pl.DataFrame([change.described() for change in changes], infer_schema_length=None)
    found = Database(db).explain(str(identifier), config=load_config(config))
    if isinstance(found, RequestExplanation):
        return pl.DataFrame([found.request])
    return pl.DataFrame(
        [found.template | {"findings": found.findings, "causes": found.causes, "versions": found.versions}]
    )


def whatif(
    *changes: str,
    template: str | None = None,
    db: Location = None,
    config: Location = None,
    since: Time = None,
    until: Time = None,
) -> pl.DataFrame:
    """One row per template and change, with cost and hit ratio before and after. `a+b` prices two together."""
    return Database(db).what_if([*(changes or CHANGES)], template, between(since, until), load_config(config))


def plan(
    *,
    markers_only: bool = False,
    save: str | Path | None = None,
    framework: str | None = None,
    db: Location = None,
    config: Location = None,
    since: Time = None,
    until: Time = None,
    **filters: Filter,
) -> pl.DataFrame:
    """One row per template, with today's cost, the plan's and the floor. `save` writes the file for `load_plan`."""
    database = Database(db)
    database.check_output(Path(save) if save else None)
    found = database.plan(_selection(database, since, until, filters), load_config(config), markers_only, framework)
    if save:
        try:
            Path(save).write_text(found.saved.as_json(), "utf-8")
        except OSError as error:
            raise ConfigError(f"The plan cannot be saved as {save}: {error.strerror}.") from None
    return pl.DataFrame([asdict(row) for row in found.templates], infer_schema_length=None)


def check(
    *paths: str | Path, db: Location = None, framework: str | None = None, config: Location = None
) -> pl.DataFrame:
    """One row per fault in these files of request bodies. What cannot be judged is a warning."""
    _check_paths(paths, "check")
    result = check_requests(paths, db, load_config(config), framework)
    for note in result.notes:
        warnings.warn(note, stacklevel=2)
    return _frame([asdict(fault) for fault in result.faults], (field.name for field in fields(Fault)))


def sql(query: str, *, db: Location = None, since: Time = None, until: Time = None) -> pl.DataFrame:
    """The rows of a read-only query."""
    with Database(db).reading(between(since, until)) as stored:
        return stored.frame(query)


def prune(
    *,
    older_than: Time = None,
    source: str | None = None,
    text_only: bool = False,
    db: Location = None,
    config: Location = None,
) -> pl.DataFrame:
    """Drop old data or one source's, and return how much went."""
    pruned = Database(db).prune(older_than, source, text_only, load_config(config))
    return pl.DataFrame([pruned._asdict()])


def _check_paths(paths: tuple[object, ...], function: str) -> None:
    if not all(isinstance(path, str | Path) for path in paths):
        raise InputError(f"Give each path as an argument of its own, as in {function}(*paths).")


def _frame(rows: Sequence[Mapping[str, object]], columns: Iterable[str]) -> pl.DataFrame:
    """It has its columns even when it has no rows."""
    return pl.DataFrame(rows, list(columns), infer_schema_length=None)


def _selection(database: Database, since: Time, until: Time, filters: dict[str, Filter]) -> Selection:
    return database.with_template_ids(filtered(between(since, until), **filters))
