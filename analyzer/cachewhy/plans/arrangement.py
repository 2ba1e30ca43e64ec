"""Where a plan puts a request's pieces and breakpoints. The model and the rewriter of real bodies both follow it."""

import msgspec

from cachewhy.cache.edits import tool_range
from cachewhy.cache.policies import MOST_MARKERS, has_long_lifetime, is_explicit
from cachewhy.cache.request import Request
from cachewhy.plans.cutter import Cutter
from cachewhy.plans.plan import (
    COMMON,
    EVERYWHERE,
    FIXED,
    INSTRUCTIONS,
    NOWHERE,
    OWN,
    OWN_BUT_LAST,
    PREVIOUS_TURN,
    TURN,
    Plan,
)
from cachewhy.plans.stencil import UNKNOWN, Piece
from cachewhy.prompts.layout import LONG_LIVED, OPENS_MESSAGE, SHORT_LIVED


class Placed(msgspec.Struct, gc=False):
    piece: Piece
    block: int  # that it was cut from
    host: int  # the block in whose place it now stands
    is_moved: bool = False


class Arrangement(msgspec.Struct, gc=False):
    """The new order: `opening`, then the blocks from `rest_start` on, then `last`. Ends count in that order."""

    opening: list[Placed]
    last: list[Placed]
    rest_start: int
    stay_end: int  # before `last`
    head_end: int
    own_marks: dict[int, int]
    added_blocks: int | None
    absent_last: int = 0  # slots that the plan moves to the end, and that the opening does not hold


def sections(request: Request, end: int) -> list[range]:
    """The tools, the instructions and each message up to an end. Text is reordered only within one of them."""
    tools, head = tool_range(request), request.head_blocks
    messages = [block for block in range(head, end) if request.traits[block] & OPENS_MESSAGE]
    starts = sorted({0, tools.start, tools.stop, head, *messages, end})
    return list(map(range, starts, starts[1:]))


def arranged(request: Request, moved: tuple[int, ...], cutter: Cutter | None, added_blocks: int | None) -> Arrangement:
    """Without a cutter, the blocks stay whole and in order."""
    own, count = _own_markers(request), len(request.ids)
    if not cutter:
        return Arrangement([], [], 0, count, request.head_blocks, own, added_blocks)
    cuts, goes_last = cutter.cut(request), [rank for rank in cutter.stencil.goes_last if rank in moved]
    opening: list[Placed] = []
    last: list[Placed] = []
    if moved:
        for section in sections(request, len(cuts)):
            placed = [Placed(piece, block, block, piece.rank in moved) for block in section for piece in cuts[block]]
            opening += _reordered(placed, goes_last, last)
    else:
        opening = [Placed(piece, block, block) for block, pieces in enumerate(cuts) for piece in pieces]
    more = len(opening) - len(cuts)
    marks: dict[int, int] = {}
    for end, code in own.items():  # of two that come to one end, the earlier has the longer lifetime
        marks.setdefault(end + more if end > len(cuts) else _after_unmoved(opening, end), code)
    marks.pop(0, None)
    head_end = len(opening)
    while head_end and opening[head_end - 1].host >= request.head_blocks:
        head_end -= 1
    absent = len(goes_last) - len(last)
    return Arrangement(opening, last, len(cuts), count + more, head_end, marks, added_blocks, absent)


def markers_for(plan: Plan, where: Arrangement, request: Request) -> dict[int, int]:
    """The lifetime code of each marker that the request is to carry, by its end, in order."""
    own = where.own_marks
    ends = sorted({end for place in plan.places for end in ends_of(place, plan, where) if end > 0})
    if len(ends) >= MOST_MARKERS:
        has_own_slot = request.setup.rules.style == "implicit" and not (plan.is_explicit or is_explicit(request))
        del ends[1 : 1 + len(ends) - MOST_MARKERS + has_own_slot]
    if plan.long_through == NOWHERE:
        return dict.fromkeys(ends, SHORT_LIVED)
    if plan.long_through is None:
        return {end: next((code for own_end, code in own.items() if own_end >= end), SHORT_LIVED) for end in ends}
    long_end = max(ends_of(plan.long_through, plan, where), default=0) * has_long_lifetime(request)
    return {end: LONG_LIVED if end <= long_end else SHORT_LIVED for end in ends}


def ends_of(place: int, plan: Plan, where: Arrangement) -> list[int]:
    """None, where the request does not have the place."""
    if place in (OWN, OWN_BUT_LAST):
        return list(where.own_marks)[: -1 if place == OWN_BUT_LAST else None]
    if place == COMMON:
        return [end for end, one in enumerate(where.opening, 1) if one.piece.ends_common][:1]
    if FIXED <= place < INSTRUCTIONS:
        return _lasting_ends(place, where)
    if place == INSTRUCTIONS:
        return [where.head_end]
    if place == EVERYWHERE:
        return [where.stay_end + len(where.last)]
    if place == PREVIOUS_TURN:
        return [where.stay_end - where.added_blocks] if where.added_blocks else []
    if place == TURN:
        end = where.stay_end - plan.passing_blocks
        # A request that was rewritten before has its moved slots behind that already.
        if where.head_end < max(where.own_marks, default=0) <= end - where.absent_last:
            end -= where.absent_last
        return [end] if end > where.head_end else []
    return []


def _own_markers(request: Request) -> dict[int, int]:
    """Those that the request carries, without the ones that the provider makes."""
    style = request.setup.rules.style
    if style == "implicit" and not is_explicit(request):
        return {end: code for end, code in request.marks.items() if end < len(request.ids)}
    return {} if style == "automatic" else request.marks


def _reordered(section: list[Placed], goes_last: list[int], last: list[Placed]) -> list[Placed]:
    """Each moved slot goes behind the last piece that outlasts it, or is added to `last`."""
    staying = [one for one in section if not one.is_moved]
    if len(staying) == len(section):
        return section
    is_emptied = all(one.piece.rank in goes_last for one in section)
    for one in sorted((one for one in section if one.is_moved), key=lambda one: one.piece.rank):
        if one.piece.rank in goes_last and not is_emptied:
            last.append(one)
            continue
        index = len(staying)
        while index and staying[index - 1].piece.rank > one.piece.rank and not _stood_before(staying[index - 1], one):
            index -= 1
        one.host = staying[index - 1].host if index else section[0].block
        staying.insert(index, one)
    return staying


def _stood_before(other: Placed, one: Placed) -> bool:
    return not other.is_moved and (other.block, other.piece.start) < (one.block, one.piece.start)


def _after_unmoved(opening: list[Placed], old_end: int) -> int:
    end = len(opening)
    while end and (opening[end - 1].is_moved or opening[end - 1].block >= old_end):
        end -= 1
    return end


def _lasting_ends(rank: int, where: Arrangement) -> list[int]:
    end, has_slot = 0, False
    for index, one in enumerate(where.opening, 1):
        if one.piece.rank <= rank:
            end, has_slot = index, has_slot or one.piece.rank == rank
        elif one.piece.rank != UNKNOWN:
            break
    if rank == FIXED or has_slot:
        return [end]
    # A slot without a label is not known again once it has moved, but it has its marker then.
    unknown = (own for own in where.own_marks if end < own <= len(where.opening))
    return [own for own in unknown if where.opening[own - 1].piece.rank == UNKNOWN] or [end]
