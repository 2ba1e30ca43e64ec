"""Keeps credentials out of what is stored."""

import hashlib
import re
from functools import lru_cache

from cachewhy.calls import TAG_SEPARATOR

_KEY_PREFIX = r"\b(sk-|sk_|pk-|gsk_|xai-|AIza|AKIA|ABSK|Bearer |Basic |csk-|fw_|hf_|pplx-|nvapi-|tgp_)\S{8,}"
_HOLDS_A_KEY = re.compile(_KEY_PREFIX)
_IS_A_KEY = re.compile(rf"{_KEY_PREFIX}|^[A-Za-z0-9+/=]{{30,}}$|^eyJ[\w-]+\.")
_SECRET_NAME = re.compile(r"auth(?!or$)|cookie|secret|password|credential|token$|api.?key$", re.IGNORECASE)


def hashed(secret: str) -> str:
    return "key-" + hashlib.sha256(secret.removeprefix("Bearer ").encode()).hexdigest()[:10]


@lru_cache(4096)
def key_name(key: str | None) -> str | None:
    """The name of an API key as it is, or a hash if it looks like the key itself."""
    return hashed(key) if key and _IS_A_KEY.search(key) else key or None


def joined_tags(tags: object) -> str | None:
    """Tags from a list, a comma-separated string or a map, which gives `name=value`."""
    if isinstance(tags, dict):
        tags = [f"{name}={value}" for name, value in tags.items() if isinstance(value, str | int | float)]
    elif isinstance(tags, str):
        tags = tags.split(",")
    if not isinstance(tags, list):
        return None
    kept = [str(tag).strip() for tag in tags if isinstance(tag, str | int) and not _is_secret(str(tag))]
    return TAG_SEPARATOR.join(filter(None, kept)) or None


@lru_cache(4096)
def _is_secret(tag: str) -> bool:
    name, *value = re.split("[=:]", tag, maxsplit=1)
    return bool(_HOLDS_A_KEY.search(tag) or (value and _SECRET_NAME.search(name.strip())))
