"""Which database is shown, and answers from it that are remembered until its file changes."""

import os
import tempfile
from collections.abc import Callable, Hashable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

import streamlit as st

from cachewhy.facade import EVERYTHING, Connection, Database, Selection
from cachewhy.facade.pages import load_config, uploads
from cachewhy_dashboard.answers import catalogue as contents

T = TypeVar("T")
Version = tuple[Path, int, int]


def own_database() -> Path:
    return Database().path.resolve()


def shows_samples() -> bool:
    return st.query_params.get("data", "samples" if os.environ.get("CACHEWHY_SAMPLES") else "own") == "samples"


def database() -> Path:
    if not shows_samples():
        return own_database()
    return Path(os.environ.get("CACHEWHY_SAMPLES") or Path(_samples_folder().name) / "samples.duckdb")


def is_empty(db: Path | None = None) -> bool:
    db = db or database()
    return not db.exists() or not db.stat().st_size or fetch(contents.catalogue, db=db).is_empty


def catalogue() -> contents.Catalogue:
    return fetch(contents.catalogue)


def fetch(job: Callable[..., T], *arguments: Hashable, within: Selection = EVERYTHING, db: Path | None = None) -> T:
    """`job(connection, *arguments)`. All visitors share the answer, so it must not be changed."""
    return cast(T, _answer(_version(db or database()), within, job, arguments))


def configured(job: Callable[..., T], *arguments: Hashable, within: Selection = EVERYTHING) -> T:
    """As `fetch`, for a job that takes the settings last."""
    return cast(T, fetch(_with_settings, job, *arguments, within=within))


def ask(job: Callable[..., T], *arguments: Hashable) -> T:
    """As `fetch`, for `job(database, *arguments)`, which opens the database itself."""
    return cast(T, _asked(_version(database()), job, arguments))


def _with_settings(stored: Connection, job: Callable[..., Any], *arguments: Hashable) -> Any:
    return job(stored, *arguments, load_config())


def _version(db: Path) -> Version:
    status = db.stat()
    return db, status.st_mtime_ns, status.st_size


@lru_cache(128)
def _answer(version: Version, within: Selection, job: Callable[..., Any], arguments: tuple[Hashable, ...]) -> Any:
    with Database(version[0]).reading(within) as stored:
        return job(stored, *arguments)


@lru_cache(128)
def _asked(version: Version, job: Callable[..., Any], arguments: tuple[Hashable, ...]) -> Any:
    return job(Database(version[0]), *arguments)


@st.cache_resource(show_spinner="Analysing the samples")
def _samples_folder() -> "tempfile.TemporaryDirectory[str]":
    folder = tempfile.TemporaryDirectory(prefix="cachewhy-samples-")
    uploads.build_samples(Path(folder.name) / "samples.duckdb")
    return folder
