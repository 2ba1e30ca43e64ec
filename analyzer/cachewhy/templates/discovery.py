"""Discovers the templates of some wordings, and joins them to the templates that are already known.

The wordings are taken in rounds. A template with a large slot is learned from one round, and takes its later fillings
at once, so neither memory nor the time per request grows with the number of fillings.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cachewhy.prompts.layout import block_ids
from cachewhy.prompts.pages import Texts
from cachewhy.prompts.sketch import Sketch, with_halves_swapped
from cachewhy.templates.clusters import (
    OWN_BYTES,
    SMALL_SLOT_BYTES,
    Cluster,
    Use,
    merge_small_slots,
    merge_versions,
    merged,
)
from cachewhy.templates.families import merge_large_slots
from cachewhy.templates.slots import FEW_FILLINGS, SlotTemplates, fills_slot, is_brief

MOST_STRAYS = 1000  # system prompts that were each sent once, and share nothing, before they count as free form
_ROUND = 1500  # wordings that were sent once
_RECURRING_PER_SINGLE = 8  # the others are seldom fillings, so a round takes more of them


class Template(NamedTuple):
    """A template as it is stored."""

    template_id: str
    name: str | None
    basis: str  # label, discovered or grouping
    phrases: bytes | None = None
    has_instructions: bool | None = None
    has_slot: bool | None = None

    def as_cluster(self, use: Use) -> Cluster:
        phrases = block_ids(with_halves_swapped(self.phrases or b""))
        return Cluster(
            phrases, bool(self.has_instructions), use, stored_ids=[self.template_id], has_slot=bool(self.has_slot)
        )


def discover(
    known: list[Cluster], wordings: Iterable[tuple[int, Use]], sketches: Mapping[int, Sketch], texts: Texts
) -> list[Cluster]:
    """All templates, known and new. `wordings` are those that no known template has had, oldest first."""
    clusters, waiting, room = known, [], float(_ROUND)
    # Too little fixed text, such as "You are a helpful assistant", may also open a new application's prompts.
    slots = SlotTemplates(one for one in known if one.has_slot and one.size >= OWN_BYTES)
    for wording, use in wordings:
        sketch = sketches[wording]
        held = slots.held_by(memoryview(sketch.phrases).cast("Q"))
        if held and is_brief(use, held[0].use.seconds):
            held[0].add(wording, sketch, use)
            continue
        waiting.append(Cluster.of_wording(wording, sketch, use))
        room -= 1 if use.conversations <= 1 else 1 / _RECURRING_PER_SINGLE
        if room <= 0:
            clusters, waiting = _after_round(clusters + waiting, texts), []
            room = max(_ROUND, len(clusters))  # each round goes over these again
            slots = SlotTemplates(one for one in clusters if one.has_slot)
    if waiting:
        clusters = _after_round(clusters + waiting, texts)
    return clusters if clusters is known else merge_versions(clusters)


def _after_round(clusters: list[Cluster], texts: Texts) -> list[Cluster]:
    clusters = merge_large_slots(merge_small_slots(clusters), texts)
    return _merge_free_form(_merge_fillings(clusters, texts))


def _merge_fillings(clusters: list[Cluster], texts: Texts) -> list[Cluster]:
    """Give each template with a large slot the clusters that fill it."""
    slots = SlotTemplates(one for one in clusters if one.has_slot)
    gone: set[Cluster] = set()
    for one in sorted(clusters, key=lambda one: (one.has_slot, -one.size)):
        template = next((held for held in slots.held_by(one.phrases) if held is not one and held not in gone), None)
        if template and fills_slot(template, one, texts):
            template.absorb(one)
            gone.add(one)
    return [one for one in clusters if one not in gone]


def _merge_free_form(clusters: list[Cluster]) -> list[Cluster]:
    """Merge the prompts that have no fixed instructions at all."""
    plain = [one for one in clusters if not one.has_slot]
    strays = [one for one in plain if one.has_instructions and one.use.conversations <= 1]
    joining = [one for one in plain if not one.has_instructions and _is_casual(one)]
    if len(strays) > MOST_STRAYS:
        joining += [one for one in strays if not one.stored_ids]
    existing = [one for one in clusters if one.is_free_form]
    if not existing and len(joining) < FEW_FILLINGS:
        return clusters
    gone = {*existing, *joining}
    free_form = merged([Cluster([], False, has_slot=True), *existing, *joining])
    return [*(one for one in clusters if one not in gone), free_form]


def _is_casual(one: Cluster) -> bool:
    """A first message that was sent once, or a short one that two people may well have typed."""
    return one.use.conversations <= (2 if one.size < SMALL_SLOT_BYTES else 1)
