"""Rewrites a real request body by a plan. No text is lost, and the provider accepts the result."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from cachewhy.cache.calibration import request_of
from cachewhy.cache.edits import tool_range
from cachewhy.cache.policies import has_long_lifetime
from cachewhy.cache.request import LoggedCall, Request
from cachewhy.calls import TOP_LEVEL_MARKER
from cachewhy.divergence.locating import name_of_tool
from cachewhy.plans.arrangement import Arrangement, Placed, arranged, markers_for
from cachewhy.plans.bodies import EDITABLE_DIALECTS, Json, marker_for, text_item
from cachewhy.plans.cutter import Cutter
from cachewhy.plans.plan import NOWHERE, OWN, Plan
from cachewhy.plans.stencil import Stencil, text_of
from cachewhy.plans.tools import Toolbox, with_sorted_keys
from cachewhy.prompts import layout
from cachewhy.prompts.pages import Texts, role_and_body

_MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")
_UNMARKABLE = ("thinking", "redacted_thinking", "output_text", "refusal")
_ANSWER_ROLES = ("assistant", "model")


class _Spot(NamedTuple):
    """Where a block stands in the body."""

    holder: Json  # the body, or a message
    key: str | None  # of the list or string in it. None for a message's other fields
    place: int  # in that list


def rewritten(body: Json, call: LoggedCall, texts: Texts, plan: Plan, stencil: Stencil) -> Json:
    """`call` and `texts` are the body as `bodies.call_of` reads it. The body itself is left as it is."""
    if call.dialect not in EDITABLE_DIALECTS or (plan.keeps_markers and not plan.moves_text):
        return body
    return _Rewriter(msgspec.json.decode(msgspec.json.encode(body)), request_of(call), texts, plan).done(stencil)


class _Rewriter:
    def __init__(self, body: Json, request: Request, texts: Texts, plan: Plan) -> None:
        self._body, self._texts, self._plan = body, texts, plan
        self._request = Toolbox(texts).in_order(request, plan) if plan.sorts_tools or plan.sorts_keys else request
        self._style, self._names = request.setup.rules.style, layout.DIALECTS[request.call.dialect]
        self._dialect = "converse" if _is_converse(body) else request.call.dialect
        self._payloads = [texts(block) or b"\0" for block in request.ids]
        self._spots = list(self._find_spots())

    def done(self, stencil: Stencil) -> Json:
        plan, request = self._plan, self._request
        cutter = Cutter(stencil, self._texts) if plan.cuts_text else None
        where = arranged(request, plan.moved, cutter, self._added_blocks())
        marks = {} if self._style == "automatic" else markers_for(plan, where, request)
        keeps_top_level = request.call.flags & TOP_LEVEL_MARKER and OWN in plan.places and not where.last
        top_level = marks.pop(where.stay_end, None) if keeps_top_level else None
        if self._style != "automatic":
            self._strip_markers()
        if top_level:
            self._body |= marker_for(self._dialect, "markers", top_level)
        order = [*where.opening, *range(where.rest_start, len(request.ids))]
        marks = {self._markable(order, end): code for end, code in reversed(marks.items())}
        self._write_tools({end: code for end, code in marks.items() if end - 1 in tool_range(request)})
        last = [self._item_of([one]) for one in where.last]
        self._write_blocks(where, marks)
        self._write_last(last)
        self._write_options()
        return self._body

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

    def _strip_markers(self) -> None:
        body = self._body
        messages = body[self._names.messages]
        holders = [body, *(one for one in messages if isinstance(one, dict))] if isinstance(messages, list) else [body]
        items = [
            item for holder in holders for key in ("system", "content", "output") for item in _dicts(holder.get(key))
        ]
        nested = [inner for item in items for inner in _dicts(item.get("content"))]
        for item in (*holders, *items, *nested, *_dicts(self._tools())):
            for key in _MARKER_KEYS:
                item.pop(key, None)

    def _markable(self, order: list[Placed | int], end: int) -> int:
        """The nearest end, at or before this one, whose block the API lets a request mark."""
        while end:
            one = order[end - 1]
            block = one if isinstance(one, int) else one.block
            spot = self._spots[block]
            if self._request.traits[block] & layout.FORM_MASK == layout.TOOL:
                if self._style == "markers":
                    return end
            elif spot.key and self._can_carry(self._item(spot, block)):
                return end
            end -= 1
        return 0

    def _can_carry(self, item: Any) -> bool:
        if not isinstance(item, dict) or item.get("type") in _UNMARKABLE or "reasoningContent" in item:
            return False
        return bool(str(item.get("text", "any")).strip())

    def _item(self, spot: _Spot, block: int) -> Any:
        value = spot.holder[spot.key or ""]
        if isinstance(value, list):
            return value[-1 if spot.key == "output" else spot.place] if value else None
        return text_item(self._dialect, self._role(block), value) if isinstance(value, str) else None

    def _tools(self) -> Any:
        return (self._body.get("toolConfig") or self._body).get("tools") or self._body.get("functions")

    def _write_tools(self, marks: dict[int, int]) -> None:
        if not isinstance(listed := self._tools(), list) or len(_dicts(listed)) < len(listed):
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
        marker = marker_for(self._dialect, self._style, code) if code else {}
        return [item, marker] if "cachePoint" in marker else [item | marker]

    def _write_blocks(self, where: Arrangement, marks: dict[int, int]) -> None:
        """Each block that changes gives way to the items that now stand in its place."""
        items: dict[int, list[Json]] = {block: [] for block in range(where.rest_start) if self._spots[block].key}
        run: list[Placed] = []
        for end, one in enumerate(where.opening, 1):
            run.append(one)
            after = where.opening[end] if end < len(where.opening) else None
            if end in marks or not after or after.block != one.block or one.is_moved or after.is_moved:
                if one.host in items and (item := self._item_of(run)):
                    items[one.host] += self._with_marker(item, marks.get(end))
                run = []
        for end, code in marks.items():
            if end > len(where.opening) and self._spots[block := end - 1 - len(where.opening) + where.rest_start].key:
                items[block] = self._with_marker(self._item(self._spots[block], block), code)
        containers: dict[tuple[int, str], dict[int, list[Json]]] = defaultdict(dict)
        for block, own in items.items():
            spot = self._spots[block]
            if own != [self._item(spot, block)] and self._item(spot, block) is not None:
                containers[id(spot.holder), spot.key or ""][spot.place] = own
        for holder, key in {(id(spot.holder), spot.key): spot[:2] for spot in self._spots if spot.key}.values():
            self._fill(holder, key or "", containers[id(holder), key or ""])
        self._lift_instructions()

    def _item_of(self, run: list[Placed]) -> Any:
        """One item for consecutive pieces of a block."""
        block = run[0].block
        item = self._item(self._spots[block], block) if self._spots[block].key else None
        if not run[0].piece.end or not isinstance(item, dict):
            return item
        text = text_of(self._payloads[block])
        return item | {"text": b"".join(text[one.piece.start : one.piece.end] for one in run).decode()}

    def _fill(self, holder: Json, key: str, changes: dict[int, list[Json]]) -> None:
        value = holder[key]
        if isinstance(value, list):
            changes = {len(value) - 1: own for own in changes.values()} if key == "output" else changes
            kept = [(index, item) for index, item in enumerate(value) if not _is_cache_point(item)]
            holder[key] = [new for index, item in kept for new in changes.get(index, [item])]
        elif changes:
            is_plain = all(len(item) <= 2 and "text" in item for item in changes[0]) and self._style != "markers"
            holder[key] = _joined([item["text"] for item in changes[0]]) if is_plain else changes[0]

    def _lift_instructions(self) -> None:
        """In the Responses API, only a message can hold items or a breakpoint."""
        body, key = self._body, self._names.messages
        if self._request.traits[-1] & layout.FORM_MASK == layout.INPUT_STRING and isinstance(body[key], list):
            body[key] = [{"role": "user", "content": body[key]}]
        if self._dialect == "responses" and isinstance(body.get("instructions"), list):
            body[key] = [{"role": "developer", "content": body.pop("instructions")}, *self._messages()]
        if isinstance(body[key], list):
            body[key] = [one for one in body[key] if not (isinstance(one, dict) and one.get("content") == [])]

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


def _is_converse(body: Json) -> bool:
    messages = _dicts(body.get("messages"))
    items = _dicts(messages[0].get("content")) if messages else []
    return "modelId" in body or "toolConfig" in body or bool(items and "type" not in items[0])


def _dicts(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _is_cache_point(item: object) -> bool:
    return isinstance(item, dict) and "cachePoint" in item


def _joined(texts: list[str]) -> str:
    """A string stays a string where it needs no marker. Moved text starts a new line."""
    return "".join(text if text[-1:].isspace() else text + "\n" for text in texts[:-1]) + "".join(texts[-1:])
