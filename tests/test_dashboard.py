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
from playwright.sync_api import expect
from running import COMMAND, Tool

from benchmarks.browser import NO_CHROMIUM, chromium, served, wait_until_drawn
from cachewhy.jobs.demo import SAMPLES
from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import cached, claude, said

PAGES = ("Templates", "Prompt map", "Divergence", "Conversation", "What-if", "Upload", "SQL", "Overview")
PATIENCE_MS = 60_000
TOKEN = ".now mark.token.first"
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found or pytest.skip(NO_CHROMIUM)


@pytest.fixture
def page(browser):
    """Every test also proves that the browser asks for nothing but the app."""
    with browser.new_context(viewport={"width": 1440, "height": 1100}) as context:
        context.set_default_timeout(PATIENCE_MS)
        asked = []
        context.on("request", lambda request: asked.append(request.url))
        yield context.new_page()
    own = ("http://127.0.0.1:", "data:", "blob:")
    assert [url for url in asked if not url.startswith(own) or urlsplit(url).path == "/lure"] == []


@pytest.fixture(scope="module")
def app(browser, demo):
    with served(demo.db) as address:
        yield address


def open_page(page, title):
    page.locator(".stPageLink a", has_text=title).click()
    wait_until_drawn(page, title)


def visit(page, address):
    page.goto(address)
    wait_until_drawn(page)


def run_query(page, sql):
    page.get_by_role("textbox", name="Query").fill(sql)
    page.get_by_role("button", name="Run").click()


def download(page, label):
    with page.expect_download() as started:
        page.get_by_role("button", name=label).click()
    return started.value.path()


def upload(page, path):
    page.locator("input[type=file]").set_input_files(path)
    page.get_by_role("button", name="Analyse").click()


def test_from_an_empty_database_to_the_token_and_back(page, tool):
    with served(tool.db) as address:
        page.goto(address)
        page.get_by_role("link", name="Open the samples").click()
        expect(page.locator(".finding")).to_have_count(4)
        assert not tool.db.exists()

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
    expect(page.locator("pre.tokens").first).to_contain_text("고객 이름")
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
    for title in PAGES[:6]:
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
    bodies = (claude([cached(f"{lure} {n} {rules}")], [said("user", lure)], model=f"claude {lure}") for n in range(8))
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
        page.get_by_role("link", name="Clear").click()
        expect(page.get_by_text("You triage support tickets").first).to_be_visible()
    assert b"\x1b" not in (tmp_path / "terminal").read_bytes()


def test_a_usage_export_has_totals_and_says_what_to_log(page, tool):
    (export := tool.folder / "usage.json").write_text(
        """{"data": [{"starting_at": "2026-12-01T00:00:00Z", "ending_at": "2026-12-02T00:00:00Z", "results": [{
        "model": "claude-sonnet-4-6", "uncached_input_tokens": 1000, "cache_read_input_tokens": 3000,
        "output_tokens": 9, "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 0}
        }]}], "has_more": false}"""
    )
    tool.analyze(export)
    with served(tool.db) as address:
        visit(page, address)
        expect(page.locator(".figures")).to_contain_text("75%")
        for title in PAGES[:5]:
            open_page(page, title)
            expect(page.get_by_role("link", name="Upload a log")).to_be_visible()


def test_a_password_guards_every_page(page, demo):
    with served(demo.db, CACHEWHY_PASSWORD="sésame") as address:
        page.goto(f"{address}/templates")
        field = page.get_by_label("Password", exact=True)
        field.fill("guess")
        field.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That is not the password.")
        assert "triage" not in page.content()
        field.fill("sésame")
        field.press("Enter")
        page.get_by_role("link", name="You triage support tickets").click()
        expect(page.locator(".cw h1")).to_contain_text("You triage support tickets")


def test_a_login_guards_every_page(page, demo):
    with served(demo.db, CACHEWHY_LOGIN="1") as address:
        page.goto(f"{address}/templates")
        expect(page.get_by_role("button", name="Log in")).to_be_visible()
        assert "triage" not in page.content()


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
