"""Measures how much of a request its reference had sent already, before and after their first difference."""

import msgspec

from cachewhy.cache.positions import token_position
from cachewhy.cache.request import Request
from cachewhy.causes.references import Turn
from cachewhy.divergence.locating import Divergence, locate
from cachewhy.divergence.text import common_prefix, is_window_of, shared_bytes
from cachewhy.prompts.layout import WIDTH
from cachewhy.prompts.pages import Texts, role_and_body

EDITED_SHARE = 0.1
# These bound the text that is read for one request.
_WORTH_READING_SIZE = 256
_MOST_BLOCKS_READ, _MOST_NEW_MESSAGES_READ = 8, 2


class Comparison(msgspec.Struct, gc=False):
    request: Request
    reference: Request
    continues_conversation: bool
    texts: Texts
    block: int  # the first that differs
    same_tokens: int  # in the blocks before it
    lead_tokens: int  # those, and that block up to its first differing character
    shared_tokens: int  # those, and all that both have after the difference

    @property
    def is_in_head(self) -> bool:
        return self.block < self.request.head_blocks

    @property
    def has_difference(self) -> bool:
        return self.block < min(len(self.request.ids), len(self.reference.ids))

    def divergence(self, may_be_history: bool = True) -> Divergence:
        is_history = may_be_history and self.continues_conversation and not self.is_in_head
        found = locate(_Body(self.request), _Body(self.reference), self.block, is_history, self.texts)
        if may_be_history and found.change in ("text", "number", "history_edited") and self._is_window():
            return found._replace(change="history_truncated")
        return found

    def position_in_text(self) -> int:
        """The tokens before the first differing character, where both blocks have their text."""
        was, now = (
            role_and_body(self.texts(one.ids[self.block]) or b"\0")[1] for one in (self.reference, self.request)
        )
        return token_position(self.request, self.block, now, common_prefix(was, now))

    def _is_window(self) -> bool:
        """Whether the differing block is a history kept in one string, whose start was cut off."""
        if self.is_in_head or not self.has_difference:
            return False
        was, now = self.texts(self.reference.ids[self.block]), self.texts(self.request.ids[self.block])
        return bool(was and now and is_window_of(was, now))


class _Body:
    def __init__(self, request: Request) -> None:
        self.dialect, self.ids, self.layout = request.call.dialect, request.ids, request.call.layout


def compare(request: Request, reference: Request, turn: Turn | None, texts: Texts) -> Comparison:
    block = common_prefix(request.blocks, reference.blocks, WIDTH)
    end, their_end = len(request.ids), len(reference.ids)
    if turn:  # the first block after the shared history may be an edit of theirs
        is_edited = bool(turn.passing_blocks)
        end, their_end = end - turn.added_blocks + is_edited, their_end - turn.passing_blocks + is_edited
    lead_size, shared_size = _shared_sizes(request, reference, range(block, end), their_end, bool(turn), texts)
    same, lead, shared = (request.tokens_at(block, size) for size in (0, lead_size, shared_size))
    return Comparison(request, reference, bool(turn), texts, block, same, lead, shared)


def _shared_sizes(
    request: Request, reference: Request, blocks: range, their_end: int, continues: bool, texts: Texts
) -> tuple[int, int]:
    """Of these blocks: the size of the first one's common start, and of all that the reference has."""
    if not blocks:
        return 0, 0
    first, ids, sizes = blocks.start, request.ids, request.sizes_to
    theirs, ours = set(reference.ids[first:their_end]), set(ids[first : blocks.stop])
    edited = [block for block in blocks if ids[block] not in theirs]
    originals = [block for block in range(first, their_end) if reference.ids[block] not in ours]
    shared = sizes[blocks.stop] - sizes[first] - sum([sizes[block + 1] - sizes[block] for block in edited])
    lead, reads_left = 0, _MOST_BLOCKS_READ if continues else _MOST_NEW_MESSAGES_READ
    for new, old in zip(edited, originals, strict=False):
        size, their_size = sizes[new + 1] - sizes[new], reference.sizes_to[old + 1] - reference.sizes_to[old]
        is_in_head = new < request.head_blocks and old < reference.head_blocks
        if min(size, their_size) < _WORTH_READING_SIZE or not (is_in_head or reads_left):
            continue
        reads_left -= not is_in_head
        was, now = texts(reference.ids[old]), texts(ids[new])
        if not (was and now):
            # With no text kept, a template's instructions are taken to be alike, and so is a message that keeps its
            # place in a conversation and about its size.
            is_edit = continues and request.traits[new] == reference.traits[old]
            is_edit &= abs(size - their_size) <= EDITED_SHARE * size
            shared += min(size, their_size) * (is_in_head or is_edit)
            continue
        # Behind the last breakpoint, passages that two requests happen to share are no broken prefix.
        is_uncached = not continues and 0 < request.last_mark <= new
        start, anywhere = shared_bytes(was, now, only_at_the_ends=is_uncached)
        size = min(size, 2 * len(now))  # two images have their wrapping in common, but none of their weight
        shared += size * anywhere // len(now)
        if new == old == first:
            lead = size * start // len(now)
    return lead, shared
