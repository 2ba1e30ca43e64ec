"""Limits on input, well above real logs. docs/formats.md states them for users."""

RECORD_BYTES = 256 << 20
CONTAINER_DEPTH = 4
EXPANSION_RATIO = 2000
EXPANSION_FLOOR_BYTES = 1 << 30
UNUSABLE_LINES_IN_A_ROW = 100_000


def most_expanded_bytes(stored_bytes: int) -> int:
    return max(EXPANSION_FLOOR_BYTES, EXPANSION_RATIO * stored_bytes)
