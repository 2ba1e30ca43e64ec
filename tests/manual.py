"""The manual's pages, and the examples in them."""

import re
import shlex
from itertools import takewhile

from running import ROOT

MANUAL = {path: path.read_text("utf-8") for path in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))}
_COMMAND_LINE = re.compile(r"^(?:    )?(?:uv run )?cachewhy ((?:.*\\\n)*.*)$", re.MULTILINE)
_NEEDS = {"bucket": "://", "server": "^dashboard|^demo(?! --no-dashboard)", "nothing": ""}


def blocks(language):
    return [block for page in MANUAL.values() for block in re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)]


def command_lines(need):
    """Every command falls under one of the needs, and each need has a test."""
    examples = [*blocks("sh"), MANUAL[ROOT / "docs" / "commands.md"]]
    lines = sorted({line.replace("\\\n", " ") for text in examples for line in _COMMAND_LINE.findall(text)})
    return [line for line in lines if need == next(name for name, sign in _NEEDS.items() if re.search(sign, line))]


def arguments_of(line):
    return list(takewhile(lambda word: word not in ("|", ">", ">>"), shlex.split(line, comments=True)))
