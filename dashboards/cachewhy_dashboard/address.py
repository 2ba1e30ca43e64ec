"""The page's address holds all that it shows, so that any view can be linked to."""

from collections.abc import Callable, Mapping, Sequence
from urllib.parse import urlencode

import streamlit as st

from cachewhy.facade import DIMENSIONS

_FILTERS = ("period", "from", "to", *DIMENSIONS)
_KEPT = ("data", *_FILTERS)


def kept() -> dict[str, list[str]]:
    """The part of the address that holds across pages."""
    return {key: values for key in _KEPT if (values := st.query_params.get_all(key))}


def link(page: str, **given: str | int | None) -> str:
    """The address of a page, with the filters. None leaves a parameter out."""
    return f"./{'' if page == 'overview' else page}{_query(kept() | given).removesuffix('?')}"


def here(**given: str | int | None) -> str:
    """The address of what is shown now, with these parameters changed."""
    return _query({key: st.query_params.get_all(key) for key in st.query_params} | given)


def unfiltered(**given: str | None) -> str:
    return here(**dict.fromkeys((*_FILTERS, "page")) | given)


def _query(parameters: Mapping[str, object]) -> str:
    return "?" + urlencode({key: value for key, value in parameters.items() if value is not None}, doseq=True)


def request_links(page: str, requests: Mapping[str, str], **given: str) -> dict[str, str]:
    """A link for each request id, under the same key."""
    return {name: link(page, request=request_id, **given) for name, request_id in requests.items()}


def choose(
    label: str,
    key: str,
    options: Sequence[str],
    current: str | None,
    describe: Callable[[str], str] = str,
    resets: Sequence[str] = (),
    keeps: Mapping[str, str] | None = None,
    is_open: bool = False,
) -> None:
    """A drop-down list that writes its choice to the address, along with the page's other choices in `keeps`.

    With `is_open`, a value that is not listed can be typed in.
    """

    def write() -> None:
        st.query_params.update({**(keeps or {}), key: st.session_state[f"choice_{key}"]})
        for stale in resets:
            st.query_params.pop(stale, None)

    st.session_state[f"choice_{key}"] = current if current in options else None
    st.selectbox(label, options, format_func=describe, key=f"choice_{key}", on_change=write, accept_new_options=is_open)


def search(label: str, key: str, resets: Sequence[str] = ()) -> str:
    """A search box that writes its text to the address."""

    def write() -> None:
        for stale in (key, *resets):
            st.query_params.pop(stale, None)
        if typed := st.session_state[f"choice_{key}"]:
            st.query_params[key] = typed

    text = st.query_params.get(key, "")
    # Setting it on every run would undo what was typed during the run.
    if st.session_state.get(f"choice_{key}") != text:
        st.session_state[f"choice_{key}"] = text
    st.text_input(
        label,
        key=f"choice_{key}",
        type="search",
        live=True,
        on_change=write,
        placeholder=label,
        label_visibility="collapsed",
    )
    return text


def choose_many(label: str, key: str, options: Sequence[str], describe: Callable[[str], str], is_open: bool) -> None:
    """As `choose`, for any number of values."""

    def write() -> None:
        st.query_params[key] = st.session_state[f"choice_{key}"]

    current = st.session_state[f"choice_{key}"] = list(dict.fromkeys(st.query_params.get_all(key)))
    listed = list(dict.fromkeys([*options, *current]))
    st.multiselect(
        label,
        listed,
        format_func=describe,
        key=f"choice_{key}",
        on_change=write,
        placeholder="All",
        accept_new_options=is_open,
    )
