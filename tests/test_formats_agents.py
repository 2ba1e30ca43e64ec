"""Coding agents' bodies, headless output, sessions and databases."""

import json
import sqlite3
from contextlib import closing

import pytest
from reading import AT, Cases, Totals, exchange, fresh_id, lines, times, zipped

from cachewhy.config import Config
from cachewhy.ingest.sources import find_sources
from cachewhy.ingest.tasks import read_files
from cachewhy.prompts import layout

RULES = "You maintain the loan register. " * 200
MARK = {"cache_control": {"type": "ephemeral"}}
USAGE = exchange()["response"]["usage"]


def text(value, **more):
    return [{"type": "text", "text": value, **more}]


def claude_thread(is_whole=True):
    """A thread of two calls, then the session resumed with its first answer reworded."""
    billing = text("x-anthropic-billing-header: cc_version=2.1.302.a1; cch=1;")
    head = {"model": "claude-sonnet-4-6", "system": billing + text(RULES, **MARK), "tools": [{"name": "read"}]}
    asks = [f"Question {number}. " * 300 for number in range(3)]
    ids = [fresh_id() for _ in asks]
    marked = [{"role": "user", "content": text(ask, **MARK)} for ask in asks]
    resumed = [
        {"role": "user", "content": asks[0]},
        {"role": "assistant", "content": "Done!"},
        {"role": "user", "content": asks[1]},
        {"role": "assistant", "content": "Done."},
        marked[2],
    ]
    continued = {"type": "continue", "previous_message_id": ids[0]}
    requests = [
        head | {"messages": marked[:1], "thread": {"type": "create"}},
        {"model": head["model"], "system": billing, "messages": marked[1:2], "thread": continued},
        head | {"messages": resumed, "thread": {"type": "create"}},
    ]
    files, index = {}, []
    for number, (read, write) in enumerate([(0, 2500), (2500, 900), (2500, 1800)]):
        usage = USAGE | {"input_tokens": 3, "cache_read_input_tokens": read, "cache_creation_input_tokens": write}
        names = {"request_file": f"{number:036x}.request.json", "response_file": f"req_{number}.response.json"}
        response = {"id": ids[number], "model": head["model"], "content": text("Done."), "usage": usage}
        files[names["response_file"]] = json.dumps(response)
        if number or is_whole:
            files[names["request_file"]] = json.dumps(requests[number])
        index.append({"timestamp": f"2026-12-0{1 + is_whole}T09:0{number}:00Z", "session_id": ids[0]} | names)
    return files | {"index.jsonl": lines(*index)}


def codex_thread():
    """A whole request, a delta over the WebSocket, then the whole history with a tool call changed."""
    ask, output = {"role": "user", "content": "List them. " * 400}, {"type": "function_call_output", "call_id": "c"}
    tool_call = {"type": "function_call", "call_id": "c", "name": "ls", "arguments": "a"}
    output["output"] = "A loan. " * 900
    head, ids = {"model": "gpt-5.4", "instructions": RULES + fresh_id()}, [fresh_id() for _ in range(3)]
    requests = [
        head | {"input": [ask]},
        head | {"type": "response.create", "previous_response_id": ids[0], "input": [output]},
        head | {"input": [ask, tool_call | {"arguments": "b"}, output, ask]},
    ]
    files, events = {"manifest.json": "{}"}, []
    for number, (prompt, read) in enumerate([(2600, 0), (5300, 2560), (6500, 2560)]):
        usage = {"input_tokens": prompt, "cached_input_tokens": read, "output_tokens": 10}
        answer = {"response_id": ids[number], "token_usage": usage, "output_items": [tool_call | {"id": "fc_1"}]}
        for step, (kind, key, body) in enumerate(
            [
                ("inference_started", "request_payload", requests[number]),
                ("inference_completed", "response_payload", answer),
            ]
        ):
            files[path := f"payloads/{2 * number + step}.json"] = json.dumps(body)
            payload = {"type": kind, "inference_call_id": number, "model": "gpt-5.4", key: {"path": path}}
            at = 1796115600_000 + 20_000 * number + step
            events.append({"wall_time_unix_ms": at, "thread_id": ids[0], "payload": payload})
    return files | {"trace.jsonl": lines(*events)}


def result(**more):
    by_model = {"claude-sonnet-4-6": {"inputTokens": 100, "cacheReadInputTokens": 700, "cacheCreationInputTokens": 200}}
    line = {"type": "result", "subtype": "success", "session_id": "run", "uuid": fresh_id(), "usage": USAGE}
    return line | {"modelUsage": by_model | more}


def printed(output):
    message = exchange()["response"] | {"usage": USAGE | {"output_tokens": output}}
    return {"type": "assistant", "session_id": "run", "uuid": fresh_id(), "message": message}


def pi_session():
    usage = {"input": 100, "cacheRead": 700, "cacheWrite": 200, "cacheWrite1h": 200, "output": 10}
    answer = {"role": "assistant", "provider": "anthropic", "model": "claude-sonnet-4-6", "usage": usage}
    return lines(
        {"type": "session", "version": 3, "id": "s", "timestamp": AT, "cwd": "C:\\code\\shop"},
        {"type": "message", "id": "a", "timestamp": AT, "message": answer | {"content": [{"type": "toolCall"}] * 2}},
        {"type": "compaction", "id": "b", "timestamp": AT, "usage": usage},
        {"type": "message", "id": "c", "message": answer | {"usage": {"input": 0}, "stopReason": "error"}},
    )


def opencode_message():
    tokens = {"input": 100, "output": 4, "reasoning": 6, "cache": {"read": 700, "write": 200}}
    return {"role": "assistant", "time": {"created": 1796115600000}, "modelID": "claude-sonnet-4-6", "tokens": tokens}


def fill(database, *messages):
    database.execute("create table message (id, session_id, data)")
    database.executemany("insert into message values (?, 'ses_1', ?)", [(fresh_id(), json.dumps(m)) for m in messages])
    database.commit()


def opencode_database():
    with closing(sqlite3.connect(":memory:")) as database:
        fill(database, {"role": "user"}, opencode_message())
        return database.serialize()


def other_database():
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table loans (id)")
        return database.serialize()


def opencode_export():
    message = {"info": opencode_message() | {"id": fresh_id(), "sessionID": "ses_1"}, "parts": []}
    return json.dumps({"info": {"id": "ses_1"}, "messages": [{"info": {"role": "user"}}, message]}, indent=2)


TOTALS = {
    "claude thread": (claude_thread(), Totals(3, 10209, 5000, 5200, 30)),
    "claude torn thread": (claude_thread(is_whole=False), Totals(3, 10209, 5000, 5200, 30)),
    "codex trace": (codex_thread(), Totals(3, 14400, 5120, None, 30)),
    "result": (json.dumps(result(), indent=1), times(1)),
    "result with side calls": (lines(result(**{"claude-haiku-4-5": {"inputTokens": 90}})), times(1)),
    "stream": (lines(printed(1), result(), result()), times(2)),
    "pi": (pi_session(), times(2)),
    "opencode export": (opencode_export(), times(1)),
    "opencode database": ({"opencode.db": opencode_database()}, times(1)),
    "opencode zipped": (zipped({"opencode.db": opencode_database()}), times(1)),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    others = {"codex zipped": zipped(codex_thread()), "other database": other_database()}
    return Cases(tmp_path_factory.mktemp("agents"), {name: files for name, (files, _) in TOTALS.items()} | others)


@pytest.mark.parametrize("name", TOTALS)
def test_totals(cases, name):
    assert (cases.totals(name), cases.reasons(name)) == (TOTALS[name][1], [])


@pytest.mark.parametrize(("thread", "first_reply", "markers"), [(claude_thread, 3, {2, 5}), (codex_thread, 2, set())])
def test_a_delta_is_rebuilt_into_the_whole_request(tmp_path, thread, first_reply, markers):
    for name, content in thread().items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    calls = read_files(find_sources([tmp_path], tmp_path), Config()).calls
    first, delta, resumed = map(layout.block_ids, calls["blocks"])
    assert delta[:first_reply] == first
    assert [block for block, pair in enumerate(zip(delta, resumed, strict=False)) if len(set(pair)) > 1] == [
        first_reply
    ]
    assert set(layout.markers(calls["layout"][1])) == markers


def test_a_thread_without_its_start_has_counts_only(cases):
    assert [call["has_body"] for call in cases.of("claude torn thread")] == [False, False, True]
    assert "could not be rebuilt" in cases.notes("claude torn thread")


def test_bodies_in_an_archive_count_once(cases):
    assert cases.totals("codex zipped") == TOTALS["codex trace"][1]


def test_a_result_says_when_it_leaves_calls_out(cases):
    assert cases.of("result with side calls")[0]["model"] == "claude-sonnet-4-6"
    assert ["modelUsage" in cases.notes(name) for name in ("result", "result with side calls")] == [False, True]


def test_pi_keeps_the_lifetime_and_counts_failures(cases):
    assert [call["long_write_tokens"] for call in cases.of("pi")] == [200, 200]
    assert cases.tally("pi", "failed_calls") == 1


def test_another_programs_database_is_refused_with_a_way_out(cases):
    assert "as CSV" in cases.reasons("other database")[0]


def test_opencode_is_read_while_it_runs(tool):
    (tool.folder / "opencode").mkdir()
    with closing(sqlite3.connect(tool.folder / "opencode" / "opencode.db")) as database:
        database.execute("pragma journal_mode = wal")
        fill(database, opencode_message())
        tool.analyze(tool.folder / "opencode")
    assert tool.rows("select (select count(*) from requests), count(*) from rejects") == [(1, 0)]
