"""Numbers, times and log text as people read them."""

import re
from datetime import UTC, datetime

UNKNOWN = "n/a"
LEAST_USD = 0.00005  # the least that `usd` does not show as $0.00
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
QUOTED = re.compile(r"""(?s)\s['"].*['"]""")  # how a message gives a log's own text
QUOTE_LEFT_OUT = " (text left out)"
_LONGEST_MESSAGE = 300
_SYMBOLS = {"\n": "⏎", "\t": "⇥", "\r": "␍"}


def printable(text: str) -> str:
    """On one line, with nothing that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda match: _SYMBOLS.get(match[0]) or ascii(match[0])[1:-1], text)


def without_quotes(message: str) -> str:
    """The message without the log text that it quotes."""
    return QUOTED.sub(QUOTE_LEFT_OUT, message)


def shortened(message: str) -> str:
    """Cut to a length that can be shown. A quote that is cut is closed again, for `without_quotes`."""
    if len(message) <= _LONGEST_MESSAGE:
        return message
    return message[:_LONGEST_MESSAGE] + ("...'" if QUOTED.search(message) else "...")


def plain(value: object) -> str:
    return UNKNOWN if value is None else str(value)


def usd(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    digits = 4 if LEAST_USD <= abs(amount) < 0.01 else 2
    return f"{'-' if round(amount, digits) < 0 else ''}${abs(amount):,.{digits}f}"


def signed_usd(amount: float) -> str:
    return "+" * (amount >= LEAST_USD) + usd(amount)


def usd_a_day(amount: float) -> str:
    return f"{'under $0.01' if 0 < amount < LEAST_USD else usd(amount)} a day"


def percent(ratio: float | None) -> str:
    if ratio is None:
        return UNKNOWN
    return f"{ratio:.1%}" if 0.995 <= ratio < 0.9995 or 0.0005 <= ratio < 0.005 else f"{ratio:.0%}"


def number(count: float | None) -> str:
    return UNKNOWN if count is None else f"{count:,.0f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(at: datetime | None) -> str:
    return UNKNOWN if at is None else f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def period(first: datetime | None, last: datetime | None) -> str:
    if first is None or last is None:
        return "no times in the log"
    return f"{moment(first).removesuffix(' UTC')} to {moment(last)}"


def spoken(seconds: float) -> str:
    """A length of time, such as "36 hours" or "3 days"."""
    units = (("day", 86_400, 2), ("hour", 3600, 1), ("minute", 60, 1))
    unit, length = next(((unit, length) for unit, length, least in units if seconds >= least * length), ("second", 1))
    count = round(seconds / length, 1 if unit == "hour" else None)
    return f"{count:g} {unit}{'' if count == 1 else 's'}"


def place(path: str, char_offset: int | None, token_index: int | None = None) -> str:
    character = "" if char_offset is None else f", character {char_offset:,}"
    return path + character + ("" if token_index is None else f" (about token {token_index:,})")
