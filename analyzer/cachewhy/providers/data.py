"""Reads the TOML files of provider facts that ship with cachewhy."""

import tomllib
from importlib.resources import files
from typing import Any


def shipped(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(f"{name}.toml").read_text("utf-8"))
