"""Adds logs to the user's own database, and takes them out again."""

import streamlit as st

from cachewhy.errors import CachewhyError
from cachewhy.jobs import uploads
from cachewhy.words import moment
from cachewhy_dashboard import data, drawing

MOST_UPLOADS = 20
# Where each stage begins on the progress bar, and how much of it the stage takes.
STAGES = {"Reading": (0.05, 0.6), "Analysing": (0.7, 0), "Storing": (0.9, 0)}

db, state = data.own_database(), st.session_state
is_empty = data.is_empty(db)
drawing.heading(
    "Find out why your prompt cache misses" if is_empty else "Upload",
    f"Logs are analysed on the machine that runs this app, and stored in {db.name}.",
)
files = st.file_uploader(
    "Drop logs here: plain, compressed or in archives. The format is detected.",
    accept_multiple_files=True,
    key=f"files_{state.setdefault('batch', 0)}",
)
if st.button("Analyse", key="analyse", type="primary", disabled=not files):
    bar = st.progress(0.0, "Saving")

    def advance(stage: str, share: float) -> None:
        start, length = STAGES.get(stage, (0.9, 0))
        bar.progress(start + share * length, stage)

    try:
        state["outcome"] = uploads.upload(db, [(file.name, file) for file in files], advance)
        if data.shows_samples():
            st.query_params.from_dict({"data": "own"})
    except CachewhyError as error:
        state["outcome"] = f"{error}\nNothing was changed."
    state["batch"] += 1  # a new uploader, so that the files leave memory
    st.rerun()

if isinstance(outcome := state.get("outcome"), str):
    drawing.notice(outcome, "error")
elif outcome:
    drawing.draw("upload", "result", outcome)
else:
    drawing.draw("upload", "kinds")

if is_empty:
    drawing.draw("upload", "samples")
elif earlier := data.fetch(uploads.uploads, db=db):
    drawing.section("Uploads", "Undoing one removes its requests and their text from the database.")
    for upload in earlier[:MOST_UPLOADS]:
        with st.container(border=True):
            with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
                st.text(moment(upload["uploaded_at"]))
                is_undone = st.button("Undo", key=f"undo_{upload['source'][-16:]}", icon=":material/undo:")
            drawing.draw("upload", "files", upload)
        if is_undone:
            with st.spinner("Removing"):
                uploads.undo(db, upload["source"])
            state.pop("outcome", None)
            st.rerun()
