"""Coding agents' transcripts: repeats, forks and subagents count once."""

import json

import pytest
from reading import AT, Cases, Totals, exchange, lines, times, totals_of

from cachewhy_samples.exports import sample_records, transcripts
from cachewhy_samples.exports.logged import logged


def said(session, message=None, **more):
    message = message or exchange()["response"]
    return {
        "type": "assistant",
        "sessionId": session,
        "uuid": message["id"],
        "timestamp": AT,
        "message": message,
    } | more


def claude_code():
    main, child = said("main"), said("main", isSidechain=True, agentId="child")
    result = {"type": "user", "sessionId": "main", "uuid": "u", "toolUseResult": {"usage": child["message"]["usage"]}}
    progress = {"type": "progress", "sessionId": "main", "uuid": "p", "data": {"agentId": "child", "message": child}}
    made_up = said("main", {"id": "x", "model": "<synthetic>", "usage": {"input_tokens": 0, "output_tokens": 0}})
    return {
        "main.jsonl": lines({"type": "summary", "leafUuid": "a"}, main, progress, result, made_up, {"type": "new"}),
        "main/subagents/agent-child.jsonl": lines(child),
        "resumed.jsonl": lines(main | {"sessionId": "resumed", "timestamp": "2026-12-02T09:00:00Z"}, said("resumed")),
    }


def late_counts():
    final = exchange()["response"]
    return said("late", final | {"usage": {"input_tokens": 0, "output_tokens": 0}}), said("late", final)


def rollout(records, session, parent=None):
    return list(transcripts.codex(map(logged, records), session, parent))


def count(total, last):
    info = {"total_token_usage": total, "last_token_usage": last}
    return {"timestamp": AT, "type": "event_msg", "payload": {"type": "token_count", "info": info}}


def tokens(calls):
    return {"input_tokens": 1000 * calls, "cached_input_tokens": 700 * calls, "output_tokens": 10 * calls}


def meta(session, **more):
    return {"type": "session_meta", "payload": {"id": session, **more}}


def recorded(response_id, calls=1):
    return {"type": "token_usage_record", "payload": {"response_id": response_id, "usage": tokens(calls)}}


def codex_totals(calls, size=None):
    return times(size or calls)._replace(calls=calls, write=None)


RECORDS = sample_records("codex")
GEMINI = {"id": "g", "type": "gemini", "timestamp": AT, "tokens": {"input": 1000, "cached": 700, "output": 10}}
CASES = {
    "claude code": (claude_code(), times(3)),
    "claude code through a json tool": (lines(said("floats")).replace("700", "700.0"), times(1)),
    "claude code with late counts": (lines(*late_counts()), times(1)),
    "codex fork": (
        {"parent": lines(*rollout(RECORDS[:4], "parent")), "child": lines(*rollout(RECORDS, "child", "parent"))},
        totals_of(RECORDS),
    ),
    "codex orphan": (lines(*rollout(RECORDS, "orphan", "gone")), totals_of(RECORDS)),
    "codex unrelated": ({name: lines(meta(name), count(tokens(1), tokens(1))) for name in "ab"}, codex_totals(2)),
    "codex compaction": (
        lines(
            meta("compacted"),
            {"type": "event_msg", "payload": {"type": "token_count", "info": None}},
            count(tokens(1), tokens(1)),
            {"type": "compacted", "payload": {}},
            count(tokens(1), tokens(0) | {"total_tokens": 90}),
            {"type": "response_item", "payload": {"id": 5, "info": "of another shape"}},
        ),
        codex_totals(1),
    ),
    "codex totals only": (lines(meta("old"), count(tokens(1), None), count(tokens(2), None)), codex_totals(2)),
    "codex usage records": (
        {
            "a": lines(meta("new"), recorded("r1"), count(tokens(1), tokens(1)), recorded("compaction", 2)),
            "b": lines(meta("fork", forked_from_id="new"), count(tokens(1), tokens(1))),
        },
        codex_totals(2, 3),
    ),
    "gemini object": (
        json.dumps({"sessionId": "s", "projectHash": "p", "messages": [GEMINI | {"tokens": None}, GEMINI]}, indent=2),
        Totals(1, 1000, 700, None, 10),
    ),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("transcripts"), {name: files for name, (files, _) in CASES.items()})


@pytest.mark.parametrize("name", CASES)
def test_totals(cases, name):
    assert (cases.totals(name), cases.reasons(name)) == (CASES[name][1], [])


def test_subagents_and_resumed_sessions_are_conversations_of_their_own(cases):
    assert sorted(row["conversation"] for row in cases.of("claude code")) == ["main", "main/child", "resumed"]


def test_a_gateways_cost_on_the_last_line_of_a_call_is_used(tool):
    final = exchange()["response"]
    usages = (final["usage"] | {"output_tokens": 1, "cost": 0}, final["usage"] | {"cost": 0.25})
    tool.feed([said("gateway", final | {"usage": usage}) for usage in usages])
    assert tool.value("select cost_usd from requests") == pytest.approx(0.25)


def test_fork_without_its_parent_is_said(cases):
    assert any("without its parent" in cases.notes(name) for name in CASES)


def test_causes_are_judged_within_each_conversation(tool):
    def turn(session, minute, read, write):
        usage = {"input_tokens": 3, "cache_read_input_tokens": read, "cache_creation_input_tokens": write}
        return said(session, exchange()["response"] | {"usage": usage}, timestamp=f"2026-12-01T09:{minute:02}:00Z")

    tool.feed([turn("a", 0, 0, 50_000), turn("b", 1, 0, 9000), turn("a", 2, 50_000, 500), turn("b", 20, 0, 9500)])
    causes = tool.rows("select cause from requests order by started_at")
    assert causes == [("cold_start",), ("unknown",), ("hit",), ("ttl_expired",)]  # b may have repeated a's start
