"""Checks files of request bodies, and with a database prices each fault at its template's real traffic."""

from collections.abc import Sequence
from pathlib import Path

from cachewhy.checks.checker import Checker
from cachewhy.checks.results import CheckResult
from cachewhy.config import Config
from cachewhy.ingest.bodies import bodies_in
from cachewhy.plans.frameworks import framework_named


def check_requests(
    paths: Sequence[str | Path], db: str | Path | None, config: Config, framework: str | None = None
) -> CheckResult:
    """Without `db`, no database is opened, not even the default one."""
    checker = Checker(config, framework_named(framework))
    checked = checker.check(sent for path in paths for sent in bodies_in(path))
    if db:
        from cachewhy.jobs.check_prices import price_faults  # only this needs DuckDB and the price list

        price_faults(checked, checker, db, config)
    return checker.result
