"""Plan, What-if, the comparison of periods and accepting a finding, in Chromium."""

import json
import shutil

from browsing import download, visit
from playwright.sync_api import expect
from untidy_logs import RULES, START

from benchmarks.browser import served
from cachewhy.config import Config
from cachewhy.facade import EVERYTHING, Database, Selection
from cachewhy.words import usd
from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import Writer, cached, claude, said


def parsed(plan_file):
    return [(one["template_id"], one["plan"]) for one in json.loads(plan_file)["templates"]]


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).click()


def test_a_finding_leads_to_its_plan_and_the_file_that_applies_it(page, app, demo):
    within = Selection(template_id=(demo.value("select template_id from findings where rank = 1"),))
    database = Database(demo.db)
    full, markers_only = (database.plan(within, Config(), only) for only in (False, True))
    visit(page, app)
    page.get_by_role("link", name="See the plan").first.click()
    (row,) = full.templates
    expect(page.locator(".figure")).to_have_text([usd(row.cost_usd), usd(row.plan_cost_usd), usd(row.floor_usd)])
    expect(page.locator(".card.map")).to_have_count(2)
    expect(page.locator(".contrast")).to_contain_text("Current time")
    assert parsed(download(page, "Download the plan").read_text()) == parsed(full.saved.as_json())

    (step,) = database.plan(within, Config(), framework="langchain").templates[0].steps
    assert step.fix != row.steps[0].fix
    visit(page, f"{page.url}&framework=langchain")
    expect(page.locator(".plan-step")).to_contain_text(step.fix.replace("`", ""))
    choose(page, "May change", "Markers only")
    expect(page.locator(".notice")).to_have_text(markers_only.templates[0].verdict)


def test_a_step_that_changes_behaviour_is_marked_and_its_tokens_are_drawn(page, tool):
    writer, sent = Writer("window"), []
    for run in range(12):
        turns = [said(("user", "assistant")[n % 2], writer.prose(600)) for n in range(19)]
        for turn in range(10):
            history = turns[max(0, 2 * turn - 8) : 2 * turn + 1]
            body = claude([cached(RULES)], history, cache_control={"type": "ephemeral"})
            sent.append(Sent(START + 310 * run + 30 * turn, body, {"template": "chat"}))
    tool.feed(exchanges(sent))
    assert "keep-history" in tool.value("select steps from findings where rank = 1")
    with served(tool.db) as address:
        visit(page, f"{address}/plan")
        expect(page.locator(".plan-step").first).to_contain_text("needs a change in your application")
        reads = page.locator(".bars .read + b").all_inner_texts()
    today, planned = (int(text.replace(",", "")) for text in reads)
    assert tool.value("select sum(read_tokens) from requests") == today < planned


def test_all_plans_are_listed_and_download_as_one_file(page, app, demo):
    found = Database(demo.db).plan(EVERYTHING, Config())
    visit(page, f"{app}/plan?template=all")
    expect(page.locator(".plans td:last-child")).to_have_text([one.verdict for one in found.templates])
    assert parsed(download(page, "Download all plans").read_text()) == parsed(found.saved.as_json())


def test_a_what_if_is_named_and_stays_when_the_template_is_switched(page, app):
    visit(page, f"{app}/whatif")
    expect(page.locator(".notice")).to_contain_text("“Move changing text behind the breakpoint” saves")
    page.get_by_test_id("stMain").get_by_role("combobox", name="Template").click()
    page.get_by_role("option", name="stock report").click()
    expect(page.locator("td.name")).to_contain_text("stock report")
    expect(page.locator(".notice")).to_contain_text("“Move changing text behind the breakpoint”")


def test_a_bar_of_the_waterfall_opens_its_template(page, app, demo):
    compared = Database(demo.db).compare()
    visit(page, f"{app}/spend")
    expect(page.locator(".step.quiet .n")).to_have_text([usd(compared.earlier_usd), usd(compared.later_usd)])
    page.locator("a.step .track > span").first.click()
    expect(page.locator(".cw h1")).to_have_text(compared.changes[0].template)


def test_a_finding_is_accepted_with_a_note_and_that_is_taken_back(page, tool, demo):
    shutil.copy(demo.db, tool.db)
    with served(tool.db) as address:
        visit(page, address)
        page.get_by_role("link", name="Accept…").first.click()
        page.get_by_role("button", name="Accept the finding").click()
        expect(page.get_by_role("alert")).to_contain_text("Say in a note why")
        page.get_by_role("textbox", name="Why it is accepted").fill("Needed <b>for the audit")
        page.get_by_text("30 days", exact=True).click()
        page.get_by_role("button", name="Accept the finding").click()
        expect(page.locator(".finding .badge", has_text="accepted")).to_be_visible()
        days = "date_diff('day', accepted_at, ends_at)"
        accepted = f"select rank, note, {days} from acceptances join findings using (finding_id)"
        assert tool.rows(accepted) == [(1, "Needed <b>for the audit", 30)]
        page.get_by_role("link", name="Review acceptance…").click()
        expect(page.get_by_text("“Needed <b>for the audit”")).to_be_visible()
        page.get_by_role("button", name="Withdraw the acceptance").click()
        expect(page.get_by_role("link", name="Accept…")).to_be_visible()
    assert tool.rows("from acceptances") == []
