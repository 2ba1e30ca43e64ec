"""Whether a prefix reaches the model's minimum, where only the provider can count its tokens."""

import re
from enum import Enum, auto

from cachewhy.cache.request import LoggedCall
from cachewhy.calls import Call
from cachewhy.prompts.layout import MEDIA, block_ids, block_kinds
from cachewhy.prompts.pages import Texts
from cachewhy.tokens import count_tokens

# A length is estimated from bytes. Real tokenizers give between these two multiples of the estimate.
FEWEST_TOKENS_SHARE, MOST_TOKENS_SHARE = 0.8, 1.5
_COUNTED_ERROR = 0.1  # of a prefix's share of a prompt whose length the log gives
_TOOL_PREAMBLE_TOKENS = 500  # which the provider adds unseen
_FILE_REFERENCE = re.compile(rb'"(file_id|file_url|s3Location)":|"source":{"(type":"url"|url":|bytes":)')


class Length(Enum):
    TOO_SHORT = auto()
    NEAR_MINIMUM = auto()
    LONG_ENOUGH = auto()


def is_surely_long(call: LoggedCall, usage: Call | None, tokens: int) -> bool:
    """Whether a prefix of about this many tokens can be cached."""
    return (1 - _COUNTED_ERROR if usage else FEWEST_TOKENS_SHARE) * tokens >= call.setup.rules.minimum_tokens


def length_of(call: LoggedCall, usage: Call | None, end: int, tokens: int, texts: Texts) -> Length:
    """How the first `end` blocks, which have about `tokens` tokens, compare with the model's minimum."""
    minimum = call.setup.rules.minimum_tokens
    if (usage and (usage.read_tokens or usage.write_tokens)) or is_surely_long(call, usage, tokens):
        return Length.LONG_ENOUGH
    unseen = _TOOL_PREAMBLE_TOKENS if call.tool_blocks else 0
    payloads = [texts(block) or b"" for block in block_ids(call.blocks)[:end]]
    has_file = MEDIA in block_kinds(call.layout)[:end] or any(map(_FILE_REFERENCE.search, payloads))
    if usage:
        is_short = min(usage.prompt_tokens, (1 + _COUNTED_ERROR) * tokens + unseen) < minimum
    elif has_file or MOST_TOKENS_SHARE * tokens + unseen >= minimum:
        is_short = False  # a file may be worth any number of tokens
    else:  # digits, code and many scripts have far more tokens than their bytes suggest
        counted = sum(count_tokens(payload.decode()) for payload in payloads)
        is_short = MOST_TOKENS_SHARE * counted + unseen < minimum
    return Length.TOO_SHORT if is_short else Length.NEAR_MINIMUM
