"""Fingerprints of instruction text, from which templates are discovered without keeping the text."""

import struct
from array import array
from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

# Dropping these makes prompts that differ only in a clock, a counter or a hex id identical.
_VOLATILE = b"0123456789abcdef"
_SHORT_TEXT_BYTES = 160
_RUN_ON_BYTES = 300
_SENTENCE_ENDS = bytes.maketrans(b".?!", b"\n\n\n")


class Sketch(NamedTuple):
    phrases: bytes
    blocks: bytes  # where one request had this wording, to name its template by
    has_instructions: bool  # False where the first message stands in for a short or missing system prompt


def wording(text: bytes) -> bytes:
    return text.translate(None, _VOLATILE)


def phrases(worded: bytes) -> list[bytes]:
    """Sentences and lines, or words where the text is too short to have several sentences."""
    if len(worded) < _SHORT_TEXT_BYTES:
        return worded.split()
    worded = worded.translate(_SENTENCE_ENDS)
    if not worded.isascii():
        worded = worded.replace("。".encode(), b"\n")
    found = worded.split(b"\n")
    if len(worded) > _RUN_ON_BYTES * len(found):
        found = worded.replace(b",", b"\n").split(b"\n")
    return list(filter(None, map(bytes.strip, found)))


def sketch(worded: bytes) -> bytes:
    """The fingerprints of the text's phrases, in order."""
    return fingerprints(phrases(worded))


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
