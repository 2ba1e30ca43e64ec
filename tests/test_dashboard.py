"""The dashboard as a user meets it: the real command, in Chromium."""

import csv
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import polars as pl
import pytest
from browsing import download, open_page, run_query, upload, visit
from identity_provider import identity_provider
from playwright.sync_api import expect
from running import COMMAND, Tool

from benchmarks.browser import served
from cachewhy.jobs.demo import SAMPLES
from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import CLAUDE, cached, claude, said

FILTERED_PAGES = ("Templates", "Prompt map", "Divergence", "Conversation", "What-if", "Plan", "Spend")
PAGES = (*FILTERED_PAGES, "Upload", "SQL", "Overview")
TOKEN = ".now mark.token.first"


def test_from_an_empty_database_to_the_token_and_back(page, tool):
    with served(tool.db) as address:
        page.goto(address)
        page.get_by_role("link", name="Open the samples").click()
        expect(page.locator(".finding")).to_have_count(4)
        assert not tool.db.exists()

        page.get_by_role("link", name="Use your own logs").click()
        expect(page.get_by_role("link", name="Open the samples")).to_be_visible()
        page.go_back()
        page.get_by_role("link", name="Use your own logs").click()
        (notes := tool.folder / "notes.txt").write_text("Dear diary\n")
        upload(page, notes)
        expect(page.get_by_role("alert")).to_contain_text("Nothing was changed")
        upload(page, SAMPLES / "support_triage.jsonl.zst")
        expect(page.get_by_role("cell", name="exchange")).to_be_visible()
        page.get_by_role("link", name="See the findings").click()

        page.get_by_role("link", name="Show where it breaks").click()
        expect(page.locator(TOKEN)).to_be_in_viewport()
        now, caret = tool.rows("select now, caret from divergences join findings on request_id = example_request_id")[0]
        assert now[caret] in page.locator(TOKEN).inner_text()

        open_page(page, "Upload")
        page.get_by_role("button", name="Undo").click()
        page.get_by_role("button", name="Remove this upload").click()
        expect(page.get_by_role("link", name="Open the samples")).to_be_visible()
        assert tool.value("select count(*) from requests") == 0


def test_the_demo_opens_on_its_findings(page, tool):
    with served(tool.db, "demo") as address:
        visit(page, address)
        expect(page.locator(".finding").first).to_contain_text("a timestamp")
        expect(page.get_by_text("Synthetic sample data")).to_be_visible()
    assert not tool.db.exists()


def test_links_open_a_finding_and_a_request(page, app, demo):
    finding = demo.records("select * from findings where template like '%고객%'")[0]
    visit(page, f"{app}/templates?template={finding['finding_id']}")
    expect(page.locator(".cw h1")).to_have_text(finding["template"])
    visit(page, f"{app}/divergence?request={finding['example_request_id']}")
    expect(page.locator("pre.tokens").first).to_contain_text("고객 번호")
    assert "\ufffd" not in page.locator(".diff").inner_text()
    page.get_by_role("link", name="First").click()
    expect(page.get_by_text("Request 1 of")).to_be_visible()
    page.go_back()
    expect(page.locator(TOKEN)).to_be_visible()
    page.goto(f"{app}/divergence?request=gone")
    expect(page.get_by_role("alert")).to_contain_text("No request is called 'gone'")


def test_a_filter_holds_across_pages(page, app, demo):
    name, model = demo.rows("select name, model from requests join templates using (template_id) where model ^@ 'gpt'")[
        0
    ]
    visit(page, app)
    page.get_by_role("combobox", name="Model").click()
    page.get_by_role("option", name=model).click()
    page.keyboard.press("Escape")
    expect(page.locator(".finding")).to_have_count(1)
    for title in FILTERED_PAGES:
        open_page(page, title)
        assert urlencode({"model": model}) in page.url
    open_page(page, "Templates")
    expect(page.locator(".cw td a")).to_have_text([name])
    page.get_by_role("link", name="Clear").click()
    expect(page.locator(".cw td a")).to_have_count(5)
    page.get_by_role("link", name="Requests").click()
    expect(page.locator(".cw td a")).to_have_text(
        [n for (n,) in demo.rows("select name from templates order by -requests")]
    )


def test_a_query_runs_and_downloads_without_formulas(page, app, demo):
    visit(page, f"{app}/sql")
    run_query(page, "from read_text('cachewhy.toml')")
    expect(page.get_by_role("alert")).to_contain_text("disabled")
    run_query(page, "select '=1+1' as label, count(*) as calls from requests")
    calls = demo.value("select count(*) from requests")
    assert [*csv.reader(download(page, "CSV").read_text().splitlines())] == [["label", "calls"], ["'=1+1", str(calls)]]
    assert pl.read_parquet(download(page, "Parquet")).rows() == [("=1+1", calls)]
    assert page.get_by_role("button", name="Download as CSV").count() == 0


def test_log_text_stays_text_and_pages_survive_a_running_analysis(page, tmp_path):
    lure = '![a](/lure) <img src="/lure"> "><b id=x> $x$ \x1b[31m'
    rules = " ".join(f"Rule {n} holds." for n in range(600))
    labels = dict.fromkeys(("template", "service", "conversation", "scope"), lure) | {"tags": [lure]}
    models = [f"claude {lure}"] * 8 + [CLAUDE]  # one has a price, and so a bar on the Spend page
    bodies = (claude([cached(f"{lure} {n} {rules}")], [said("user", lure)], model=m) for n, m in enumerate(models))
    tool = Tool(tmp_path)
    tool.feed(exchanges(Sent(1_796_112_000 + 30 * n, body, labels) for n, body in enumerate(bodies)))
    filtered = urlencode({"tag": lure, "service": lure})
    with served(tool.db, log=tmp_path / "terminal") as address:
        visit(page, f"{address}/templates?{urlencode({'template': tool.value('select template_id from templates')})}")
        expect(page.locator(".cw h1")).to_contain_text('![a](/lure) <img src="/lure">')
        visit(page, f"{address}/?{filtered}")
        with subprocess.Popen([*COMMAND, "analyze", SAMPLES, "--db", tool.db], stdout=subprocess.DEVNULL) as analysis:
            for title in PAGES:
                open_page(page, title)
                assert page.locator('img[src*="lure"], #x, .katex').count() == 0
        assert analysis.returncode == 0
        open_page(page, "Spend")
        page.locator(".mark-rect path").first.hover()
        expect(page.locator("#vg-tooltip-element")).to_contain_text('<img src="/lure">')
        page.get_by_role("link", name="Clear").click()
        expect(page.get_by_text("You triage support tickets").first).to_be_visible()
    assert b"\x1b" not in (tmp_path / "terminal").read_bytes()


def test_a_password_guards_every_page(page, demo):
    with served(demo.db, CACHEWHY_PASSWORD="sésame") as address:
        page.goto(f"{address}/templates")
        field = page.get_by_label("Password", exact=True)
        expect(field).to_be_focused()
        field.fill("guess")
        field.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That is not the password.")
        assert "triage" not in page.content()
        field.fill("sésame")
        field.press("Enter")
        page.get_by_role("link", name="You triage support tickets").click()
        expect(page.locator(".cw h1")).to_contain_text("You triage support tickets")


def test_a_login_guards_every_page_until_the_provider_vouches(page, demo):
    with identity_provider() as provider, served(demo.db, secrets=provider.secrets) as address:
        for is_signed_rightly in (False, True):
            provider.signs_rightly = is_signed_rightly
            page.goto(f"{address}/templates")
            expect(page.get_by_role("button", name="Log in")).to_be_visible()
            assert page.locator(".stPageLink, table").count() == 0
            expect(page.locator('[data-test-script-state="notRunning"]')).to_be_attached()
            # Until the app has loaded again, its redirects would cut off the next step.
            with page.expect_response(lambda response: "/oauth2callback" in response.url), page.expect_event("load"):
                page.get_by_role("button", name="Log in").click()
        expect(page.locator(".finding").first).to_be_visible()
        visit(page, f"{address}/templates")
        expect(page.locator(".cw td a")).to_have_count(demo.value("select count(*) from templates"))
    assert provider.tokens_issued == 2


def test_another_address_needs_a_password(tool):
    refused = tool.cli("dashboard", "--address", "0.0.0.0", timeout=60)
    assert refused.returncode == 1
    assert "CACHEWHY_PASSWORD" in refused.stderr


def test_a_taken_port_is_an_error(tool):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = tool.cli("dashboard", "--port", taken.getsockname()[1], timeout=60)
    assert refused.returncode == 1
    assert "--port" in refused.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have one loopback address")
def test_only_loopback_is_bound(app):
    # This would fail if the app had bound every address.
    socket.create_server(("127.0.0.2", urlsplit(app).port)).close()


@pytest.mark.parametrize(("host", "status"), [("localhost", 101), ("rebound.invalid", 403)])
def test_only_our_own_host_names_are_served(app, host, status):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    with closing(HTTPConnection(urlsplit(app).netloc)) as connection:
        headers = upgrade | {"Sec-WebSocket-Key": "A" * 22 + "==", "Host": host, "Origin": f"http://{host}"}
        connection.request("GET", "/_stcore/stream", headers=headers)
        assert connection.getresponse().status == status
