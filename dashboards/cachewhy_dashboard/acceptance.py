"""The form that accepts a finding, or takes that back."""

import streamlit as st

from cachewhy.errors import CachewhyError
from cachewhy.facade import Database, Row
from cachewhy_dashboard import data, drawing

_LENGTHS = {None: "No end", "7d": "7 days", "30d": "30 days", "90d": "90 days"}


def draw(finding: Row) -> None:
    with st.form(f"accept_{finding['finding_id']}"):
        drawing.draw("parts", "acceptance", finding)
        left, right = st.columns(2)
        note = left.text_input("Why it is accepted")
        length = right.radio("For", list(_LENGTHS), format_func=_LENGTHS.__getitem__, horizontal=True)
        with st.container(horizontal=True):
            accepts = st.form_submit_button("Accept the finding", type="primary")
            withdraws = finding["acceptance"] and st.form_submit_button("Withdraw the acceptance")
    if not (accepts or withdraws):
        return
    database = Database(data.database())
    try:
        if accepts:
            database.accept(finding["finding_id"], note, length)
        else:
            database.withdraw_acceptance(finding["finding_id"])
    except CachewhyError as error:
        drawing.notice(str(error), "error")
        return
    del st.query_params["accept"]
    st.rerun()
