"""Drives the product on a database in a scratch folder."""

import math
import subprocess
import sys
from pathlib import Path

import cachewhy
from cachewhy.config import Config
from cachewhy.jobs.analysis import run
from cachewhy_samples.writing import write_log

ROOT = Path(__file__).resolve().parents[1]
COMMAND = [sys.executable, "-m", "cachewhy"]


class Figure(float):
    """Equal to any float that differs only as sums do when they are taken in another order.

    Rounding cannot stand in for this: prices are decimals, so a sum often lies right on a tie.
    """

    def __eq__(self, other):
        return isinstance(other, float) and math.isclose(self, other, rel_tol=1e-9, abs_tol=1e-12)

    def __ne__(self, other):
        return not self == other


class Tool:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.db = folder, folder / "test.duckdb"

    def analyze(self, *paths, **settings):
        return run(paths, self.db, Config(**settings))

    def feed(self, records, name="log.jsonl", **settings):
        """Write records as a log, and analyse it."""
        return self.analyze(write_log(self.folder / name, records), **settings)

    def rows(self, query):
        return cachewhy.sql(query, db=self.db).rows()

    def figures(self, query):
        """Rows to compare with those of another database."""
        return [tuple(Figure(one) if isinstance(one, float) else one for one in row) for row in self.rows(query)]

    def records(self, query):
        return cachewhy.sql(query, db=self.db).to_dicts()

    def value(self, query):
        return self.rows(query)[0][0]

    def cli(self, *arguments, **options):
        """Run a command in a process of its own."""
        command = [*COMMAND, *map(str, arguments), "--db", str(self.db)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", cwd=self.folder, **options)
