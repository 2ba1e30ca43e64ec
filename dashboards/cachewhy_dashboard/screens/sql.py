"""Ad-hoc queries, each in a confined process."""

from functools import partial
from io import BytesIO, StringIO

import polars as pl
import streamlit as st

from cachewhy.errors import StoreError
from cachewhy.facade.pages import console, schema, write_csv
from cachewhy.words import counted
from cachewhy_dashboard import data, drawing, filters
from cachewhy_dashboard.example_queries import EXAMPLES, FOR_CALLS, FOR_EXPORTS
from cachewhy_dashboard.grid import for_grid

SHOWN_ROWS = 5000


def as_csv(rows: pl.DataFrame) -> str:
    write_csv(text := StringIO(), [rows])
    return text.getvalue()


def as_parquet(rows: pl.DataFrame) -> bytes:
    rows.write_parquet(packed := BytesIO())
    return packed.getvalue()


def show(answer: console.Answer) -> None:
    rows = answer.rows
    size = f"The first {len(rows):,} rows" if answer.is_cut else counted(len(rows), "row")
    with st.container(horizontal=True, vertical_alignment="center"):
        drawing.section("Result", size + (f", of which {SHOWN_ROWS:,} are shown" if len(rows) > SHOWN_ROWS else ""))
        for label, pack in (("CSV", as_csv), ("Parquet", as_parquet)):
            name = f"cachewhy.{label.lower()}"
            st.download_button(label, partial(pack, rows), name, on_click="ignore", icon=":material/download:")
    st.dataframe(for_grid(rows.head(SHOWN_ROWS)), hide_index=True, placeholder="n/a")


def use_example() -> None:
    st.session_state["sql"] = EXAMPLES.get(st.session_state["example"], st.session_state["sql"])


drawing.heading(
    "SQL", f"DuckDB, read-only, for up to {console.DEADLINE_SECONDS:g} seconds. The filters narrow the views."
)
with st.columns(2)[0]:
    st.selectbox(
        "Examples", EXAMPLES, index=None, key="example", on_change=use_example, placeholder="Choose a question"
    )
st.session_state.setdefault("sql", EXAMPLES[FOR_CALLS if data.catalogue().templates else FOR_EXPORTS])
# Not in a form, which would drop a query that was typed and not run.
sql = st.text_area("Query", key="sql", height=150, persist_state="session")
source = (data.database(), filters.selection())
if st.button("Run", type="primary", icon=":material/play_arrow:", shortcut="Ctrl+Enter"):
    st.session_state.pop("result", None)
    try:
        with st.spinner("Running"):
            st.session_state["result"] = (source, console.run_confined(source[0], sql or "", source[1]))
    except StoreError as error:
        drawing.draw("sql", "failure", str(error))
answered_from, answer = st.session_state.get("result", (None, None))
if answered_from == source:
    show(answer)

drawing.section("Views", "Open one for its columns.")
drawing.draw("sql", "reference", [view for view in schema.views() if view.columns])
