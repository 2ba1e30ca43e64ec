"""Plans the phases whose calls have bodies, family by family, on the workers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise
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
from cachewhy.plans.trials import LARGE_SAMPLE
from cachewhy.prompts.spool import SpoolReader
from cachewhy.providers.rules import Rulebook
from cachewhy.times import HOUR
from cachewhy.workers import Workers

c = pl.col
CHANGE_COLUMNS = pl.Schema(dict.fromkeys(("row", "step_no", *TOKEN_CHANGES), pl.Int64()))
_TASK_CALLS, _LARGE_CALLS = 4000, 200
FAMILY_CALLS, PIECE_CALLS = 20_000, 15_000  # a larger family is searched first, and then priced in pieces
_MOST_SEARCHED, _STRETCHES = 18_000, 12  # of a longer sample, a search sees so many calls, in even stretches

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
    calls: pl.DataFrame  # the `row`, `call_no`, `group`, `started_at`, `long` and `is_priced` of those to replay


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

    def tasks(waiting: list[_Family]) -> Iterator[Callable[[], tuple[dict[int, Layout], pl.DataFrame]]]:
        for some in _in_batches(waiting, workers.count):
            numbers = [number for number, family in enumerate(some) for _ in range(len(family.calls))]
            wanted = pl.concat(family.calls for family in some).with_columns(family=pl.Series(numbers))
            calls, reader = fetch(wanted["call_no"])
            reader = reader.carrying(calls["blocks"]) if workers.are_remote else reader
            calls = calls.join(wanted.drop("started_at", "long"), on="call_no")
            yield partial(_plan, calls, [family.orders for family in some], reader, config, markers_only)

    layouts = {
        phase.group: known[phase.phase_id]
        for phase in phased.phases
        if phase.group in fingerprints and phase.phase_id in known
    }
    changes = [pl.DataFrame(schema=CHANGE_COLUMNS)]

    def work_through(waiting: list[_Family]) -> None:
        for found, own_changes in workers.results(tasks(waiting)):
            layouts.update((group, Known(fingerprints[group], layout)) for group, layout in found.items())
            changes.append(own_changes)

    large = [family for family in families if len(family.calls) > FAMILY_CALLS]
    searches = [_to_search(family) for family in large if any(one.sample_calls for one in family.orders.values())]
    work_through([*(family for family in families if len(family.calls) <= FAMILY_CALLS), *searches])
    work_through([piece for family in large for piece in _to_price(family, layouts)])
    priced = pl.concat(one.calls for one in families).filter("is_priced") if families else changes[0]
    return Planned(layouts, pl.concat(changes), priced["row"])


def warm_up_seconds(calls: pl.DataFrame) -> float:
    """A replay that begins this much earlier has the cache in the same state as one that began long before."""
    return 2 * max(HOUR, calls.select(c("long").max()).item() or 0)


def _families(
    phased: Phased, known: Mapping[int, Known], fingerprints: Mapping[int, int], changed_from: float
) -> Iterator[_Family]:
    members: dict[object, list[Phase]] = defaultdict(list)
    for phase in phased.phases:
        if phase.has_body:
            members[phase.clock, phase.lead_id or phase.template_id].append(phase)
    calls = phased.calls.select("row", "call_no", "group", "started_at", "long", is_priced=True)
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
            yield _Family(orders, _to_replay(calls, phases, orders, price_from))


def _to_replay(every: pl.DataFrame, phases: list[Phase], orders: dict[int, Order], price_from: float) -> pl.DataFrame:
    calls = pl.concat(every.slice(phase.first_row, phase.calls) for phase in phases)
    if all(phase.group in orders and price_from <= (phase.first_at or 0) for phase in phases):
        return calls
    at, last_at = c("started_at").fill_null(0), max(phase.last_at or 0 for phase in phases if phase.group in orders)
    needed = calls.filter(at.is_between(price_from - warm_up_seconds(calls), last_at))
    return needed.with_columns(is_priced=at >= price_from)


def _to_search(family: _Family) -> _Family:
    """Only the calls that the searches look at."""
    samples = {group: order.sample_calls for group, order in family.orders.items()}
    place, sample = pl.int_range(pl.len()).over("group"), c("group").replace_strict(samples, default=0)
    is_seen = (sample <= _MOST_SEARCHED) | (place % (sample // _STRETCHES + 1) < _MOST_SEARCHED // _STRETCHES)
    is_sampled = (place < sample) & is_seen
    is_early = c("started_at").fill_null(0).rank("min") <= LARGE_SAMPLE  # a common breakpoint is tried on these
    calls = family.calls.filter(is_sampled | is_early)
    counts = dict(family.calls.filter(is_sampled)["group"].value_counts().rows())
    orders = {group: order._replace(sample_calls=counts.get(group, 0)) for group, order in family.orders.items()}
    return _Family(orders, calls.with_columns(is_priced=False))


def _to_price(family: _Family, layouts: Mapping[int, Known]) -> Iterator[_Family]:
    """Stretches of time, each with the calls before it that warm the cache."""
    orders = {group: Order(0, layouts[group].layout) for group in family.orders}
    if not any(order.layout and order.layout.steps for order in orders.values()):
        return
    at, warm_up = c("started_at").fill_null(0), warm_up_seconds(family.calls)
    starts = family.calls.filter("is_priced").select(at.sort().gather_every(PIECE_CALLS).unique(maintain_order=True))
    for start, stop in pairwise([*starts.to_series(), inf]):
        calls = family.calls.filter(at.is_between(start - warm_up, stop, closed="left"))
        yield _Family(orders, calls.with_columns(is_priced=at >= start))


def _in_batches(families: list[_Family], worker_count: int) -> Iterator[list[_Family]]:
    """The large ones first, so that no worker is left with one at the end. The others as their text was packed."""
    most = min(_TASK_CALLS, sum(len(family.calls) for family in families) // (2 * worker_count - 1))
    batch, size = [], 0
    for family in sorted(families, key=lambda one: (-(len(one.calls) // _LARGE_CALLS), one.calls["call_no"][0])):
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
    records, texts = priced_calls(calls, Rulebook(config)), reader.texts(calls["blocks"])
    layouts: dict[int, Layout] = {}
    changes, start = [], 0
    for count, number in calls["family"].rle().struct.unnest().iter_rows():
        own = records[start : start + count]
        found = plan_family(own, orders[number], texts, markers_only)
        if calls["is_priced"][start : start + count].any():
            changes += [(start + index, *rest) for index, *rest in changes_of(own, found, texts)]
        layouts, start = layouts | found, start + count
    rows = pl.DataFrame(changes, CHANGE_COLUMNS, orient="row")
    return layouts, rows.with_columns(calls["row"][rows["row"]]).filter(calls["is_priced"][rows["row"]])
