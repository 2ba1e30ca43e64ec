"""Sorts clusters into a tree by the text that they share, and finds the templates with a large slot in it.

A family is some clusters with the text that all of them hold, its fixed text. A branch is a part of a family that
shares more. So a company's preamble makes a family, each application is a branch of it, and the passages that one of
them retrieves make its members differ. Each family is judged after its branches.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import takewhile

from cachewhy.prompts.layout import WIDTH
from cachewhy.prompts.pages import Texts
from cachewhy.prompts.sketch import weight
from cachewhy.templates.clusters import OWN_BYTES, SMALL_SLOT_BYTES, Cluster, repeated_phrases
from cachewhy.templates.slots import FEW_FILLINGS, Family

SHORT_TASK_BYTES = 12  # enough fixed text at one end of a first message, such as "Translate to French:"
_DEPTH = 6  # a text that only ever grows would otherwise branch once for each request

Branch = list[Cluster]


def merge_large_slots(clusters: list[Cluster], texts: Texts) -> list[Cluster]:
    """Merge the clusters that are one template with different fillings of a large slot."""
    clusters = _judged_by_key(clusters, _first_block, texts)
    branches, loose = _branches(clusters, frozenset())
    clusters = loose + [one for branch in branches for one in _judged(branch, texts, _DEPTH)]
    clusters = _judged_by_key(clusters, lambda one: _end(one.phrases), texts)
    return _judged_by_key(clusters, lambda one: _end(reversed(one.phrases)), texts)


def _judged(members: list[Cluster], texts: Texts, depth: int) -> list[Cluster]:
    """The templates that a family comes to."""
    fixed = _common(members)
    if not fixed:
        return members
    branches, siblings = _branches(members, fixed) if depth else ([], members)
    bare = siblings + [one for branch in branches if len(branch) < FEW_FILLINGS for one in branch]
    fillings = Family(members, fixed).fillings(among=bare) if branches else []
    # If the fixed text is also sent with nothing but a filling, a branch may only be fillings that overlap.
    filling_text = frozenset[int]().union(*(one.phrase_set for one in fillings)) - fixed
    for branch in branches:
        if fillings and _is_chance(branch, fixed, filling_text):
            siblings += branch
        else:
            siblings += _judged(branch, texts, depth - 1)
    return Family(siblings, fixed).templates(texts)


def _is_chance(branch: Branch, fixed: frozenset[int], filling_text: frozenset[int]) -> bool:
    """Whether a branch shares a passage that was drawn for all of them, or a footer of their documents."""
    if 2 * sum(weight(one.phrase_set & filling_text) >= OWN_BYTES for one in branch) > len(branch):
        return True
    common = _common(branch)
    opens_with_it = weight(set(takewhile(common.__contains__, branch[0].phrases)) - fixed) >= OWN_BYTES
    return not opens_with_it and weight(common - fixed) < SMALL_SLOT_BYTES


def _branches(members: list[Cluster], fixed: frozenset[int]) -> tuple[list[Branch], list[Cluster]]:
    """The branches, which do not overlap, and the members that are in none."""
    shared_bytes = _shared_texts(members, fixed)
    widest_first: dict[int, list[frozenset[int]]] = defaultdict(list)
    for holders in sorted(shared_bytes, key=len, reverse=True):
        for number in holders:
            widest_first[number].append(holders)
    taken: set[int] = set()
    branches = []
    # Of two texts whose holders overlap, the one that accounts for more bytes makes the branch.
    for holders in sorted(shared_bytes, key=lambda holders: len(holders) * shared_bytes[holders], reverse=True):
        if taken.isdisjoint(holders):
            widest = next(wider for wider in widest_first[min(holders)] if holders <= wider and taken.isdisjoint(wider))
            taken |= widest
            branches.append([members[number] for number in sorted(widest)])
    return branches, [one for number, one in enumerate(members) if number not in taken]


def _shared_texts(members: list[Cluster], fixed: frozenset[int]) -> dict[frozenset[int], int]:
    """The size of each text that several members share beyond the fixed one, by their places in `members`."""
    repeated = repeated_phrases(members) - fixed
    holders_of = defaultdict(list)
    for number, one in enumerate(members):
        for phrase in one.phrase_set & repeated:
            holders_of[phrase].append(number)
    phrases_of = defaultdict(list)
    for phrase, holders in holders_of.items():
        phrases_of[tuple(holders)].append(phrase)
    sizes = {holders: weight(phrases) for holders, phrases in phrases_of.items()}
    return {frozenset(holders): size for holders, size in sizes.items() if size >= OWN_BYTES}


def _common(members: list[Cluster]) -> frozenset[int]:
    return frozenset.intersection(*(one.phrase_set for one in members))


def _judged_by_key(clusters: list[Cluster], key: Callable[[Cluster], Hashable], texts: Texts) -> list[Cluster]:
    """Prompts without a long system prompt may share too little to make a branch. These go by how they open or end."""
    families: dict[Hashable, list[Cluster]] = defaultdict(list)
    for one in clusters:
        families[None if one.has_instructions or one.has_slot else key(one)].append(one)
    found = families.pop(None, [])
    for members in families.values():
        found += _judged(members, texts, _DEPTH) if len(members) >= FEW_FILLINGS else members
    return found


def _first_block(one: Cluster) -> bytes | None:
    return one.examples[0].blocks[:WIDTH] if one.examples else None


def _end(phrases: Iterable[int]) -> tuple[int, ...] | None:
    found: list[int] = []
    for phrase in phrases:
        found.append(phrase)
        if weight(found) >= SHORT_TASK_BYTES:
            return tuple(found)
    return None
