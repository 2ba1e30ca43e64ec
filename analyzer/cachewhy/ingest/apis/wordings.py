"""Reduces each request's instructions to a key and a sketch, from which its template is discovered."""

from functools import lru_cache

from xxhash import xxh3_64_intdigest

from cachewhy.ingest.apis.blocks import Part
from cachewhy.prompts import layout as at
from cachewhy.prompts.sketch import Sketch, Sketcher

# A system prompt shorter than this says too little, so the first message helps to tell templates apart.
TELLING_INSTRUCTION_BYTES = 200

_KEPT_BLOCKS = 128


class Wordings:
    def __init__(self, payloads: dict[int, bytes], makes_sketches: bool) -> None:
        self._makes_sketches = makes_sketches
        self.sketches: dict[int, Sketch] = {}
        self._payloads = payloads
        self._wordings: dict[bytes, int] = {}
        # A block of fixed rules often stands beside one that is new in every request. These closures do not hold
        # `self`, since a cycle would keep all the text alive while the garbage collector is paused.
        sketcher = Sketcher()
        worded = self._worded = lru_cache(_KEPT_BLOCKS)(
            lambda block: sketcher.worded_pieces(payloads[block], payloads[block].index(b"\0") + 1)
        )
        self._sketched = lru_cache(_KEPT_BLOCKS)(lambda block: sketcher.sketch(worded(block)))

    def key(self, instructions: bytes, first: Part, tools: Part) -> int:
        """A hash of the instructions without their digits. Where those are short, the first message counts too."""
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
        key = self._wordings[telling] = xxh3_64_intdigest(
            b"\n".join([b"".join(self._worded(block)) for block in blocks])
        )
        if self._makes_sketches and key not in self.sketches:
            self.sketches[key] = Sketch(b"".join(map(self._sketched, blocks)), telling, has_instructions)
        return key
