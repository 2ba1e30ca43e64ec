"""The charts, as Vega-Lite. Their times are UTC. Log text reaches them only as a tooltip's value, which is escaped."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any

import streamlit as st

from cachewhy.facade import Row
from cachewhy.words import moment, spoken, usd
from cachewhy_dashboard.answers.spend import Bar
from cachewhy_dashboard.answers.templates import TemplateHistory

Spec = dict[str, Any]
_GREEN, _AMBER, _GREY, _RED, _INDIGO = "#12a08a", "#f0a030", "#8b94a7", "#e5484d", "#6d6af0"
PART_COLOURS = (_INDIGO, _GREEN, _AMBER, "#d6609b", "#3fa7e0", "#a9763f", "#93b83a", _GREY)
_KINDS = {"Read": "read_tokens", "Written": "write_tokens", "Uncached": "uncached_tokens"}
_TIME: Spec = {
    "field": "at",
    "type": "temporal",
    "title": None,
    "scale": {"type": "utc"},
    "axis": {
        "grid": False,
        "tickCount": 8,
        "labelSeparation": 12,
        "labelExpr": "utcFormat(datum.value, datum.value % 86400000 ? '%H:%M'"
        " : utcdate(datum.value) == 1 && !utcmonth(datum.value) ? '%Y' : '%b %d')",
    },
}
_LEAST_STEPS = 9
_WHEN = {"field": "when", "title": "From"}
_GAP_TICKS = {
    1: "1 s",
    10: "10 s",
    60: "1 min",
    300: "5 min",
    900: "15 min",
    3600: "1 h",
    21_600: "6 h",
    86_400: "1 day",
    30 * 86_400: "30 days",
}
_COUNTS: Spec = {"tickCount": 4, "tickMinStep": 1, "labelExpr": "format(datum.value, '~s')"}


def step_note(seconds: int) -> str:
    step = {86_400: "day", 7 * 86_400: "week"}.get(seconds) or spoken(seconds).removeprefix("1 ")
    return f"Per {step}, UTC"


def tokens_over_time(steps: list[Row], seconds: int) -> None:
    values = []
    for step in steps:
        below = 0
        for kind, column in _KINDS.items():
            bar = {"kind": kind, "tokens": step[column], "below": below, "above": below + step[column]}
            values.append(_at(step["at"]) | bar | {"until": _bar_end(step["at"], seconds)})
            below += step[column]
    scale = {"domain": list(_KINDS), "range": [_GREEN, _AMBER, _GREY]}
    encoding = {
        "x": _steps_axis(steps[0]["at"], steps[-1]["at"], seconds),
        "x2": {"field": "until"},
        "y": {"field": "above", "type": "quantitative", "title": None, "axis": _COUNTS},
        "y2": {"field": "below"},
        "color": {"field": "kind", "scale": scale, "legend": {"orient": "top", "title": None, "offset": 4}},
        "tooltip": [_WHEN, {"field": "kind", "title": "Input"}, {"field": "tokens", "title": "Tokens", "format": ","}],
    }
    _show({"data": {"values": values}, "mark": "rect", "encoding": encoding}, 220, "Input tokens over time")


def spend_over_time(bars: list[Bar], names: list[str], seconds: int) -> None:
    values, stacked = [], defaultdict[datetime, float](float)
    for bar in bars:
        below = stacked[bar.at]
        stacked[bar.at] += bar.cost_usd
        shape = {"below": below, "above": stacked[bar.at], "until": _bar_end(bar.at, seconds)}
        words = {"name": names[bar.part], "cost": usd(bar.cost_usd), "colour": PART_COLOURS[bar.part]}
        values.append(_at(bar.at) | shape | words)
    dollars = "$.2f" if 0.05 <= max(stacked.values()) < 5 else "$,~f"  # whole cents, where the ticks are those
    encoding = {
        "x": _steps_axis(bars[0].at, bars[-1].at, seconds),
        "x2": {"field": "until"},
        "y": {"field": "above", "type": "quantitative", "title": None, "axis": {"format": dollars, "tickCount": 4}},
        "y2": {"field": "below"},
        "color": {"field": "colour", "type": "nominal", "scale": None},
        "tooltip": [_WHEN, {"field": "name", "title": "For"}, {"field": "cost", "title": "Spend"}],
    }
    _show({"data": {"values": values}, "mark": "rect", "encoding": encoding}, 260, "Dollars over time")


def hit_ratio_over_time(history: TemplateHistory) -> None:
    """A point stands in the middle of its step. The line is dotted across steps with no calls."""
    ratios, length, run, previous = [], timedelta(seconds=history.step_seconds), 0, history.steps[0]["at"]
    for step in history.steps:
        run += step["at"] - previous > length
        previous = step["at"]
        ratios.append(_at(previous) | {"at": _ms(previous + length / 2), "ratio": step["hit_ratio"], "run": run})
    streaks = [_at(s["started_at"]) | {"until": _ms(s["ended_at"])} for s in history.streaks if s["started_at"]]
    # The first version of a period began with it, or before it.
    versions = [_at(v["started_at"]) | {"name": f"Version {v['version']}"} for v in history.versions[1:]]
    ratio: Spec = {"field": "ratio", "type": "quantitative", "title": None, "scale": {"domain": [0, 1]}}
    ratio["axis"] = {"format": "%", "tickCount": 4}
    layers = [
        _layer(streaks, {"type": "rect", "color": _RED, "opacity": 0.1}, x=_TIME, x2={"field": "until"}),
        _layer(ratios, {"type": "line", "color": _INDIGO, "strokeDash": [1, 4], "strokeWidth": 1.5}, x=_TIME, y=ratio),
        _layer(
            ratios,
            {"type": "line", "color": _INDIGO, "point": {"size": 30, "color": _INDIGO}},
            x=_TIME,
            y=ratio,
            detail={"field": "run"},
            tooltip=[_WHEN, {"field": "ratio", "title": "Hit ratio", "format": ".1%"}],
        ),
        *_marks(versions, _TIME),
    ]
    _show({"layer": layers}, 230, "Hit ratio over time")


def gaps(ranges: list[Row], lifetime: float) -> None:
    values = [
        row
        | {"gap": f"about {spoken(row['from_seconds'])}", "until": 0.96 * row["to_seconds"], "at": row["from_seconds"]}
        for row in ranges
    ]
    domain = [min(lifetime / 30, values[0]["at"]), max(lifetime * 12, values[-1]["until"])]
    names = " : ".join(f"datum.value == {seconds} ? '{name}'" for seconds, name in _GAP_TICKS.items())
    axis = {"values": list(_GAP_TICKS), "labelExpr": f"{names} : ''", "grid": False}
    x = {"field": "at", "type": "quantitative", "title": None, "scale": {"type": "log", "domain": domain}, "axis": axis}
    bars = _layer(
        values,
        {"type": "rect"},
        x=x,
        x2={"field": "until"},
        y={"field": "requests", "type": "quantitative", "title": None, "axis": _COUNTS},
        y2={"datum": 0},
        color={"condition": {"test": "datum.is_late", "value": _AMBER}, "value": _GREEN},
        tooltip=[{"field": "gap", "title": "Gap"}, {"field": "requests", "title": "Requests", "format": ","}],
    )
    limit = _marks([{"at": lifetime, "name": f"Lifetime, {spoken(lifetime)}"}], x)
    _show({"layer": [bars, *limit]}, 190, "Gaps between requests")


def _steps_axis(first_step: datetime, last_step: datetime, seconds: int) -> Spec:
    """The time axis of a bar chart. Few steps get a margin, so that one bar does not fill the chart."""
    first, last = _ms(first_step), _ms(last_step) + 1000 * seconds
    margin = max(0, _LEAST_STEPS * 1000 * seconds - (last - first)) / 2
    return _TIME | {"scale": {"type": "utc", "domain": [first - margin, last + margin]}}


def _bar_end(start: datetime, seconds: int) -> float:
    """Short of the step's end, to leave a gap before the next bar."""
    return _ms(start) + 860 * seconds


def _marks(values: list[Row], x: Spec) -> list[Spec]:
    label = {"type": "text", "align": "left", "dx": 4, "dy": -8, "color": _GREY, "fontWeight": 600}
    return [
        _layer(values, {"type": "rule", "strokeDash": [4, 3], "color": _GREY, "strokeWidth": 1.5}, x=x),
        _layer(values, label, x=x, y={"value": 0}, text={"field": "name"}),
    ]


def _layer(values: list[Row], mark: Spec, **encoding: object) -> Spec:
    return {"data": {"values": values}, "mark": mark, "encoding": encoding} if values else {}


def _at(at: datetime) -> Row:
    return {"at": _ms(at), "when": moment(at.replace(tzinfo=at.tzinfo or UTC))}


def _ms(at: datetime) -> float:
    return at.replace(tzinfo=at.tzinfo or UTC).timestamp() * 1000


def _show(spec: Spec, height: int, description: str) -> None:
    layers = [layer for layer in spec.get("layer", [spec]) if layer]
    st.vega_lite_chart(spec={"layer": layers, "padding": {"top": 6}}, height=height, width="stretch", alt=description)
