"""Times as logs and people write them. A time without a zone is UTC."""

import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from email.utils import parsedate_to_datetime

from cachewhy.errors import ConfigError

_UTC_1970, _ZONELESS_1970 = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
_LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
_SPREADSHEET_DAYS = range(36_526, 73_051)  # the years 2000 to 2099
_SPREADSHEET_1970 = 25_569
_WRITTEN = re.compile(r"(\d{1,4})([/.-])(\d{1,2})\2(\d{1,4})(?:[ T,]+(\d{1,2}):(\d\d)(?::([\d.]+))? ?([AaPp][Mm])?)?")
_NAMED_MONTH = ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%d %B %Y", "%d-%b-%y")
_WRAPPED = ("$date", "$numberLong", "seconds", "_seconds", "value")  # MongoDB, Protobuf, Firestore, PowerShell
_UNITS = {"min": 60, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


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
        count = (value - _SPREADSHEET_1970) * 86_400 if int(value) in _SPREADSHEET_DAYS else value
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


def _from_loose_text(text: str) -> float | None:
    if text.lower() in ("", "null", "none", "n/a", "nan", "nat"):
        return None
    if compact := re.fullmatch(r"(20\d\d)(\d\d)(\d\d)(?:T?(\d{6}(?:\.\d+)?(?:Z|[+-]\d{4})?))?", text):
        return seconds(f"{compact[1]}-{compact[2]}-{compact[3]}T{compact[4] or '00'}")
    if count := re.fullmatch(r"(\d+(?:[.,]\d+)?)|/Date\((\d+)[\d+-]*\)/", text):
        return seconds(float((count[1] or count[2]).replace(",", ".")))
    if re.fullmatch(r"\d{1,3}([,. ]\d{3}){3,6}", text):
        return seconds(int(re.sub(r"\D", "", text)))
    iso = re.sub(r" ?(UTC|GMT|z)$| (?=[+-]\d\d)", "", text)
    if re.match(r"\d{4}-\d\d-\d\d", iso) and _is_iso(iso):
        return seconds(iso)
    if written := _WRITTEN.fullmatch(iso):
        return seconds(_from_written(written).isoformat())
    for form in _NAMED_MONTH:
        for clock in ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"):
            try:
                return seconds(datetime.strptime(iso, form + clock).isoformat())
            except ValueError:
                continue
    try:
        return seconds(parsedate_to_datetime(text).isoformat())
    except ValueError:
        shown = re.sub(r"[^\W\d]\w{9,}.*", "...", text[:40])  # a misplaced cell may hold a key
        raise ValueError(f"the time {shown!r} is not understood; write it as 2026-12-01T09:00:00Z") from None


def _is_iso(text: str) -> bool:
    try:
        return bool(datetime.fromisoformat(text))
    except ValueError:
        return False


def _from_written(written: re.Match[str]) -> datetime:
    first, second, third = int(written[1]), int(written[3]), int(written[4])
    if len(written[1]) == 4:
        year, month, day = first, second, third
    elif written[2] == "." or first > 12 or first == second:
        year, month, day = third, second, first
    elif second > 12:
        year, month, day = third, first, second
    else:
        raise ValueError(f"the date {written[0]!r} may be day-first or month-first; save dates as 2026-12-01")
    hour, minute, second_of_minute = int(written[5] or 0), int(written[6] or 0), float(written[7] or 0)
    if written[8]:
        hour = hour % 12 + 12 * (written[8].lower() == "pm")
    whole, fraction = divmod(second_of_minute, 1)
    return datetime(year + 2000 * (year < 100), month, day, hour, minute, int(whole), int(fraction * 1e6))
