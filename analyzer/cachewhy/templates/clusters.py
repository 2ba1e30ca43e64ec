"""A cluster is one or more wordings that are taken to be one template. This module merges those that are alike."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, groupby
from typing import NamedTuple

from cachewhy.prompts.layout import block_ids
from cachewhy.prompts.sketch import Sketch, weight

SAME_SHARE = 0.75  # of their text, for two wordings to differ only in small slots
SMALL_SLOT_BYTES, SMALL_SLOT_SHARE = 400, 0.06  # a small slot may take the larger of the two
OWN_BYTES = 100  # the least that counts as a text of its own: a few sentences
VERSION_SHARE = 0.6
ROLLOUT_SHARE = 0.1  # of the shorter version's time, for which both may run
_EXAMPLES = 4
# These bound the search for a similar cluster. They trade time against thoroughness, and define nothing.
_PROBES, _POSTINGS, _CANDIDATES = 6, 8, 4


class Use(NamedTuple):
    """When something was first and last sent, and how many conversations it opened."""

    first_at: float | None = None
    last_at: float | None = None
    conversations: int = 0

    @property
    def seconds(self) -> float:
        return (self.last_at or 0) - (self.first_at or 0)

    def plus(self, other: "Use") -> "Use":
        first, last = self.first_at or other.first_at, self.last_at or other.last_at
        return Use(
            first and min(first, other.first_at or first),
            last and max(last, other.last_at or last),
            self.conversations + other.conversations,
        )


@dataclass(eq=False)
class Cluster:
    phrases: list[int]
    has_instructions: bool
    use: Use = Use()  # noqa: RUF009 - a tuple cannot change
    wordings: list[int] = field(default_factory=list)  # those of this run
    examples: list[Sketch] = field(default_factory=list)  # of a few of the wordings
    stored_ids: list[str] = field(default_factory=list)
    has_slot: bool = False  # `phrases` is only the fixed text, around a large slot

    @classmethod
    def of_wording(cls, wording: int, sketch: Sketch, use: Use) -> "Cluster":
        return cls(block_ids(sketch.phrases), sketch.has_instructions, use, [wording], [sketch])

    @cached_property
    def phrase_set(self) -> frozenset[int]:
        return frozenset(self.phrases)

    @cached_property
    def size(self) -> int:
        return weight(self.phrase_set)

    @property
    def is_free_form(self) -> bool:
        return self.has_slot and not self.phrases

    def add(self, wording: int, sketch: Sketch, use: Use) -> None:
        self.use = self.use.plus(use)
        self.wordings.append(wording)
        if len(self.examples) < _EXAMPLES:
            self.examples.append(sketch)

    def absorb(self, other: "Cluster") -> None:
        self.use = self.use.plus(other.use)
        self.wordings += other.wordings
        self.stored_ids += other.stored_ids
        if len(self.examples) < _EXAMPLES:
            self.examples += other.examples[:1]


def merge_small_slots(clusters: list[Cluster]) -> list[Cluster]:
    """Merge the clusters that differ only in short runs of text: a name, a clock, a small edit."""
    return [merged(group) for group in alike(clusters, SAME_SHARE, _differ_in_small_slots)]


def merge_versions(clusters: list[Cluster]) -> list[Cluster]:
    """Merge each cluster with the similar one that it took over from. The newest text stands for them all."""
    in_order = sorted(clusters, key=lambda one: one.use.first_at or 0)
    return [merged(group[::-1]) for group in alike(in_order, VERSION_SHARE, _takes_over, with_latest=True)]


def alike(
    clusters: list[Cluster], least_share: float, test: Callable[[Cluster, Cluster], bool], with_latest: bool = False
) -> list[list[Cluster]]:
    """Group the clusters that share `least_share` of their text and pass the test.

    Each is compared with the first member, or the latest, of the few groups that hold most of a sample of its phrases.
    """
    repeated = repeated_phrases(clusters)
    shared_by = {one: one.phrase_set & repeated for one in clusters}
    shared_by = {one: shared for one, shared in shared_by.items() if weight(shared) >= least_share * one.size > 0}
    holders = Counter(chain.from_iterable(shared_by.values()))
    groups: list[list[Cluster]] = []
    groups_with: dict[int, list[int]] = defaultdict(list)
    for one in clusters:
        if not (shared := shared_by.get(one)):
            groups.append([one])
            continue
        rarest_first = sorted(sorted(shared), key=holders.__getitem__)
        probes = rarest_first[:_PROBES] + rarest_first[:: max(1, len(shared) // _PROBES)]
        votes = Counter(chain.from_iterable([groups_with[phrase][-_POSTINGS:] for phrase in probes]))
        for number, _ in votes.most_common(_CANDIDATES):
            other = groups[number][-1 if with_latest else 0]
            if weight(shared & other.phrase_set) >= least_share * max(one.size, other.size) and test(other, one):
                groups[number].append(one)
                break
        else:
            for phrase in shared:
                groups_with[phrase].append(len(groups))
            groups.append([one])
    return groups


def merged(group: list[Cluster]) -> Cluster:
    for other in group[1:]:
        group[0].absorb(other)
    return group[0]


def repeated_phrases(clusters: list[Cluster]) -> set[int]:
    """The phrases that two or more of the clusters hold. Set operations find them much faster than counting does."""
    seen: set[int] = set()
    repeated: set[int] = set()
    for one in clusters:
        repeated |= seen & one.phrase_set
        seen |= one.phrase_set
    return repeated


def holder_counts(clusters: list[Cluster]) -> Counter[int]:
    """How many of the clusters hold each repeated phrase."""
    repeated = repeated_phrases(clusters)
    return Counter(chain.from_iterable(one.phrase_set & repeated for one in clusters))


def _differ_in_small_slots(a: Cluster, b: Cluster) -> bool:
    longest = max(SMALL_SLOT_BYTES, SMALL_SLOT_SHARE * a.size)
    return a.has_slot == b.has_slot and all(
        is_shared or weight(run) <= longest
        for one, other in ((a, b), (b, a))
        for is_shared, run in groupby(one.phrases, other.phrase_set.__contains__)
    )


def _takes_over(old: Cluster, new: Cluster) -> bool:
    if not (old.use.last_at and new.use.first_at) or (old.has_slot and not new.has_slot):
        return False
    return old.use.last_at - new.use.first_at <= ROLLOUT_SHARE * min(old.use.seconds, new.use.seconds)
