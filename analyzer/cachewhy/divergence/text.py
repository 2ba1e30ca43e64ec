"""Compares two texts as UTF-8 bytes, and names the kind of change at their first difference."""

import re
from functools import lru_cache
from typing import NamedTuple

CONTEXT_CHARACTERS = 44
_WINDOW_BYTES = 4 * CONTEXT_CHARACTERS
_SMALL_CHANGE_BYTES = 200
_PROBE_BYTES, _PROBES = 64, 16
_LONGEST_VALUE = 36
_LAST_STEP_BYTES = 128  # compared at once, as two numbers

_MONTH = (
    r"\b(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|(?:Sept?|Nov|Dec)(?:ember)?|Oct(?:ober)?)\b\.?"
)
_VALUES = {
    "timestamp": re.compile(
        r"(?=[\dA-Z])(?:\d{4}[-/.]\d\d?[-/.]\d\d?(?:[T _]\d\d[-:]?\d\d(?:[-:]?\d\d(?:[.,]\d+)?)?|[T ]\d\d\b)?"
        r"|\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?|\b\d\d? ?[AP]M\b|\b\d\d?[-/.]\d\d?[-/.](?:20)?\d\d\b"
        rf"|(?:\b\d\d?(?:st|nd|rd|th)?[ -])?{_MONTH}(?: \d\d?(?:st|nd|rd|th)?\b)?(?:,?[ -]\d{{4}})?"
        r"|\b(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?\b"
        r"|\b17\d{8}(?:\d{3}){0,3}(?:\.\d+)?\b|\b20\d{6}T?\d{4,6}|\d+ ?[년월일시분초年月日時时分秒])"
    ),
    "identifier": re.compile(r"[\w.+-]+@[\w.-]+|[A-Za-z0-9_-]{6,}"),
    "number": re.compile(r"-?\d(?:[\d,.]*\d)?"),
}
_LOOKS_GENERATED = re.compile(r"@|\d[A-Za-z].*\d|[A-Za-z_-]\d{3}|\d[a-f]{2}|[a-z][A-Z].*[a-z][A-Z].*[A-Z]{2}|^\d{8}")
_NAMES_AN_ID = re.compile(r"(?i)(\b|_)(id|uuid|nonce|session|trace)\W{0,4}$")
_ZEROS = bytes.maketrans(b"345689", b"007777")  # leaves only the digits that the patterns tell apart


class TextChange(NamedTuple):
    char_offset: int
    same_bytes: int
    kind: str
    was: str
    now: str
    caret: int  # where the difference begins in `was` and `now`


def common_prefix(a: bytes, b: bytes, unit: int = 1) -> int:
    """The length of the common prefix, in units. A binary search, because comparing runs at memory speed."""
    low, high = 0, len(a) if len(a) < len(b) else len(b)
    while high - low > _LAST_STEP_BYTES:
        middle = (low + high) // 2
        if a.startswith(b[low:middle], low):
            low = middle
        else:
            high = middle
    differing_bits = (int.from_bytes(a[low:high]) ^ int.from_bytes(b[low:high])).bit_length()
    return (high - (differing_bits + 7) // 8) // unit


def common_suffix(a: bytes, b: bytes) -> int:
    low, high = 0, len(a) if len(a) < len(b) else len(b)
    if a[-_LAST_STEP_BYTES:] != b[-_LAST_STEP_BYTES:]:
        high = min(high, _LAST_STEP_BYTES)
    while high - low > _LAST_STEP_BYTES:
        middle = (low + high) // 2
        if a.endswith(b[len(b) - middle : len(b) - low], 0, len(a) - low):
            low = middle
        else:
            high = middle
    ours, theirs = (int.from_bytes(text[len(text) - high : len(text) - low], "little") for text in (a, b))
    return high - ((ours ^ theirs).bit_length() + 7) // 8


def shared_bytes(was: bytes, now: bytes, only_at_the_ends: bool = False) -> tuple[int, int]:
    """The length of the texts' common start, and an estimate of how much of `now` is anywhere in `was`."""
    start = common_prefix(was, now)
    end = min(common_suffix(was, now), len(was) - start, len(now) - start)
    old, new = was[start : len(was) - end], now[start : len(now) - end]
    if only_at_the_ends or min(len(old), len(new)) <= _SMALL_CHANGE_BYTES:
        return start, start + end
    places = range(0, len(new) - _PROBE_BYTES, max(_PROBE_BYTES, len(new) // _PROBES))
    if not any(new[place : place + _PROBE_BYTES] in old for place in places[1::3]):
        return start, start + end
    found = sum(new[place : place + _PROBE_BYTES] in old for place in places)
    return start, start + end + min(len(old), len(new) * found // len(places))


def is_window_of(was: bytes, now: bytes) -> bool:
    """Whether `now` is `was` with a stretch cut out at their first difference, and new text after all that is left."""
    start = common_prefix(was, now)
    resumes = was.find(now[start : start + _PROBE_BYTES], start + 1)
    if resumes < 0 or len(now) - start < _PROBE_BYTES:
        return False
    kept = common_prefix(was[resumes:], now[start:])
    end = common_suffix(was, now)
    return kept >= max(_SMALL_CHANGE_BYTES, len(was) - resumes - end) and start + kept < len(now) - end


def first_change(was: bytes, now: bytes) -> TextChange:
    same = common_prefix(was, now)
    while same and same < len(now) and now[same] & 0xC0 == 0x80:  # inside a character
        same -= 1
    before = now[max(0, same - _WINDOW_BYTES) : same].decode(errors="ignore")[-CONTEXT_CHARACTERS:]
    old, new = before + _after(was, same), before + _after(now, same)
    kind = change_kind(old, new, len(before))
    if kind == "text" and len(was) == len(now) and '":' in old and sorted(was[same:]) == sorted(now[same:]):
        kind = "key_order"  # JSON written into the text
    prefix = now[:same]
    return TextChange(same if prefix.isascii() else len(prefix.decode()), same, kind, old, new, len(before))


def _after(text: bytes, start: int) -> str:
    return text[start : start + _WINDOW_BYTES].decode(errors="ignore")[:CONTEXT_CHARACTERS]


def change_kind(was: str, now: str, at: int) -> str:
    """Judged on the whole value around the first difference, in both texts."""
    return _kind(was.encode().translate(_ZEROS).decode(), now.encode().translate(_ZEROS).decode(), at)


@lru_cache(8192)
def _kind(was: str, now: str, at: int) -> str:
    for kind, pattern in _VALUES.items():
        old = _value_at(pattern, was, at)
        new = old and _value_at(pattern, now, at)
        if not (old and new) or at == old.end() == new.end():
            continue
        if kind == "timestamp":
            return kind
        goes_on_alike = was[old.end() : old.end() + 2] == now[new.end() : new.end() + 2]
        is_named = _NAMES_AN_ID.search(now, 0, new.start())
        if kind == "number" and goes_on_alike:
            return "identifier" if is_named else kind
        if kind == "identifier" and (is_named or _LOOKS_GENERATED.search(old[0]) or _LOOKS_GENERATED.search(new[0])):
            return kind
    old_rest, new_rest = ("".join(text[at:].split()) for text in (was, now))
    reach = min(len(old_rest), len(new_rest))
    is_space = was[at : at + 1].isspace() or now[at : at + 1].isspace()
    is_otherwise_alike = old_rest[:reach] == new_rest[:reach] if reach else old_rest == new_rest
    return "whitespace" if is_space and is_otherwise_alike else "text"


def _value_at(pattern: re.Pattern[str], text: str, at: int) -> re.Match[str] | None:
    for value in pattern.finditer(text, max(0, at - _LONGEST_VALUE)):
        if value.end() >= at:
            return value if value.start() <= at else None
    return None
