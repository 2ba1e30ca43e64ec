"""Token boundaries for display, from OpenAI's o200k_base vocabulary (MIT licence, beside this file)."""

import gzip
import hashlib
import re
from binascii import a2b_base64
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

from cachewhy.errors import CachewhyError

if TYPE_CHECKING:
    import tiktoken

_O200K_MODELS = re.compile(r"(^|/)(gpt-(4o|4\.[15]|5|oss)|chatgpt-4o|o[134](-|$))")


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


def token_at(text: str, offset: int) -> str | None:
    return next((piece.text for piece in pieces(text) if piece.start + len(piece.text) > offset), None)


@cache
def _encoding() -> "tiktoken.Encoding":
    from unittest.mock import patch

    import tiktoken
    from tiktoken_ext import openai_public

    # tiktoken supplies the split pattern and the pinned hash, and would download the vocabulary.
    with patch.object(openai_public, "load_tiktoken_bpe", _shipped_ranks):
        return tiktoken.Encoding(**openai_public.o200k_base())


def _shipped_ranks(url: str, expected_hash: str) -> dict[bytes, int]:
    data = gzip.decompress(files(__package__).joinpath("o200k_base.tiktoken.gz").read_bytes())
    if hashlib.sha256(data).hexdigest() != expected_hash:
        raise CachewhyError("The bundled token vocabulary is damaged. Install cachewhy again.")
    words = data.split()
    return dict(zip(map(a2b_base64, words[::2]), map(int, words[1::2]), strict=True))
