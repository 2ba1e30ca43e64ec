"""Asks for the password or a login, where `cachewhy.serving` set one up."""

import hmac
import os
import threading
import time

import streamlit as st

from cachewhy_dashboard import drawing

_guessing = threading.Lock()


def admit() -> None:
    """Returns only for a visitor who may see the data."""
    password, needs_login = os.environ.get("CACHEWHY_PASSWORD"), os.environ.get("CACHEWHY_LOGIN")
    if st.session_state.get("is_admitted") or not (password or needs_login):
        return
    if not password and st.user.get("is_logged_in"):
        return
    with st.columns([1, 1, 1])[1]:
        st.space("large")
        drawing.draw("parts", "brand")
        if password:
            _ask_for(password)
        else:
            st.button("Log in", on_click=st.login, type="primary", width="stretch")
    st.stop()


def _ask_for(password: str) -> None:
    with st.form("gate"):
        given = st.text_input("Password", type="password", autocomplete="current-password", key="password")
        if not st.form_submit_button("Open the dashboard", type="primary", width="stretch"):
            return
    with _guessing:  # one wrong guess a second, however many tabs try
        if hmac.compare_digest(given.encode(), password.encode()):
            st.session_state["is_admitted"] = True
            st.rerun()
        time.sleep(1)
    drawing.notice("That is not the password.", "error")
