"""Keeps docs/sql.md true. Run this file to write its reference again."""

import re
from pathlib import Path

import duckdb
import pytest

from cachewhy.store.schema import views

PAGE = Path(__file__).resolve().parents[1] / "docs" / "sql.md"
WRITTEN, MARK, GENERATED = PAGE.read_text("utf-8").partition("python tests/test_sql_docs.py -->\n")
RECIPES = dict(re.findall(r"(.+\?)\n\n```sql\n([^`]+)```", WRITTEN))


def reference():
    text = ""
    for view in views():
        if not view.name.startswith("selected_"):
            text += f"\n### {view.name}\n\n{view.comment}\n\n| Column | Meaning |\n|---|---|\n"
            text += "".join(f"| `{name}` | {meaning} |\n" for name, meaning in view.columns.items())
    return text


@pytest.mark.parametrize("question", RECIPES)
def test_each_recipe_has_an_answer_in_plain_duckdb(demo, question):
    with duckdb.connect(demo.db, read_only=True) as plain:
        assert plain.execute(RECIPES[question]).fetchall()


def test_no_recipe_is_missed():
    assert len(RECIPES) == WRITTEN.count("```sql") >= 12


def test_the_reference_is_current():
    assert reference() == GENERATED, "run: python tests/test_sql_docs.py"


if __name__ == "__main__":
    PAGE.write_text(WRITTEN + MARK + reference(), "utf-8")
