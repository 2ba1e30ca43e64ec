"""Fixtures and steps for the tests that drive the real dashboard in Chromium."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from benchmarks.browser import NO_CHROMIUM, chromium, served, wait_until_drawn

PATIENCE_MS = 60_000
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
