"""The pages, the terminal and the views give the same figures, places and fixes, on random applications and filters."""

import random
from io import StringIO

import pytest
from random_applications import RandomApplication, logged
from running import Tool
from untidy_logs import RULES, START, with_instructions

from cachewhy.config import Config
from cachewhy.facade import EVERYTHING, Database, Selection
from cachewhy.facade.pages import plan_totals, prompt_map, side_by_side, stored_plans
from cachewhy.reports.explanations import request_document
from cachewhy.reports.plans import plan_document
from cachewhy.reports.summary import summary
from cachewhy.reports.terminal import show
from cachewhy.words import percent, place, usd
from cachewhy_dashboard.answers.overview import overview
from cachewhy_dashboard.answers.plan import PlanChoice, drawn_plan, plans
from cachewhy_dashboard.answers.ranking import ranking
from cachewhy_dashboard.answers.spend import spend
from cachewhy_dashboard.answers.templates import template_history
from cachewhy_dashboard.answers.waterfall import waterfall
from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import Writer, cached, claude, clock, said

TEAMS = ("red", "green", "blue")


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    tool, chance = Tool(tmp_path_factory.mktemp("random")), random.Random(0)
    records = logged([RandomApplication(seed) for seed in range(10)], hours=1.5)
    tool.feed(record | {"team": chance.choice(TEAMS)} for record in records)
    return Database(tool.db)


def random_selection(database, seed):
    chance = random.Random(seed)
    with database.reading() as stored:
        first, last = stored.rows("select epoch(min(started_at)), epoch(max(started_at)) from requests")[0]
        templates = [template_id for (template_id,) in stored.rows("select template_id from templates order by name")]
    since = chance.uniform(first, (first + last) / 2)
    filters = [
        {"since": since, "until": since + (last - first) / 2},
        {"team": tuple(chance.sample(TEAMS, 2))},
        {"template_id": tuple(chance.sample(templates, 5))},
    ]
    chosen = [one for bit, one in enumerate(filters) if seed >> bit & 1]
    return Selection(**{name: value for one in chosen for name, value in one.items()})


def squeezed(text):
    return "".join(text.replace("`", "").split())


def in_terminal(document):
    show(document, file=(screen := StringIO()))
    return squeezed(screen.getvalue())


@pytest.mark.parametrize("seed", [0, 1, 2, 4, 7])
def test_the_pages_the_terminal_and_the_views_agree(database, seed):
    within = random_selection(database, seed)
    with database.reading(within) as stored:
        ranked = ranking(stored)
        totals, spent = overview(stored, ranked).totals, spend(stored, "requests", "team")
        requests = {row["request_id"]: row for row in stored.records("from requests")}
        places = {row["request_id"]: row for row in stored.records("from divergences")}
        findings, listed = stored.records("from findings"), stored_plans(stored)
    cost = sum(row["cost_usd"] for row in requests.values())
    saving = sum(row["saving_usd"] or 0 for row in findings if row["status"] != "resolved")
    read, prompt = (sum(row[name] for row in requests.values()) for name in ("read_tokens", "prompt_tokens"))
    planned = plans(database, PlanChoice(within))
    today, with_plan, floor, _ = plan_totals(planned.templates)

    parts, bars = (sum(one.cost_usd for one in some) for some in (spent.parts, spent.bars))
    assert [totals["cost_usd"], spent.totals["cost_usd"], parts, bars, today] == pytest.approx([cost] * 5)
    assert [totals["hit_ratio"], spent.totals["hit_ratio"]] == pytest.approx([read / prompt] * 2)
    assert [ranked.open_usd, today - with_plan] == pytest.approx([saving] * 2)
    report = in_terminal(summary(database.report(within), limit=100))
    assert all(figure in report for figure in (usd(cost), usd(saving), percent(read / prompt)))
    assert squeezed(f"Today {usd(cost)} · with the plan {usd(with_plan)} · floor {usd(floor)}") in in_terminal(
        plan_document(planned.templates, False, 100)
    )
    assert plan_totals(listed) == pytest.approx(plan_totals(planned.templates))
    assert {one.template_id: one.verdict for one in listed} == {
        one.template_id: one.verdict for one in planned.templates
    }
    if within.since:
        assert waterfall(database, within).steps[-1].usd == pytest.approx(cost)

    assert len(findings) >= 3
    steps = {(one.template_id, step.fix): step.saving_usd for one in planned.templates for step in one.steps}
    for shown, row in zip(ranked.findings, findings, strict=True):
        sums = {name: pytest.approx(value) for name, value in row.items() if isinstance(value, float)}
        assert {name: shown[name] for name in row} == row | sums
        assert row["example_request_id"] in requests
        assert squeezed(row["summary"]) in report
        if row["status"] != "resolved":
            assert squeezed(row["fix"]) in report
            assert steps[row["template_id"], row["fix"]] == pytest.approx(row["saving_usd"])

    fixes = {row["finding_id"]: row["fix"] for row in findings} | {None: ""}
    for request_id in random.Random(seed).sample(sorted(places), 4):
        where = tuple(places[request_id][name] for name in ("path", "char_offset", "token_index"))
        with database.reading() as stored:
            first = prompt_map(stored, request_id, Config()).first_difference
            compared = side_by_side(stored, request_id).request
        assert (first.path, compared["char_offset"], first.start) == where
        assert (compared["path"], compared["token_index"]) == (first.path, first.start)
        on_page, terminal = database.explain_request(request_id).request, database.explain(request_id)
        assert (on_page["template_fix"] or "") in fixes[on_page["finding_id"]]
        assert squeezed(place(*where)) in (text := in_terminal(request_document(terminal)))
        assert squeezed(on_page["template_fix"] or "In general") in text


def test_every_plan_that_changes_a_body_is_drawn_whole(database):
    with database.reading() as stored:
        template_ids = sorted({finding["template_id"] for finding in ranking(stored).findings})
    drawn = []
    for template_id in template_ids:
        within = Selection(template_id=(template_id,))
        with database.reading(within) as stored:
            ranked = ranking(stored)
        found = plans(database, PlanChoice(within))
        drawn += filter(None, [drawn_plan(database, found.saved, ranked, None)])
    assert len(drawn) >= 3
    for one in drawn:
        assert one.diff and one.before.sections[-1].end == one.after.sections[-1].end
        assert one.sorts_tools or one.before != one.after


def test_a_period_has_its_own_example_and_each_edit_its_real_time(tool):
    texts = [f"Edition one. {RULES}"] * 30 + [f"Edition two, {clock(START + 30 * n)}. {RULES}" for n in range(90)]
    tool.feed(record | {"template": "edited"} for record in with_instructions(texts))
    database, times = Database(tool.db), {}
    for within in (EVERYTHING, Selection(START + 30 * 50, START + 30 * 60)):
        with database.reading(within) as stored:
            ranked, times[within] = ranking(stored), template_history(stored).versions[-1]["started_at"].timestamp()
    assert list(times.values()) == [START + 30 * 30] * 2
    drawn = drawn_plan(database, plans(database, PlanChoice(within)).saved, ranked, None)
    assert drawn.request["request_id"] == ranked.findings[0]["example_request_id"]
    assert within.since <= drawn.request["started_at"].timestamp() < within.until


def test_a_request_gets_the_fix_of_its_own_fault(tool):
    writer, sent = Writer("two faults"), []
    tools = writer.tools(6)
    for run in range(12):
        turns = [said(("user", "assistant")[n % 2], writer.prose(300)) for n in range(15)]
        for turn in range(8):
            history = turns[max(0, 2 * turn - 6) : 2 * turn + 1]
            order = writer.sample(tools, len(tools)) if turn in (1, 2) else tools
            body = claude([cached(RULES)], history, tools=order, cache_control={"type": "ephemeral"})
            sent.append(Sent(START + 280 * run + 30 * turn, body, {"template": "agent"}))
    tool.feed(exchanges(sent))
    database = Database(tool.db)
    for change, own, other in (("tool_order", "tools", "history"), ("history_truncated", "history", "tools")):
        request_id = tool.value(f"select max(request_id) from divergences where change = '{change}'")
        fix = database.explain_request(request_id).request["template_fix"]
        assert own in fix and other not in fix
