"""Clusters instruction wordings into templates, in three passes from strict to loose.

1. Wordings that differ only in short runs are one template: a name, a clock, a small edit.
2. Many short-lived clusters around the same fixed text are one template with a large slot.
3. A cluster that takes over from a similar one is its next version.

A shared preamble passes none of them: the rest is one long run, it lasts, and it runs at the same time.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, groupby

from cachewhy.prompts.sketch import weight

SAME_SHARE, VERSION_SHARE, VARIANT_SHARE = 0.75, 0.6, 0.5
SLOT_BYTES, SLOT_SHARE = 400, 0.06
FEW_SIBLINGS, MANY_SIBLINGS = 4, 12
BRIEF_SHARE = 0.25
LEAST_FIXED_BYTES = 12
_PROBES, _POSTINGS, _CANDIDATES, _LEAST_VOTES = 16, 8, 4, 0.15


@dataclass(eq=False)
class Cluster:
    phrases: list[int]
    has_instructions: bool
    first_at: float | None
    last_at: float | None
    conversations: int
    wordings: list[int] = field(default_factory=list)
    stored_ids: list[str] = field(default_factory=list)
    has_slot: bool = False  # `phrases` is only the fixed text, around a large slot

    @cached_property
    def phrase_set(self) -> frozenset[int]:
        return frozenset(self.phrases)

    @cached_property
    def size(self) -> int:
        return weight(self.phrase_set)

    @cached_property
    def probes(self) -> list[int]:
        """A sample of the phrases that similar clusters mostly agree on."""
        return sorted(self.phrase_set)[:_PROBES] or [0]

    @property
    def lifespan(self) -> float:
        return (self.last_at or 0) - (self.first_at or 0)

    def absorb(self, other: "Cluster") -> None:
        times = [at for at in (self.first_at, self.last_at, other.first_at, other.last_at) if at]
        self.first_at, self.last_at = min(times, default=None), max(times, default=None)
        self.conversations += other.conversations
        self.wordings += other.wordings
        self.stored_ids += other.stored_ids


def cluster(seeds: list[Cluster]) -> list[Cluster]:
    """Takes stored templates and new wordings, oldest first."""
    slotted = [seed for seed in seeds if seed.has_slot]
    clusters = [_merged(group) for group in _alike([seed for seed in seeds if not seed.has_slot], _differ_in_slots)]
    clusters = _into_slots(clusters, slotted)
    for least_share in (0, 0.5):  # the second time, text that only some siblings share is part of the slot
        clusters = _around_fixed_text(clusters, slotted, least_share)
    clusters.sort(key=lambda one: one.first_at or 0)
    return slotted + [_merged(group[::-1]) for group in _alike(clusters, _is_next_version, latest=True)]


def _alike(
    clusters: Iterable[Cluster], test: Callable[[Cluster, Cluster], bool], latest: bool = False
) -> list[list[Cluster]]:
    """Groups, each cluster being tested against the first or the latest member of a few likely groups."""
    groups: list[list[Cluster]] = []
    by_phrase: dict[int, list[int]] = defaultdict(list)
    for one in clusters:
        votes = Counter(chain.from_iterable([by_phrase[phrase][-_POSTINGS:] for phrase in one.probes]))
        likely = (number for number, count in votes.most_common(_CANDIDATES) if count >= _LEAST_VOTES * len(one.probes))
        if (found := next((number for number in likely if test(groups[number][-latest], one)), None)) is None:
            for phrase in one.probes:
                by_phrase[phrase].append(len(groups))
            groups.append([one])
        else:
            groups[found].append(one)
    return groups


def _merged(group: list[Cluster]) -> Cluster:
    for other in group[1:]:
        group[0].absorb(other)
    return group[0]


def _shared_share(a: Cluster, b: Cluster) -> float:
    size = max(a.size, b.size)
    return weight(a.phrase_set & b.phrase_set) / size if size else 1


def _differ_in_slots(a: Cluster, b: Cluster) -> bool:
    if a.phrases == b.phrases:
        return True
    if _shared_share(a, b) < SAME_SHARE:
        return False
    longest = max(SLOT_BYTES, SLOT_SHARE * a.size)
    return all(
        is_shared or weight(run) <= longest
        for one, other in ((a, b), (b, a))
        for is_shared, run in groupby(one.phrases, other.phrase_set.__contains__)
    )


def _is_next_version(old: Cluster, new: Cluster) -> bool:
    if not (old.last_at and new.first_at):
        return False
    overlap = old.last_at - new.first_at
    return overlap <= 0.1 * min(old.lifespan, new.lifespan) and _shared_share(old, new) >= VERSION_SHARE


def _is_brief(one: Cluster, family_lifespan: float) -> bool:
    return one.conversations <= 2 or one.lifespan < BRIEF_SHARE * family_lifespan


def _is_free_form(one: Cluster) -> bool:
    return not one.has_instructions and (one.conversations <= 1 or one.size < SLOT_BYTES)


def _into_slots(clusters: list[Cluster], slotted: list[Cluster]) -> list[Cluster]:
    """Give the templates known to have a large slot their new fillings."""
    by_phrase = defaultdict(list)
    for template in slotted:
        for phrase in template.probes:
            by_phrase[phrase].append(template)
    left = []
    for one in clusters:
        likely = {
            template: None for phrase in sorted(one.phrase_set & by_phrase.keys()) for template in by_phrase[phrase]
        }
        homes = [home for home in likely if weight(home.phrase_set & one.phrase_set) >= 0.9 * home.size]
        home = max(homes, key=lambda home: home.size, default=None)
        if home and (_is_brief(one, home.lifespan) or home.size >= VARIANT_SHARE * one.size):
            home.absorb(one)
        else:
            left.append(one)
    return left


def _around_fixed_text(clusters: list[Cluster], slotted: list[Cluster], least_share: float) -> list[Cluster]:
    """Move the siblings that share fixed text into `slotted`, and return the other clusters."""
    counts = Counter(chain.from_iterable(one.phrase_set for one in clusters))
    common = {phrase for phrase, count in counts.items() if count >= FEW_SIBLINGS}
    owners = {_fixed_text(one, common, counts, least_share): one for one in clusters}
    left = []
    for bases in _alike(owners, _differ_in_slots):
        siblings, fixed = [owners[base] for base in bases], bases[0]
        joining = _sharing_a_template(siblings, fixed, is_last_chance=least_share > 0)
        free_form = next((one for one in slotted if not one.phrases), None) if not fixed.phrases else None
        if joining and (free_form or len(joining) >= FEW_SIBLINGS):
            if not free_form:
                fixed.has_slot = True
                slotted.append(fixed)
            _merged([free_form or fixed, *joining])
            joined = set(joining)
            siblings = [one for one in siblings if one not in joined]
        left += siblings
    return left


def _fixed_text(one: Cluster, common: set[int], counts: Counter[int], least_share: float) -> Cluster:
    kept = list(filter(common.__contains__, one.phrases))
    if least := least_share and least_share * max(map(counts.__getitem__, kept), default=0):
        kept = [phrase for phrase in kept if counts[phrase] >= least]
    return Cluster(kept if weight(kept) >= LEAST_FIXED_BYTES else [], one.has_instructions, None, None, 0)


def _sharing_a_template(siblings: list[Cluster], fixed: Cluster, is_last_chance: bool) -> list[Cluster]:
    starts, ends = [one.first_at for one in siblings if one.first_at], [one.last_at or 0 for one in siblings]
    lifespan = max(ends) - min(starts, default=0)
    brief = [one for one in siblings if _is_brief(one, lifespan)]
    if not fixed.phrases:
        return [one for one in brief if _is_free_form(one)] if is_last_chance else []
    variants = [one for one in siblings if fixed.size >= VARIANT_SHARE * one.size]
    if len(variants) >= MANY_SIBLINGS:
        return list(dict.fromkeys(variants + brief))
    is_house_style = len(siblings) - len(brief) > max(1, len(brief) // 4)
    return [] if is_house_style else [one for one in brief if not one.has_instructions or fixed.size >= SLOT_BYTES / 4]
