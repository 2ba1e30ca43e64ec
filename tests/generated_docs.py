"""The docs pages that are generated from the code. `python tests/generated_docs.py` writes them."""

import textwrap
from enum import StrEnum
from pathlib import Path

import typer

from cachewhy.analysis.counted_changes import BY_NAME
from cachewhy.causes import CAUSES
from cachewhy.cli import app
from cachewhy.plans.changes import CHANGES

DOCS = Path(__file__).resolve().parents[1] / "docs"
NOTICE = "<!-- Generated from the code by tests/generated_docs.py. -->\n"


def cause_page(cause):
    sections = [f"# `{cause.slug}`: {cause.title}", cause.explanation, "## What it is not", cause.not_to_confuse]
    sections = [textwrap.fill(section, 120, break_on_hyphens=False) for section in (*sections, "## Fix", cause.remedy)]
    if cause.what_ifs:
        sections.append(
            "To price one change alone, run "
            + " or ".join(f"`cachewhy whatif {name}`" for name in cause.what_ifs)
            + "."
        )
    return "\n\n".join(sections)


def cause_index():
    rows = [f"| [`{c.slug}`]({c.slug}.md) | {c.title} | {'yes' if c.describe else 'no'} |" for c in CAUSES.values()]
    intro = (
        "To understand a name such as `prefix_changed` in a report, and to fix it, open its page. A **cause** says\n"
        "why a request did or did not read the cache. Every request has one. Where several apply, it has the one that\n"
        "lost the most tokens. [Method](../method.md) defines words such as prefix, write and finding."
    )
    return "\n".join(["# Causes", "", intro, "", "| Cause | Meaning | Can be a finding |", "|---|---|---|", *rows])


def command_reference():
    lines = [
        "# Commands",
        "",
        "This page lists every command and option, as `cachewhy COMMAND --help` does. To see them at work, read the",
        "[walk-through](walkthrough.md).",
        "",
        "Data goes to standard output, and progress and warnings to standard error. The exit status is 0 when done",
        "(findings are not failures), 1 for an error, 2 for wrong usage and 3 for a broken budget or a failed check.",
    ]
    for name, command in typer.main.get_command(app).commands.items():
        summary, _, example = command.help.partition("Example: ")
        lines += [
            "",
            f"## {name}",
            "",
            " ".join(summary.split()),
            "",
            f"    {example.strip()}",
            "",
            "| Option | Meaning |",
            "|---|---|",
        ]
        for parameter in command.params:
            spelled = ", ".join(f"`{word}`" for word in (*parameter.opts, *parameter.secondary_opts))
            choices = list(type(parameter.default)) if isinstance(parameter.default, StrEnum) else None
            notes = [
                parameter.help,
                choices and f"One of {', '.join(choices)}.",
                parameter.envvar and f"Or `{parameter.envvar}`.",
            ]
            if parameter.default not in (None, True, False):
                notes.append(f"Default: {parameter.default}.")
            lines.append(f"| {spelled} | {' '.join(filter(None, notes))} |")
    lines += ["", "## Changes for whatif", "", "| Change | Meaning | Needs request bodies |", "|---|---|---|"]
    lines += [f"| `{name}` | {title} | {'no' if name in BY_NAME else 'yes'} |" for name, title in CHANGES.items()]
    return "\n".join(lines)


def pages():
    found = {f"causes/{slug}.md": cause_page(cause) for slug, cause in CAUSES.items()}
    found |= {"causes/README.md": cause_index(), "commands.md": command_reference()}
    return {DOCS / name: f"{NOTICE}{page}\n" for name, page in found.items()}


if __name__ == "__main__":
    for path, page in pages().items():
        path.write_text(page, encoding="utf-8")
