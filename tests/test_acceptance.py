"""An accepted finding leaves alerts and budgets, stays listed, and comes back when it ends or grows."""

import pytest
from nights import add_day
from test_alerts import kinds, logs, night, webhook  # noqa: F401

import cachewhy
from cachewhy.config import Budget
from cachewhy.errors import ConfigError, StoreError
from cachewhy.store.database import writing

BUDGET = Budget("7d", min_hit_ratio=0.8, max_waste_usd=0.01, max_new_finding_usd=0.01)


@pytest.fixture
def accepted(tool, logs, night):  # noqa: F811
    for number in (1, 2, 3):
        add_day(logs, number, is_broken=True)
    assert kinds(night()) == [("finding", True)]
    finding = tool.value("select finding_id from findings")
    assert tool.cli("accept", finding, "--note", "Needed for the audit", "--until", "30d").returncode == 0
    assert night(BUDGET) == [] and night.outcome.broken_budgets == []
    return finding


def test_it_is_listed_apart_until_that_is_undone(tool, accepted, night):  # noqa: F811
    printed = " ".join(tool.cli("report").stdout.split())
    assert "Accepted" in printed and "Needed for the audit" in printed and "Fix:" not in printed
    assert cachewhy.report(db=tool.db)["is_accepted"].to_list() == [True]
    assert cachewhy.accept(accepted, undo=True, db=tool.db).is_empty()
    assert ("finding", True) in kinds(night(BUDGET)) and night.outcome.broken_budgets


def test_it_comes_back_when_it_ends(tool, accepted, night):  # noqa: F811
    with writing(tool.db) as writer, writer.committing() as store:
        store.rows("update internal.acceptances set ends_at = ends_at - 31 * 86400")
    (alert,) = night()
    assert "Its acceptance has ended" in alert["text"]
    assert 'accepted="false"' in tool.cli("report", "--format", "prometheus").stdout


def test_it_comes_back_when_it_grows_much_dearer(accepted, logs, night):  # noqa: F811
    add_day(logs, 4, is_broken=True, calls=45)
    assert night(BUDGET) == []
    add_day(logs, 5, is_broken=True, calls=700)
    assert "It was accepted at $" in night(BUDGET)[0]["text"] and len(night.outcome.broken_budgets) == 3


def test_what_cannot_be_accepted(tool):
    with pytest.raises(StoreError, match="no database"):
        cachewhy.accept("f_1", "why", db=tool.db)
    tool.analyze(add_day(tool.folder, 1))
    for wrong, says in (
        ({"note": " "}, "note"),
        ({"until": "2020-01-01"}, "past"),
        ({}, "No finding"),
        ({"undo": True}, "was not"),
    ):
        with pytest.raises(ConfigError, match=says):
            cachewhy.accept("f_1", **{"note": "why"} | wrong, db=tool.db)
