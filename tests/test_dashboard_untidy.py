"""The dashboard on untidy logs and with an impatient user, in Chromium."""

import pytest
from browsing import open_page, run_query, upload, visit
from playwright.sync_api import expect
from running import Tool
from untidy_logs import (
    RULES,
    START,
    calls_without_cache_counts,
    console_fortnight,
    counted_call,
    long_run,
    with_instructions,
)

from benchmarks.browser import served, wait_until_drawn
from cachewhy.jobs import uploads
from cachewhy.store.database import writing
from cachewhy_dashboard.answers.catalogue import MOST_CHOICES
from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import cached, claude, clock, said, write_log

LONG_NAME = "Reconciles the supplier invoices of the northern warehouses, number"
TEMPLATES = 320


def labelled(records, template):
    return [record | {"template": template, "service": template} for record in records]


def cut_in_the_middle():
    turns = [said(("user", "assistant")[n % 2], f"Turn {n}. {RULES[: 2000 + n]}") for n in range(9)]
    histories = (turns[:5], turns[:7], turns[:2] + turns[4:])
    bodies = (claude([cached(f"Chat. {RULES}")], kept, cache_control={"type": "ephemeral"}) for kept in histories)
    return exchanges((Sent(START + 30 * n, body) for n, body in enumerate(bodies)), "cut")


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    tool = Tool(tmp_path_factory.mktemp("untidy"))
    fixed = [f"Now {clock(START + 30 * n)}. {RULES}" for n in range(40)] + [f"Now. {RULES}"] * 200
    edited = [f"Edition{mark} one. {RULES}" for mark in ("", "\u200b", "s", "al") for _ in range(30)]
    tool.feed(
        [
            *labelled(calls_without_cache_counts(), "unjudged"),
            *labelled(long_run(), "agent"),
            *labelled(with_instructions(fixed, "fixed"), "fixed"),
            *labelled(with_instructions(edited, "edited"), "edited"),
            *labelled(cut_in_the_middle(), "cut"),
            *(counted_call(1000 + n, plain=10 + n, template=f"{LONG_NAME} {n:03}") for n in range(TEMPLATES - 5)),
        ]
    )
    return tool


@pytest.fixture(scope="module")
def site(browser, untidy):
    with served(untidy.db) as address:
        yield address


def figure(page, label):
    return page.locator(".figures .card").filter(has=page.get_by_text(label, exact=True)).locator(".figure")


def click_link(page, name):
    page.get_by_role("link", name=name).first.click()


def test_calls_that_cannot_be_judged_get_no_all_clear(page, site):
    for path in ("overview?service=unjudged", "templates?template=unjudged"):
        visit(page, f"{site}/{path}")
        expect(figure(page, "Avoidable")).to_have_text("n/a")
        expect(page.locator(".notice.warn")).to_contain_text("30 calls could not be judged")
        assert page.locator(".notice.good").count() == 0


def test_a_resolved_finding_asks_for_nothing(page, site):
    visit(page, f"{site}/?service=fixed")
    expect(page.locator(".finding")).to_contain_text("resolved")
    expect(page.locator(".finding")).not_to_contain_text("Fix:")
    expect(figure(page, "Avoidable")).to_have_text("$0.00")
    assert page.locator(".figures .bad").count() == 0


def test_a_link_lands_on_its_turn(page, site):
    visit(page, f"{site}/conversation?request=msg_290")
    expect(page.locator(".turns tr.current")).to_contain_text("290")
    expect(page.locator(".turns tr.current")).to_be_in_viewport()
    expect(figure(page, "Rebuilds")).to_have_text("1")
    click_link(page, "Next")
    expect(page.get_by_text("Turns 301 to 320 of 320")).to_be_visible()
    page.locator(".rebuilds").get_by_role("link", name="290").click()
    expect(page.locator(".turns tr.current", has_text="290")).to_be_in_viewport()


def test_the_keyboard_steps_on_and_clear_keeps_the_request(page, site, untidy):
    first = untidy.value("select first_request_id from streaks join templates using (template_id) where name = 'fixed'")
    visit(page, f"{site}/divergence?request={first}&service=fixed")
    page.get_by_role("link", name="Next").focus()
    for place in (2, 3):
        page.keyboard.press("Enter")
        expect(page.get_by_text(f"Request {place} of")).to_be_visible()
        expect(page.get_by_role("link", name="Next")).to_be_focused()
    click_link(page, "Clear")
    expect(page.get_by_role("link", name="Clear")).to_have_count(0)
    wait_until_drawn(page)
    expect(page.get_by_text("Request 3 of")).to_be_visible()
    visit(page, f"{site}/divergence?service=agent")
    click_link(page, "Clear")
    expect(page.get_by_role("link", name="Clear")).to_have_count(0)
    wait_until_drawn(page)
    expect(page.get_by_text("msg_290 ·")).to_be_visible()


def test_every_template_can_be_reached_and_back_keeps_the_list(page, site):
    names = page.locator("td.name a")
    visit(page, f"{site}/templates?sort=name&order=up")
    click_link(page, "Last")
    expect(page.get_by_text(f"Templates 301 to {TEMPLATES} of {TEMPLATES}")).to_be_visible()
    page.get_by_role("searchbox").fill("31 NORTHERN")
    found = [f"{LONG_NAME} {n:03}" for n in range(TEMPLATES - 5) if "31" in f"{n:03}"]
    expect(names).to_have_text(found)
    click_link(page, "Template ↑")
    expect(names).to_have_text(found[::-1])
    for go_back in (page.go_back, lambda: click_link(page, "\u2039 Templates")):
        names.first.click()
        wait_until_drawn(page, found[-1])
        go_back()
        expect(names).to_have_text(found[::-1])
        expect(page.get_by_role("searchbox")).to_have_value("31 NORTHERN")


def test_the_filter_shows_whole_names(page, site):
    visit(page, site)
    page.get_by_role("combobox", name="Template").fill("number 314")
    option = page.get_by_role("option", name=f"{LONG_NAME} 314")
    is_cut = "root => [root, ...root.querySelectorAll('*')].some(part => part.scrollWidth > part.clientWidth + 1)"
    assert not option.evaluate(is_cut)


def test_the_newest_version_leads_and_an_invisible_edit_is_named(page, site):
    visit(page, f"{site}/templates?template=edited")
    expect(page.locator(".versions td:first-child")).to_have_text(["4", "3", "2", "1"])
    page.locator(".versions").get_by_role("link", name="2", exact=True).click()
    expect(page.locator(".now mark.token.first")).to_contain_text("zero width space")


def test_messages_cut_from_the_middle_are_not_said_to_be_the_first(page, site, untidy):
    request_id = untidy.value("select request_id from divergences where change = 'history_truncated'")
    visit(page, f"{site}/divergence?request={request_id}")
    verdict = page.get_by_text("The first difference is")
    expect(verdict).to_contain_text("messages[2]")
    expect(verdict).not_to_contain_text("start")


def test_a_query_that_was_not_run_is_kept(page, site):
    visit(page, f"{site}/sql")
    page.get_by_role("textbox", name="Query").fill("select 'unfinished")
    open_page(page, "Upload")
    open_page(page, "SQL")
    expect(page.get_by_role("textbox", name="Query")).to_have_value("select 'unfinished")
    run_query(page, "select ['a', null] as tags")
    expect(page.get_by_test_id("glide-cell-0-0")).to_have_text('["a",null]')


def test_a_phone_gets_whole_words_and_a_map_that_fits(page, site, untidy):
    page.set_viewport_size({"width": 390, "height": 800})
    visit(page, f"{site}/templates?search=northern")
    lines_of_first_word = """link => {
        const word = document.createRange();
        word.setStart(link.firstChild, 0), word.setEnd(link.firstChild, link.innerText.indexOf(" "));
        return word.getClientRects().length;
    }"""
    assert page.locator("td.name a").first.evaluate(lines_of_first_word) == 1
    visit(page, f"{site}/map?template=fixed")
    card = page.locator(".card.map").bounding_box()
    for box in (flag.bounding_box() for flag in page.locator(".map .flag").all()):
        assert card["x"] <= box["x"] and box["x"] + box["width"] <= card["x"] + card["width"] <= 390


def test_a_phone_needs_no_sideways_scrolling(page, site):
    page.set_viewport_size({"width": 390, "height": 800})
    for path in ("templates?template=edited", "plan?template=all", "divergence?service=cut", "conversation", "spend"):
        visit(page, f"{site}/{path}")
        hidden = page.locator(".cw .table").evaluate_all("all => all.map(one => one.scrollWidth - one.clientWidth)")
        assert set(hidden) == {0}, path


def test_a_template_that_no_list_holds_is_typed_in_by_name(page, tool):
    tool.feed(counted_call(n, plain=10 + n, template=f"job {n:04}") for n in range(MOST_CHOICES + 1))
    with served(tool.db) as address:
        visit(page, f"{address}/templates")
        box = page.get_by_test_id("stSidebar").get_by_role("combobox", name="Template")
        unlisted = tool.value("select name from templates order by template_id desc limit 1")
        box.fill(unlisted)
        page.get_by_role("option", name=f"Add: {unlisted}").click()
        expect(page.locator("td.name")).to_have_text([unlisted])


def test_spend_is_broken_down_and_a_row_filters(page, site, untidy):
    visit(page, f"{site}/spend")
    page.get_by_role("combobox", name="Break down by").click()
    page.get_by_role("option", name="Service").click()
    expect(page.locator(".parts th").first).to_have_text("Service")
    page.locator(".parts").get_by_role("link", name="agent").click()
    cost = untidy.value("select sum(cost_usd) from requests where service = 'agent'")
    expect(figure(page, "Spend")).to_have_text(f"${cost:.2f}")


def test_a_usage_export_of_many_days_from_upload_to_undo(page, tool):
    with served(tool.db) as address:
        visit(page, address)
        upload(page, console_fortnight(tool.folder / "usage.csv"))
        expect(page.get_by_role("status").filter(has_text="Read 1 file")).to_contain_text("28 usage rows, 0 dup")
        expect(page.get_by_role("cell", name="28 usage rows")).to_be_visible()
        click_link(page, "See the totals")
        # 28M plain tokens at $3, 240M read at $0.30 and 22M written at $3.75
        expect(figure(page, "Spend")).to_have_text("$238.50")
        expect(page.locator(".days tbody tr")).to_have_count(14)
        page.locator(".days").get_by_role("link", name="2026-11-03").click()
        expect(page.locator(".days td")).to_have_text(["2026-11-03", "$43.50", "0%", "$37.50", "≥ $7.50", "$7.50"])
        expect(figure(page, "Wasted writes")).to_have_text("≥ $7.50")
        open_page(page, "Spend")
        expect(figure(page, "Spend")).to_have_text("$43.50")
        click_link(page, "Clear")
        expect(page.locator(".mark-rect path")).to_have_count(14)
        for title in ("Templates", "Prompt map", "Divergence", "Conversation", "What-if", "Plan"):
            open_page(page, title)
            expect(page.get_by_role("link", name="Upload a log")).to_be_visible()
        open_page(page, "Upload")
        page.get_by_role("button", name="Undo").click()
        expect(page.get_by_text("Delete what only this upload holds?")).to_be_visible()
        assert tool.value("select count(*) from usage_buckets") == 28
        page.get_by_role("button", name="Remove this upload").click()
        expect(page.get_by_text("The upload was removed, and with it 28 usage rows.")).to_be_visible()


def test_an_upload_outlasts_a_double_click_a_wait_and_a_filter(page, tool):
    tool.feed([counted_call(1000, service="old")])
    with served(tool.db) as address:
        visit(page, f"{address}/upload")
        page.locator("input[type=file]").set_input_files(write_log(tool.folder / "run.jsonl", long_run(5)))
        with writing(tool.db):
            page.get_by_role("button", name="Analyse").dblclick(delay=60)
            expect(page.get_by_text(uploads.WAITING)).to_be_visible()
            page.get_by_role("combobox", name="Service").click()
            page.get_by_role("option", name="old").click()
            page.keyboard.press("Escape")
            expect(page.get_by_role("link", name="Clear")).to_be_visible()
            expect(page.get_by_text(uploads.WAITING)).to_be_visible()
        expect(page.get_by_text("5 new requests")).to_be_visible()
        click_link(page, "Clear")
        expect(page.get_by_role("link", name="Clear")).to_have_count(0)
        expect(page.get_by_text("5 new requests")).to_be_visible()
        assert page.get_by_role("alert").count() == 0


def test_the_oldest_of_many_uploads_can_be_undone(page, tool):
    many = 21
    logs = [
        write_log(tool.db.with_name(f"{tool.db.name}.uploads") / f"{n:016x}" / "log.jsonl", [counted_call(n)])
        for n in range(many)
    ]
    tool.analyze(*logs)
    with served(tool.db) as address:
        visit(page, f"{address}/upload")
        click_link(page, "Last")
        expect(page.get_by_text(f"Uploads {many} to {many} of {many}")).to_be_visible()
        wait_until_drawn(page)
        page.get_by_role("button", name="Undo").click()
        page.get_by_role("button", name="Remove this upload").click()
        expect(page.get_by_text("and with it 1 request.")).to_be_visible()
    assert tool.value("select count(*) from requests") == many - 1
