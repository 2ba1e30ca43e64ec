"""Token boundaries, from OpenAI's o200k_base vocabulary and split pattern (MIT licence, beside this file)."""

import gzip
import re
import zlib
from binascii import a2b_base64
from functools import cache, lru_cache
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

from cachewhy.errors import CachewhyError

if TYPE_CHECKING:
    import tiktoken

_O200K_MODELS = re.compile(r"(^|/)(gpt-(4o|4\.[15]|5|oss)|chatgpt-4o|o[134](-|$))")
_EVEN_SHARE, _SLICE_BYTES = 0.01, 512


class Piece(NamedTuple):
    """The smallest run of whole characters that ends at a token boundary. One character can take several tokens."""

    start: int
    text: str
    tokens: int


def are_exact_for(model: str | None) -> bool:
    return bool(_O200K_MODELS.search(model or ""))


def pieces(text: str) -> list[Piece]:
    encoding = _encoding()
    found, held, count, start = [], b"", 0, 0
    for token in encoding.decode_tokens_bytes(encoding.encode_ordinary(text)):
        held, count = held + token, count + 1
        try:
            piece = Piece(start, held.decode(), count)
        except UnicodeDecodeError:
            continue
        found.append(piece)
        held, count, start = b"", 0, start + len(piece.text)
    return found


def count_tokens(text: str) -> int:
    return len(_encoding().encode_ordinary(text))


def share_before(text: bytes, offset: int) -> float:
    """The share of a UTF-8 text's tokens that lie before a byte. Tokens are counted only where scripts are mixed."""
    by_bytes = offset / (len(text) or 1)
    if text.isascii():
        return by_bytes
    characters = [len(part.decode(errors="ignore")) for part in (text[:offset], text[offset:])]
    if abs(characters[0] / (sum(characters) or 1) - by_bytes) < _EVEN_SHARE:
        return by_bytes
    # The slices are counted from both ends, so that the calls of one template have all but the middle ones in common.
    starts, ends = range(0, offset, _SLICE_BYTES), range(len(text), offset, -_SLICE_BYTES)
    before = sum(_tokens_in(text[start : min(offset, start + _SLICE_BYTES)]) for start in starts)
    after = sum(_tokens_in(text[max(offset, end - _SLICE_BYTES) : end]) for end in ends)
    return before / (before + after or 1)


@lru_cache(8192)
def _tokens_in(text: bytes) -> int:
    return count_tokens(text.decode(errors="ignore"))


def token_at(text: str, offset: int) -> str | None:
    return next((piece.text for piece in pieces(text) if piece.start + len(piece.text) > offset), None)


@cache
def _encoding() -> "tiktoken.Encoding":
    """Built from the files beside this one, since tiktoken's own loader would download the vocabulary."""
    import tiktoken

    folder = files(__package__)
    try:
        words = gzip.decompress(folder.joinpath("o200k_base.tiktoken.gz").read_bytes()).split()
    except (OSError, EOFError, zlib.error):
        raise CachewhyError("The bundled token vocabulary is damaged. Install cachewhy again.") from None
    ranks = dict(zip(map(a2b_base64, words[::2]), map(int, words[1::2]), strict=True))
    pattern = folder.joinpath("o200k_base.pattern").read_text("utf-8").strip()
    return tiktoken.Encoding("o200k_base", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
