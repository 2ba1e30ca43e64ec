"""Times each dashboard page in Chromium, from the click to the drawn page.

Usage: python -m benchmarks.dashboard DB
"""

import statistics
import sys
import time
from pathlib import Path

from playwright.sync_api import Page

from benchmarks.browser import NO_CHROMIUM, chromium, served, wait_until_drawn

REPEATS = 3
# The link to click, and the title of the page that it opens. Each is clicked on the page before it.
_TOUR = {
    "spend": ('.stPageLink a[href*="spend"]', "Spend"),
    "plan": ('.stPageLink a[href*="plan"]', "Plan"),
    "templates": ('.stPageLink a[href*="templates"]', "Templates"),
    "template": (".cw td a", None),
    "map": ('.stPageLink a[href*="map"]', "Prompt map"),
    "divergence": ('.stPageLink a[href*="divergence"]', "Divergence"),
    "conversation": ('.stPageLink a[href*="conversation"]', "Conversation"),
    "whatif": ('.stPageLink a[href*="whatif"]', "What-if"),
    "upload": ('.stPageLink a[href*="upload"]', "Upload"),
    "sql": ('.stPageLink a[href*="sql"]', "SQL"),
    "overview": (".stPageLink a", "Overview"),
}


def measure(db: Path) -> dict[str, float]:
    """Seconds by page. `first_PAGE` runs its queries; `PAGE` is the median of later visits, which reuse the answers."""
    with chromium() as browser, served(db) as address:
        if not browser:
            raise RuntimeError(NO_CHROMIUM)
        page = browser.new_page(viewport={"width": 1440, "height": 1000})
        page.set_default_timeout(60_000)
        page.goto(f"{address}/?data=samples")  # warms the code on other data, so no answer about `db` is ready
        wait_until_drawn(page)
        _tour(page)
        page.goto(f"{address}/upload")
        wait_until_drawn(page)
        first = {"overview": _visit(page, *_TOUR["overview"])}
        first = _tour(page) | first
        later = [_tour(page) for _ in range(REPEATS)]
    medians = {name: statistics.median(tour[name] for tour in later) for name in _TOUR}
    return medians | {f"first_{name}": seconds for name, seconds in first.items()}


def _tour(page: Page) -> dict[str, float]:
    return {name: _visit(page, link, title) for name, (link, title) in _TOUR.items()}


def _visit(page: Page, selector: str, title: str | None) -> float:
    link = page.locator(selector).first
    title = title or link.inner_text()
    started = time.perf_counter()
    link.dispatch_event("click")
    wait_until_drawn(page, title)
    return time.perf_counter() - started


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    timings = measure(Path(sys.argv[1]))
    print(f"{'page':14}{'first':>8}{'again':>8}")
    for name in _TOUR:
        print(f"{name:14}{timings[f'first_{name}']:7.2f}s{timings[name]:7.2f}s")
