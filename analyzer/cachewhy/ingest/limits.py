"""Limits on input, well above real logs. docs/formats.md states them for users."""

RECORD_BYTES = 256 << 20
JSON_DEPTH = 1000  # Python's own limit on recursion, which also stops the JSON decoder
CONTAINER_DEPTH = 4
EXPANSION_RATIO = 2000
EXPANSION_FLOOR_BYTES = 1 << 30
UNUSABLE_LINES_IN_A_ROW = 100_000
LISTED_REJECTS = 10_000  # of one log; the rest are only counted
NOTES = 10  # on one log
TOKENS_IN_A_CALL = 500_000_000
LARGE_RECORD_BYTES = 8 << 20
_BYTES_PER_VALUE = 4  # the least on average, in a large record
_MOST_CONTAINERS = 10_000_000


def too_long(line: int) -> str:
    return f"the record on line {line} is over the limit of {RECORD_BYTES >> 20} MB; split it or take it out"


def most_expanded_bytes(stored_bytes: int) -> int:
    return max(EXPANSION_FLOOR_BYTES, EXPANSION_RATIO * stored_bytes)


def most_unusable(stored_bytes: int) -> int:
    """How many records may be rejected before reading stops. No real record is stored in under 8 bytes."""
    return UNUSABLE_LINES_IN_A_ROW + stored_bytes // 8


def check_values(record: bytes) -> None:
    """Raises for a large record that is little but brackets and commas, as each takes far more memory once read."""
    containers = record.count(b"[") + record.count(b"{")
    if containers > _MOST_CONTAINERS or (containers + record.count(b",")) * _BYTES_PER_VALUE > len(record):
        raise ValueError("it holds millions of tiny values, which no model call does")
