"""Finds the first difference between two JSON values. Key order counts, as it does for the provider."""

from typing import Any, NamedTuple

import msgspec


class ValueChange(NamedTuple):
    path: str
    was: Any
    now: Any
    is_reordering: bool = False


def first_value_change(was: Any, now: Any, path: str = "") -> ValueChange | None:
    if isinstance(was, dict) and isinstance(now, dict):
        for old_key, new_key in zip(was, now, strict=False):
            if old_key != new_key:
                break
            if found := first_value_change(was[old_key], now[new_key], f"{path}.{new_key}"):
                return found
        else:
            if len(was) == len(now):
                return None
        return ValueChange(path, list(was), list(now), was.keys() == now.keys())
    if isinstance(was, list) and isinstance(now, list):
        for index, (old, new) in enumerate(zip(was, now, strict=False)):
            if old != new and (new in was or old in now):
                is_reordering = sorted(map(msgspec.json.encode, was)) == sorted(map(msgspec.json.encode, now))
                return ValueChange(f"{path}[{index}]", old, new, is_reordering)
            if found := first_value_change(old, new, f"{path}[{index}]"):
                return found
        shorter = min(len(was), len(now))
        return None if len(was) == len(now) else ValueChange(f"{path}[{shorter}]", was[shorter:], now[shorter:])
    return None if was == now and type(was) is type(now) else ValueChange(path, was, now)
