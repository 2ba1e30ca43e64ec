"""Lines as coding agents write them, with the repeats that real transcripts have."""

from collections import Counter
from collections.abc import Iterable, Iterator

from cachewhy_samples.exports.logged import Logged, iso
from cachewhy_samples.provider import Json

SESSION = "synthetic-session"


def claude_code(calls: Iterable[Logged]) -> Iterator[Json]:
    """One line per content block, and the output count grows."""
    parent = None
    for call in calls:
        shared = {"sessionId": call.record.get("conversation", SESSION), "isSidechain": False}
        asked = {"type": "user", "uuid": f"{call.id}-0", "parentUuid": parent, "timestamp": iso(call.start)}
        yield shared | asked | {"message": call.messages[-1]}
        for block, output in enumerate((1, call.output), 1):
            usage = {
                "input_tokens": call.plain,
                "cache_read_input_tokens": call.read,
                "cache_creation_input_tokens": call.write,
                "output_tokens": output,
            }
            parent = f"{call.id}-{block}"
            line = {"type": "assistant", "uuid": parent, "parentUuid": f"{call.id}-{block - 1}"}
            message = {"id": call.id, "model": call.model, "usage": usage}
            yield shared | line | {"timestamp": iso(call.first_token), "message": message}


def codex(calls: Iterable[Logged], session: str = SESSION, parent: str | None = None) -> Iterator[Json]:
    """Each count comes twice."""
    total: Counter[str] = Counter()
    yield {"type": "session_meta", "payload": {"id": session, "forked_from_id": parent}}
    for call in calls:
        last = {"input_tokens": call.prompt, "cached_input_tokens": call.read, "output_tokens": call.output}
        last["cache_write_input_tokens"] = call.write
        total.update(last)
        info = {"total_token_usage": dict(total), "last_token_usage": last}
        yield {"timestamp": iso(call.start), "type": "turn_context", "payload": {"model": call.model}}
        yield {"timestamp": iso(call.start), "type": "response_item", "payload": call.messages[-1]}
        for _ in range(2):
            yield {"timestamp": iso(call.end), "type": "event_msg", "payload": {"type": "token_count", "info": info}}


def gemini_cli(calls: Iterable[Logged]) -> Iterator[Json]:
    """A message is appended again when it changes."""
    yield {"sessionId": SESSION, "projectHash": "synthetic"}
    for call in calls:
        tokens = {"input": call.prompt, "cached": call.read, "output": call.output - 10, "thoughts": 10, "tool": 0}
        message = {"id": call.id, "timestamp": iso(call.start), "type": "gemini", "model": call.model}
        yield {"id": f"asked-{call.id}", "type": "user", "content": call.messages[-1]["content"]}
        yield message | {"tokens": tokens}
        yield {"$set": {"lastUpdated": iso(call.end)}}
        yield message | {"tokens": tokens, "toolCalls": []}


def opencode(call: Logged) -> Json:
    tokens = {"input": call.plain, "output": call.output - 10, "reasoning": 10}
    counts = {"tokens": tokens | {"cache": {"read": call.read, "write": call.write}}}
    times = {"created": round(1000 * call.start), "completed": round(1000 * call.end)}
    info = {"id": call.id, "sessionID": SESSION, "role": "assistant", "time": times, "modelID": call.model}
    return {"info": info | counts, "parts": [{"type": "step-finish", **counts}]}


def pi(calls: Iterable[Logged]) -> Iterator[Json]:
    for number, call in enumerate(calls):
        if not number:
            yield {"type": "session", "version": 3, "id": SESSION, "timestamp": iso(call.start), "cwd": "/synthetic"}
        usage = {"input": call.plain, "output": call.output, "cacheRead": call.read, "cacheWrite": call.write}
        answer = {"role": "assistant", "provider": call.provider, "model": call.model, "responseId": call.id}
        message = answer | {"usage": usage, "timestamp": round(1000 * call.start)}
        yield {"type": "message", "id": f"{number:08x}", "timestamp": iso(call.end), "message": message}
