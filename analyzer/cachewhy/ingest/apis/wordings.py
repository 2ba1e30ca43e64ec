"""Reduces each request's instructions to a key and a sketch, from which its template is discovered."""

from functools import lru_cache

from xxhash import xxh3_64_intdigest

from cachewhy.ingest.apis.blocks import Part, once
from cachewhy.prompts import layout as at
from cachewhy.prompts.sketch import Sketch, sketch, wording

# A system prompt shorter than this says too little, so the first message helps to tell templates apart.
TELLING_INSTRUCTION_BYTES = 200

_PIECE_BYTES = 1024
_KEPT_PIECES, _KEPT_BLOCKS = 16_384, 128


class Wordings:
    def __init__(self, payloads: dict[int, bytes]) -> None:
        self.sketches: dict[int, Sketch] = {}
        self._payloads = payloads
        self._wordings: dict[bytes, int] = {}
        # A block of fixed rules often stands beside one that is new in every request. These closures do not hold
        # `self`, since a cycle would keep all the text alive while the garbage collector is paused.
        pieces: dict[int, bytes] = {}
        worded = self._worded = lru_cache(_KEPT_BLOCKS)(lambda block: _worded(payloads[block], pieces))
        self._sketched = lru_cache(_KEPT_BLOCKS)(lambda block: sketch(worded(block)))

    def key(self, instructions: bytes, first: Part, tools: Part) -> int:
        telling = instructions
        if telling in self._wordings:
            return self._wordings[telling]
        payloads = self._payloads
        has_instructions = sum([len(payloads[block]) for block in at.block_ids(telling)]) >= TELLING_INSTRUCTION_BYTES
        if not has_instructions:
            telling = (telling or tools.blocks) + first.blocks
            if telling in self._wordings:
                return self._wordings[telling]
        blocks = at.block_ids(telling)
        key = self._wordings[telling] = xxh3_64_intdigest(b"\n".join(map(self._worded, blocks)))
        if key not in self.sketches:
            self.sketches[key] = Sketch(b"".join(map(self._sketched, blocks)), telling, has_instructions)
        return key


def _worded(payload: bytes, known_pieces: dict[int, bytes]) -> bytes:
    """Piece by piece, since a changing value leaves all but one piece of a long prompt as it was."""
    if len(known_pieces) > _KEPT_PIECES:
        known_pieces.clear()
    starts = range(payload.index(b"\0") + 1, len(payload), _PIECE_BYTES)
    return b"".join([once(known_pieces, payload[start : start + _PIECE_BYTES], wording) for start in starts])
