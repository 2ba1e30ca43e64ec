"""The formats that are a folder: a log, and a file for each body. Each writer gives the files by name."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from cachewhy_samples.exports.logged import Logged, as_lines, iso, logged
from cachewhy_samples.exports.transcripts import SESSION
from cachewhy_samples.provider import Json

Files = Iterator[tuple[str, list[Json]]]


def claude_code_bodies(calls: Iterable[Logged]) -> Files:
    index = []
    for number, call in enumerate(calls):
        names = {"request_file": f"{number:036x}.request.json", "response_file": f"req_{number}.response.json"}
        yield names["request_file"], [call.record["request"]]
        yield names["response_file"], [call.record["response"]]
        index.append({"timestamp": iso(call.end), "session_id": SESSION, "query_source": "sdk"} | names)
    yield "index.jsonl", index


def codex_trace(calls: Iterable[Logged]) -> Files:
    events = []
    for number, call in enumerate(calls):
        request, response = f"payloads/{2 * number + 1}.json", f"payloads/{2 * number + 2}.json"
        usage = {"input_tokens": call.prompt, "cached_input_tokens": call.read, "output_tokens": call.output}
        usage["cache_write_input_tokens"] = call.write
        yield request, [{"model": call.model, "input": call.messages}]
        yield response, [{"response_id": call.id, "token_usage": usage, "output_items": []}]
        started = {"type": "inference_started", "model": call.model, "request_payload": {"path": request}}
        completed = {"type": "inference_completed", "response_payload": {"path": response}}
        for at, payload in ((call.start, started), (call.end, completed)):
            attempt = payload | {"inference_call_id": f"inference:{number}"}
            events.append({"wall_time_unix_ms": round(1000 * at), "thread_id": SESSION, "payload": attempt})
    yield "manifest.json", [{"rollout_id": SESSION}]
    yield "trace.jsonl", events


FOLDER_WRITERS: dict[str, Callable[[Iterable[Logged]], Files]] = {
    "claude-code-bodies": claude_code_bodies,
    "codex-trace": codex_trace,
}


def write_folder(name: str, records: Iterable[Json], folder: Path) -> Path:
    for relative, rows in FOLDER_WRITERS[name](map(logged, records)):
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        (folder / relative).write_text("".join(as_lines(rows)), "utf-8", newline="")
    return folder
