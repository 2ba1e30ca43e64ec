"""The commands for coding agents in docs/frameworks.md find a sample placed where the agent keeps its files."""

import re
import shutil

import pytest
from manual import MANUAL
from running import ROOT

PLACES = {
    "~/.claude/projects": ("claude-code.jsonl", ".claude/projects/shop/session.jsonl"),
    "~/.codex/sessions": ("codex.jsonl", ".codex/sessions/2026/12/01/rollout-1.jsonl"),
    "~/.gemini/tmp/*/chats": ("gemini-cli.jsonl", ".gemini/tmp/shop/chats/session.jsonl"),
    "session.json": ("opencode.json", "session.json"),
    "~/.pi/agent/sessions": ("pi.jsonl", ".pi/agent/sessions/--shop--/session.jsonl"),
    "~/claude-bodies": ("claude-code-bodies", "claude-bodies"),
    "~/codex-trace": ("codex-trace", "codex-trace/session"),
}


@pytest.mark.parametrize("path", re.findall(r"`cachewhy analyze (\S+)`", MANUAL[ROOT / "docs" / "frameworks.md"]))
def test_an_agents_recipe_reads_its_files(tool, tmp_path, path):
    name, place = PLACES[path]
    sample, target = ROOT / "sample_logs" / "formats" / name, tmp_path / place
    target.parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if sample.is_dir() else shutil.copy)(sample, target)
    outcome = tool.analyze(*tmp_path.glob(path.removeprefix("~/")))
    assert outcome.new_requests > 0 and outcome.rejects == 0
    assert tool.rows("select distinct format from sources where requests > 0") == [(sample.stem,)]
