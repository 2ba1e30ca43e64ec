"""Where a place inside a block lies in the whole prompt, in tokens. Verdicts and prompt maps both ask here."""

from cachewhy.cache.request import Request
from cachewhy.tokens import share_before


def token_position(request: Request, block: int, text: bytes, offset: int) -> int:
    """The tokens before a byte of a block's text."""
    size = request.sizes_to[block + 1] - request.sizes_to[block]
    return request.tokens_at(block, round(size * share_before(text, offset)))
