"""Cuts a large run into windows, which are judged and stored one after the other.

Templates that share no cache entry and no conversation cannot affect each other's verdicts, so they can go into
separate windows. Only a group of templates that is too large for one window is also cut by time.
"""

from collections import defaultdict
from collections.abc import Iterator

import polars as pl

from cachewhy import piles
from cachewhy.analysis.parts import FIRST_MESSAGE, HAS_HISTORY, families_of
from cachewhy.config import Config
from cachewhy.piles import Pile, load_of, part_count
from cachewhy.pipeline.arrivals import Arrivals
from cachewhy.pipeline.history import replay_start
from cachewhy.store import history
from cachewhy.store.connection import Connection
from cachewhy.store.history import NEVER, Window

c = pl.col
_STORED_LOAD = 2  # a call that is read back from the database takes this many times as much memory
_LOAD = load_of(c("calls"), c("bodies"), c("block_bytes")).cast(pl.Int64).alias("load")
_SIZES = {"calls": pl.len(), "bodies": c("blocks").count(), "block_bytes": c("blocks").bin.size().cast(pl.Int64).sum()}


def fits_one_window(arrivals: Arrivals, stored: Connection | None, config: Config) -> bool:
    load = arrivals.calls.load
    if stored:
        sizes = history.sizes_by_template(stored, replay_start(stored, arrivals.judged_from, config))
        load += _STORED_LOAD * sizes.select(_LOAD.sum()).item()
    return part_count(load) == 1


def windows_of(arrivals: Arrivals, stored: Connection, config: Config) -> Iterator[tuple[Window, pl.DataFrame]]:
    """Each with its new calls. The run's templates must be stored already."""
    batches = _batches(arrivals.calls, stored, replay_start(stored, arrivals.judged_from, config))
    place_of = {template: place for place, batch in enumerate(batches) for template in batch}
    dealt = arrivals.calls.deal(len(batches), lambda part: part["template_id"].replace_strict(place_of))
    for templates, new in zip(batches, dealt, strict=True):
        yield from _by_time(Window(arrivals.judged_from, NEVER, templates), new, stored)


def _batches(new: Pile, stored: Connection, since: float) -> list[list[str]]:
    """Whole groups of templates, as many to a batch as fit one window."""
    loads = [history.sizes_by_template(stored, since).select("template_id", _LOAD * _STORED_LOAD)]
    links = [_hashed(history.template_links(stored, since))]
    for part in new.parts():
        loads.append(part.group_by("template_id").agg(**_SIZES).select(c("template_id").cast(pl.String), _LOAD))
        conversation = pl.when(c("label").is_null()).then("conversation")
        blocks = {"first_block": c("blocks").bin.slice(0, 8), "first_message": pl.when(HAS_HISTORY).then(FIRST_MESSAGE)}
        links.append(_hashed(part.select("template_id", conversation, **blocks)))
    totals = dict(pl.concat(loads).group_by("template_id").sum().sort("template_id").rows())
    shared = pl.concat(links).unique().filter(c("link").is_duplicated())
    sets = shared.group_by("link").agg(c("template_id").cast(pl.String).sort())["template_id"].unique().to_list()
    pairs = [(template, (templates[0],)) for templates in sets for template in templates]
    groups: dict[int, list[str]] = defaultdict(list)
    for template, family in families_of([*((template, (template,)) for template in totals), *pairs]).items():
        groups[family].append(template)
    batches, room = list[list[str]](), 0
    for group in groups.values():
        load = sum(totals[template] for template in group)
        if load > room:
            batches.append([])
            room = piles.WINDOW_LOAD
        batches[-1] += group
        room -= load
    return batches


def _hashed(links: pl.DataFrame) -> pl.DataFrame:
    """One row for each template and thing that it may share with another."""
    template = c("template_id").cast(pl.Categorical)
    shared = (c("first_block"), c("first_message"), c("conversation").cast(pl.String))
    return pl.concat(links.filter(one.is_not_null()).select(template, link=one.hash()).unique() for one in shared)


def _by_time(whole: Window, new: Pile, stored: Connection) -> Iterator[tuple[Window, pl.DataFrame]]:
    loads = [history.sizes_by_second(stored, whole).select("second", _LOAD * _STORED_LOAD)]
    if new.load + loads[0]["load"].sum() <= piles.WINDOW_LOAD:
        yield whole, new.take()
        return
    for part in new.parts():
        loads.append(part.group_by(second=c("started_at").floor()).agg(**_SIZES).select("second", _LOAD))
    seconds = pl.concat(loads).drop_nulls().group_by("second").sum().sort("second")
    cuts = seconds.filter((c("load").cum_sum() // piles.WINDOW_LOAD).diff() > 0)["second"]
    dealt = new.deal(len(cuts) + 1, lambda part: cuts.search_sorted(part["started_at"].fill_null(NEVER), "right"))
    for start, stop, own in zip([whole.start, *cuts], [*cuts, NEVER], dealt, strict=True):
        yield whole._replace(start=start, stop=stop), own.take()
