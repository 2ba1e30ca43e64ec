"""Analyses the bundled sample logs, which never enter a database that holds real ones."""

from importlib.resources import files
from pathlib import Path

from cachewhy.config import Config
from cachewhy.errors import ConfigError
from cachewhy.jobs.analysis import run
from cachewhy.store.database import reading

SAMPLES = Path(str(files("cachewhy_samples"))).resolve() / "demo"


def analyze_samples(db: Path) -> None:
    if db.exists():
        with reading(db) as stored:
            if stored.value("select count(*) from sources where not starts_with(source_file, $own)", own=str(SAMPLES)):
                raise ConfigError(f"{db} holds other logs. Give the demo a new file.")
    run([SAMPLES], db, Config())
