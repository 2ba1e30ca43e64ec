"""Keeps credentials out of what is stored."""

import hashlib
import re
from functools import lru_cache

from cachewhy.calls import TAG_SEPARATOR

_KEY_PREFIX = (
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
    r"(sk-|sk_|pk-|gsk_|xai-|AIza|AKIA|ABSK|Bearer |Basic |csk-|fw_|hf_|pplx-|nvapi-|tgp_|r8_|ya29\."
    r"|gh[pousr]_|github_pat_|xox[a-z]-|eyJ)\S{8,}"
)
_HOLDS_A_KEY = re.compile(rf"{_KEY_PREFIX}|://[^/\s]*:[^/\s]*@")
KEY_IN_A_LABEL = r"\b(sk-|gsk_|xai-|AIza|r8_|ya29\.)[\w.-]{20,}|://[^/\s]*:[^/\s]*@"
# A name is made of words. A key has a long run with no break, or many digits among its letters.
_LOOKS_RANDOM = re.compile(
    r"[A-Za-z0-9+/=]{30}|(?=[A-Za-z]*\d)[A-Za-z0-9]{16}"
    r"|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}|(\d+[A-Za-z]+[\W_]?){5}|([A-Z]+[a-z\d]{1,2}[\W_]?){7}"
)
_PROVIDERS_KEY_ID = re.compile(r"(apikey|key)_[A-Za-z0-9]{8,26}|key-[0-9a-f]{10}")  # which their consoles show
_SECRET_NAME = re.compile(
    r"auth(?!or$)|cookie|secret|passw|passphrase|(^|[\W_])(pass|pwd?)$|credential|bearer|jwt|signature|token$"
    r"|(api|access|private|subscription|master|license|session|signing|encryption|openai|anthropic).?key"
    r"|pwd$|(?-i:[a-z]Pass)$|token[\W_]?(value|\d+)$|^(pin|otp)$",
    re.IGNORECASE,
)


def hashed(secret: str) -> str:
    return "key-" + hashlib.sha256(secret.removeprefix("Bearer ").encode()).hexdigest()[:10]


@lru_cache(4096)
def key_name(key: str | None) -> str | None:
    """The name of an API key as it is, or a hash if it looks like the key itself."""
    if not key or _PROVIDERS_KEY_ID.fullmatch(key):
        return key or None
    return hashed(key) if _HOLDS_A_KEY.search(key) or _LOOKS_RANDOM.search(key) else key


def hashed_keys(label: str) -> str:
    """A label, such as a user or a cache key, with a hash for any key in it. Hashes keep different ones apart."""
    return re.sub(KEY_IN_A_LABEL, lambda key: hashed(key[0]), label)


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
