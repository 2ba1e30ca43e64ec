"""The real dashboard in a real browser, for the benchmark and the tests."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

NO_CHROMIUM = "Chromium was not found. Put `chromium` on PATH, or run `playwright install chromium`."
_QUIET = ["--disable-background-networking", "--disable-component-update"]
_START_SECONDS = 120
_FAILURE = ".stException, .notice.error"
# A skeleton stands in for a chart or a control until the browser has loaded its code.
_UNFINISHED = '[data-stale="true"], [data-testid^="stSkeleton"], .stVegaLiteChart:not(:has(svg, canvas))'


@contextmanager
def chromium() -> Iterator[Browser | None]:
    with sync_playwright() as playwright:
        names = ("chromium", "chromium-browser", "google-chrome", playwright.chromium.executable_path)
        found = next(filter(None, map(shutil.which, names)), None)
        yield playwright.chromium.launch(executable_path=found, args=_QUIET) if found else None


@contextmanager
def served(db: Path, *command: str, log: Path | None = None, secrets: str = "", **environment: str) -> Iterator[str]:
    """Runs `cachewhy dashboard`, or another command that serves, and gives its address.

    `secrets` is the text of Streamlit's secrets.toml, with {port} for the port.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [sys.executable, "-m", "cachewhy", *(command or ["dashboard"]), "--port", str(port)]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CACHEWHY_")}
    variables = inherited | environment | {"CACHEWHY_DB": str(db.resolve())}
    with tempfile.TemporaryDirectory() as folder:
        log = log or Path(folder) / "log"
        if secrets:
            (Path(folder) / ".streamlit").mkdir()
            (Path(folder) / ".streamlit" / "secrets.toml").write_text(secrets.format(port=port), "utf-8")
        with (
            log.open("wb") as out,
            subprocess.Popen(arguments, env=variables, cwd=folder, stdout=out, stderr=out) as app,
        ):
            try:
                deadline = time.monotonic() + _START_SECONDS
                while b"The dashboard is at" not in log.read_bytes():
                    if app.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"The dashboard did not start:\n{log.read_text('utf-8')}")
                    time.sleep(0.1)
                yield f"http://127.0.0.1:{port}"
            finally:
                app.terminate()


def wait_until_drawn(page: Page, title: str | None = None) -> None:
    """Until the page's script has ended and its charts are drawn. Raises if it shows an error."""
    page.wait_for_function(
        """([title, failure, unfinished]) => document.querySelector('[data-test-script-state="notRunning"]')
            && (document.querySelector(failure)
                || [...document.querySelectorAll(".cw h1")].some(heading => !title || heading.innerText == title))
            && !document.querySelector(unfinished)""",
        arg=[title, _FAILURE, _UNFINISHED],
    )
    if failures := page.locator(_FAILURE).all_inner_texts():
        raise RuntimeError(failures[0])
