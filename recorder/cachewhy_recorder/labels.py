"""The names that an application gives to its calls."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import TypedDict, Unpack

current_labels: ContextVar[Mapping[str, object]] = ContextVar("cachewhy_labels", default=MappingProxyType({}))


class Labels(TypedDict, total=False):
    template: str
    conversation: str
    scope: str
    service: str
    tags: list[str]


@contextmanager
def labelled(**labels: Unpack[Labels]) -> Iterator[None]:
    """Label the calls that this thread or task starts within the block."""
    token = current_labels.set({**current_labels.get(), **labels})
    try:
        yield
    finally:
        current_labels.reset(token)
