"""Long lists, a page at a time. The address holds the page's number."""

from collections.abc import Sequence
from math import ceil
from typing import TypeVar

import streamlit as st

from cachewhy_dashboard import address, drawing

T = TypeVar("T")


def paged(rows: Sequence[T], size: int, noun: str) -> Sequence[T]:
    """Draws the links to the other pages, if there are any, and returns the rows of this one."""
    asked, last = st.query_params.get("page", ""), max(1, ceil(len(rows) / size))
    page = min(max(int(asked[:9]), 1), last) if asked.isdecimal() else 1
    start, end = (page - 1) * size, min(page * size, len(rows))
    if last > 1:
        others = {"first": 1, "previous": page - 1, "next": page + 1, "last": last}
        hrefs = {
            name: address.here(page=other) for name, other in others.items() if other != page and 1 <= other <= last
        }
        drawing.draw("parts", "pager", hrefs, f"{noun} {start + 1:,} to {end:,} of {len(rows):,}")
    return rows[start:end]
