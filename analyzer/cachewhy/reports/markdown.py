"""Renders a document as Markdown, in which no log text becomes a link, an image, HTML or maths."""

import re
from collections.abc import Iterable

from cachewhy.reports.document import Contrast, Heading, Paragraph, Part, Table
from cachewhy.reports.terminal import contrast_lines
from cachewhy.words import printable

_ACTIVE = re.compile(r"[\\`*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=[^\s\d])|(?<=www)\.|^[-+=]", re.IGNORECASE)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


def escaped(text: str) -> str:
    text = _LIST_NUMBER.sub(r"\1\\\2", _ACTIVE.sub(r"\\\g<0>", printable(text).strip()))
    return text.replace("@", "@&NoBreak;")  # GitHub finds mentions and addresses even behind a backslash


def as_markdown(parts: Iterable[Part]) -> str:
    blocks = []
    for part in parts:
        if isinstance(part, Heading):
            blocks.append(f"{'#' * part.level} {escaped(part.text)}")
        elif isinstance(part, Paragraph):
            blocks.append((f"**{escaped(part.lead)}** " if part.lead else "") + escaped(part.text))
        elif isinstance(part, Contrast):
            blocks.append("\n".join(f"    {line.plain}" for line in contrast_lines(part)))
        elif isinstance(part, Table):
            rule = ["---" if number < part.text_columns else "--:" for number in range(len(part.headers))]
            header, *rows = ([escaped(cell) for cell in row] for row in (part.headers, *part.rows))
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows)))
    return "\n\n".join(blocks) + "\n"
