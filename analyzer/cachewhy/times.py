"""Times as logs and people write them. A time without a zone is UTC."""

import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

from cachewhy.errors import ConfigError

MINUTE, HOUR, DAY = 60, 3600, 86_400  # in seconds

_UTC_1970, _ZONELESS_1970 = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
_LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
_SPREADSHEET_DAYS = range(36_526, 73_051)  # the years 2000 to 2099
_COMPACT_DATES = range(2020_01_01, 2100_01_01)
_SPREADSHEET_1970 = 25_569
_NUMERIC_DATE = re.compile(r"(\d{1,4})([/.-])(\d{1,2})\2(\d{1,4})(?![\d.:])[ T,_]*(.*)")
_CLOCK = re.compile(r"(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([AaPp][Mm])?")
# Hours ahead of UTC. Names that several zones go by, such as CST, IST and BST, are left out.
_ZONES = {"UTC": 0, "UT": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3}
_ZONES |= {"SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3}
_ZONES |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
# A zone's long name, and GMT before an offset, whose sign the parser would turn round.
_BESIDE_THE_OFFSET = re.compile(
    r"(?<=[+-]\d{4}) \([^)]*\)$|(?<=[\dZ])\[[\w/+-]+\]$| m=[+-][\d.]+$"
    r"|(?<= [+-]\d{4}) [A-Z]{3,4}$|(?<= [+-]\d\d:\d\d) [A-Z]{3,4}$|(?:GMT|UTC) ?(?=[+-]\d)|[()@]"
)
_ZONE_WITH_OFFSET = re.compile(r"[A-Z]{3,4}[+-]\d{1,2}(:?\d\d)?$")  # people and POSIX mean opposite things by CET+1
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_LONGEST_TIME = 100
_UNLIKE_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))
_WRAPPED = ("$date", "$numberLong", "seconds", "_seconds", "value")  # MongoDB, Protobuf, Firestore, PowerShell
_UNITS = {"min": MINUTE, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}


def seconds(value: object) -> float | None:
    """Seconds since 1970, from ISO text, a written date or an epoch count in any unit. Epoch 0 is no time."""
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value if value[4:5] == "-" else "")
        except ValueError:
            return _from_loose_text(value.strip().strip('"'))
        count = (moment - (_UTC_1970 if moment.tzinfo else _ZONELESS_1970)).total_seconds()
    elif isinstance(value, int | float):
        if not 0 <= value < 1e20:
            raise ValueError("its time is out of range")
        if type(value) is int and (value in _COMPACT_DATES or value // 10**6 in _COMPACT_DATES):
            return _from_loose_text(str(value))
        count = (value - _SPREADSHEET_1970) * DAY if int(value) in _SPREADSHEET_DAYS else value
        while count > 1e11:
            count /= 1000
    elif value is None:
        return None
    elif isinstance(value, dict) and (key := next(filter(value.__contains__, _WRAPPED), None)):
        return seconds(value[key])
    else:
        raise ValueError("its time is neither text nor a number")
    if count > _LATEST:
        raise ValueError("its time is out of range")
    return count if count > 0 else None


def seconds_if_any(value: object) -> float | None:
    """Like `seconds`, but None for a bad value. It is for a time that a call can do without, such as its end."""
    try:
        return seconds(value)
    except ValueError:
        return None


def elapsed_ms(start: float | None, end: float | None) -> float | None:
    return round(1e6 * (end - start)) / 1000 if start and end and end >= start else None


def duration(text: str) -> float:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?(min|[mhdw])", text.strip())):
        raise ConfigError(f"{text!r} is not a length of time. Write a number and min, h, d or w, such as 36h or 7d.")
    return float(match[1]) * _UNITS[match[2]]


def time_bound(value: str | date | timedelta | None) -> float | None:
    """A bound that a user gave: a date, a time, or an age such as 7d."""
    if isinstance(value, timedelta):
        return max(1, time.time() - value.total_seconds())
    if isinstance(value, date):
        value = value.isoformat()
    if value is None or value == "":
        return None
    if str(value).endswith(tuple(_UNITS)):
        return max(1, time.time() - duration(value))
    with suppress(ValueError):
        if not re.fullmatch(r"\d{1,7}", str(value)):  # an age without its unit
            return seconds(value)
    raise ConfigError(f"{value!r} is not a time. Write 2026-12-01, 2026-12-01T09:00Z, or an age like 7d.")


def end_time(value: str | date | timedelta | None) -> float | None:
    """Like a bound, but a length such as 30d is counted forward from now."""
    if isinstance(value, timedelta):
        return time.time() + value.total_seconds()
    if isinstance(value, str) and value.endswith(tuple(_UNITS)):
        return time.time() + duration(value)
    return time_bound(value)


def _from_loose_text(text: str) -> float | None:
    if text.lower() in ("", "null", "none", "n/a", "nan", "nat"):
        return None
    if compact := re.fullmatch(r"(20\d\d)(\d\d)(\d\d)(?:T?(\d{6}(?:\.\d+)?(?:Z|[+-]\d{4})?))?", text):
        return seconds(f"{compact[1]}-{compact[2]}-{compact[3]}T{compact[4] or '00'}")
    if count := re.fullmatch(r"(\d+(?:[.,]\d+)?)|/Date\((\d+)[\d+-]*\)/", text):
        return seconds(float((count[1] or count[2]).replace(",", ".")))
    if re.fullmatch(r"\d{1,3}([,. ]\d{3}){3,6}", text):
        return seconds(int(re.sub(r"\D", "", text)))
    text = " ".join(_BESIDE_THE_OFFSET.sub("", text[:_LONGEST_TIME].replace("\u2212", "-")).strip("[]").split())
    if numeric := _NUMERIC_DATE.fullmatch(text):
        day = _unambiguous(*numeric.group(1, 2, 3, 4))
        if clock := _CLOCK.fullmatch(numeric[5] or "0:00"):  # the usual case, which the parser takes far longer for
            return seconds(_at(day, clock).isoformat())
        text = f"{day:%Y-%m-%d} {numeric[5]}"
    return seconds(_parsed(text).isoformat())


@lru_cache(1024)
def _unambiguous(first: str, mark: str, second: str, third: str) -> datetime:
    written = mark.join((first, second, third))
    if len(first) == 4:
        year, month, day = first, second, third
    elif len(third) <= 2 and int(first) >= 20 and first != third and (mark == "-" or int(third) < 20):
        raise ValueError(f"the date {written!r} may be day-first or year-first; save dates as 2026-12-01")
    elif mark == "." or int(first) > 12 or int(first) == int(second):
        year, month, day = third, second, first
    elif int(second) > 12:
        year, month, day = third, first, second
    else:
        raise ValueError(f"the date {written!r} may be day-first or month-first; save dates as 2026-12-01")
    return datetime(int(year) + 2000 * (int(year) < 100), int(month), int(day))


def _at(day: datetime, clock: re.Match[str]) -> datetime:
    hour = int(clock[1]) % 12 + 12 * (clock[4].lower() == "pm") if clock[4] else int(clock[1])
    return day.replace(hour=hour, minute=int(clock[2])) + timedelta(seconds=float(clock[3] or 0))


def _parsed(text: str) -> datetime:
    """Accepts only a whole date that names its month or begins with its year. dateutil would guess at any other."""
    from dateutil.parser import parse

    text = re.sub(r"(?<=/\d{4}):", " ", text)  # as web servers write it
    with suppress(ValueError, ArithmeticError):
        one, other = (parse(text, default=default, tzinfos=_offset) for default in _UNLIKE_DEFAULTS)
        is_ordered = re.match(r"\d{4}\D", text) or _MONTHS[one.month - 1] in text.lower()
        if one == other and is_ordered and not _ZONE_WITH_OFFSET.search(text):
            return one
    shown = re.sub(r"[^\W\d]\w{9,}.*", "...", text[:40])  # a misplaced cell may hold a key
    raise ValueError(f"the time {shown!r} is not understood, or is ambiguous; write it as 2026-12-01T09:00:00Z")


def _offset(zone: str | None, seconds_ahead: int | None) -> int:
    if seconds_ahead is not None or not zone:
        return seconds_ahead or 0
    if zone not in _ZONES:
        raise ValueError(zone)
    return _ZONES[zone] * HOUR
