"""Decides whether clusters that share fixed text are one template with a large slot, or several applications.

Applications behind one preamble each keep a text of their own, and keep sending it. A slot shows in one of these ways:
its fillings come and go, they are drawn from one pool, they are labelled as a profile or as passages, they stand in the
middle of the fixed text, or there are very many.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property, reduce
from itertools import takewhile

from cachewhy.prompts.pages import Texts
from cachewhy.prompts.sketch import weight
from cachewhy.templates.clusters import OWN_BYTES, SAME_SHARE, Cluster, Use, holder_counts, merged, repeated_phrases
from cachewhy.templates.labels import slot_labels

FEW_FILLINGS, MANY_FILLINGS = 4, 32
FILLINGS_PER_LASTING = 4  # fewer, and they are stray calls beside applications
BRIEF_SHARE = 0.25  # of the family's time
BATCH_CONVERSATIONS = 20  # more, and a text that is sent only briefly may be a batch job's
VARIANT_SHARE = 0.5  # the fixed part of a filling that lasts
HELD_SHARE = 0.9  # of a template's fixed text, for a prompt to hold it
_LABELS_READ, _PROBES, _KEPT_ANSWERS = 8, 8, 1024


class Family:
    def __init__(self, siblings: list[Cluster], fixed: frozenset[int]) -> None:
        self._siblings, self._fixed, self._size = siblings, fixed, weight(fixed)

    def templates(self, texts: Texts) -> list[Cluster]:
        """The siblings, with those that fill a slot merged into one."""
        fillings = self.fillings(among=self._siblings) or self._variants(texts)
        if not fillings:
            return self._siblings
        first = min(fillings, key=lambda one: one.use.first_at or 0)
        template = Cluster([*filter(self._fixed.__contains__, first.phrases)], first.has_instructions, has_slot=True)
        chosen = dict.fromkeys([first, *fillings])
        return [merged([template, *chosen]), *(one for one in self._siblings if one not in chosen)]

    def fillings(self, among: list[Cluster]) -> list[Cluster]:
        """Those whose own text came and went, or was drawn from a pool. None, unless that is most of them."""
        if len(among) < FEW_FILLINGS:
            return []
        seconds = reduce(Use.plus, (one.use for one in self._siblings)).seconds
        brief = [one for one in among if is_brief(one.use, seconds)]
        if len(brief) < MANY_FILLINGS:
            brief = [one for one in brief if one.use.conversations <= BATCH_CONVERSATIONS]
        chosen = set(brief)
        found = [one for one in among if one in chosen or self._is_sampled(one)]
        return found if len(found) >= max(FEW_FILLINGS, FILLINGS_PER_LASTING * (len(among) - len(found))) else []

    def _is_sampled(self, one: Cluster) -> bool:
        return not one.has_slot and weight(one.phrase_set - self._repeated) < OWN_BYTES

    @cached_property
    def _repeated(self) -> set[int]:
        return repeated_phrases(self._siblings)

    def _variants(self, texts: Texts) -> list[Cluster]:
        """The siblings, if they are one template whose fillings recur, such as tenants' profiles."""
        likely = [one for one in self._siblings if self._size >= VARIANT_SHARE * one.size]
        mostly_fixed = [one for one in likely if self._size >= SAME_SHARE * one.size]
        if len(mostly_fixed) >= MANY_FILLINGS:
            return mostly_fixed
        if len(enclosed := [one for one in mostly_fixed if self._encloses(one)]) >= FEW_FILLINGS:
            return enclosed
        if len(likely) < 2:
            return []
        readable = [one for one in likely if one.examples and one.size - self._size >= OWN_BYTES][:_LABELS_READ]
        labels = Counter(label for one in readable for label in slot_labels(one, self._fixed, texts))
        return likely if 2 * max(labels.values(), default=0) > len(readable) else []

    def _encloses(self, one: Cluster) -> bool:
        """Whether more fixed text stands on each side of the sibling's own text than that has itself."""
        ends = (weight(takewhile(self._fixed.__contains__, run)) for run in (one.phrases, reversed(one.phrases)))
        return min(ends) > one.size - self._size


def is_brief(use: Use, family_seconds: float) -> bool:
    return use.conversations <= 1 or use.seconds < BRIEF_SHARE * family_seconds


class SlotTemplates:
    """Finds the template with a large slot whose fixed text a prompt holds."""

    def __init__(self, templates: Iterable[Cluster]) -> None:
        templates = [template for template in templates if template.phrases]
        holders = holder_counts(templates)
        self._with_phrase: dict[int, list[Cluster]] = defaultdict(list)
        for template in templates:
            # Its rarest phrases, so that a preamble does not lead to every template.
            for phrase in sorted(sorted(template.phrase_set), key=holders.__getitem__)[:_PROBES]:
                self._with_phrase[phrase].append(template)
        self._fixed = frozenset[int]().union(*(template.phrase_set for template in templates))
        self._known: dict[frozenset[int], list[Cluster]] = {}

    def held_by(self, phrases: Iterable[int]) -> list[Cluster]:
        """The one with the most fixed text comes first."""
        present = self._fixed.intersection(phrases) if self._fixed else self._fixed
        if present not in self._known:
            if len(self._known) > _KEPT_ANSWERS:
                self._known.clear()
            self._known[present] = self._holders_of(present)
        return self._known[present]

    def _holders_of(self, present: frozenset[int]) -> list[Cluster]:
        probes = sorted(self._with_phrase.keys() & present)
        likely = {one: None for phrase in probes for one in self._with_phrase[phrase]}
        held = [one for one in likely if weight(one.phrase_set - present) <= (1 - HELD_SHARE) * one.size]
        return sorted(held, key=lambda one: one.size, reverse=True)


def fills_slot(template: Cluster, one: Cluster, texts: Texts) -> bool:
    """Whether what a cluster adds to the fixed text of the template fills its slot, or is another application."""
    return (
        is_brief(one.use, template.use.seconds)
        or template.size >= VARIANT_SHARE * one.size
        or bool(slot_labels(one, template.phrase_set, texts))
    )
