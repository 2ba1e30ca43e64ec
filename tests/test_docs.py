"""The manual is true: its commands run, its settings load, its links lead somewhere, and nothing generated is stale."""

import json
import re
import shutil
from pathlib import Path

import httpx2
import pytest
from generated_docs import pages
from loopback import serving
from manual import MANUAL, arguments_of, blocks, command_lines
from running import ROOT
from typer.testing import CliRunner

import cachewhy
from benchmarks.browser import served
from cachewhy.cli import app
from cachewhy.config import load_config
from cachewhy.providers.rules import Rulebook
from cachewhy_samples import story
from cachewhy_samples.provider import exchanges
from cachewhy_samples.writing import START, Writer, write_log


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A folder as the manual's examples assume it, analysed once."""
    folder = tmp_path_factory.mktemp("manual")
    records = list(exchanges(story.support_triage(Writer("manual"), hours=0.2, broken_from=START)))
    write_log(folder / "logs" / "calls.jsonl", records)
    for name, record in zip(("before.json", "after.json"), records, strict=False):
        (folder / name).write_text(json.dumps(record["request"]))
    write_log(folder / "requests.jsonl", [record["request"] for record in records[:3]])
    cachewhy.analyze(folder / "logs", db=folder / "planned.duckdb")
    cachewhy.plan(save=folder / "plan.json", db=folder / "planned.duckdb")
    return folder


@pytest.fixture
def analysed(project, tmp_path):
    shutil.copytree(project, tmp_path, dirs_exist_ok=True)
    assert CliRunner().invoke(app, ["analyze", "logs"]).exit_code == 0


@pytest.mark.parametrize("line", command_lines("nothing"))
def test_a_command_in_the_manual_runs(analysed, line):
    alerts = []
    line = line.replace("FINDING", cachewhy.report()["finding_id"][0])
    if line.startswith("demo"):  # which the manual runs in an empty folder
        Path("cachewhy.duckdb").unlink()
    with serving(lambda path, body: alerts.append(body) or (200, {}, [])) as webhook:
        done = CliRunner().invoke(app, arguments_of(line.replace("$SLACK_WEBHOOK", webhook)), catch_exceptions=False)
    assert done.exit_code in (0, 3), done.output
    assert bool(alerts) == ("--webhook" in line)


@pytest.mark.parametrize("line", command_lines("server"))
def test_a_command_in_the_manual_serves(tmp_path, line):
    with served(tmp_path / "cachewhy.duckdb", *arguments_of(line)) as address:
        assert "Streamlit" in httpx2.get(address, trust_env=False).text


def test_the_python_example_runs(analysed, capsys):
    exec(re.search(r"```python\n(.*?)```", MANUAL[ROOT / "docs" / "python.md"], re.DOTALL)[1], {})
    assert "system[0].text" in capsys.readouterr().out


def test_the_walkthroughs_requests_pass_the_check_until_the_fault_is_put_back():
    (script,) = [block for block in blocks("python") if "[fixed, clock]" in block]
    exec(script, {})
    assert "No cache fault in 3 requests." in CliRunner().invoke(app, ["check", "requests.jsonl"]).output
    exec(script.replace("[fixed, clock]", "[clock, fixed]"), {})
    done = CliRunner().invoke(app, ["check", "requests.jsonl"])
    assert done.exit_code == 3 and "a timestamp in system[0].text" in " ".join(done.output.split())


@pytest.mark.parametrize("settings", blocks("toml"), ids=lambda settings: settings.split()[0])
def test_settings_in_the_manual_load(tmp_path, settings):
    (tmp_path / "cachewhy.toml").write_text(settings)
    assert Rulebook(load_config())["aws", "claude-sonnet-4-6"].style == "markers"


def test_links_lead_to_files():
    links = [(path, link) for path, page in MANUAL.items() for link in re.findall(r"\]\((?!http|#)([^)#]+)", page)]
    assert len(links) > 30
    assert [(path.name, link) for path, link in links if not (path.parent / link).exists()] == []


def test_links_lead_to_headings():
    def anchors(path):
        headings = re.findall(r"^#+ (.+)", MANUAL[path], re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    links = [(path, *link) for path, page in MANUAL.items() for link in re.findall(r"\]\(([\w./]*)#(.+?)\)", page)]
    targets = [((path.parent / file).resolve() if file else path, anchor) for path, file, anchor in links]
    assert len(targets) > 30
    assert [(path.name, anchor) for path, anchor in targets if anchor not in anchors(path)] == []


def test_generated_pages_are_current():
    stale = [path.name for path, page in pages().items() if MANUAL.get(path) != page]
    assert stale == [], "run python tests/generated_docs.py"
