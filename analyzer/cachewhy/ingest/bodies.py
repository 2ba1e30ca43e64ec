"""Reads files of request bodies: one a line, a JSON array, or a log whose records hold them under `request`."""

import json
import re
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from cachewhy.calls import Call
from cachewhy.errors import InputError
from cachewhy.ingest.apis.responses import call_in

_NOT_SPACE = re.compile(r"\S")


class Sent(NamedTuple):
    body: Any
    origin: str  # for messages, such as `requests.jsonl, line 3`
    url: str | None = None  # these two only from a log's record
    usage: Call | None = None


def bodies_in(path: str | Path) -> Iterator[Sent]:
    """The bodies in a file, in a folder's JSON files by name, or with `-` in standard input."""
    if not Path(path).is_dir():
        return _in_file(path)
    if not (files := sorted(file for file in Path(path).iterdir() if file.suffix in (".json", ".jsonl"))):
        raise InputError(f"{path} holds no .json or .jsonl file. Give a file with one request body a line.")
    return chain.from_iterable(map(_in_file, files))


def _in_file(path: str | Path) -> Iterator[Sent]:
    name = "standard input" if str(path) == "-" else path
    try:
        text = sys.stdin.buffer.read().decode("utf-8-sig") if str(path) == "-" else Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text. Unpack it, or save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from None
    decoder, start, line = json.JSONDecoder(), 0, 1
    while found := _NOT_SPACE.search(text, start):
        begin = found.start()
        line += text.count("\n", start, begin)
        try:
            value, start = decoder.raw_decode(text, begin)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "too deep or too long a value")
            raise InputError(f"{name}, line {line}: not JSON ({reason}). Give one request body a line.") from None
        if isinstance(value, list):
            yield from (sent_from(one, f"{name}, item {number}") for number, one in enumerate(value, 1))
        else:
            yield sent_from(value, f"{name}, line {line}")
        line += text.count("\n", begin, start)


def sent_from(value: Any, origin: str) -> Sent:
    """From a body, or from a log's record that holds one."""
    if not (isinstance(value, dict) and isinstance(value.get("request"), dict)):
        return Sent(value, origin)
    url = value.get("url")
    return Sent(value["request"], origin, url if isinstance(url, str) else None, call_in(value.get("response")))
