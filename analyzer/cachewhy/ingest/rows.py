"""A record whose keys are matched whatever their case and punctuation, and whose values may have been through a CSV."""

import math
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import msgspec

from cachewhy.ingest.apis.usage import MOST_TOKENS
from cachewhy.ingest.json_values import as_dict, parsed
from cachewhy.times import seconds, seconds_if_any

_BLANK = frozenset(("", "null", "NULL", "None", "--", "-", "n/a", "N/A", "NA", "NaN", "nan", "\\N"))
_GROUPED = re.compile(r"[1-9]\d{0,2}([,. '\u00a0\u202f\u2019])\d{3}(\1\d{3})*([.,]0{1,2})?")
_PLAIN_NUMBER = re.compile(r"[-+\d.e]+")
_DOTTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_TYPED_NUMBERS = frozenset(("intValue", "doubleValue"))
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


@lru_cache(4096)
def folded(key: str) -> str:
    """The key in lower case and without punctuation."""
    return re.sub(r"[\W_]", "", key.lower())


@lru_cache(2048)
def _all_folded(keys: tuple[str, ...]) -> list[str]:
    return list(map(folded, keys))


@cache
def _folded_set(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(folded, names))


def _plain_number(text: str) -> str:
    """Without the currency signs, grouping and decimal comma that a spreadsheet adds."""
    if _PLAIN_NUMBER.fullmatch(text):
        return text
    text = re.sub(r"^\((.*)\)$", r"-\1", re.sub(r"[\s$'\u2019]|USD", "", text)).replace("\u2212", "-")
    if re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text):
        return text.replace(",", "")
    return text.replace(".", "").replace(",", ".") if "," in text else text


class Row:
    """Each getter takes the names that a field goes by, and gives the first value that is not blank."""

    def __init__(self, fields: Mapping[str, Any] | bytes) -> None:
        source = _decode_object(fields) if isinstance(fields, bytes) else fields
        # Giving `zip` a keyword makes this a fifth slower.
        self.fields = dict(zip(_all_folded(tuple(source)), source.values())) if source else {}  # noqa: B905

    def has(self, *names: str) -> bool:
        return self.fields.keys() >= _folded_set(names)

    def has_any(self, *names: str) -> bool:
        return not self.fields.keys().isdisjoint(_folded_set(names))

    def get(self, *names: str) -> Any:
        return self._first(names)

    def _first(self, names: tuple[str, ...]) -> Any:
        fields = self.fields
        for key in _all_folded(names):
            value = fields.get(key)
            if value is not None and (type(value) is not str or len(value) > 8 or value.strip() not in _BLANK):
                return value
        return None

    def text(self, *names: str) -> str | None:
        value = self._first(names)
        if type(value) is str:
            return value.strip()
        return None if value is None or type(value) in (dict, list) else str(value)

    def json(self, *names: str) -> Any:
        return parsed(self._first(names))

    def row(self, *names: str) -> "Row":
        return Row(as_dict(self._first(names)))

    def time(self, *names: str) -> float | None:
        return seconds(self._first(names))

    def time_if_any(self, *names: str) -> float | None:
        return seconds_if_any(self._first(names))

    def is_true(self, *names: str) -> bool:
        return (self.text(*names) or "").lower() in ("true", "t", "1", "yes")

    def number(self, *names: str) -> float | None:
        if (value := self._first(names)) is None:
            return None
        if (typed := as_dict(value)) and typed.keys() & _TYPED_NUMBERS:  # OTLP's form, which Langfuse keeps for a zero
            value = next(iter(typed.values()))
        if isinstance(value, str):
            value = _plain_number(value)
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number):
            raise ValueError(f"{names[0]} is not a number")
        return number

    def whole_ms(self, name: str) -> float | None:
        """For a column of whole milliseconds, where 3.916 can only be thousands."""
        is_grouped = _DOTTED_THOUSANDS.fullmatch(text := self.text(name) or "")
        return float(text.replace(".", "")) if is_grouped else self.number(name)

    def count(self, *names: str) -> int | None:
        value = self._first(names)
        if type(value) is str and value.isdecimal():
            value = int(value)
        if value is None or (type(value) is int and 0 <= value <= MOST_TOKENS):
            return value
        if isinstance(value, str) and (grouped := _GROUPED.fullmatch(value.strip())):
            if re.fullmatch(r"\d+\.000", grouped[0]):
                raise ValueError(f"{names[0]} is {grouped[0]}, which may or may not be thousands; save plain digits")
            value = re.sub(r"\D", "", grouped[0].removesuffix(grouped[3] or ""))
        number = int(value) if isinstance(value, str) and value.isdecimal() else self.number(*names)
        if number is None or value is True or not 0 <= number <= MOST_TOKENS or number != int(number):
            raise ValueError(f"{names[0]} is not a whole number of zero or more, or is far too large")
        return int(number)
