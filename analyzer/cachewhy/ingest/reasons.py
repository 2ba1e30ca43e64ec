"""Words for users on why a file or a record cannot be read."""

import json

import msgspec

from cachewhy.errors import InputError
from cachewhy.words import shortened

# What a record of the wrong shape raises on its way through a format.
UNUSABLE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
_NOT_JSON_INSIDE = "one of its fields holds text that is cut off or is not JSON; log bodies with json.dumps, not str"


def described(damage: Exception) -> str:
    """Why a file, or the rest of it, cannot be read."""
    if isinstance(damage, InputError):
        return str(damage)
    if isinstance(damage, UnicodeDecodeError) and not _is_half_a_last_character(damage):
        encoding = "in the encoding given" if damage.encoding == "charmap" else damage.encoding.upper()
        return f"it has bytes that are not {encoding}; name its encoding, as in --encoding cp1252"
    if isinstance(damage, OSError) and damage.strerror:
        return f"it cannot be read ({damage.strerror})"
    return f"it is damaged or cut off ({damage}); export it again"


def reason_for(error: Exception, record: bytes = b"{}") -> str:
    """Why a record is rejected. Without `record`, the error is of one part of a record that is valid JSON."""
    if isinstance(error, RecursionError):
        reason = "the JSON is nested too deeply"
    elif isinstance(error, UnicodeError):
        reason = described(error)
    elif record.startswith(b"["):
        reason = "the record is a list, or a CSV row with more or fewer cells than the header"
    elif isinstance(error, msgspec.ValidationError):
        reason = f"a value has the wrong type: {error}"
    elif isinstance(error, msgspec.DecodeError):
        reason = _json_fault(record) or _NOT_JSON_INSIDE
    elif isinstance(error, ValueError):
        reason = str(error)
    else:
        reason = f"a field has an unexpected shape ({type(error).__name__})"
    return shortened(reason)


def _is_half_a_last_character(error: UnicodeDecodeError) -> bool:
    """At the end of a stream, the decoder is left with only those bytes."""
    return (error.start, error.end) == (0, len(error.object))


def _json_fault(record: bytes) -> str | None:
    """From Python's own decoder, whose errors have a position."""
    text = record.decode(errors="replace").rstrip()
    if (position := _fault_position(text)) is None:
        return None
    # A string that never ends is reported at its start, so it is closed for a second try.
    is_cut_off = position == len(text) or _fault_position(f'{text}"') == len(text) + 1
    return "the JSON is cut off" if is_cut_off else f"it is not valid JSON from character {position + 1}"


def _fault_position(text: str) -> int | None:
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        return error.pos
    except RecursionError:
        return 0
    return None
