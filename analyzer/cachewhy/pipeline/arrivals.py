"""The stage that gives a run's new calls their templates, once for the whole run."""

from typing import NamedTuple

import polars as pl

from cachewhy.frames import distinct_keys
from cachewhy.ingest.intake import Intake
from cachewhy.piles import Pile
from cachewhy.pipeline.history import known_templates
from cachewhy.pipeline.identification import Identified
from cachewhy.pipeline.privacy import kept_blocks
from cachewhy.pipeline.read import RunPlan
from cachewhy.prompts.spool import TextSpool
from cachewhy.store import calls as stored_calls
from cachewhy.store.connection import Connection
from cachewhy.store.history import NEVER
from cachewhy.store.prices import last_call_no
from cachewhy.templates.assignment import CALLER_COLUMNS, Template, assign

c = pl.col
_IS_DISCOVERED = c("label").is_null() & c("wording").is_not_null()
_TEMPLATE_KINDS = (pl.String, pl.String, pl.String, pl.Binary, pl.Boolean, pl.Boolean)


class Arrivals(NamedTuple):
    calls: Pile  # ready to be judged
    logs: set[str]  # that they came from
    busy_templates: set[str]
    templates: list[Template]  # new or changed
    merged_into: dict[str, str]
    kept_blocks: pl.Series  # whose text is to be stored
    judged_from: float  # earlier calls keep their verdicts


def arrivals_of(
    identified: Identified, intake: Intake, plan: RunPlan, spool: TextSpool, stored: Connection | None
) -> Arrivals:
    """Takes the new calls out of `identified`."""
    new = identified.new
    senders, places = [_senders(pl.DataFrame(schema=new.columns))[0]], []
    logs, times, keeps_all = set[str](), [identified.replaced["started_at"].min()], True
    for part in new.parts():
        distinct, own_places = _senders(part)
        places.append(own_places + sum(map(len, senders)))
        senders.append(distinct)
        logs.update(part["source_file"].unique())
        times.append(part["started_at"].min())
        keeps_all &= part["has_text"].all()
    kept = kept_blocks(part for pile in (new, identified.copies) for part in pile.parts())
    texts = spool.reader().texts()
    known = known_templates(stored, everyone := pl.concat(senders))
    assigned = assign(everyone, intake.sketches, known, texts, texts if keeps_all else spool.reader(only=kept).texts())
    ids, first_no = assigned.calls["template_id"], (last_call_no(stored) if stored else 0) + 1

    calls = Pile(new.folder, new.columns | {"template_id": ids.dtype, "call_no": pl.Int64(), "is_new": pl.Boolean()})
    for part, own_places in zip(new.parts(), places, strict=True):
        part = part.with_columns(template_id=ids[own_places], call_no=c("read_no") + first_no, is_new=True)
        calls.add(identified.usual_period.flagged(part))
    new.clear()
    times += [known.usage.get(merged, (None,))[0] for merged in assigned.merged_into]
    first_change = min((at for at in times if isinstance(at, float)), default=NEVER)
    judged_from = 0 if plan.has_new_settings else first_change
    return Arrivals(calls, logs, set(ids.unique()), assigned.templates, assigned.merged_into, kept, judged_from)


def store_templates(store: Connection, arrivals: Arrivals) -> None:
    stored_calls.merge_templates(store, arrivals.merged_into)
    columns = dict(zip(Template._fields, _TEMPLATE_KINDS, strict=True))
    stored_calls.replace_templates(store, pl.DataFrame(arrivals.templates, columns, orient="row"))


def _senders(calls: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """The distinct values of all that a template depends on, and each call's place among them."""
    of_discovery = ("wording", "opening", "started_at")
    if not calls["wording"].count():
        distinct, places = distinct_keys(calls.select(CALLER_COLUMNS))
        return distinct.with_columns(pl.lit(None, calls.schema[name]).alias(name) for name in of_discovery), places
    return distinct_keys(calls.select(*CALLER_COLUMNS, *(pl.when(_IS_DISCOVERED).then(name) for name in of_discovery)))
