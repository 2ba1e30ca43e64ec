"""A prompt drawn to scale: its parts, the spans that change from call to call, and its breakpoints."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import NamedTuple

from cachewhy.divergence.locating import body_of
from cachewhy.divergence.spans import changed_spans, paired_blocks
from cachewhy.prompts.layout import LONG_LIVED, block_ids, markers
from cachewhy.store import Row
from cachewhy.store.connection import Connection
from cachewhy.store.lookups import call_named, calls_where, request_of, stored_texts
from cachewhy_dashboard.diagnosis.blocks import Block, blocks_of, stored_call

PEERS = 4
_EXCERPT_CHARACTERS = 70


class Stretch(NamedTuple):
    """Positions are in tokens: bytes, scaled to the logged total."""

    start: float
    end: float
    label: str
    before: str = ""
    text: str | None = None  # empty where something was removed


class Breakpoint(NamedTuple):
    position: float
    path: str
    is_long_lived: bool


@dataclass
class PromptMap:
    request: Row  # its row of `requests`
    peers: int  # the earlier requests that it was compared with
    sections: list[Stretch]
    blocks: list[Stretch]
    changing: list[Stretch]
    breakpoints: list[Breakpoint]
    cached_to: float  # a change before this position costs a read; later text is new anyway


def prompt_map(stored: Connection, request_id: str) -> PromptMap | None:
    """None for a request whose body was not logged."""
    call = stored_call(stored, request_id)
    if not (call["blocks"] and call["prompt_tokens"]):
        return None
    peers = _peers(stored, call)
    texts = stored_texts(stored, [one["blocks"] for one in (call, *peers)])
    blocks = blocks_of(call, texts)
    scale = call["prompt_tokens"] / max(1, sum(block.size for block in blocks))
    edges = [*accumulate((block.size * scale for block in blocks), initial=0.0)]
    changes: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for peer in peers:
        others = blocks_of(peer, texts)
        following = 0
        for old, new in paired_blocks(body_of(call), body_of(peer)):
            if new is not None:
                changes[new] += _changed(None if old is None else others[old], blocks[new])
                following = new + 1
            elif call["path"] and following == call["shared_blocks"] and following < len(blocks):
                changes[following].append((0, 0))
        if call["change"] == "tool_order":
            for block, other in zip(blocks, others, strict=False):
                changes[block.number] += _changed(other, block) if block.section == "tools" else []
    sections = [list(run) for _, run in groupby(blocks, lambda block: block.section)]
    return PromptMap(
        request_of(stored, call),
        len(peers),
        [Stretch(edges[run[0].number], edges[run[-1].number + 1], run[0].section) for run in sections],
        [Stretch(edges[b.number], edges[b.number + 1], f"{b.path}: {b.label}") for b in blocks],
        [_stretch(b, edges, *span) for b in blocks for span in _merged(changes[b.number])],
        [Breakpoint(edges[b.number + 1], b.path, b.marker == LONG_LIVED) for b in blocks if b.marker],
        edges[_lasting_blocks(call, peers)],
    )


def _lasting_blocks(call: Row, peers: list[Row]) -> int:
    """How many blocks should have been the same. The replay's verdict decides whether a change did harm."""
    if not call["path"]:
        return 0
    count = len(block_ids(call["blocks"]))
    if call["cause"] == "breakpoint_misplaced":
        return min(markers(call["layout"]), default=count)
    is_turn = call["continues_conversation"] and len(peers) == 1
    end = max(call["head_blocks"], (call["shared_blocks"] or 0) + 1)
    if is_turn:  # the history reaches to the last block that both turns hold
        held = set(block_ids(peers[0]["blocks"]))
        end = max([end, *(n for n, block in enumerate(block_ids(call["blocks"]), 1) if block in held)])
    return min(end, max(markers(call["layout"]), default=count))


def _peers(stored: Connection, call: Row) -> list[Row]:
    """The previous turn if there is one, since the history is fixed for it. Else the template's latest calls."""
    reference = call_named(stored, call["reference_request_id"])
    if reference and reference["blocks"] and call["continues_conversation"]:
        return [reference]
    earlier = """select call_no from selected_calls where template_id = $template and dialect is not null
        and (coalesce(started_at, 0), call_no) < ($at::double, $no::bigint) and {}
        order by started_at desc, call_no desc"""
    given = {"template": call["template_id"], "at": call["started_at"] or 0, "no": call["call_no"]}
    is_same_run = f"opening = {call['opening'] or 'null'} and prompt_tokens < {call['prompt_tokens']}"
    numbers = [] if call["path"] else stored.rows(f"{earlier.format(is_same_run)} limit 1", **given)
    numbers = numbers or stored.rows(f"{earlier.format('true')} limit {PEERS}", **given)
    peers = calls_where(stored, "call_no", [no for (no,) in numbers])
    peers |= {reference["call_no"]: reference} if reference and call["path"] else {}
    return [peer for peer in peers.values() if peer["blocks"]]


def _changed(was: Block | None, now: Block) -> list[tuple[int, int]]:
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


def _stretch(block: Block, edges: list[float], start: int, end: int) -> Stretch:
    left, right, text = edges[block.number], edges[block.number + 1], block.text
    if text is None:
        return Stretch(left, right, block.path)
    per_character = (right - left) / len(text)
    before = text[max(0, start - _EXCERPT_CHARACTERS // 2) : start].rpartition("\n")[2]
    shown = text[start : min(end, start + _EXCERPT_CHARACTERS)].rstrip() + "…" * (end - start > _EXCERPT_CHARACTERS)
    return Stretch(left + start * per_character, left + end * per_character, block.path, before, shown)
