"""Tells which SDK, framework or coding agent made a call, from the marks in clients.toml."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

import msgspec

from cachewhy.providers.data import shipped

_NEVER = "(?!)"
_PRODUCT = re.compile(r"([A-Za-z][\w.-]{0,39})(?:/v?(\d[\w.]{0,19}))?")


class Client(NamedTuple):
    name: str | None = None
    version: str | None = None


class _Marks(msgspec.Struct):
    name: str
    user_agent: str = _NEVER
    scope: str = _NEVER
    own_scope: bool = False
    cache_key: str = _NEVER


@lru_cache(256)
def client_named(text: str | None) -> Client:
    """From a User-Agent header, or a name such as `langchain`. An unknown client keeps its first word."""
    for marks in _known() if text else ():
        if found := re.search(marks.user_agent, text or "", re.IGNORECASE):
            return Client(marks.name, (found.lastindex and found[1]) or None)
    product = _PRODUCT.match(text or "")
    return Client(product[1].lower().replace("_", "-"), product[2]) if product else Client()


@lru_cache(256)
def client_of_scope(scope: str, version: str | None) -> Client:
    """From the name and version of an OpenTelemetry instrumentation scope."""
    for marks in _known():
        if re.search(marks.scope, scope, re.IGNORECASE):
            return Client(marks.name, version if marks.own_scope else None)
    return Client()


@lru_cache(1024)
def client_of_cache_key(key: str) -> str | None:
    found = _cache_keys().match(key)
    return _known()[found.lastindex - 1].name if found and found.lastindex else None


@cache
def _cache_keys() -> re.Pattern[str]:
    return re.compile("|".join(f"({marks.cache_key})" for marks in _known()))


@cache
def _known() -> list[_Marks]:
    return msgspec.convert(shipped("clients")["clients"], list[_Marks])
