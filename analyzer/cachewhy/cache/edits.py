"""Changes a request's blocks, and keeps its breakpoints and token positions in step."""

from collections.abc import Sequence
from itertools import accumulate

import msgspec
from msgspec.structs import replace

from cachewhy.cache.policies import automatic_marks
from cachewhy.cache.request import Request
from cachewhy.prompts.layout import DATA, TOOL, pack_ids


class Blocks(msgspec.Struct, frozen=True, gc=False):
    """Consecutive blocks, apart from any request."""

    ids: Sequence[int]
    sizes: Sequence[int]
    traits: bytes


def blocks_of(request: Request, start: int, stop: int) -> Blocks:
    sizes_to = request.sizes_to
    sizes = [sizes_to[block + 1] - sizes_to[block] for block in range(start, stop)]
    return Blocks(request.ids[start:stop], sizes, request.traits[start:stop])


def tool_range(request: Request) -> range:
    """Some models put the tools after the instructions."""
    start = max(0, request.traits.find(TOOL | DATA, 0, request.head_blocks))
    if not request.tool_blocks and request.setup.rules.system_before_tools:
        start = request.head_blocks
    return range(start, start + request.tool_blocks)


def spliced(request: Request, start: int, stop: int, new: Blocks, is_head: bool = False) -> Request:
    """With `new` in place of the blocks from `start` to `stop`. A breakpoint among those goes to the end of `new`."""
    old_to, more_blocks = request.sizes_to, len(new.ids) - (stop - start)
    new_to = list(accumulate(new.sizes, initial=old_to[start]))
    more_size = new_to[-1] - old_to[stop]
    more_tokens = more_size * request.prompt_tokens // max(1, old_to[-1])
    pins = [(size, tokens) for size, tokens in request.pins[:-1] if size <= old_to[start] and size < old_to[-1]]
    pins += [
        (size + more_size, tokens + more_tokens) for size, tokens in request.pins[len(pins) :] if size >= old_to[stop]
    ]
    ids = [*request.ids[:start], *new.ids, *request.ids[stop:]]
    traits = request.traits[:start] + new.traits + request.traits[stop:]
    head_blocks = request.head_blocks + more_blocks * is_head
    tool_blocks = traits.count(TOOL | DATA, 0, head_blocks)
    if request.setup.rules.style == "automatic":
        marks = automatic_marks(len(ids), tool_blocks, head_blocks)
    else:
        marks = {end if end <= start else max(end, stop) + more_blocks: code for end, code in request.marks.items()}
    return replace(
        request,
        blocks=pack_ids(ids),
        ids=ids,
        traits=traits,
        tool_blocks=tool_blocks,
        head_blocks=head_blocks,
        sizes_to=old_to[:start] + new_to + [size + more_size for size in old_to[stop + 1 :]],
        pins=tuple(pins),
        marks={end: code for end, code in marks.items() if end},
    )
