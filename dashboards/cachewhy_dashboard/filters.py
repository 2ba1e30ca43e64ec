"""The filters in the sidebar, and the selection that they stand for."""

from datetime import UTC, date, datetime

import streamlit as st

from cachewhy.errors import ConfigError
from cachewhy.facade import DIMENSIONS, EVERYTHING, Selection, template_named
from cachewhy.times import duration
from cachewhy_dashboard import address, data, drawing
from cachewhy_dashboard.answers.catalogue import MOST_CHOICES
from cachewhy_dashboard.answers.ranking import Ranking, newest_request, ranking

ALL = "all"  # in place of a template's id
_PERIODS = {
    "all": "All time",
    "1h": "Newest hour",
    "24h": "Newest 24 hours",
    "7d": "Newest 7 days",
    "30d": "Newest 30 days",
    "dates": "Between dates",
}


def selection() -> Selection:
    period, newest = _period(), data.catalogue().last_at
    since = until = None
    if period == "dates":
        first, last = (datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp() for day in _dates())
        since, until = first, last + duration("1d")
    elif period != "all" and newest:
        since = newest - duration(period)
    chosen = {key: tuple(st.query_params.get_all(key)) for key in DIMENSIONS}
    return Selection(since, until, **chosen | {"template_id": tuple(map(_template_id, chosen["template_id"]))})


def of_template(template_id: str) -> Selection:
    return selection() if template_id == ALL else selection()._replace(template_id=(template_id,))


def linked_template() -> str | None:
    """The template that the address names, by its own id or by a finding's."""
    if not (named := st.query_params.get("template")):
        return None
    if template_id := data.fetch(template_named, named):
        return template_id
    raise ConfigError(f"No template or finding is called {named!r}. The Templates page lists them.")


def chosen_template(ranked: Ranking) -> str:
    """The linked template or ALL, else the one to fix first."""
    if st.query_params.get("template") == ALL:
        return ALL
    return linked_template() or str((ranked.findings or ranked.templates)[0]["template_id"])


def choose_template(
    ranked: Ranking, current: str, offers_all: bool = True, keeps: dict[str, str] | None = None
) -> None:
    """Lists the templates with findings, then the others. Past MOST_CHOICES, the rest are typed in by name."""
    in_order = list(dict.fromkeys(row["template_id"] for row in (*ranked.findings, *ranked.templates)))
    listed = list(dict.fromkeys([ALL] * offers_all + in_order[:MOST_CHOICES] + [current]))
    names = data.catalogue().templates | {ALL: "All"}
    is_open = len(in_order) > MOST_CHOICES
    address.choose(
        "Template", "template", listed, current, lambda key: names.get(key, key), ("page", "request"), keeps, is_open
    )


def typical_request(within: Selection) -> str | None:
    """The example of the first finding, else the newest miss or call."""
    examples = (finding["example_request_id"] for finding in data.fetch(ranking, within=within).findings)
    return next(filter(None, examples), None) or data.fetch(newest_request, within=within)


def open_request() -> str | None:
    return st.query_params.get("request") or typical_request(selection())


def draw(page: str) -> None:
    catalogue = data.catalogue()
    # The filters may have chosen the open request, which must stay open without them.
    subject = {"request": open_request()} if page == "divergence" else {}
    drawing.draw("parts", "filters_heading", address.unfiltered(**subject) if selection() != EVERYTHING else None)
    if catalogue.last_at:
        address.choose("Time (UTC)", "period", list(_PERIODS), _period(), _PERIODS.__getitem__, resets=("from", "to"))
    if _period() == "dates":
        _choose_dates()
    for key, label in DIMENSIONS.items():
        if (choices := catalogue.choices.get(key, [])) or key in st.query_params:
            describe = catalogue.template_name if key == "template_id" else str
            address.choose_many(label, key, choices, describe, is_open=len(choices) == MOST_CHOICES)


def _template_id(given: str) -> str:
    """The id of a template that was chosen from the list, or typed in by name."""
    return given if given in data.catalogue().templates else data.fetch(template_named, given) or given


def _period() -> str:
    period = st.query_params.get("period", "all")
    return period if period in _PERIODS else "all"


def _dates() -> tuple[date, date]:
    def day(key: str, otherwise: float | None) -> date:
        try:
            return date.fromisoformat(st.query_params.get(key, ""))
        except ValueError:
            return datetime.fromtimestamp(otherwise or 0, UTC).date()

    first, last = sorted((day("from", data.catalogue().first_at), day("to", data.catalogue().last_at)))
    return first, last


def _choose_dates() -> None:
    first, last = _dates()
    chosen = st.date_input("Dates (UTC)", (first, last), format="YYYY-MM-DD")
    if len(chosen) == 2 and chosen != (first, last):
        st.query_params.update({"from": chosen[0].isoformat(), "to": chosen[1].isoformat()})
        st.rerun()
