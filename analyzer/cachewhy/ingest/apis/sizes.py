"""Checks a request body against the token counts that were logged with it."""

from cachewhy.calls import CONTRADICTORY, MULTI_PASS, REMAPPED, SERVER_STATE, Call
from cachewhy.ingest.apis.blocks import Part
from cachewhy.prompts import layout as at
from cachewhy.tokens import count_tokens

# What a provider may add to a prompt unseen: its own instructions, and those for using tools.
_HIDDEN_TOKENS = 2000
# Tokenizers differ: Claude's newer one gives about 1.45 times the tokens of ours, and others about the same number.
_LEAST_FITTING, _MOST_FITTING, _LEAST_DOUBLED = 0.7, 1.6, 1.9
_MOST_BYTES_IF_DOUBLED = 3.2  # for each counted token; it spares most bodies the tokenizer


def is_too_small(call: Call, layout: bytes) -> bool:
    """Whether the body has less than a byte for each token. Prose has four, and even random text has more than one."""
    return call.prompt_tokens - _HIDDEN_TOKENS > sum(at.block_sizes(layout)) and _is_all_in_the_body(call, layout)


def remove_doubled_cache(call: Call, body: Part, texts: dict[int, bytes], known_counts: dict[int, int]) -> None:
    """Mend a count that is about twice its body because a logger added the cached tokens to a count that held them."""
    cached = (call.read_tokens or 0) + (call.write_tokens or 0)
    without = call.prompt_tokens - cached
    if not (call.flags & REMAPPED and without / 2 <= cached <= without and _is_all_in_the_body(call, body.layout)):
        return
    if sum(at.block_sizes(body.layout)) > _MOST_BYTES_IF_DOUBLED * call.prompt_tokens:
        return
    blocks = at.block_ids(body.blocks)
    for block in blocks:
        if block not in known_counts:
            known_counts[block] = count_tokens(texts[block].decode(errors="replace"))
    in_body = sum(known_counts[block] for block in blocks)
    if call.prompt_tokens > _LEAST_DOUBLED * in_body and _LEAST_FITTING * in_body <= without <= _MOST_FITTING * in_body:
        call.prompt_tokens, call.convention = without, None
        call.flags |= CONTRADICTORY


def _is_all_in_the_body(call: Call, layout: bytes) -> bool:
    """False if the provider holds or adds a part of the prompt, or it has a file, whose tokens cannot be told."""
    return not call.flags & (SERVER_STATE | MULTI_PASS) and at.MEDIA not in at.block_kinds(layout)
