"""The frame around every page: the gate, the navigation and the filters."""

import streamlit as st

from cachewhy.errors import CachewhyError
from cachewhy_dashboard import address, data, drawing, filters, gate, upload_page

PAGES = {
    "overview": ("Overview", "space_dashboard"),
    "spend": ("Spend", "payments"),
    "plan": ("Plan", "route"),
    "templates": ("Templates", "table_rows"),
    "map": ("Prompt map", "straighten"),
    "divergence": ("Divergence", "difference"),
    "conversation": ("Conversation", "forum"),
    "whatif": ("What-if", "tune"),
    "upload": ("Upload", "upload"),
    "sql": ("SQL", "terminal"),
}

st.set_page_config(layout="wide", page_icon=drawing.ICON)
pages = [
    st.Page(f"screens/{name}.py", title=title, icon=f":material/{icon}:", url_path=name)
    for name, (title, icon) in PAGES.items()
]
# Streamlit serves the default page at / alone, so the overview is there twice.
home = st.Page("screens/overview.py", title=pages[0].title, icon=pages[0].icon, url_path="home", default=True)
page = st.navigation([home, *pages], position="hidden")
st.set_page_config(page_title=f"{page.title} · cachewhy")
drawing.prepare()
gate.admit()

with st.sidebar:
    drawing.draw("parts", "brand")
    with st.container(gap=None):
        for listed in pages:
            st.page_link(page if page.title == listed.title else listed, query_params=address.kept(), width="stretch")

try:
    if data.is_empty():
        # In place of the page, since a redirect would trap the browser's Back button.
        upload_page.draw(is_at_own_address=page.url_path == "upload")
    else:
        with st.sidebar:
            filters.draw(page.url_path)
        page.run()
except CachewhyError as error:
    drawing.notice(str(error), "error")
