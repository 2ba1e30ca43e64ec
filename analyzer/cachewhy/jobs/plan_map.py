"""One request to scale, as it was sent and as its template's plan would send it."""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from cachewhy.cache.policies import is_explicit
from cachewhy.cache.positions import token_position
from cachewhy.cache.request import Request
from cachewhy.causes.cause import Profile
from cachewhy.causes.verdict import Verdict
from cachewhy.config import Config
from cachewhy.divergence.blocks import Block, blocks_of
from cachewhy.jobs.prompt_map import Breakpoint, Stretch, breakpoints_of, excerpt, pinned_request, sections_of
from cachewhy.pipeline.examples import evidence_of
from cachewhy.plans.arrangement import Placed
from cachewhy.plans.diff import Diff, stored_diff
from cachewhy.plans.editor import Editor, Workshop, marked
from cachewhy.plans.plan import AS_LOGGED, FIXED, Plan
from cachewhy.plans.saved import SavedTemplate
from cachewhy.plans.stencil import UNKNOWN, Stencil
from cachewhy.providers.rules import Rulebook
from cachewhy.store import Row, lookups
from cachewhy.store.connection import Connection


class Slot(NamedTuple):
    """A place that the application fills with something that changes."""

    start: int
    end: int
    text: str
    lifetime: str  # in words
    is_moved: bool  # by the plan


class Picture(NamedTuple):
    sections: list[Stretch]
    slots: list[Slot]
    breakpoints: list[Breakpoint]


@dataclass
class PlanMap:
    request: Row  # its row of `requests`
    style: str  # of the provider's cache
    sorts_tools: bool
    before: Picture
    after: Picture
    diff: Diff | None


class _Part(NamedTuple):
    """A block, or a piece of one."""

    tokens: int
    section: str
    name: str
    text: str = ""
    rank: int = FIXED


def plan_map(stored: Connection, request_id: str, saved: SavedTemplate, config: Config) -> PlanMap | None:
    """A stored request before and after a saved plan, or None if its text is not kept."""
    call, rulebook = lookups.known_call(stored, request_id), Rulebook(config)
    if not (call["has_text"] and call["blocks"] and call["prompt_tokens"]):
        return None
    request, texts = pinned_request(call, rulebook), lookups.stored_texts(stored, [call["blocks"]])
    verdict, blocks = evidence_of(call, rulebook).verdict, blocks_of(call, texts)
    workshop, plan = Workshop(saved.stencil, Profile(), texts), saved.plan
    return PlanMap(
        lookups.request_of(stored, call),
        request.setup.rules.style,
        plan.sorts_tools or plan.sorts_keys,
        _picture(request, verdict, blocks, AS_LOGGED, workshop, plan.moved),
        _picture(request, verdict, blocks, plan, workshop, plan.moved),
        stored_diff(request.call, texts, rulebook, saved.stencil, plan),
    )


def _picture(
    request: Request, verdict: Verdict, blocks: list[Block], plan: Plan, workshop: Workshop, moved: tuple[int, ...]
) -> Picture:
    """The request as `plan` lays it out. Each part keeps the tokens that it has in the log, wherever it goes."""
    edited, where = Editor(plan, workshop, always_cuts=True).arrange(request, verdict)
    parts = [_piece(request, blocks[one.block], one, blocks[one.host].section) for one in where.opening]
    parts += [_whole(request, block) for block in blocks[where.rest_start :]]
    parts += [_piece(request, blocks[one.block], one, "messages") for one in where.last]
    edges = [*accumulate((part.tokens for part in parts), initial=0)]
    slots = [
        Slot(start, start + part.tokens, part.text, _lifetime(part.rank, workshop.cutter.stencil), part.rank in moved)
        for start, part in zip(edges, parts, strict=False)
        if part.rank != FIXED
    ]
    sent, names = marked(edited, where, plan, workshop), [part.name for part in parts]
    breakpoints = breakpoints_of(sent, names, edges, plan.is_explicit or is_explicit(request))
    return Picture(sections_of([part.section for part in parts], edges), slots, breakpoints)


def _whole(request: Request, block: Block) -> _Part:
    return _Part(request.tokens_at(block.number + 1) - request.tokens_at(block.number), block.section, block.path)


def _piece(request: Request, block: Block, placed: Placed, section: str) -> _Part:
    piece, text = placed.piece, (block.text or "").encode()
    if piece.end - piece.start in (0, len(text)):  # the block was not cut
        return _whole(request, block)._replace(section=section, text=excerpt(block.text or ""), rank=piece.rank)
    start, end = (token_position(request, block.number, text, offset) for offset in (piece.start, piece.end))
    name = f"{'fixed' if piece.rank == FIXED else 'changing'} text of {block.path}"
    return _Part(end - start, section, name, excerpt(text[piece.start : piece.end].decode(errors="ignore")), piece.rank)


def _lifetime(rank: int, stencil: Stencil) -> str:
    if rank in stencil.per_call:
        return "new in each call"
    if rank in stencil.shared:
        return "shared by some conversations"
    return "new text" if rank == UNKNOWN else "new in each call or conversation"
