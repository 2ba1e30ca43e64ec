"""Lists the changes between two stored requests."""

from itertools import pairwise

from cachewhy.divergence.locating import Divergence, body_of, locate
from cachewhy.divergence.spans import differences
from cachewhy.divergence.text import common_prefix
from cachewhy.prompts.layout import WIDTH, markers
from cachewhy.prompts.pages import Texts
from cachewhy.store import Row

MOST_DIFFERENCES = 10
_SLOT_CHARACTERS = 500


def first_difference(now: Row, was: Row, texts: Texts) -> Divergence:
    return locate(body_of(now), body_of(was), common_prefix(now["blocks"], was["blocks"], WIDTH), False, texts)


def changes_between(now: Row, was: Row, end: int, texts: Texts) -> list[Divergence]:
    """The first difference, then the other changed values within the first `end` blocks."""
    if now["blocks"] == was["blocks"]:
        return []
    first = first_difference(now, was, texts)
    found = [first]
    for change in differences(body_of(now), body_of(was), end, texts):
        is_first = change.path == first.path and (change.char_offset or 0) <= (first.char_offset or 0)
        if not is_first and len(found) < MOST_DIFFERENCES:
            found.append(change)
    return found


def later_changes(call: Row, reference: Row | None, texts: Texts) -> list[Divergence]:
    """The changes behind a broken request's first, as far as they lie in text that could have been read."""
    if not (reference and reference["blocks"] and call["path"] and call["cause"] == "prefix_changed"):
        return []
    if call["change"] in ("history_edited", "history_truncated"):
        return []
    is_turn = call["continues_conversation"]  # otherwise what follows is another conversation
    end = len(reference["blocks"]) // WIDTH if is_turn else max(call["head_blocks"], call["shared_blocks"] + 1)
    cacheable = max(markers(call["layout"]), default=end)
    changes = changes_between(call, reference, min(end, cacheable), texts)
    return [change for before, change in pairwise(changes) if not _is_same_slot(before, change)]


def _is_same_slot(before: Divergence, change: Divergence) -> bool:
    """Two passages that fill one slot have words in common by chance, and so differ in many places."""
    is_near = before.path == change.path and (change.char_offset or 0) - (before.char_offset or 0) < _SLOT_CHARACTERS
    return is_near and "text" in (before.change, change.change)
