"""The commands as Python functions. Each returns a Polars frame, and raises CachewhyError where the command fails."""

import warnings
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from cachewhy.analysis.changes import CHANGES, change_named
from cachewhy.config import load_config
from cachewhy.errors import InputError
from cachewhy.jobs import analysis, explanation, predicting, retention
from cachewhy.store.database import Location, reading
from cachewhy.store.selection import Selection
from cachewhy.times import time_bound

Time = str | date | timedelta | None


def analyze(
    *paths: str | Path, db: Location = None, config: Location = None, cluster: str | None = None
) -> pl.DataFrame:
    """Read and analyse logs, and return the findings. Rejected records and broken budgets are warnings."""
    if not all(isinstance(path, str | Path) for path in paths):
        raise InputError("Give each path as an argument of its own, as in analyze(*paths).")
    outcome = analysis.run(paths, db, load_config(config), cluster)
    for warning in (*outcome.warnings, *(check.message for check in outcome.broken_budgets)):
        warnings.warn(warning, stacklevel=2)
    if outcome.errors:
        raise InputError("\n".join(outcome.errors))
    return report(db=db)


def report(*, db: Location = None, since: Time = None, until: Time = None) -> pl.DataFrame:
    """The findings, in order of rank."""
    return sql("select * from findings order by rank", db=db, since=since, until=until)


def explain(identifier: str | Path, other: str | Path | None = None, *, db: Location = None) -> pl.DataFrame:
    """One row for a request or a template, or one row per difference between two requests or JSON files."""
    if other:
        changes = explanation.compare(str(identifier), str(other), db)
        return pl.DataFrame([change.described() for change in changes], infer_schema_length=None)
    with reading(db) as stored:
        found = explanation.explain(stored, str(identifier), Selection())
    if isinstance(found, explanation.RequestExplanation):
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
    """One row per template and change, with cost and hit ratio before and after."""
    chosen = [change_named(name) for name in changes or CHANGES]
    return predicting.what_if(db, chosen, template, _period(since, until), load_config(config))


def sql(query: str, *, db: Location = None, since: Time = None, until: Time = None) -> pl.DataFrame:
    """The rows of a read-only query."""
    with reading(db, _period(since, until)) as stored:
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
    pruned = retention.prune(db, retention.cutoff(older_than), source, text_only, load_config(config))
    return pl.DataFrame([pruned._asdict()])


def _period(since: Time, until: Time) -> Selection:
    return Selection(time_bound(since), time_bound(until))
