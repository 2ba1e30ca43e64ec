"""Puts tool definitions into one fixed order."""

from collections.abc import Sequence
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from cachewhy.cache.edits import Blocks, blocks_of, spliced, tool_range
from cachewhy.cache.request import Request
from cachewhy.divergence.locating import name_of_tool
from cachewhy.plans.plan import Plan
from cachewhy.plans.stencil import text_of
from cachewhy.prompts.layout import DATA, TOOL
from cachewhy.prompts.pages import Texts


def with_sorted_keys(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value, order="sorted"))


class Toolbox:
    """The tools of one template."""

    def __init__(self, texts: Texts) -> None:
        self._texts = texts
        self._known: dict[int, tuple[str, int]] = {}

    def in_order(self, request: Request, plan: Plan) -> Request:
        tools = tool_range(request)
        own = blocks_of(request, tools.start, tools.stop)
        listed = list(zip(own.ids, own.sizes, strict=True))
        if plan.sorts_tools:
            listed.sort(key=lambda tool: self._described(tool[0])[0])
        ids = [self._described(tool)[1] if plan.sorts_keys else tool for tool, _ in listed]
        if ids == own.ids:
            return request
        return spliced(request, tools.start, tools.stop, Blocks(ids, [size for _, size in listed], own.traits), True)

    def disorder(self, requests: Sequence[Request]) -> Plan:
        """What would have to be sorted for these requests' equal tools to be sent alike."""
        lists = {tuple(request.ids[(tools := tool_range(request)).start : tools.stop]) for request in requests}
        if len(lists) < 2:
            return Plan()
        ids = {tool for tools in lists for tool in tools}
        with_keys_sorted = {tuple(self._described(tool)[1] for tool in tools) for tools in lists}
        return Plan(
            sorts_tools=len(set(map(frozenset, with_keys_sorted))) < len(with_keys_sorted),
            sorts_keys=len({self._described(tool)[1] for tool in ids}) < len(ids),
        )

    def all_of(self, requests: Sequence[Request]) -> Blocks | None:
        """Every tool once, as it was first defined."""
        by_name: dict[str, tuple[int, int]] = {}
        for request in requests:
            for block in tool_range(request):
                size = request.sizes_to[block + 1] - request.sizes_to[block]
                by_name.setdefault(self._described(request.ids[block])[0], (request.ids[block], size))
        ids, sizes = [tool for tool, _ in by_name.values()], [size for _, size in by_name.values()]
        return Blocks(ids, sizes, bytes([TOOL | DATA]) * len(ids)) if ids else None

    def _described(self, tool: int) -> tuple[str, int]:
        """Its name, and its id with sorted keys. Where no text is kept, its id stands for both."""
        if tool not in self._known:
            if payload := self._texts(tool):
                definition = msgspec.json.decode(text_of(payload))
                in_order = b"tool\0" + msgspec.json.encode(definition, order="sorted")
                self._known[tool] = name_of_tool(definition), xxh3_64_intdigest(in_order)
            else:
                self._known[tool] = str(tool), tool
        return self._known[tool]
