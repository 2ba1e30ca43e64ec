"""The frame around every page: the gate, the navigation and the filters."""

import streamlit as st

from cachewhy.errors import CachewhyError
from cachewhy_dashboard import address, data, drawing, filters, gate

PAGES = {
    "overview": ("Overview", "space_dashboard"),
    "templates": ("Templates", "table_rows"),
    "map": ("Prompt map", "straighten"),
    "divergence": ("Divergence", "difference"),
    "conversation": ("Conversation", "forum"),
    "whatif": ("What-if", "tune"),
    "upload": ("Upload", "upload"),
    "sql": ("SQL", "terminal"),
}

st.set_page_config(layout="wide", page_icon=drawing.ICON)
pages = {
    name: st.Page(
        f"screens/{name}.py", title=title, icon=f":material/{icon}:", url_path=name, default=name == "overview"
    )
    for name, (title, icon) in PAGES.items()
}
page = st.navigation(list(pages.values()), position="hidden")
st.set_page_config(page_title=f"{page.title} · cachewhy")
drawing.prepare()
gate.admit()

with st.sidebar:
    drawing.draw("parts", "brand")
    with st.container(gap=None):
        for listed in pages.values():
            st.page_link(listed, query_params=address.kept(), width="stretch")

try:
    if not data.is_empty():
        with st.sidebar:
            filters.draw(page.url_path)
    elif page.url_path != "upload":
        st.switch_page(pages["upload"], query_params=address.kept())
    page.run()
except CachewhyError as error:
    drawing.notice(str(error), "error")
