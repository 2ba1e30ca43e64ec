import csv
import io
import json
import re
from collections import defaultdict
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from nights import DAY, day
from running import ROOT, Tool

from cachewhy.cli.options import ReportOutput
from cachewhy.cli.read_commands import SqlOutput, report, sql
from cachewhy.reports.document import Paragraph
from cachewhy.reports.markdown import as_markdown
from cachewhy.store.schema import views
from cachewhy_samples.writing import START, clock

LABEL = "=1+1 <script>x</script> ![a](http://a.example) [bold]b[/] | `c` *d* _e_ $f$ \x1b[2J\x9b\u202e\n# g"
SHOWN = "=1+1 <script>x</script> ![a](http://a.example) [bold]b[/] | `c` *d* _e_ $f$ \\x1b[2J\\x9b\\u202e⏎# g"
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
OWN_TAGS = {"h1", "h2", "h3", "p", "table", "tr", "th", "td"}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, text):
        self.texts.append(text)


def rendered(markdown):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """A regression whose label and prompt are full of markup, and an aggregate export of the same day."""
    tool, records = Tool(tmp_path_factory.mktemp("odd")), json.dumps(day(1) + day(3, True))
    records = json.loads(records.replace("Current time: ", r"</span><img src=x>\u001b[2J```"))
    tool.feed(record | {"template": LABEL} for record in records)
    counts = {
        "uncached_input_tokens": 9,
        "cache_read_input_tokens": 0,
        "output_tokens": 9,
        "model": "claude-sonnet-4-6",
    }
    counts["cache_creation"] = {"ephemeral_5m_input_tokens": 500_000, "ephemeral_1h_input_tokens": 0}
    bucket = {"starting_at": clock(START), "ending_at": clock(START + DAY), "results": [counts]}
    tool.feed([{"data": [bucket], "has_more": False}], "usage.json")
    return tool


def printed(tool, form, tmp_path, **options):
    report(tool.db, form=ReportOutput(form), output=tmp_path / "report", **options)
    return (tmp_path / "report").read_bytes().decode()


def test_html_is_one_file_with_charts_and_the_difference_marked(demo, tmp_path):
    html = printed(demo, "html", tmp_path)
    page = Page(html)
    assert page.tags.count("svg") == 2 and page.tags.count("rect") > 50
    assert not {"src", "href"} & page.attributes and "script" not in page.tags and "url(" not in html
    assert re.search(r"Current time: 2026-12-0\dT[\d:]*<mark>[\d:]+</mark>[\d:]*Z⏎", html)


def test_log_text_stays_text_in_html(odd, tmp_path):
    html = printed(odd, "html", tmp_path)
    page = Page(html)
    drawing = {"html", "head", "meta", "title", "style", "body", "b", "div", "span", "mark", "svg", "rect"}
    assert set(page.tags) <= OWN_TAGS | drawing and not CONTROLS.search(html)
    assert SHOWN in page.texts and "<img src=x>" in "".join(page.texts)


def test_log_text_stays_text_in_markdown(odd, tmp_path):
    markdown = printed(odd, "markdown", tmp_path)
    page = rendered(markdown)
    assert set(page.tags) <= OWN_TAGS | {"thead", "tbody", "strong", "pre", "code"} and not CONTROLS.search(markdown)
    assert SHOWN in page.texts and page.tags.count("h1") == 1
    assert "http://" not in markdown


@pytest.mark.parametrize(
    "text", ["12. a", "3) a", "- a", "    a", "> a", "---", "a_b_ _c_ __d__", "~~a~~", "&amp;", "\\*"]
)
def test_no_start_of_a_line_makes_markdown(text):
    page = rendered(as_markdown([Paragraph(text)]))
    assert (page.tags, page.texts[0]) == (["p"], text.strip())


def test_log_text_stays_text_in_the_terminal(odd, tmp_path):
    text = printed(odd, "terminal", tmp_path)
    assert SHOWN in text and not CONTROLS.search(text)


def test_json_keeps_log_text_exactly_and_escapes_controls(odd, tmp_path):
    text = printed(odd, "json", tmp_path)
    assert json.loads(text)["findings"][0]["template"] == LABEL and not CONTROLS.search(text.rstrip())


def test_csv_holds_no_formula_and_keeps_numbers(odd, tmp_path):
    query = "select name, -1.5 as number, ' @a' as \"=b\", 'c' || chr(13) || '=1' as d from templates"
    sql(query, odd.db, form=SqlOutput.csv, output=tmp_path / "rows.csv")
    text = (tmp_path / "rows.csv").read_bytes().decode()
    header, row = csv.reader(io.StringIO(text, newline=""))
    assert header == ["name", "number", "'=b", "d"]
    assert row == ["'" + SHOWN.replace("⏎", "\n"), "-1.5", "' @a", "c\\r=1"]


def test_csv_writes_each_kind_of_value(odd, tmp_path):
    cells = {
        "true": "True",
        "null": "",
        "timestamptz '2026-12-01 08:00:00'": "2026-12-01 08:00:00+00:00",
        "timestamp '2026-12-01 08:00:00.25'": "2026-12-01 08:00:00.250000",
        "date '2026-12-01'": "2026-12-01",
        "['a', 'b']": '["a","b"]',
        "{'a': -1}": '{"a":-1}',
        "'=1'::enum('=1')": "'=1",
        "chr(160) || '+1'": "'\xa0+1",
    }
    sql(f"select {', '.join(cells)}", odd.db, form=SqlOutput.csv, output=tmp_path / "rows.csv")
    _, row = csv.reader((tmp_path / "rows.csv").read_text("utf-8").splitlines())
    assert row == list(cells.values())


@pytest.mark.parametrize("form", ["terminal", "json", "markdown", "html"])
def test_an_empty_period_is_named(demo, tmp_path, form):
    assert "2030-01-01" in printed(demo, form, tmp_path, since="2030-01-01")


def test_the_json_report_has_exactly_the_documented_fields(odd, tmp_path):
    documented, found = defaultdict(set), defaultdict(set)
    columns = {view.name: view.columns for view in views()}
    for path, cell in re.findall(r"^\| `(\.\S*)` \| (.+?) \|", (ROOT / "docs/reports.md").read_text("utf-8"), re.M):
        names = re.findall(r"`(.+?)`", cell)
        documented[path].update(columns[names[0]] if cell.startswith("the columns of") else names)

    def walk(value, path):
        if isinstance(value, list):
            for item in value:
                walk(item, re.sub(r"\.by_\w+\[\]", "", f"{path}[]"))
        elif isinstance(value, dict):
            found[path or "."].update(value)
            for name, item in value.items():
                walk(item, f"{path}.{name}")

    walk(json.loads(printed(odd, "json", tmp_path, by="team")), "")
    assert found.pop(".filters") == set()
    assert found == documented
