"""The Upload page, which also stands in for every other page while the database is empty."""

from pathlib import Path

import streamlit as st

from cachewhy.facade import Row
from cachewhy.facade.pages import uploads
from cachewhy.words import moment
from cachewhy_dashboard import data, drawing
from cachewhy_dashboard.paging import paged
from cachewhy_dashboard.upload_worker import Task, Worker

PAGE_UPLOADS = 10
# Where each stage begins on the progress bar, and how much of it the stage takes.
_STAGES = {"Reading": (0.05, 0.6), "Analysing": (0.7, 0), "Storing": (0.9, 0)}


def draw(is_at_own_address: bool) -> None:
    db = data.own_database()
    worker: Worker = st.session_state.setdefault("upload_worker", Worker())
    # Read once, and before the database, so that the page never shows a result beside the list from before it.
    task, seen_round, is_busy = worker.task, worker.round, worker.is_busy
    if is_busy and (not is_at_own_address or data.shows_samples()):
        # So that the result stays in view when the database is no longer empty, and the links lead to it.
        st.switch_page("screens/upload.py", query_params={"data": "own"})
    is_empty = data.is_empty(db)
    drawing.heading(
        "Find out why your prompt cache misses" if is_empty else "Upload",
        f"Logs are analysed on the machine that runs this app, and stored in {db.name}.",
    )
    files = st.file_uploader(
        "Drop logs here: plain, compressed or in archives. The format is detected.",
        accept_multiple_files=True,
        key=f"files_{seen_round}",  # a new uploader each round, so that the files leave memory
    )
    if st.button("Analyse", key="analyse", type="primary", disabled=is_busy or not files) and files:
        worker.upload(seen_round, db, [(file.name, file) for file in files])
        st.rerun()

    if task and is_busy:
        _progress(task)
    elif task and task.failure:
        drawing.notice(task.failure, "error")
    elif task:
        drawing.draw("upload", "stored" if task.kind == "upload" else "removed", task.outcome)
    else:
        drawing.draw("upload", "kinds")

    if is_empty:
        drawing.draw("upload", "samples")
    elif listed := data.fetch(uploads.uploads, db=db):
        drawing.section("Uploads", "The newest first")
        for upload in paged(listed, PAGE_UPLOADS, "Uploads"):
            _card(upload, db, worker, seen_round, is_busy)


@st.fragment(run_every=0.3)
def _progress(task: Task) -> None:
    if not task.is_running:
        st.rerun()
    start, length = _STAGES.get(task.stage, (0, 0))
    st.progress(start + task.share * length, task.stage)


def _card(upload: Row, db: Path, worker: Worker, seen_round: int, is_busy: bool) -> None:
    key = f"{upload['source']}_{seen_round}"
    with st.container(border=True):
        with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
            st.text(moment(upload["uploaded_at"]))
            with st.popover("Undo", icon=":material/undo:", disabled=is_busy, key=f"undo_{key}"):
                st.text("Delete what only this upload holds? You would need the files to get it back.")
                if st.button("Remove this upload", type="primary", key=f"remove_{key}"):
                    worker.undo(seen_round, db, upload["source"])
                    st.rerun()
        drawing.draw("upload", "files", upload)
