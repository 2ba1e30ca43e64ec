"""Plans the phases whose calls have bodies, family by family, on the workers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from math import inf
from typing import NamedTuple

import polars as pl

from cachewhy.analysis.counted_plans import TOKEN_CHANGES
from cachewhy.analysis.ordering import in_replay_order
from cachewhy.analysis.phases import Phase, Phased
from cachewhy.analysis.records import priced_calls
from cachewhy.config import Config
from cachewhy.plans.families import Order, changes_of, plan_family
from cachewhy.plans.steps import Layout
from cachewhy.prompts.spool import SpoolReader
from cachewhy.providers.rules import Rulebook
from cachewhy.workers import Workers

c = pl.col
CHANGE_COLUMNS = pl.Schema(dict.fromkeys(("row", "step_no", *TOKEN_CHANGES), pl.Int64()))
_TASK_CALLS = 4000
_HOUR = 3600.0

# Fetches the calls with these numbers, with all that a replay needs, and a reader for their text.
Fetch = Callable[[pl.Series], tuple[pl.DataFrame, SpoolReader]]


class Known(NamedTuple):
    """What a run found for a phase."""

    fingerprint: int
    layout: Layout


class Planned(NamedTuple):
    layouts: dict[int, Known]  # by group
    changes: pl.DataFrame  # one row per call and step that changes its tokens
    priced_rows: pl.Series  # the calls that were priced anew


class _Family(NamedTuple):
    orders: dict[int, Order]
    calls: pl.DataFrame  # the `row`, `call_no`, `group` and `is_priced` of those to replay


def plan_phases(
    phased: Phased,
    known: Mapping[int, Known],
    changed_from: float,
    fetch: Fetch,
    config: Config,
    workers: Workers,
    markers_only: bool = False,
) -> Planned:
    """`known` is by phase id. No call that started before `changed_from` has changed since."""
    fingerprints = {
        phase.group: phased.fingerprint(phase) for phase in phased.phases if phase.has_body and phase.has_room
    }
    families = list(_families(phased, known, fingerprints, changed_from))

    def tasks() -> Iterator[Callable[[], tuple[dict[int, Layout], pl.DataFrame]]]:
        for some in _in_batches(families, workers.count):
            wanted = pl.concat(family.calls.with_columns(family=number) for number, family in enumerate(some))
            calls, reader = fetch(wanted["call_no"])
            reader = reader.carrying(calls["blocks"]) if workers.are_remote else reader
            orders = [family.orders for family in some]
            yield partial(_plan, calls.join(wanted, on="call_no"), orders, reader, config, markers_only)

    layouts = {
        phase.group: known[phase.phase_id]
        for phase in phased.phases
        if phase.group in fingerprints and phase.phase_id in known
    }
    changes = [pl.DataFrame(schema=CHANGE_COLUMNS)]
    for found, own_changes in workers.results(tasks()):
        layouts |= {group: Known(fingerprints[group], layout) for group, layout in found.items()}
        changes.append(own_changes)
    priced = [pl.Series(dtype=pl.Int64), *(family.calls.filter("is_priced")["row"] for family in families)]
    return Planned(layouts, pl.concat(changes), pl.concat(priced))


def warm_up_seconds(calls: pl.DataFrame) -> float:
    """A replay that begins this much earlier has the cache in the same state as one that began long before."""
    return 2 * max(_HOUR, calls.select(c("long").max()).item() or 0)


def _families(
    phased: Phased, known: Mapping[int, Known], fingerprints: Mapping[int, int], changed_from: float
) -> Iterator[_Family]:
    members: dict[object, list[Phase]] = defaultdict(list)
    for phase in phased.phases:
        if phase.has_body:
            members[phase.clock, phase.lead_id or phase.template_id].append(phase)
    for phases in members.values():
        orders, price_from = {}, inf
        for phase in phases:
            if phase.group in fingerprints:
                earlier = known.get(phase.phase_id)
                is_current = earlier is not None and earlier.fingerprint == fingerprints[phase.group]
                orders[phase.group] = Order(0 if is_current else phase.sample_calls, earlier and earlier.layout)
                if not is_current or phase.first_at is None:
                    price_from = min(price_from, phase.first_at or -inf)
                elif earlier and earlier.layout.steps and (phase.last_at or 0) >= changed_from:
                    price_from = min(price_from, changed_from)
        if price_from < inf:
            yield _Family(orders, _to_replay(phased, phases, orders, price_from))


def _to_replay(phased: Phased, phases: list[Phase], orders: dict[int, Order], price_from: float) -> pl.DataFrame:
    calls = pl.concat(
        phased.calls.slice(phase.first_row, phase.calls).select("row", "call_no", "group", "started_at", "long")
        for phase in phases
    )
    at, last_at = c("started_at").fill_null(0), max(phase.last_at or 0 for phase in phases if phase.group in orders)
    needed = calls.filter(at.is_between(price_from - warm_up_seconds(calls), last_at))
    return needed.select("row", "call_no", "group", is_priced=at >= price_from)


def _in_batches(families: list[_Family], worker_count: int) -> Iterator[list[_Family]]:
    """The largest first, so that no worker is left with a long one at the end."""
    most = min(_TASK_CALLS, sum(len(family.calls) for family in families) // (2 * worker_count - 1))
    batch, size = [], 0
    for family in sorted(families, key=lambda family: -len(family.calls)):
        batch.append(family)
        if (size := size + len(family.calls)) >= most:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _plan(
    calls: pl.DataFrame, orders: list[dict[int, Order]], reader: SpoolReader, config: Config, markers_only: bool
) -> tuple[dict[int, Layout], pl.DataFrame]:
    calls = in_replay_order(calls, config).sort("family", maintain_order=True)
    records, texts = priced_calls(calls, Rulebook(config)), reader.texts()
    layouts: dict[int, Layout] = {}
    changes, start = [], 0
    for count, number in calls["family"].rle().struct.unnest().iter_rows():
        own = records[start : start + count]
        found = plan_family(own, orders[number], texts, markers_only)
        changes += [(start + index, *rest) for index, *rest in changes_of(own, found, texts)]
        layouts, start = layouts | found, start + count
    rows = pl.DataFrame(changes, CHANGE_COLUMNS, orient="row")
    return layouts, rows.with_columns(calls["row"][rows["row"]]).filter(calls["is_priced"][rows["row"]])
