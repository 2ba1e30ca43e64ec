"""The manual is true: its commands run, its settings load, its links lead somewhere, and nothing generated is stale."""

import json
import re
import shlex
import shutil
from itertools import takewhile

import pytest
import typer
from generated_docs import pages
from running import ROOT
from typer.testing import CliRunner

from analyzer.cli import app
from analyzer.config import load_config
from analyzer.providers.rules import Rulebook
from sample_logs import story
from sample_logs.provider import exchanges
from sample_logs.writing import START, Writer, write_log

MANUAL = {path: path.read_text("utf-8") for path in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))}
COMMAND_LINE = re.compile(r"^(?:    )?(?:uv run )?cachewhy ((?:.*\\\n)*.*)$", re.MULTILINE)
# These need a server or a browser, and run in tests of their own. Here they are only parsed.
NEEDS_MORE = re.compile(r"://|--cluster|--webhook|^dashboard|^demo(?! --no-dashboard)")


def blocks(language):
    return [block for page in MANUAL.values() for block in re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)]


def command_lines():
    examples = [*blocks("sh"), MANUAL[ROOT / "docs" / "commands.md"]]
    return sorted({line.replace("\\\n", " ") for text in examples for line in COMMAND_LINE.findall(text)})


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A folder as the manual's examples assume it, analysed once."""
    folder = tmp_path_factory.mktemp("manual")
    records = list(exchanges(story.support_triage(Writer("manual"), hours=0.2, broken_from=START)))
    write_log(folder / "logs" / "calls.jsonl", records)
    for name, record in zip(("before.json", "after.json"), records, strict=False):
        (folder / name).write_text(json.dumps(record["request"]))
    return folder


@pytest.fixture
def analysed(project, tmp_path):
    shutil.copytree(project, tmp_path, dirs_exist_ok=True)
    assert CliRunner().invoke(app, ["analyze", "logs"]).exit_code == 0


@pytest.mark.parametrize("line", command_lines())
def test_a_command_in_the_manual_runs(analysed, line):
    name, *arguments = takewhile(lambda word: word not in ("|", ">", ">>"), shlex.split(line, comments=True))
    if NEEDS_MORE.search(line):
        assert typer.main.get_command(app).commands[name].make_context(name, arguments).params
        return
    done = CliRunner().invoke(app, [name, *arguments], catch_exceptions=False)
    assert done.exit_code in (0, 3), done.output


def test_the_python_example_runs(analysed, capsys):
    exec(re.search(r"```python\n(.*?)```", MANUAL[ROOT / "docs" / "python.md"], re.DOTALL)[1], {})
    assert "system[0].text" in capsys.readouterr().out


@pytest.mark.parametrize("settings", blocks("toml"), ids=lambda settings: settings.split()[0])
def test_settings_in_the_manual_load(tmp_path, settings):
    (tmp_path / "cachewhy.toml").write_text(settings)
    assert Rulebook(load_config())["aws", "claude-sonnet-4-6"].style == "markers"


def test_links_lead_to_files():
    links = [(path, link) for path, page in MANUAL.items() for link in re.findall(r"\]\((?!http|#)([^)#]+)", page)]
    assert len(links) > 30
    assert [(path.name, link) for path, link in links if not (path.parent / link).exists()] == []


def test_generated_pages_are_current():
    stale = [path.name for path, page in pages().items() if MANUAL.get(path) != page]
    assert stale == [], "run python tests/generated_docs.py"
