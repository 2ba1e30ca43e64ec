"""Anthropic's and OpenAI's APIs on loopback. The sample generator's provider decides what is cached."""

import json

from cachewhy_samples.provider import Sent, exchanges

ANSWER, OUTPUT_TOKENS = "It left the depot this morning.", 20
TOOL, TOOL_ARGUMENTS = "find_order", {"order": "7"}
TOOL_SECONDS = 2


class MockProvider:
    """Answers the questions of `visits` in order, each at its visit's time, and keeps the wire log."""

    def __init__(self):
        self.visits, self.wire, self._sent = iter(()), [], []

    def __call__(self, path, body):
        api = path.partition("?")[0].rpartition("/")[2]
        last = body.get("messages", body.get("input"))[-1]
        is_tool_result = "tool_result" in json.dumps(last)
        visit = None if is_tool_result else next(self.visits)
        at = visit["at"] if visit else self._sent[-1].at + TOOL_SECONDS
        self._sent.append(Sent(at, _as_chat(body) if api == "responses" else body))
        *_, line = exchanges(self._sent)

        if api == "messages":
            response = _message(line["response"], len(self._sent), calls_tool=bool(visit and visit["needs_tool"]))
        elif api == "completions":
            response = _completion(line["response"], at)
        else:
            response = _response(line["response"], at) | _echoed(body)
        url = line["url"].replace("chat/completions", "responses") if api == "responses" else line["url"]
        self.wire.append({"timestamp": line["timestamp"], "url": url, "request": body, "response": response})
        if body.get("stream"):
            return 200, {"content-type": "text/event-stream"}, _message_stream(response)
        return 200, {"content-type": "application/json"}, [json.dumps(response).encode()]


def _as_chat(body):
    """The generator's provider knows only the shape of Chat Completions."""
    instructions = [{"role": "developer", "content": body["instructions"]}] if body.get("instructions") else []
    return body | {"messages": instructions + body["input"]}


def _message(answer, number, calls_tool):
    tool_use = {"type": "tool_use", "id": f"toolu_{number}", "name": TOOL, "input": TOOL_ARGUMENTS}
    return answer | {
        "role": "assistant",
        "content": [tool_use if calls_tool else {"type": "text", "text": ANSWER}],
        "stop_reason": "tool_use" if calls_tool else "end_turn",
        "stop_sequence": None,
        "usage": answer["usage"] | {"output_tokens": OUTPUT_TOKENS},
    }


def _message_stream(message):
    (block,) = message["content"]
    if block["type"] == "text":
        empty, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        empty, delta = block | {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    opening = message | {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    events = {
        "message_start": {"message": opening},
        "content_block_start": {"index": 0, "content_block": empty},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": message["stop_reason"]}, "usage": {"output_tokens": OUTPUT_TOKENS}},
        "message_stop": {},
    }
    return [
        f"event: {name}\ndata: {json.dumps({'type': name, **event})}\n\n".encode() for name, event in events.items()
    ]


def _completion(answer, at):
    usage = answer["usage"]
    return answer | {
        "created": int(at),
        "choices": [{"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}],
        "usage": usage | {"completion_tokens": OUTPUT_TOKENS, "total_tokens": usage["prompt_tokens"] + OUTPUT_TOKENS},
    }


def _response(answer, at):
    usage, unique = answer["usage"], answer["id"].removeprefix("chatcmpl-")
    text = {"type": "output_text", "text": ANSWER, "annotations": []}
    return {
        "id": f"resp_{unique}",
        "object": "response",
        "created_at": int(at),
        "status": "completed",
        "model": answer["model"],
        "output": [
            {"id": f"msg_{unique}", "type": "message", "role": "assistant", "status": "completed", "content": [text]}
        ],
        "usage": {
            "input_tokens": usage["prompt_tokens"],
            "input_tokens_details": usage["prompt_tokens_details"],
            "output_tokens": OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage["prompt_tokens"] + OUTPUT_TOKENS,
        },
    }


def _echoed(body):
    """A Responses object repeats the request's settings, and tracers read them from there."""
    defaults = {"instructions": None, "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    names = (*defaults, "prompt_cache_key", "prompt_cache_options")
    return defaults | {name: body[name] for name in names if name in body}
