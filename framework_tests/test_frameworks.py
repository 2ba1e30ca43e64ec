"""What the real frameworks write gives the same answer as the wire, and the advice for them works."""

from typing import NamedTuple

import pytest
from faulty_apps import APPLICATIONS, HERE, run, visits_from
from loopback import serving
from mock_provider import MockProvider

import cachewhy
from cachewhy.plans.frameworks import find_framework
from cachewhy_samples.writing import START, write_log

TOTALS = """
    select count(*), sum(uncached_tokens), sum(read_tokens), sum(write_tokens), sum(output_tokens), sum(cost_usd)
    from requests
"""
each_application = pytest.mark.parametrize("application", APPLICATIONS, ids=lambda application: application.name)


class Answer(NamedTuple):
    """What cachewhy makes of one kind of log, from the run with the fault and then the run with the fix."""

    totals_before: tuple
    totals_of_both: tuple
    cause: str
    predicted_usd: float
    fix: str
    statuses: set[str]

    @property
    def saved_usd(self):
        cost_before = self.totals_before[-1]
        return cost_before - (self.totals_of_both[-1] - cost_before)


def run_before_and_after_the_fix(application, folder):
    provider, start = MockProvider(), START
    with serving(provider) as url:
        for name in ("before", "after"):
            visits = visits_from(application, start)
            provider.visits, provider.wire = iter(visits), []
            run(application, folder / name, url, visits, is_fixed=name == "after")
            write_log(folder / name / "wire" / "calls.jsonl", provider.wire)
            start = visits[-1]["at"] + application.pause_seconds


def are_equal(totals, others):
    """The counts exactly, and the cost as far as the order of a sum allows."""
    return totals[:-1] == others[:-1] and totals[-1] == pytest.approx(others[-1], rel=1e-9)


def answer_from(folder, kind):
    db = folder / f"{kind}.duckdb"
    cachewhy.analyze(folder / "before" / kind, db=db)
    totals_before = cachewhy.sql(TOTALS, db=db).row(0)
    findings = cachewhy.sql("select cause, saving_usd, fix from findings order by saving_usd desc nulls last", db=db)
    assert len(findings), f"no finding in {kind}"
    cachewhy.analyze(folder / "after" / kind, db=db)
    statuses = set(cachewhy.sql("select status from findings", db=db)["status"])
    return Answer(totals_before, cachewhy.sql(TOTALS, db=db).row(0), *findings.row(0), statuses)


@each_application
def test_each_log_gives_the_wires_answer_and_the_fix_saves_what_was_predicted(application, tmp_path):
    run_before_and_after_the_fix(application, tmp_path)
    kinds = {"wire": True, "logs": application.recipe, "recorded": application.uses_recorder}
    answers = {kind: answer_from(tmp_path, kind) for kind, is_written in kinds.items() if is_written}

    wire = answers["wire"]
    for kind, answer in answers.items():
        assert are_equal(answer.totals_before, wire.totals_before), kind
        assert are_equal(answer.totals_of_both, wire.totals_of_both), kind
        assert answer.cause == application.cause, kind
        assert wire.saved_usd == pytest.approx(answer.predicted_usd, rel=0.1), kind
        assert answer.statuses == {"resolved"}, kind

    if application.is_recognised:
        fix = answers["recorded" if application.uses_recorder else "logs"].fix
        assert all(option in fix for option in application.advice.values())


@each_application
def test_the_fix_is_the_one_that_the_advice_names(application):
    code = (HERE / "apps" / application.file).read_text("utf-8")
    for step, option in application.advice.items():
        assert option in find_framework(application.framework).advice(step, application.provider)
        assert option in code
