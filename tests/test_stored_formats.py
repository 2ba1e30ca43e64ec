"""A database written by a released version opens, whole, in this one.

Each file in stored/ was written by that format's release, from the first half of TRAFFIC on standard input. Never
write one again.
"""

import pytest
from running import ROOT, Tool

import cachewhy
from cachewhy import zstd
from cachewhy.store.schema import current_format
from cachewhy_samples import story
from cachewhy_samples.provider import exchanges
from cachewhy_samples.writing import START, Writer

STORED = sorted((ROOT / "tests" / "stored").glob("format-*.duckdb.zst"))
TRAFFIC = list(exchanges(story.support_triage(Writer("stored"), hours=1, broken_from=START + 600)))
FIGURES = "select request_id, cause, prompt_tokens, wasted_write_usd from requests order by request_id"


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def old(request, tool):
    tool.db.write_bytes(zstd.decompress(request.param.read_bytes()))
    return tool


def test_every_earlier_format_has_a_stored_database():
    assert len(STORED) >= current_format() - 1


def test_it_is_read_as_it_is(old):
    (finding,) = cachewhy.report(db=old.db).to_dicts()
    assert old.value("select count(*) from requests") == len(TRAFFIC) // 2
    before = old.db.read_bytes()
    assert old.cli("report", "--since", "2026-01-01").returncode == 0 and old.db.read_bytes() == before
    assert "Current time" in cachewhy.explain(finding["example_request_id"], db=old.db)["now"].item()


def test_it_takes_new_calls_and_keeps_its_ids_and_text(old, tmp_path):
    ids = old.rows("select finding_id, template_id from findings")
    old.feed(TRAFFIC[len(TRAFFIC) // 2 :])
    fresh = Tool(tmp_path / "fresh")
    fresh.feed(TRAFFIC)
    assert old.figures(FIGURES) == fresh.figures(FIGURES)
    assert old.rows("select finding_id, template_id from findings") == ids
    first, last = (record["response"]["id"] for record in (TRAFFIC[0], TRAFFIC[-1]))
    assert "Current time" in cachewhy.explain(first, last, db=old.db)["now"][0]


def test_it_can_be_pruned(old):
    pruned = cachewhy.prune(older_than=TRAFFIC[10]["timestamp"], db=old.db)
    assert (pruned["requests"].item(), old.value("select count(*) from requests")) == (10, len(TRAFFIC) // 2 - 10)
    assert old.value("select format_version from internal.state") == current_format()
