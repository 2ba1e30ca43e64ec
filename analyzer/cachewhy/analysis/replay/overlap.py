"""Measures how much of a request, after its first difference, the reference had cached too."""

from cachewhy.analysis.divergence.text import shared_bytes
from cachewhy.analysis.replay.turn import Turn
from cachewhy.prompts.pages import Texts

_WORTH_READING_BYTES = 256
_MOST_BLOCKS_READ = 8


def shared_later_bytes(turn: Turn, reference: Turn, block: int, end: int, texts: Texts) -> int:
    """Within blocks[block:end]: whole blocks that the reference has, and the common text of the edited ones."""
    their_end = reference.last_mark or len(reference.ids)
    theirs, sizes = set(reference.ids[block:their_end]), turn.bytes_to
    edited = [index for index in range(block, end) if turn.ids[index] not in theirs]
    shared = sizes[end] - sizes[block] - sum([sizes[index + 1] - sizes[index] for index in edited])
    if not edited:
        return shared
    ours = set(turn.ids[block:end])
    originals = [index for index in range(block, their_end) if reference.ids[index] not in ours]
    blocks_read = 0
    for new, old in zip(edited, originals, strict=False):
        new_size, old_size = sizes[new + 1] - sizes[new], reference.bytes_to[old + 1] - reference.bytes_to[old]
        size, is_in_head = min(new_size, old_size), new < turn.head_blocks and old < reference.head_blocks
        if is_in_head and turn.wording == reference.wording and abs(new_size - old_size) < 16:
            shared += size  # only digits or key order differ
        elif size >= _WORTH_READING_BYTES and (blocks_read := blocks_read + 1) <= _MOST_BLOCKS_READ:
            was, now = texts(reference.ids[old]), texts(turn.ids[new])
            # With no text kept, instructions of one template are taken to be alike, and messages to differ.
            shared += shared_bytes(was, now) if was and now else size * is_in_head
    return shared
