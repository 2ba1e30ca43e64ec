"""Reads files of request bodies: one a line, a JSON array, or a log whose records hold them under `request`."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from cachewhy.errors import InputError

_SPACE = re.compile(r"\s*")


class Sent(NamedTuple):
    body: Any
    origin: str  # for messages, such as `requests.jsonl, line 3`
    record: Any = None  # the log's whole record, where the body came from one


def bodies_in(path: str | Path) -> Iterator[Sent]:
    try:
        text = sys.stdin.buffer.read().decode("utf-8-sig") if str(path) == "-" else Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Unpack it, or save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    decoder, start, line = json.JSONDecoder(), 0, 1
    while (begin := _SPACE.match(text, start).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", start, begin)
        try:
            value, start = decoder.raw_decode(text, begin)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {line}: not JSON ({error}). Give one request body a line.") from None
        if isinstance(value, list):
            yield from (sent_from(one, f"{path}, item {number}") for number, one in enumerate(value, 1))
        else:
            yield sent_from(value, f"{path}, line {line}")
        line += text.count("\n", begin, start)


def sent_from(value: Any, origin: str) -> Sent:
    is_record = isinstance(value, dict) and isinstance(value.get("request"), dict)
    return Sent(value["request"], origin, value) if is_record else Sent(value, origin)
