"""Limits on input, well above real logs. docs/formats.md states them for users."""

RECORD_BYTES = 256 << 20
JSON_DEPTH = 1000  # Python's own limit on recursion, which also stops the JSON decoder
CONTAINER_DEPTH = 4
EXPANSION_RATIO = 2000
EXPANSION_FLOOR_BYTES = 1 << 30
UNUSABLE_LINES_IN_A_ROW = 100_000


def too_long(line: int) -> str:
    return f"the record on line {line} is over the limit of {RECORD_BYTES >> 20} MB; split it or take it out"


def most_expanded_bytes(stored_bytes: int) -> int:
    return max(EXPANSION_FLOOR_BYTES, EXPANSION_RATIO * stored_bytes)
