"""Where the money went: dollars over time, by template, model, team or user."""

import streamlit as st

from cachewhy.errors import ConfigError
from cachewhy.facade import DIMENSIONS
from cachewhy.times import duration
from cachewhy.words import period, usd
from cachewhy_dashboard import address, charts, data, drawing, filters
from cachewhy_dashboard.answers.spend import CHARTED_PARTS, SOURCES, Part, breakdowns, spend
from cachewhy_dashboard.answers.waterfall import waterfall
from cachewhy_dashboard.paging import paged

PAGE_ROWS = 12  # so that the comparison below stays near
LENGTHS = {"24h": "The newest 24 hours", "7d": "The newest 7 days", "30d": "The newest 30 days"}

within = filters.selection()
offered = data.fetch(breakdowns, within=within)
if not offered:
    drawing.heading("Spend")
    drawing.nothing_matches()
    st.stop()
source = asked if (asked := st.query_params.get("source", "")) in offered else next(iter(offered))
dimension = asked if (asked := st.query_params.get("by", "")) in offered[source] else offered[source][0]
shown = data.fetch(spend, source, dimension, within=within)


def name_of(part: Part) -> str:
    if part.value is None:
        return "Not logged"
    return drawing.template_name(part.value) if dimension == "template_id" else part.value


def compare_periods() -> None:
    """The period of the filters with the one before it. Without one, the newest day, week or month."""
    drawing.section("Why it changed", "Against the period of the same length before")
    compared, newest = within, data.catalogue().last_at
    if within.since is None and newest:
        length = asked if (asked := st.query_params.get("compare", "")) in LENGTHS else "24h"
        with st.columns(2)[0]:
            address.choose("Compare", "compare", list(LENGTHS), length, LENGTHS.__getitem__)
        if length != "24h":  # which is what `cachewhy compare` takes unasked
            compared = within._replace(since=newest - duration(length))
    try:
        drawing.draw("spend", "waterfall", data.ask(waterfall, compared))
    except ConfigError:
        drawing.notice("Neither period has a call with a time and a price, so there is nothing to compare.")


drawing.heading("Spend", period(shown.totals["first_at"], shown.totals["last_at"]))
drawing.draw("spend", "figures", shown.totals, source == "exports")
left, right = st.columns(2)
with left:
    address.choose("Break down by", "by", offered[source], dimension, DIMENSIONS.__getitem__, resets=("page",))
if len(offered) > 1:
    with right:
        address.choose("From", "source", list(offered), source, lambda name: SOURCES[name].title, resets=("page",))

names = [name_of(part) for part in shown.parts[:CHARTED_PARTS]] + ["All others"] * (len(shown.parts) > CHARTED_PARTS)
if shown.bars:
    note = charts.step_note(shown.step_seconds)
    if untimed := shown.totals["untimed_usd"]:
        note += f". Calls with no time, or a stray one, are only in the totals: {usd(untimed)}."
    drawing.section("Dollars over time", note)
    charts.spend_over_time(shown.bars, names, shown.step_seconds)
if [part.value for part in shown.parts] == [None]:
    drawing.notice(f"No call here names its {DIMENSIONS[dimension].lower()}. Add it to the log to see who spends what.")

places = paged(range(len(shown.parts)), PAGE_ROWS, "Rows")
rows = [(shown.parts[n], name_of(shown.parts[n]), charts.PART_COLOURS[min(n, CHARTED_PARTS)]) for n in places]
drawing.draw("spend", "parts", rows, shown.totals, dimension, DIMENSIONS[dimension], source == "exports")
compare_periods()
