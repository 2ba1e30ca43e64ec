"""Fingerprints of instruction text, from which templates are discovered without keeping the text."""

import re
import struct
from array import array
from collections.abc import Iterable
from functools import lru_cache
from zlib import crc32

import msgspec

from cachewhy.prompts.layout import WIDTH

# Dropping these makes prompts that differ only in a clock, a counter or a hex id identical.
_VOLATILE = b"0123456789abcdef"
_SHORT_TEXT_BYTES = 160
_RUN_ON_BYTES = 300
_SENTENCE_ENDS = bytes.maketrans(b".?!", b"\n\n\n")
_SENTENCE_END = re.compile(rb"[\n.?!]")
_PIECE_BYTES, _KEPT_PIECES = 1024, 16_384


class Sketch(msgspec.Struct, frozen=True, array_like=True, gc=False):
    phrases: bytes
    blocks: bytes  # where one request had this wording, to name its template by
    has_instructions: bool  # False where the first message stands in for a short or missing system prompt


def wording(text: bytes) -> bytes:
    return text.translate(None, _VOLATILE)


def phrases(worded: bytes) -> list[bytes]:
    """Sentences and lines, or words where the text is too short to have several sentences."""
    if len(worded) < _SHORT_TEXT_BYTES:
        return worded.split()
    worded = _a_sentence_a_line(worded)
    found = worded.split(b"\n")
    if len(worded) > _RUN_ON_BYTES * len(found):
        found = worded.replace(b",", b"\n").split(b"\n")
    return _stripped(found)


def _a_sentence_a_line(worded: bytes) -> bytes:
    worded = worded.translate(_SENTENCE_ENDS)
    return worded if worded.isascii() else worded.replace("。".encode(), b"\n")


def sketch(worded: bytes) -> bytes:
    """The fingerprints of the text's phrases, in order."""
    return fingerprints(phrases(worded))


class Sketcher:
    """Gives what `wording` and `sketch` give, but works piece by piece and remembers the pieces.

    A piece ends with a sentence, so a fixed text soon comes in known pieces, however long the text before it is.
    """

    def __init__(self) -> None:
        self._wording = lru_cache(_KEPT_PIECES)(wording)
        self._sketch = lru_cache(_KEPT_PIECES)(_sketch_of_sentences)

    def worded_pieces(self, text: bytes, start: int) -> list[bytes]:
        pieces = []
        while found := _SENTENCE_END.search(text, start + _PIECE_BYTES):
            pieces.append(text[start : (start := found.end())])
        return list(map(self._wording, [*pieces, text[start:]]))

    def sketch(self, pieces: list[bytes]) -> bytes:
        by_sentence = b"".join(map(self._sketch, pieces))
        has_sentences = _SHORT_TEXT_BYTES <= sum(map(len, pieces)) <= _RUN_ON_BYTES * (len(by_sentence) // WIDTH)
        return by_sentence if has_sentences else sketch(b"".join(pieces))


def _sketch_of_sentences(worded: bytes) -> bytes:
    return fingerprints(_stripped(_a_sentence_a_line(worded).split(b"\n")))


def _stripped(found: list[bytes]) -> list[bytes]:
    return list(filter(None, map(bytes.strip, found)))


def fingerprints(found: list[bytes]) -> bytes:
    """Eight bytes a phrase. Its checksum is the low half, which Python's sets go by, and the length the high."""
    halves = [0] * (2 * len(found))
    halves[::2], halves[1::2] = map(crc32, found), map(len, found)
    return struct.pack(f"<{len(halves)}I", *halves)


def weight(of_phrases: Iterable[int]) -> int:
    """The length of the phrases, which each fingerprint keeps in its high half."""
    return sum([phrase >> 32 for phrase in of_phrases])


def with_halves_swapped(of_phrases: bytes) -> bytes:
    """To and from the stored form, which has each phrase's length first."""
    halves = array("I", of_phrases)
    halves[::2], halves[1::2] = halves[1::2], halves[::2]
    return halves.tobytes()
