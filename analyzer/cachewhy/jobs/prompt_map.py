"""One request to scale: its parts, what changes from call to call, and its breakpoints.

Positions are tokens from the start of the prompt. They come from the model of the cache, so logged counts pin them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

from cachewhy.cache.calibration import pinned_to_read, request_of
from cachewhy.cache.policies import is_explicit
from cachewhy.cache.positions import token_position
from cachewhy.cache.request import LEAST_LOSS_TOKENS, Request
from cachewhy.config import Config
from cachewhy.divergence.blocks import Block, blocks_of
from cachewhy.divergence.locating import body_of
from cachewhy.divergence.spans import changed_spans, paired_blocks
from cachewhy.pipeline.examples import logged_call
from cachewhy.prompts.layout import LONG_LIVED
from cachewhy.prompts.pages import Texts
from cachewhy.providers.rules import Rulebook
from cachewhy.store import Row, lookups
from cachewhy.store.connection import Connection

PEERS = 4
EXCERPT_CHARACTERS = 70
_LEAST_SHARE = 0.25  # of a short prompt, for its fixed text to be worth keeping

# A change breaks the cache, is a value that an earlier request cached, or has nothing lasting behind it.
Effect = Literal["breaks", "recurs", "new"]


class Stretch(NamedTuple):
    start: int
    end: int
    label: str


class Change(NamedTuple):
    start: int
    end: int
    block: int
    path: str
    before: str = ""  # the text that leads up to it
    text: str | None = None  # None where no text is kept, and empty where something was removed
    effect: Effect = "new"


class Breakpoint(NamedTuple):
    position: int
    path: str  # of the block before it
    is_long_lived: bool
    is_the_providers: bool  # the one that OpenAI puts on the last message unasked


@dataclass
class PromptMap:
    request: Row  # its row of `requests`
    style: str  # of the provider's cache
    minimum_tokens: int
    peers: int  # the requests that it was compared with
    sections: list[Stretch]
    blocks: list[Stretch]
    changes: list[Change]
    first_difference: Change | None  # the one that its verdict names
    breakpoints: list[Breakpoint]
    has_unused_markers: bool  # the body has markers, and the counts show that the provider made nothing of them


def prompt_map(stored: Connection, request_id: str, config: Config) -> PromptMap | None:
    """The map of a stored request, or None if its body was not logged."""
    call = lookups.known_call(stored, request_id)
    if not (call["blocks"] and call["prompt_tokens"]):
        return None
    request, peers = pinned_request(call, Rulebook(config)), _peers(stored, call)
    texts = lookups.stored_texts(stored, [one["blocks"] for one in (call, *peers)])
    blocks = blocks_of(call, texts)
    edges = [request.tokens_at(end) for end in range(len(blocks) + 1)]
    spans = _changed_spans(call, blocks, peers, texts)
    changes = [_change(request, block, *span) for block in blocks for span in _merged(spans[block.number])]
    if call["path"]:
        changes = _from_first_difference(call, changes)
    changes = list(_judged(call, request, changes))
    rules = request.setup.rules
    return PromptMap(
        lookups.request_of(stored, call),
        rules.style,
        rules.minimum_tokens,
        len(peers),
        sections_of([block.section for block in blocks], edges),
        [Stretch(edges[one.number], edges[one.number + 1], f"{one.path}: {one.label}") for one in blocks],
        changes,
        changes[0] if call["path"] else None,
        breakpoints_of(request, [block.path for block in blocks], edges, is_explicit(request)),
        not request.marks and any(block.marker for block in blocks),
    )


def pinned_request(call: Row, rulebook: Rulebook) -> Request:
    """A stored call with the token positions that its diagnosis had."""
    if call["read_tokens"] is None:  # only the total pins it
        call = call | {"read_tokens": 0, "write_tokens": None}
    return pinned_to_read(request_of(logged_call(call, rulebook)), call["hit_blocks"] or 0)


def sections_of(names: Sequence[str], edges: Sequence[int]) -> list[Stretch]:
    """The runs of blocks in one section. `names` has each block's section, and `edges` the positions between them."""
    runs = [list(run) for _, run in groupby(range(len(names)), names.__getitem__)]
    return [Stretch(edges[run[0]], edges[run[-1] + 1], names[run[0]]) for run in runs]


def breakpoints_of(request: Request, paths: Sequence[str], edges: Sequence[int], are_all_own: bool) -> list[Breakpoint]:
    """The request's breakpoints, at their positions. A provider that caches automatically has none."""
    style = request.setup.rules.style
    providers_end = len(paths) if style == "implicit" and not are_all_own else None
    return [
        Breakpoint(edges[end], paths[end - 1], code == LONG_LIVED, end == providers_end)
        for end, code in request.marks.items()
        if style != "automatic"
    ]


def excerpt(text: str) -> str:
    return text[:EXCERPT_CHARACTERS].rstrip() + "…" * (len(text) > EXCERPT_CHARACTERS) or text[:1]


def _peers(stored: Connection, call: Row) -> list[Row]:
    """The request that its verdict compared it with. Without one, its previous turn or its template's nearest calls."""
    if call["path"]:
        found = [lookups.call_named(stored, call["reference_request_id"])]
        return [reference for reference in found if reference and reference["blocks"]]
    if call["continues_conversation"] and (turn := lookups.nearest_calls(stored, call, "thread_id", 1)):
        return turn
    return lookups.nearest_calls(stored, call, "template_id", PEERS)


def _changed_spans(call: Row, blocks: list[Block], peers: list[Row], texts: Texts) -> dict[int, list[tuple[int, int]]]:
    """By block, the characters that differ from any of the peers."""
    spans: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for peer in peers:
        others = blocks_of(peer, texts)
        for old, new in paired_blocks(body_of(call), body_of(peer)):
            if new is not None and blocks[new].section != "tools":
                spans[new] += _differing(None if old is None else others[old], blocks[new])
        # Tools are compared by position, which is how the cache sees them.
        their_tools = (other for other in others if other.section == "tools")
        for tool in (block for block in blocks if block.section == "tools"):
            spans[tool.number] += _differing(next(their_tools, None), tool)
    return spans


def _differing(was: Block | None, now: Block) -> list[tuple[int, int]]:
    if was and was.block_id == now.block_id:
        return []
    if was and was.text and now.text and was.label == now.label:
        return [(span.start, span.end) for span in changed_spans(was.text, now.text)]
    return [(0, len(now.text or " "))]


def _merged(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _change(request: Request, block: Block, start: int, end: int) -> Change:
    number, text = block.number, block.text
    if text is None:
        return Change(request.tokens_at(number), request.tokens_at(number + 1), number, block.path)
    left, right = (token_position(request, number, text.encode(), len(text[:at].encode())) for at in (start, end))
    before = text[max(0, start - EXCERPT_CHARACTERS // 2) : start].rpartition("\n")[2]
    return Change(left, max(left, right), number, block.path, before, excerpt(text[start:end]))


def _from_first_difference(call: Row, changes: list[Change]) -> list[Change]:
    """The changes from the verdict's first difference on, which is put at the verdict's own position."""
    block, at = call["shared_blocks"], call["token_index"]
    later = [one._replace(start=max(at, one.start), end=max(at, one.end)) for one in changes if one.block >= block]
    is_removal = call["now"] == "" or call["change"] == "history_truncated"
    if later and later[0].block == block and not is_removal:
        return [later[0]._replace(start=at, path=call["path"]), *later[1:]]
    return [Change(at, at, block, call["path"], text="" if is_removal else call["now"]), *later]


def _judged(call: Row, request: Request, changes: list[Change]) -> Iterator[Change]:
    """Gives each change its effect. One that cuts off fixed text breaks the cache, whatever this request's cause."""
    has_marks = request.setup.rules.style != "automatic"
    marks = [request.tokens_at(end) for end in request.marks] if has_marks else []
    reach = marks[-1] if marks else request.prompt_tokens
    cached_to = call["token_index"] if call["path"] else max(request.call.read_tokens, call["repeated_tokens"] or 0)
    history_end = len(request.ids) - (call["added_blocks"] or 0)
    least = min(LEAST_LOSS_TOKENS, _LEAST_SHARE * request.prompt_tokens)
    changed_after, fixed_from = sum(min(one.end, reach) - min(one.start, reach) for one in changes), 0
    for number, change in enumerate(changes):
        changed_after -= min(change.end, reach) - min(change.start, reach)
        cut_off = reach - change.end - changed_after
        if marks and change.block < min(request.head_blocks, request.last_mark):
            # An entry is read whole or not at all, so the text since the breakpoint before is lost too.
            cut_off += change.start - max([fixed_from, *(mark for mark in marks if mark <= change.start)])
        fixed_from = change.end
        if call["path"] and not number:
            yield change._replace(effect="breaks")
        elif change.start < cached_to:
            yield change._replace(effect="recurs")
        elif cut_off >= least and change.block < history_end and call["cause"] != "hit":
            yield change._replace(effect="breaks")
        else:
            yield change
