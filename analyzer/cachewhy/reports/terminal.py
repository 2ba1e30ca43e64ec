"""Renders a document for a terminal."""

from collections.abc import Iterable
from typing import IO

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from cachewhy.divergence.text import CONTEXT_CHARACTERS
from cachewhy.reports.document import Contrast, Heading, Paragraph, Part, Table
from cachewhy.words import printable

_NARROWEST, _PIPED_WIDTH, _WIDEST = 100, 120, 140
_UNFOLDED_CHARACTERS = 12
_INDENT = 3


def show(parts: Iterable[Part], file: IO[str]) -> None:
    console = Console(file=file, width=None if file.isatty() else _PIPED_WIDTH)
    console.width = min(console.width, _WIDEST)
    indent = 0
    for part in parts:
        if isinstance(part, Heading):
            indent = _INDENT if part.level == 3 else 0
            console.print(
                Text("\n" * (part.level > 1) + printable(part.text), "bold cyan" if part.level == 3 else "bold")
            )
        elif isinstance(part, Paragraph):
            lead = (printable(part.lead) + " ", "bold") if part.lead else ""
            text = Text.assemble(lead, printable(part.text), style="dim" if part.is_aside else "")
            for line in text.wrap(console, console.width - indent):
                line.rstrip()
                console.print(Text(" " * indent) + line)
        elif isinstance(part, Contrast):
            for line in contrast_lines(part):
                console.print(Text(" " * (indent + 4)) + line, soft_wrap=True)
        elif isinstance(part, Table) and _least_width(part) > max(console.width, _NARROWEST):
            console.out(_row_by_row(part), highlight=False)
        elif isinstance(part, Table):
            console.print(Padding(_table(part), (0, 0, 0, indent), expand=False))


def contrast_lines(part: Contrast) -> list[Text]:
    width = max(map(len, part.labels)) + 2
    opening = "..." if (part.caret or 0) >= CONTEXT_CHARACTERS else ""
    lines = []
    for label, text, colour in zip(part.labels, part.texts, ("red", "green"), strict=True):
        if part.caret is None:
            own_lines = text.split("\n") if part.labels[0] == "before" else [text or "(nothing)"]
            lines += [Text(f"{'' if n else label:{width}}{printable(line)}") for n, line in enumerate(own_lines)]
        else:
            same, changed = printable(text[: part.caret]), printable(text[part.caret :])
            ending = "..." if len(text) - part.caret >= CONTEXT_CHARACTERS else ""
            lines.append(Text.assemble(f"{label:{width}}{opening}{same}", (changed, colour), ending))
    if part.caret is not None:
        column = width + len(opening) + cell_len(printable(part.texts[1][: part.caret]))
        lines.append(Text(" " * column + "^", "bold"))
    return lines


def _least_width(part: Table) -> int:
    columns = zip(part.headers, *part.rows, strict=True)
    return sum(min(max(map(len, column)), _UNFOLDED_CHARACTERS) + _INDENT for column in columns)


def _row_by_row(part: Table) -> str:
    """For a table with too many columns to stand side by side."""
    names = list(map(printable, part.headers))
    width = max(map(len, names)) + 2
    rows = (zip(names, map(printable, row), strict=True) for row in part.rows or [[""] * len(names)])
    return "\n\n".join("\n".join(f"{name:{width}}{cell}".rstrip() for name, cell in row) for row in rows)


def _table(part: Table) -> RichTable:
    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, header in enumerate(part.headers):
        is_text = number < part.text_columns
        table.add_column(
            Text(printable(header)), justify="left" if is_text else "right", overflow="fold", no_wrap=not is_text
        )
    for row in part.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table
