"""Stars out the API keys and tokens in prompt text, before it is stored or shown."""

import re
from itertools import compress
from typing import Any

from xxhash import xxh3_64_digest

# Polars searches for these four times as fast as the patterns below would, so only a text that has one is examined.
_OPENINGS = r"(sk-|xai-|pplx-|xox[bp]-|gh[pous]_|hf_|r8_|gsk_|k_live_|b_pat_|AIza|ya29\.|eyJ|earer )[[:graph:]]{16}"
# Each pattern opens with one rare character of a key's prefix and looks back for the rest, for a quick search.
_DASHED_KEY = re.compile(rb"-(?<=[kixbp]-)(?:(?<=sk-)|(?:(?<=xai-)|(?<=pplx-)|(?<=xox[bp]-))(?=[\w-]*[A-Z]))[\w-]{20,}")
_UNDERSCORED_KEY = re.compile(
    rb"_(?<=[pousfk8et]_)(?=[A-Za-z0-9]{20})(?:(?<=gh[pous]_)|(?<=hf_)|(?<=r8_)|(?<=gsk_)|(?<=k_live_)|(?<=b_pat_))\w+"
)
_GOOGLE_KEY = re.compile(rb"z(?<=AIz)a[\w-]{30,}")
_GOOGLE_TOKEN = re.compile(rb"9(?<=ya29)\.[\w.-]{20,}")
_JWT = re.compile(rb"J(?<=eyJ)[\w.-]{30,}")
_BEARER_TOKEN = re.compile(rb"(Bearer )([\w.~+/=-]{16,})")
_LOWER_CASE_BEARER_TOKEN = re.compile(rb"(bearer )(?=[\w.~+/=-]{0,64}\d)([\w.~+/=-]{16,})")  # prose has no digit there
# What stands before "sk" in a word such as "task-", as against an escape such as \n, %20 or a terminal's colour.
_ENDS_A_WORD = re.compile(rb"[A-Za-z0-9]\Z")
_ENDS_AN_ESCAPE = re.compile(rb"(\\[a-z]|(%|%25|=|\\x|\\u00)[0-9A-Fa-f]{2}|\\u[0-9A-Fa-f]{4}|\[[\d;]*m)\Z")
_SURELY_A_KEY = (b"-ant-", b"-proj-", b"-svcacct-", b"-or-v1-")
_AS_SYMBOLS = b"#$%&*@^~" * 32  # a symbol for each byte, so that nobody takes a hash for a part of the key


def without_keys(payloads: dict[int, bytes]) -> dict[int, bytes]:
    """`starred` for many texts at once."""
    import polars as pl  # here, as `check` starts without it

    may_hold_a_key = pl.Series(list(payloads.values()), dtype=pl.Binary).cast(pl.String).str.contains(_OPENINGS)
    return payloads | {block: starred(payloads[block]) for block in compress(payloads, may_hold_a_key.to_list())}


def starred(text: bytes) -> bytes:
    """The length stays, so that character offsets after a key are still exact."""
    for pattern, replacement in (
        (_UNDERSCORED_KEY, _starred),
        (_GOOGLE_KEY, _starred),
        (_GOOGLE_TOKEN, _starred),
        (_DASHED_KEY, _starred_unless_a_word),
        (_JWT, _starred_if_in_three_parts),
        (_BEARER_TOKEN, _starred_after_the_scheme),
        (_LOWER_CASE_BEARER_TOKEN, _starred_after_the_scheme),
    ):
        text = pattern.sub(replacement, text)
    return text


def starred_throughout(value: Any) -> Any:
    """A request body, or a part of one, with the keys in each of its strings starred out."""
    if isinstance(value, dict):
        return {name: starred_throughout(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [starred_throughout(inner) for inner in value]
    return starred(value.encode(errors="replace")).decode() if isinstance(value, str) else value


def _stars_for(secret: bytes) -> bytes:
    """A short hash comes first. Without it, a token that changes and so breaks the cache would look like fixed text."""
    return xxh3_64_digest(secret).translate(_AS_SYMBOLS).ljust(len(secret), b"*")


def _starred(key: re.Match[bytes]) -> bytes:
    return key[0][:1] + _stars_for(key[0][1:])


def _starred_unless_a_word(key: re.Match[bytes]) -> bytes:
    before = key.string[max(0, key.start() - 14) : max(0, key.start() - 2)]
    is_in_a_word = _ENDS_A_WORD.search(before) and not _ENDS_AN_ESCAPE.search(before)
    may_be_a_word = key.string.endswith(b"sk", 0, key.start()) and not key[0].startswith(_SURELY_A_KEY)
    return key[0] if is_in_a_word and may_be_a_word else _starred(key)


def _starred_if_in_three_parts(token: re.Match[bytes]) -> bytes:
    """Any JSON in base64 opens as a JWT does, but only a JWT has a header, claims and a signature between dots."""
    return _starred(token) if token[0].count(b".") >= 2 else token[0]


def _starred_after_the_scheme(token: re.Match[bytes]) -> bytes:
    return token[1] + _stars_for(token[2])
