"""Gives each new call a template: its label, else one discovered from its body, else the best grouping there is."""

from array import array
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl
from xxhash import xxh3_64_hexdigest

from cachewhy.frames import distinct_keys
from cachewhy.prompts.pages import Texts
from cachewhy.prompts.sketch import Sketch, with_halves_swapped
from cachewhy.templates.clusters import Cluster, Use, holder_counts
from cachewhy.templates.discovery import Template as Template
from cachewhy.templates.discovery import discover
from cachewhy.templates.names import Names, name_for

_USE = (pl.min("started_at"), pl.max("started_at").alias("last"), pl.n_unique("opening"))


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


class _Caller(NamedTuple):
    """The columns that say who made a call."""

    label: str | None
    service: str | None
    agent: str | None
    project: str | None
    client: str | None
    api_key: str | None
    model: str | None


CALLER_COLUMNS = _Caller._fields


def assign(
    calls: pl.DataFrame, sketches: Mapping[int, Sketch], known: Known, texts: Texts, kept_texts: Texts
) -> Assigned:
    """Add `template_id` to the calls. Names are stored, so they are taken from `kept_texts` alone."""
    is_discovered = pl.col("label").is_null() & pl.col("wording").is_not_null()
    seen = calls.lazy().filter(is_discovered).group_by("wording").agg(*_USE).sort("started_at", "wording").collect()
    clusters = _clusters(seen, sketches, known, texts) if len(seen) else []
    changed = _templates(clusters, known, kept_texts)
    ids, grouped = _groupings(calls, is_discovered, known)
    if changed:
        ids = ids.fill_null(_discovered_ids(calls["wording"], changed))
    merged_into = {
        other: template.template_id
        for one, template in changed.items()
        for other in one.stored_ids
        if other != template.template_id
    }
    return Assigned(calls.with_columns(template_id=ids), [*changed.values(), *grouped], merged_into)


def template_id(basis: str, identity: object) -> str:
    return "t_" + xxh3_64_hexdigest(f"{basis} {identity}".encode())[:10]


def _groupings(calls: pl.DataFrame, is_discovered: pl.Expr, known: Known) -> tuple[pl.Series, list[Template]]:
    """The id of each call that has a label or no body, and the templates of those ids."""
    distinct, places = distinct_keys(calls.select(*_Caller._fields, is_discovered=is_discovered))
    stored_names = {template.name for template in known.templates if template.basis == "grouping"}
    ids: list[str | None] = []
    templates = {}
    for *columns, has_body in distinct.iter_rows():
        if has_body:
            ids.append(None)
            continue
        caller = _Caller(*columns)
        name = caller.label or _grouping_name(caller, stored_names)
        templates[name] = Template(template_id("named", name), name, "label" if caller.label else "grouping")
        ids.append(templates[name].template_id)
    return pl.Series(ids, dtype=pl.Categorical)[places], list(templates.values())


def _grouping_name(caller: _Caller, stored_names: Container[str | None]) -> str:
    """The key and the model count only as a last resort, since one conversation may use several."""
    if caller.service or caller.agent or caller.project:
        return _joined(caller.service or caller.client, caller.agent, caller.project)
    without_client = _joined(caller.api_key, caller.model) or "Unknown model"
    if caller.client and without_client not in stored_names:
        return _joined(caller.client, caller.api_key, caller.model)
    return without_client


def _joined(*parts: str | None) -> str:
    return " · ".join(dict.fromkeys(filter(None, parts)))


def _clusters(seen: pl.DataFrame, sketches: Mapping[int, Sketch], known: Known, texts: Texts) -> list[Cluster]:
    stored = {
        template.template_id: template.as_cluster(Use(*known.usage.get(template.template_id, ())))
        for template in known.templates
        if template.basis == "discovered"
    }

    def new_wordings() -> Iterator[tuple[int, Use]]:
        for wording, first, last, conversations in seen.iter_rows():
            home, use = stored.get(known.by_wording.get(wording, "")), Use(first, last, conversations)
            # A wording that passed for free form may since have proved to be an application's.
            if home and not (home.is_free_form and conversations > 1):
                home.add(wording, sketches[wording], use)
            else:
                yield wording, use

    return discover(list(stored.values()), new_wordings(), sketches, texts)


def _templates(clusters: list[Cluster], known: Known, kept_texts: Texts) -> dict[Cluster, Template]:
    """The templates that this run used or merged. A stored one keeps its id, and its name unless it gained a slot."""
    stored = {template.template_id: template for template in known.templates}
    changed = [one for one in clusters if one.wordings or len(one.stored_ids) > 1]
    busiest = {
        one: stored[max(one.stored_ids, key=lambda stored_id: known.usage.get(stored_id, (0, 0, 0))[2])]
        for one in changed
        if one.stored_ids
    }
    to_name = {one for one in changed if one not in busiest or (one.has_slot and not busiest[one].has_slot)}
    templates_with = holder_counts(clusters if to_name else [])
    renamed = {stored_id for one in to_name for stored_id in one.stored_ids}
    names = Names(template.name for template in known.templates if template.template_id not in renamed)
    templates = {}
    for one in sorted(changed, key=lambda one: one.use.first_at or 0):
        own_id, name = busiest[one][:2] if one in busiest else (_new_id(one.wordings[0], stored), None)
        if one in to_name:
            name = name_for(one, templates_with, kept_texts) or name
            name = name and names.claim(name)
        phrases = with_halves_swapped(array("Q", one.phrases).tobytes())
        templates[one] = Template(own_id, name, "discovered", phrases, one.has_instructions, one.has_slot)
    return templates


def _new_id(wording: int, taken: Container[str]) -> str:
    own_id = template_id("discovered", wording)
    while own_id in taken:
        own_id = template_id("discovered", own_id)
    return own_id


def _discovered_ids(wordings: pl.Series, templates: dict[Cluster, Template]) -> pl.Series:
    known = pl.Series([wording for one in templates for wording in one.wordings], dtype=pl.UInt64)
    numbers = pl.Series([number for number, one in enumerate(templates) for _ in one.wordings], dtype=pl.UInt32)
    ids = pl.Series([template.template_id for template in templates.values()], dtype=pl.Categorical)
    return ids.gather(wordings.replace_strict(known, numbers, default=None, return_dtype=pl.UInt32))
