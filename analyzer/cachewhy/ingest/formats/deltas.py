"""Rebuilds whole requests from deltas: requests that name the response before them and send only what is new."""

from typing import Any

import msgspec
from msgspec import Raw

from cachewhy.ingest.json_values import raw_fields, raw_items

Body = dict[str, Raw]


def fields_of(body: bytes | None) -> Body | None:
    try:
        return raw_fields(body) if body else None
    except (ValueError, RecursionError):  # it may still be being written
        return None


class Histories:
    """What the provider holds after each response: the request's fields, and its messages with the reply."""

    def __init__(self, messages_key: str, held_keys: tuple[str, ...]) -> None:
        self._messages_key, self._held_keys = messages_key, held_keys
        self._held: dict[str, tuple[Body, list[Raw]]] = {}

    def whole(self, sent: Body, previous_id: str | None, own_id: str | None, reply: list[Any]) -> dict[str, Any] | None:
        """The request with all of its history, or None if a part of that is not in the log."""
        if previous_id and previous_id not in self._held:
            return None
        head, earlier = self._held[previous_id] if previous_id else ({}, [])
        new = raw_items(sent.get(self._messages_key, b"[]"))
        sent = sent | head
        if own_id:
            held = head or {key: sent[key].copy() for key in self._held_keys if key in sent}
            replied = [Raw(msgspec.json.encode(message)) for message in reply]
            self._held[own_id] = held, [*earlier, *map(_unmarked, new), *replied]
        return {**sent, self._messages_key: earlier + new}


def _unmarked(message: Raw) -> Raw:
    """The message without its cache markers, which belong to the request that sent it."""
    if b"cache_control" not in bytes(message):
        return message.copy()
    decoded = msgspec.json.decode(message)
    for block in decoded["content"] if isinstance(decoded.get("content"), list) else ():
        block.pop("cache_control", None)
    return Raw(msgspec.json.encode(decoded))
