"""The page's address holds all that it shows, so that any view can be linked to."""

from collections.abc import Callable, Mapping, Sequence
from urllib.parse import urlencode

import streamlit as st

FILTERS = {
    "template_id": "Template",
    "model": "Model",
    "provider": "Provider",
    "service": "Service",
    "api_key": "Key",
    "tag": "Tag",
}
_KEPT = ("data", "period", "from", "to", *FILTERS)


def kept() -> dict[str, list[str]]:
    """The part of the address that holds across pages."""
    return {key: values for key in _KEPT if (values := st.query_params.get_all(key))}


def link(page: str, is_filtered: bool = True, **given: str | None) -> str:
    carried = {key: values for key, values in kept().items() if is_filtered or key == "data"}
    query = urlencode({key: value for key, value in (carried | given).items() if value is not None}, doseq=True)
    return f"./{'' if page == 'overview' else page}{'?' * bool(query)}{query}"


def request_links(page: str, requests: Mapping[str, str], **given: str) -> dict[str, str]:
    """A link for each request id, under the same key."""
    return {name: link(page, True, request=request_id, **given) for name, request_id in requests.items()}


def choose(
    label: str,
    key: str,
    options: Sequence[str],
    current: str | None,
    describe: Callable[[str], str] = str,
    resets: Sequence[str] = (),
) -> None:
    """A drop-down list that writes its choice to the address."""

    def write() -> None:
        st.query_params[key] = st.session_state[f"choice_{key}"]
        for stale in resets:
            st.query_params.pop(stale, None)

    st.session_state[f"choice_{key}"] = current if current in options else None
    st.selectbox(label, options, format_func=describe, key=f"choice_{key}", on_change=write)


def choose_many(label: str, key: str, options: Sequence[str], describe: Callable[[str], str]) -> None:
    def write() -> None:
        st.query_params[key] = st.session_state[f"choice_{key}"]

    current = st.session_state[f"choice_{key}"] = list(dict.fromkeys(st.query_params.get_all(key)))
    listed = list(dict.fromkeys([*options, *current]))
    st.multiselect(label, listed, format_func=describe, key=f"choice_{key}", on_change=write, placeholder="All")
