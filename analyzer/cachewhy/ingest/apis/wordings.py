"""Reduces each request's instructions to a key and a sketch, from which its template is discovered."""

from xxhash import xxh3_64_intdigest

from cachewhy.ingest.apis.blocks import Part, once
from cachewhy.prompts import layout as at
from cachewhy.prompts.sketch import Sketch, sketch, wording

# A system prompt shorter than this says too little, so the first message helps to tell templates apart.
TELLING_INSTRUCTION_BYTES = 200

_PIECE_BYTES = 1024


class Wordings:
    def __init__(self, payloads: dict[int, bytes]) -> None:
        self.sketches: dict[int, Sketch] = {}
        self._payloads = payloads
        self._wordings: dict[bytes, int] = {}
        self._worded_pieces: dict[int, bytes] = {}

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
        texts = [self._worded(payloads[block].partition(b"\0")[2]) for block in at.block_ids(telling)]
        key = self._wordings[telling] = xxh3_64_intdigest(b"\n".join(texts))
        if key not in self.sketches:
            self.sketches[key] = Sketch(b"".join(map(sketch, texts)), telling, has_instructions)
        return key

    def _worded(self, text: bytes) -> bytes:
        """Piece by piece, since a changing value leaves all but one piece of a long prompt as it was."""
        pieces = [text[start : start + _PIECE_BYTES] for start in range(0, len(text), _PIECE_BYTES)]
        return b"".join([once(self._worded_pieces, piece, wording) for piece in pieces])
