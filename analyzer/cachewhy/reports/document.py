"""The parts of a document. They hold plain text, much of it from logs, and each renderer escapes it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple


class Heading(NamedTuple):
    text: str
    level: int = 2


class Paragraph(NamedTuple):
    text: str
    lead: str = ""  # set in bold before the text
    is_aside: bool = False


class Contrast(NamedTuple):
    """Two short texts, one above the other, with the place where they part."""

    labels: tuple[str, str]
    texts: tuple[str, str]
    caret: int | None = None


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # the others hold numbers


class Chart(NamedTuple):
    """Read, written and uncached tokens over time. Only HTML draws it."""

    steps: list[dict[str, Any]]
    step_seconds: int


Part = Heading | Paragraph | Contrast | Table | Chart
Column = tuple[str, Callable[[Any], str]]


def table(rows: Iterable[Mapping[str, Any]], columns: dict[str, Column], text_columns: int = 1) -> Table:
    """`columns` gives each header its field and the function that words it."""
    return Table(list(columns), [[word(row[field]) for field, word in columns.values()] for row in rows], text_columns)
