"""Rewrites a real request body by a plan. No text is lost, and the provider accepts the result."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from cachewhy.cache.calibration import request_of
from cachewhy.cache.edits import tool_range
from cachewhy.cache.policies import has_long_lifetime
from cachewhy.cache.request import LoggedCall, Request
from cachewhy.calls import TOP_LEVEL_MARKER
from cachewhy.divergence.locating import name_of_tool
from cachewhy.plans.arrangement import Arrangement, Placed, arranged, markers_for
from cachewhy.plans.bodies import EDITABLE_DIALECTS, plain_copy
from cachewhy.plans.cutter import Cutter
from cachewhy.plans.items import (
    Json,
    can_carry_marker,
    is_converse,
    marker_for,
    objects_in,
    strip_markers,
    text_item,
    with_marker,
    without_marker,
)
from cachewhy.plans.plan import NOWHERE, OWN, Plan
from cachewhy.plans.stencil import Stencil, text_of
from cachewhy.plans.tools import Toolbox, with_sorted_keys
from cachewhy.prompts import layout
from cachewhy.prompts.pages import Texts, role_and_body

_ANSWER_ROLES = ("assistant", "model")
_INSTRUCTION_ROLES = ("system", "developer")


class _Spot(NamedTuple):
    """Where a block stands in the body."""

    holder: Json  # the body, or a message
    key: str | None  # of the list or string in it. None for a message's other fields
    place: int  # in that list


def rewritten(body: Json, call: LoggedCall, texts: Texts, plan: Plan, stencil: Stencil) -> Json:
    """The body as the plan would send it. The one that is given is never changed.

    `call` and `texts` are the body as `bodies.read_body` reads it.
    """
    if call.dialect not in EDITABLE_DIALECTS or (plan.keeps_markers and not plan.moves_text):
        return body
    copy = plain_copy(body)
    if not _is_well_formed(copy, layout.DIALECTS[call.dialect]):
        return body
    return _Rewriter(copy, request_of(call), texts, plan).rewrite(stencil)


def _is_well_formed(body: Json, names: layout.Dialect) -> bool:
    """Ingest also reads loose shapes, such as a list of strings. They have no place for a marker."""

    def is_text_or_objects(value: object) -> bool:
        return not value or isinstance(value, str) or value == objects_in(value)

    messages = body.get(names.messages)
    if not (isinstance(messages, list) or (names.messages == "input" and isinstance(messages, str))):
        return False
    if not all(isinstance(body.get(key) or {}, dict) for key in ("toolConfig", "prompt_cache_options")):
        return False
    contents = [message.get("content") for message in objects_in(messages)]
    has_parts = any("parts" in message for message in objects_in(messages))
    return not has_parts and all(map(is_text_or_objects, (messages, body.get(names.system), *contents)))


class _Rewriter:
    def __init__(self, body: Json, request: Request, texts: Texts, plan: Plan) -> None:
        self._body, self._texts, self._plan = body, texts, plan
        self._request = Toolbox(texts).in_order(request, plan) if plan.sorts_tools or plan.sorts_keys else request
        self._style, self._names = request.setup.rules.style, layout.DIALECTS[request.call.dialect]
        self._dialect = "converse" if is_converse(body) else request.call.dialect
        self._payloads = [texts(block) or b"\0" for block in request.ids]
        self._spots = list(self._find_spots())

    def rewrite(self, stencil: Stencil) -> Json:
        plan, request = self._plan, self._request
        where = self._arrangement(Cutter(stencil, self._texts) if plan.cuts_text else None)
        marks = {} if self._style == "automatic" else markers_for(plan, where, request)
        keeps_top_level = request.call.flags & TOP_LEVEL_MARKER and OWN in plan.places and not where.last
        top_level = marks.pop(where.stay_end, None) if keeps_top_level else None
        if self._style != "automatic":
            strip_markers(self._body)
        if top_level:
            self._body |= marker_for("messages", "markers", top_level)
        order = [*where.opening, *range(where.rest_start, len(request.ids))]
        # Where two markers fall on one block, the earlier wins, since its lifetime is never the shorter.
        marks = {self._markable(order, end): code for end, code in reversed(marks.items())}
        self._write_tools({end: code for end, code in marks.items() if end - 1 in tool_range(request)})
        last = [self._item_of([one]) for one in where.last]
        self._write_blocks(where, marks)
        self._write_last(last)
        self._write_options()
        return self._body

    def _arrangement(self, cutter: Cutter | None) -> Arrangement:
        """A slot that cannot be moved in this request stays where it is."""
        request, moved, added = self._request, self._plan.moved, self._added_blocks()
        where = arranged(request, moved, cutter, added)
        stuck = {one.piece.rank for one in (*where.opening, *where.last) if one.is_moved and not self._can_move(one)}
        return arranged(request, tuple(rank for rank in moved if rank not in stuck), cutter, added) if stuck else where

    def _can_move(self, one: Placed) -> bool:
        """The model's own words and a tool's result mean something only in their place."""
        is_result = self._request.traits[one.block] & layout.KIND_MASK == layout.TOOL_RESULT
        if self._role(one.block) not in ("user", *_INSTRUCTION_ROLES) or is_result or not self._spots[one.block].key:
            return False
        item = self._item_of([one])
        return can_carry_marker(item) and not str(item.get("text")).isspace()  # a blank block is refused

    def _find_spots(self) -> Iterator[_Spot]:
        body, call, number = self._body, self._request.call, -1
        for _, index, _, traits in layout.SLOT.iter_unpack(call.layout):
            form = traits & layout.FORM_MASK
            number += bool(traits & layout.OPENS_MESSAGE)
            if form in (layout.SYSTEM_STRING, layout.SYSTEM_ITEM, layout.INPUT_STRING):
                yield _Spot(body, self._names.messages if form == layout.INPUT_STRING else self._names.system, index)
            elif form == layout.TOOL:
                yield _Spot(body, None, index)
            else:
                message = body[self._names.messages][number]
                is_result = isinstance(message, dict) and message.get("type") == "function_call_output"
                key = "output" if is_result else None if form == layout.MESSAGE_FIELDS else "content"
                yield _Spot(message, key, 0 if is_result else index)

    def _role(self, block: int) -> str:
        return role_and_body(self._payloads[block])[0]

    def _added_blocks(self) -> int | None:
        """Those from the model's last answer on, which is where the turn before ended."""

        def is_answer(block: int) -> bool:
            item = self._spots[block].holder
            is_own_item = not self._role(block) and not str(item.get("type", "output")).endswith("output")
            return self._role(block) in _ANSWER_ROLES or is_own_item

        blocks = range(self._request.head_blocks, len(self._spots))
        answers = [[*run] for is_one, run in groupby(blocks, is_answer) if is_one]
        return blocks.stop - answers[-1][0] if answers else None

    def _markable(self, order: list[Placed | int], end: int) -> int:
        """The nearest end, at or before this one, whose block the API lets a request mark."""
        while end:
            one = order[end - 1]
            block = one if isinstance(one, int) else one.block
            spot = self._spots[block]
            if self._request.traits[block] & layout.FORM_MASK == layout.TOOL:
                if self._style == "markers":
                    return end
            # Clients of Converse avoid a cache point right after a document.
            elif spot.key and can_carry_marker(item := self._item(spot, block)) and "document" not in item:
                return end
            end -= 1
        return 0

    def _item(self, spot: _Spot, block: int) -> Any:
        value = spot.holder[spot.key or ""]
        if isinstance(value, list):
            return value[-1 if spot.key == "output" else spot.place] if value else None
        return text_item(self._dialect, self._role(block), value) if isinstance(value, str) else None

    def _tools(self) -> Any:
        return (self._body.get("toolConfig") or self._body).get("tools") or self._body.get("functions")

    def _write_tools(self, marks: dict[int, int]) -> None:
        if not isinstance(listed := self._tools(), list) or len(objects_in(listed)) < len(listed):
            return
        tools = [tool for tool in listed if "cachePoint" not in tool]
        if self._plan.sorts_keys:
            tools = with_sorted_keys(tools)
        if self._plan.sorts_tools:
            tools.sort(key=name_of_tool)
        listed.clear()
        end = tool_range(self._request).start
        for tool in tools:
            end += not tool.get("defer_loading")
            listed += self._with_marker(tool, None if tool.get("defer_loading") else marks.get(end))

    def _with_marker(self, item: Json, code: int | None) -> list[Json]:
        return with_marker(item, self._dialect, self._style, code)

    def _write_blocks(self, where: Arrangement, marks: dict[int, int]) -> None:
        """Each block that changes gives way to the items that now stand in its place."""
        items = self._opening_items(where, marks)
        for end, code in marks.items():
            block = end - 1 - len(where.opening) + where.rest_start
            if block >= where.rest_start and self._spots[block].key:
                items[block] = self._with_marker(self._item(self._spots[block], block), code)
        changes: dict[tuple[int, str], dict[int, list[Json]]] = defaultdict(dict)
        for block, own in items.items():
            spot = self._spots[block]
            if spot.key and (item := self._item(spot, block)) is not None and own != [item]:
                changes[id(spot.holder), spot.key][spot.place] = own
        holders = {(id(spot.holder), spot.key): spot.holder for spot in self._spots if spot.key}
        for (identity, key), holder in holders.items():
            self._fill(holder, key, changes[identity, key])
        self._lift_instructions()

    def _opening_items(self, where: Arrangement, marks: dict[int, int]) -> dict[int, list[Json]]:
        """By block. Text is cut only at a marker, and around a slot that moves."""
        items: dict[int, list[Json]] = {block: [] for block in range(where.rest_start)}
        run: list[Placed] = []
        for end, one in enumerate(where.opening, 1):
            run.append(one)
            after = where.opening[end] if end < len(where.opening) else None
            if end in marks or not after or after.block != one.block or one.is_moved or after.is_moved:
                if item := self._item_of(run):
                    # A message's other fields, such as its `name`, hold no items. Its content comes before them.
                    hosts = (block for block in range(one.host, one.block, -1) if self._spots[block].key)
                    host = one.host if self._spots[one.host].key else next(hosts, one.block)
                    items[host] += self._with_marker(item, marks.get(end))
                run = []
        return items

    def _item_of(self, run: list[Placed]) -> Any:
        """One item for consecutive pieces of a block. None for a block that is no item of a message or instructions."""
        block = run[0].block
        item = self._item(self._spots[block], block) if self._spots[block].key else None
        if not run[0].piece.end or not isinstance(item, dict):
            return item
        text = text_of(self._payloads[block])
        cut = item | {"text": b"".join(text[one.piece.start : one.piece.end] for one in run).decode()}
        return cut if run[-1].piece.end == len(text) else without_marker(cut)

    def _fill(self, holder: Json, key: str, changes: dict[int, list[Json]]) -> None:
        """Put the changed items in the places of the old ones."""
        value = holder[key]
        if isinstance(value, list):
            changes = {len(value) - 1: own for own in changes.values()} if key == "output" else changes
            drops_points = self._style != "automatic"
            kept = [(index, item) for index, item in enumerate(value) if not (drops_points and _is_cache_point(item))]
            holder[key] = [new for index, item in kept for new in changes.get(index, [item])]
        elif changes:
            is_plain = all(len(item) <= 2 and "text" in item for item in changes[0]) and self._style != "markers"
            holder[key] = _joined([item["text"] for item in changes[0]]) if is_plain else changes[0]
        if changes and not holder[key]:  # all that it held has moved
            if holder is self._body:
                del holder[key]
            else:
                self._body[self._names.messages] = [one for one in self._messages() if one is not holder]

    def _lift_instructions(self) -> None:
        """In the Responses API, only a message can hold items or a breakpoint."""
        body, key = self._body, self._names.messages
        if self._request.traits[-1] & layout.FORM_MASK == layout.INPUT_STRING and isinstance(body[key], list):
            body[key] = [{"role": "user", "content": body[key]}]
        if self._dialect == "responses" and isinstance(body.get("instructions"), list):
            body[key] = [{"role": "developer", "content": body.pop("instructions")}, *self._messages()]

    def _messages(self) -> list[Json]:
        messages = self._body[self._names.messages]
        return [{"role": "user", "content": messages}] if isinstance(messages, str) else list(messages)

    def _write_last(self, last: list[Json]) -> None:
        if not last:
            return
        messages = self._body[self._names.messages] = self._messages()
        index = len(messages) - (messages[-1].get("role") in _ANSWER_ROLES)  # an answer that is begun stays last
        if self._dialect == "converse":  # its roles must alternate
            messages[index - 1]["content"] += last
        else:
            messages.insert(index, {"role": "user", "content": last})

    def _write_options(self) -> None:
        plan, request = self._plan, self._request
        is_long = plan.long_through not in (None, NOWHERE) and has_long_lifetime(request)
        if self._style == "automatic" and is_long:
            self._body["prompt_cache_retention"] = "24h"
        if self._style == "implicit":
            options = self._body.get("prompt_cache_options") or {}
            if plan.long_through is not None and options.get("ttl") == "12h":
                del options["ttl"]
            options |= ({"mode": "explicit"} if plan.is_explicit else {}) | ({"ttl": "12h"} if is_long else {})
            self._body |= {"prompt_cache_options": options} if options else {}


def _is_cache_point(item: object) -> bool:
    return isinstance(item, dict) and "cachePoint" in item


def _joined(texts: list[str]) -> str:
    """A string stays a string where it needs no marker. Moved text starts a new line."""
    return "".join(text if text[-1:].isspace() else text + "\n" for text in texts[:-1]) + "".join(texts[-1:])
