"""Synthetic conversations in the shape of each API, and what its provider demands of a request.

The demands are written from the providers' documentation, and share no code with the rewriter.
"""

import json
from collections import Counter
from itertools import pairwise

from cachewhy_samples.writing import CLAUDE, START, Writer, clock

APIS = {
    "anthropic": CLAUDE,
    "converse": f"us.anthropic.{CLAUDE}",
    "chat automatic": "gpt-4.1",
    "chat implicit": "gpt-5.6-terra",
    "responses automatic": "gpt-5.2",
    "responses implicit": "gpt-5.6-terra",
}
MARKERS = ("cache_control", "prompt_cache_breakpoint", "cachePoint")
BILLING_LINE = "x-anthropic-billing-header: cc_version=2.1.0;"
_CHANCES = {
    "strings": 0.5,  # content is a string wherever it can be
    "named": 0.3,  # messages have a `name`
    "two_systems": 0.4,
    "top_level": 0.3,
    "billing": 0.2,
    "thinking": 0.4,
    "prefill": 0.2,
    "images": 0.3,
    "tool_loop": 0.5,
    "worked_example": 0.25,  # a fixed tool call opens every conversation, and its result changes
    "preface": 0.3,  # the first message has fixed text around the question
    "shuffles_tools": 0.3,
    "explicit": 0.25,
    "long": 0.3,
    "marked": 0.7,
    "over_http": 0.3,  # a Converse body without its model
}


class Shaped:
    """One application, whose traits are drawn from the seed."""

    def __init__(self, api, seed):
        w = self._writer = Writer(f"{api} {seed}")
        self.api, self.has = api, {trait for trait, chance in _CHANCES.items() if w.random() < chance}
        self.turns = w.choice([1, 3])
        self._rules, self._preface, self._tools = [w.prose(1200), w.prose(500)], w.prose(700), w.tools(3)
        self._tenants = [f"Customer: {w.identifier()}\n{w.prose(100)}" for _ in range(2)]
        self.order = [0, 1, *(slot for slot in ("tenant", "session", "clock") if w.random() < 0.5)]
        w.shuffle(self.order)

    def __repr__(self):
        return f"{self.api}, {self.turns} turns, {self.order}, {sorted(self.has)}"

    def requests(self, conversations=5):
        w, found = self._writer, []
        for _ in range(conversations):
            values = {"tenant": w.choice(self._tenants), "session": f"Session id: {w.identifier()}"}
            history = self._opening()
            for _ in range(self.turns):
                values["clock"] = f"The time is {clock(START + 61 * len(found))}."
                parts = [values[part] if part in values else self._rules[part] for part in self.order]
                found.append(json.loads(json.dumps(self._body(parts, history))))
                history = history + self._next_turn()
        return found

    def _opening(self):
        w, has = self._writer, self.has
        question = [("text", w.prose(60))]
        if "preface" in has:
            question = [("text", f"Question: {w.identifier()}\n{self._preface}")]
        if "images" in has:
            question.insert(0, ("image", w.identifier()))
        if "worked_example" not in has:
            return [("user", question)]
        result = [("result", "call_0", w.prose(40)), ("text", self._preface)]
        return [("user", [("text", "Look it up.")]), ("assistant", [("call", "call_0")]), ("user", result)]

    def _next_turn(self):
        w = self._writer
        answer = [("thinking", w.prose(20))] * ("thinking" in self.has) + [("text", w.prose(60))]
        if "tool_loop" not in self.has:
            return [("assistant", answer), ("user", [("text", w.prose(200))])]
        ids = [f"call_{w.identifier()}" for _ in range(2)]
        calls, results = [("call", one) for one in ids], [("result", one, w.prose(150)) for one in ids]
        return [("assistant", answer + calls), ("user", results)]

    def _body(self, parts, history):
        system = ["\n".join(parts[:1]), "\n".join(parts[1:])] if "two_systems" in self.has else ["\n".join(parts)]
        tools = self._writer.sample(self._tools, 3) if "shuffles_tools" in self.has else self._tools
        if "prefill" in self.has and self.api in ("anthropic", "converse"):
            history = [*history, ("assistant", [("text", "The answer is")])]
        return getattr(self, f"_{self.api.split()[0]}")(system, tools, history)

    def _content(self, items):
        is_string = "strings" in self.has and len(items) == 1 and items[0].keys() == {"type", "text"}
        return items[0]["text"] if is_string else items

    def _anthropic(self, system, tools, history):
        forms = {
            "text": lambda words: {"type": "text", "text": words},
            "image": lambda data: {"type": "image", "source": {"type": "base64", "data": data}},
            "thinking": lambda words: {"signature": "s", "thinking": words, "type": "thinking"},
            "call": lambda id: {"type": "tool_use", "id": id, "name": "find", "input": {"b": 1, "a": 2}},
            "result": lambda id, words: {"type": "tool_result", "tool_use_id": id, "content": [forms["text"](words)]},
        }
        marker = {"cache_control": {"type": "ephemeral"} | ({"ttl": "1h"} if "long" in self.has else {})}
        blocks = [forms["text"](words) for words in [BILLING_LINE] * ("billing" in self.has) + system]
        contents = [[forms[kind](*rest) for kind, *rest in items] for _, items in history]
        if "marked" in self.has:
            blocks[-1] |= marker
            tools = [*tools[:-1], tools[-1] | marker]
            if "top_level" not in self.has:
                last = contents[-1][-1]
                (last["content"][0] if "content" in last else last)["cache_control"] = {"type": "ephemeral"}
        messages = [{"role": one[0], "content": self._content(own)} for one, own in zip(history, contents, strict=True)]
        body = {"model": CLAUDE, "tools": tools, "system": self._content(blocks), "messages": messages}
        return body | ({"cache_control": {"type": "ephemeral"}} if "top_level" in self.has else {})

    def _converse(self, system, tools, history):
        forms = {
            "text": lambda words: {"text": words},
            "image": lambda data: {"image": {"format": "png", "source": {"bytes": data}}},
            "thinking": lambda words: {"reasoningContent": {"reasoningText": {"text": words, "signature": "s"}}},
            "call": lambda id: {"toolUse": {"toolUseId": id, "name": "find", "input": {}}},
            "result": lambda id, words: {"toolResult": {"toolUseId": id, "content": [{"text": words}]}},
        }
        point = [{"cachePoint": {"type": "default"}}] * ("marked" in self.has)
        messages = [{"role": role, "content": [forms[kind](*rest) for kind, *rest in own]} for role, own in history]
        messages[-1]["content"] += point
        body = {"system": [{"text": words} for words in system] + point, "messages": messages}
        if self.has & {"tool_loop", "worked_example", "shuffles_tools"}:
            specs = [{"toolSpec": {"name": one["name"], "inputSchema": {"json": one["input_schema"]}}} for one in tools]
            body["toolConfig"] = {"tools": specs + point}
        return body if "over_http" in self.has else {"modelId": APIS[self.api], **body}

    def _chat(self, system, tools, history):
        name = {"name": "ann"} if "named" in self.has else {}
        messages = [{"role": "system", "content": self._content([{"type": "text", "text": s}]), **name} for s in system]
        for role, items in history:
            messages += [{"role": "tool", "tool_call_id": i[1], "content": i[2]} for i in items if i[0] == "result"]
            content = [{"type": "image_url", "image_url": {"url": i[1]}} for i in items if i[0] == "image"]
            content += [{"type": "text", "text": i[1]} for i in items if i[0] == "text"]
            calls = [{"id": i[1], "type": "function", "function": {"name": "find"}} for i in items if i[0] == "call"]
            if calls:
                messages.append({"role": role, "content": self._content(content), "tool_calls": calls})
            elif content:
                messages.append({"role": role, "content": self._content(content), **name})
        functions = [{"type": "function", "function": tool} for tool in tools]
        return {"model": APIS[self.api], "tools": functions, "messages": messages, **self._options()}

    def _responses(self, system, tools, history):
        found = [{"role": "developer", "content": words} for words in system[1:]]
        for role, items in history:
            found += [{"type": "reasoning", "encrypted_content": i[1]} for i in items if i[0] == "thinking"]
            found += [
                {"type": "function_call_output", "call_id": i[1], "output": i[2]} for i in items if i[0] == "result"
            ]
            content = [{"type": "input_image", "image_url": i[1]} for i in items if i[0] == "image"]
            kind = "output_text" if role == "assistant" else "input_text"
            content += [{"type": kind, "text": i[1]} for i in items if i[0] == "text"]
            found += [{"role": role, "content": self._content(content)}] * bool(content)
            found += [{"type": "function_call", "call_id": i[1], "name": "find"} for i in items if i[0] == "call"]
        is_string = len(found) == 1 and isinstance(found[0]["content"], str)
        functions = [{"type": "function", **tool} for tool in tools]
        body = {"model": APIS[self.api], "tools": functions, "instructions": system[0]}
        return body | {"input": found[0]["content"] if is_string else found, **self._options()}

    def _options(self):
        is_explicit = "explicit" in self.has and "implicit" in self.api
        return {"prompt_cache_options": {"mode": "explicit"}} if is_explicit else {}


def _messages(body):
    messages = body.get("messages") or body.get("input") or []
    return [{"role": "user", "content": messages}] if isinstance(messages, str) else messages


def _items(content):
    return [{"text": content}] if isinstance(content, str) else content or []


def _tools(body):
    return (body.get("toolConfig") or body).get("tools") or []


def _unmarked(value):
    if isinstance(value, dict):
        return {key: _unmarked(inner) for key, inner in value.items() if key not in MARKERS}
    return [_unmarked(inner) for inner in value] if isinstance(value, list) else value


def _marked_items(value):
    """In the order of the body."""
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _marked_items(inner)
    if isinstance(value, dict) and any(value.get(key) for key in MARKERS):
        yield value


def spoken(body):
    """Each word and each item that is no text, with its role, in the order that the model reads them."""
    parts = [("system", body.get("system") or body.get("instructions"))]
    for message in _messages(body):
        role = message.get("role", "item").replace("developer", "system")
        parts.append((role, message.get("content") or message.get("output")))
        fields = {key: value for key, value in _unmarked(message).items() if key not in ("role", "content", "output")}
        if role not in ("system", "user"):
            parts.append((role, [{"fields": fields}]))
    found = []
    for role, content in parts:
        for item in filter(None, _unmarked(_items(content))):
            words = item["text"].split() if isinstance(item.get("text"), str) else [json.dumps(item)]
            found += [(role, word) for word in words]
    return found


def losses(before, after, may_move):
    """What a rewrite lost or changed, apart from the markers."""
    old, new = spoken(before), spoken(after)
    if not may_move and (
        old != new
        or _unmarked([t for t in _tools(before) if "cachePoint" not in t])
        != _unmarked([t for t in _tools(after) if "cachePoint" not in t])
    ):
        yield "a word or a tool has moved"
    if Counter(word for _, word in old) != Counter(word for _, word in new):
        yield "text is lost or added"
    if [one for one in old if one[0] not in ("system", "user")] != [o for o in new if o[0] not in ("system", "user")]:
        yield "the model's own words or a tool's result have changed"
    tools = [sorted(json.dumps(t, sort_keys=True) for t in _unmarked(_tools(body)) if t) for body in (before, after)]
    if tools[0] != tools[1]:
        yield "a tool has changed"
    edited = ("system", "instructions", "messages", "input", "tools", "toolConfig")
    rest = [{k: v for k, v in body.items() if k not in edited and "cache" not in k} for body in (before, after)]
    if rest[0] != rest[1]:
        yield "a setting has changed"


def refusals(body):
    """Why the provider would answer this request with an error."""
    messages = _messages(body)
    marked = list(_marked_items([_tools(body), body.get("system"), messages])) + [body] * bool(
        body.get("cache_control")
    )
    markers = [next(item[key] for key in MARKERS if item.get(key)) for item in marked]
    is_long = [marker.get("ttl") == "1h" for marker in markers]
    if len(markers) > 4:
        yield "more than four markers"
    if is_long != sorted(is_long, reverse=True):
        yield "a long lifetime after a short one"
    if any(item.get("type") in ("thinking", "redacted_thinking", "output_text", "reasoning") for item in marked):
        yield "a marker on what cannot carry one"
    if not isinstance(body.get("instructions") or "", str):
        yield "instructions that are no string"
    if any("prompt_cache_breakpoint" in tool for tool in _tools(body)):
        yield "a breakpoint on a tool"
    if body.get("prompt_cache_options", {}).get("ttl") == "12h" and "messages" in body:
        yield "twelve hours in Chat Completions"
    for message in [{"content": body.get("system")}, *messages]:
        yield from _content_refusals(message)
    blocks = [item for message in messages if isinstance(message.get("content"), list) for item in message["content"]]
    if any("type" not in item for item in blocks):
        if any("type" in item or "cache_control" in item for item in blocks) or "cache_control" in body:
            yield "another API's items in Converse"
        if any(one["role"] == other["role"] for one, other in pairwise(messages)):
            yield "roles that do not alternate"
    if isinstance(body.get("system"), list) and any(
        BILLING_LINE in item.get("text", "") for item in body["system"][1:]
    ):
        yield "a billing line that is not first"


def _content_refusals(message):
    items = _items(message.get("content"))
    if "role" in message and not items and not message.get("tool_calls"):
        yield "an empty message"
    if any(isinstance(item.get("text"), str) and not item["text"].strip() for item in items):
        yield "an empty text"
    is_result = [
        item.get("type") == "tool_result" or "toolResult" in item for item in items if "cachePoint" not in item
    ]
    if is_result != sorted(is_result, reverse=True):
        yield "a tool's result that is not first in its message"
    for before, item in pairwise([{"cachePoint": None}, *items]):
        if "cachePoint" in item and (len(item) > 1 or before.keys() & {"cachePoint", "reasoningContent"}):
            yield "a cache point that follows nothing it can mark"
