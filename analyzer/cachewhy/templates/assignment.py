"""Gives each new call a template: its label, else one discovered from its body, else the best grouping there is."""

from array import array
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import polars as pl
from xxhash import xxh3_64_hexdigest

from cachewhy.frames import distinct_keys
from cachewhy.prompts.layout import block_ids
from cachewhy.prompts.pages import Texts
from cachewhy.prompts.sketch import Sketch
from cachewhy.templates.clusters import Cluster, cluster
from cachewhy.templates.names import name_for

_NAMING_COLUMNS = ("label", "service", "api_key", "model")
_STATISTICS = (pl.min("started_at"), pl.max("started_at").alias("last"), pl.n_unique("opening"))


class Template(NamedTuple):
    template_id: str
    name: str | None
    basis: str  # label, discovered or grouping
    phrases: bytes | None = None
    has_instructions: bool | None = None
    has_slot: bool | None = None


@dataclass
class Known:
    """What earlier runs decided."""

    templates: list[Template] = field(default_factory=list)
    by_wording: dict[int, str] = field(default_factory=dict)
    usage: dict[str, tuple[float | None, float | None, int]] = field(default_factory=dict)  # first, last, conversations


@dataclass
class Assigned:
    calls: pl.DataFrame
    templates: list[Template]  # new or changed
    merged_into: dict[str, str]


def assign(calls: pl.DataFrame, sketches: dict[int, Sketch], known: Known, texts: Texts) -> Assigned:
    is_discovered = pl.col("label").is_null() & pl.col("wording").is_not_null()
    seen = (
        calls.lazy().filter(is_discovered).group_by("wording").agg(*_STATISTICS).sort("started_at", "wording").collect()
    )
    by_wording, templates, merged_into = _discover(seen, sketches, known, texts)
    keys = calls.select(*_NAMING_COLUMNS, wording=pl.when(is_discovered).then("wording"))
    (distinct, places), ids, named = distinct_keys(keys), [], {}
    for label, service, api_key, model, wording in distinct.iter_rows():
        if wording is None:
            name = label or service or " · ".join(filter(None, (api_key, model))) or "Unknown model"
            named[name] = Template(template_id("named", name), name, "label" if label else "grouping")
        ids.append(named[name].template_id if wording is None else by_wording[wording])
    found = pl.Series("template_id", ids, pl.Categorical)[places]
    return Assigned(calls.with_columns(found), [*templates, *named.values()], merged_into)


def template_id(basis: str, identity: object) -> str:
    return "t_" + xxh3_64_hexdigest(f"{basis} {identity}".encode())[:10]


def _discover(
    seen: pl.DataFrame, sketches: dict[int, Sketch], known: Known, texts: Texts
) -> tuple[dict[int, str], list[Template], dict[str, str]]:
    stored = {template.template_id: template for template in known.templates if template.basis == "discovered"}
    seeds = {
        own_id: Cluster(
            block_ids(template.phrases or b""),
            bool(template.has_instructions),
            *known.usage.get(own_id, (None, None, 0)),
            stored_ids=[own_id],
            has_slot=bool(template.has_slot),
        )
        for own_id, template in (stored.items() if len(seen) else ())
    }
    fresh = []
    for wording, first, last, conversations in seen.iter_rows():
        if home := seeds.get(known.by_wording.get(wording, "")):
            home.absorb(Cluster([], False, first, last, conversations, [wording]))
        else:
            sketch = sketches[wording]
            fresh.append(
                Cluster(block_ids(sketch.phrases), sketch.has_instructions, first, last, conversations, [wording])
            )
    clusters = cluster([*seeds.values(), *fresh])
    templates_with = Counter(chain.from_iterable(one.phrase_set for one in clusters))
    names = {template.name: 1 for template in known.templates}
    by_wording: dict[int, str] = {}
    merged_into: dict[str, str] = {}
    templates = []
    for one in clusters:
        if not one.wordings and len(one.stored_ids) == 1:
            continue
        if one.stored_ids:
            own_id = max(one.stored_ids, key=lambda stored_id: known.usage.get(stored_id, (0, 0, 0))[2])
            name = stored[own_id].name
        else:
            own_id = template_id("discovered", one.wordings[0])
            examples = [sketches[wording] for wording in one.wordings[:4]]
            name = _claimed(name_for(one, examples, templates_with, texts), names)
        by_wording |= dict.fromkeys(one.wordings, own_id)
        merged_into |= {other: own_id for other in one.stored_ids if other != own_id}
        phrases = array("Q", one.phrases).tobytes()
        templates.append(Template(own_id, name, "discovered", phrases, one.has_instructions, one.has_slot))
    return by_wording, templates, merged_into


def _claimed(name: str | None, last_numbers: dict[str | None, int]) -> str | None:
    """The name, with the next free number if it is taken."""
    free = name
    while name and free in last_numbers:
        last_numbers[name] += 1
        free = f"{name} ({last_numbers[name]})"
    last_numbers[free] = 1
    return free
