"""Single rules of the replay, on a few requests each."""

from datetime import timedelta

import pytest
from running import Tool

import cachewhy
from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import START, Writer, cached, chat, claude, said, text

W = Writer("replay")
RULES, OTHER_RULES, TOOLS = W.prose(1600), W.prose(1600), W.tools(10)


def asking(*system, **more):
    return claude(list(system), [said("user", W.prose(30))], **more)


def logged(*bodies, pause=20):
    return list(exchanges(Sent(START + pause * number, body) for number, body in enumerate(bodies)))


def with_usage(record, **counts):
    return record | {"response": record["response"] | {"usage": record["response"]["usage"] | counts}}


def causes(tool):
    return [cause for (cause,) in tool.rows("select cause from requests order by source_line")]


def test_a_cache_warmed_before_the_log_is_a_hit(tool):
    tool.feed(logged(*(asking(cached(RULES)) for _ in range(3)))[1:])
    assert causes(tool) == ["hit", "hit"]


def test_an_intact_live_prefix_that_misses_is_the_providers(tool):
    first, second = logged(chat("gpt-4o", RULES, "One?"), chat("gpt-4o", RULES, "Two?"))
    tool.feed([first, with_usage(second, prompt_tokens_details={"cached_tokens": 0})])
    assert causes(tool) == ["cold_start", "provider_miss"]


def test_the_providers_own_diagnosis_is_evidence(tool):
    (first,), (second,) = logged(asking(cached(RULES))), logged(asking(cached(RULES)))
    diagnosed = {"id": "second", "diagnostics": {"cache_miss_reason": {"type": "tools_changed"}}}
    tool.feed([first, second | {"timestamp": START + 30, "response": second["response"] | diagnosed}])
    assert tool.rows("select cause from requests where request_id = 'second'") == [("prefix_changed",)]


def test_an_expired_identical_prefix_comes_before_a_live_similar_one(tool):
    ours, theirs = cached(f"For shop A.\n{RULES}"), cached(f"For shop B.\n{RULES}")
    records = logged(asking(ours), asking(theirs), asking(theirs), asking(ours), pause=200)
    tool.feed(records)
    last = tool.rows("select cause, reference_request_id from requests where source_line = 4")
    assert last == [("ttl_expired", records[0]["response"]["id"])]


def test_nothing_expires_in_a_file_without_times(tool):
    tool.feed(record | {"timestamp": 0} for record in logged(asking(cached(RULES)), asking(cached(RULES)), pause=4000))
    assert causes(tool) == ["cold_start", "provider_miss"]
    assert tool.rows("select count(started_at), sum(unread_write_tokens) from requests") == [(0, 0)]


def test_two_templates_that_write_the_same_tools_do_not_cancel_each_other(tool):
    one, other = (lambda rules=rules: asking(cached(rules), tools=TOOLS) for rules in (RULES, OTHER_RULES))
    tool.feed(logged(one(), other(), one(), other()))
    assert tool.rows(
        "select count(distinct template_id), sum(unread_write_tokens + pending_write_tokens) from requests"
    ) == [(2, 0)]


def test_a_run_of_tool_calls_is_one_position_of_the_look_back(tool):
    uses = [{"type": "tool_use", "id": str(n), "name": "get", "input": {}} for n in range(15)]
    results = [{"type": "tool_result", "tool_use_id": str(n), "content": W.prose(30)} for n in range(15)]
    opening, marker = [said("user", W.prose(400))], {"type": "ephemeral"}
    later = [*opening, said("assistant", *uses), said("user", *results)]
    tool.feed(logged(*(claude([text(RULES)], messages, cache_control=marker) for messages in (opening, later))))
    assert causes(tool) == ["cold_start", "provider_miss"]
    tool.analyze(tool.folder / "log.jsonl", rules=[{"model": "claude", "merges_tool_runs": False}])
    assert causes(tool) == ["cold_start", "lookback_exceeded"]


def test_pre_warming_is_no_streak_and_no_finding(tool):
    tool.feed(logged(*(asking(cached(f"{RULES}\nShift {number}"), max_tokens=0) for number in range(6)), pause=400))
    assert tool.value("select count(*) from requests where write_tokens > 0 and read_tokens = 0") == 6
    assert tool.rows("select (select count(*) from streaks), (select count(*) from findings)") == [(0, 0)]


def test_state_held_by_the_server_raises_no_alarm(tool):
    def turn(number):
        usage = {"input_tokens": 3000 + 500 * number, "input_tokens_details": {"cached_tokens": 0}, "output_tokens": 5}
        request = {"instructions": RULES, "input": W.prose(300), "previous_response_id": f"resp_{number - 1}"}
        return {"timestamp": START + 20 * number, "request": request, "response": {"model": "gpt-5", "usage": usage}}

    tool.feed(map(turn, range(8)))
    assert set(causes(tool)) == {"cold_start", "unknown"}
    assert tool.value("select count(*) from findings") == 0


def test_without_bodies_a_conversation_gets_the_causes_that_counts_prove(tool):
    turns = [
        (0, "claude-sonnet-4-6", 0, 5000, "cold_start"),
        (20, "claude-sonnet-4-6", 5000, 600, "hit"),
        (40, "claude-sonnet-4-6", 2000, 4000, "prefix_changed"),
        (900, "claude-sonnet-4-6", 0, 6300, "ttl_expired"),
        (920, "claude-opus-4-8", 0, 6500, "model_changed"),
        (940, "claude-opus-4-8", 0, 2500, "cold_start"),  # compacted
    ]

    def record(at, model, read, write, _):
        usage = {"input_tokens": 3, "cache_read_input_tokens": read, "cache_creation_input_tokens": write}
        return {
            "timestamp": START + at,
            "conversation": "c",
            "template": "t",
            "response": {"model": model, "usage": usage},
        }

    tool.feed(record(*turn) for turn in turns)
    assert causes(tool) == [turn[-1] for turn in turns]
    assert tool.value("select bool_and(is_inferred) from requests")


@pytest.mark.parametrize(
    ("template", "change", "sign"),
    [
        ("You write the stock report for the warehouse team", "long-ttl", 1),
        ("You write the stock report for the warehouse team", "no-caching", 1),
        ("You look up and change customers' orders", "sort-tools", 1),
        ("You look up and change customers' orders", "long-ttl", -1),
        ("You triage support tickets for the shop", "sort-tools", 0),
        ("You are a coding agent for the storefront", "no-caching", -1),
        ("You are a coding agent for the storefront", "short-ttl", -1),
        ("You are a coding agent for the storefront", "remove-last-breakpoint", -1),
    ],
)
def test_a_what_if_says_whether_a_change_gains_or_loses(demo, template, change, sign):
    (row,) = cachewhy.whatif(change, template=template, db=demo.db).to_dicts()
    assert (row["saving_usd"] > 1e-6) - (row["saving_usd"] < -1e-6) == sign
    assert row["cost_after_usd"] == pytest.approx(row["cost_usd"] - row["saving_usd"])
    assert row["reproduced_reads"] == row["logged_reads"]


def test_a_findings_saving_is_its_what_if(demo):
    for finding in cachewhy.report(db=demo.db).to_dicts():
        lasted = {"since": finding["first_seen_at"], "until": finding["last_seen_at"] + timedelta(seconds=1)}
        predicted = cachewhy.whatif(finding["fix_name"], template=finding["template_id"], db=demo.db, **lasted)
        (narrowed,) = cachewhy.report(db=demo.db, **lasted).filter(finding_id=finding["finding_id"])["saving_usd"]
        assert predicted["saving_usd"].item() == pytest.approx(narrowed, rel=0.01)


def test_the_calls_of_a_batch_write_at_the_same_time(tool):
    (alone,) = logged(asking(cached(RULES)))
    batched = with_usage(alone, service_tier="batch") | {"timestamp": None}
    tool.feed(batched | {"response": batched["response"] | {"id": str(number)}} for number in range(4))
    assert causes(tool) == ["cold_start"] + 3 * ["concurrent_write"]
    assert "Warm the prefix" in tool.value("select fix from findings")


def test_a_longer_lifetime_is_priced_alike_without_bodies_and_not_at_all_without_times(tmp_path):
    records, savings = logged(*(asking(cached(RULES)) for _ in range(10)), pause=600), {}
    for lacking in ("nothing", "request", "timestamp"):
        tool = Tool(tmp_path / lacking)
        tool.feed(record | {lacking: None} for record in records)
        savings[lacking] = cachewhy.whatif("long-ttl", "long-ttl", "stable-prefix-long-ttl", db=tool.db)[
            "saving_usd"
        ].to_list()
    assert savings["nothing"][0] > 0
    assert savings["request"] == pytest.approx(savings["nothing"])
    assert savings["timestamp"] == [None, None]


def test_a_report_claims_no_health_that_it_cannot_know(tool):
    records = logged(*(asking(cached(RULES), model="claude-house") for _ in range(5)))
    tool.feed(record | {"url": None} for record in records)
    printed = " ".join(tool.cli("report").stdout.split())
    assert "avoidable n/a" in printed
    assert "None proven: some calls have no price." in printed


def test_templates_that_open_alike_get_numbered_names(tool):
    opening = "You answer questions about orders and returns for the shop that is called"
    systems = [f"{opening} {shop}. {W.prose(1600)}" for shop in ("North", "South", "West")]
    tool.feed(logged(*(asking(cached(system)) for system in systems * 3)))
    first, *others = sorted(name for (name,) in tool.rows("select name from templates"))
    assert others == [f"{first} (2)", f"{first} (3)"]


@pytest.mark.parametrize(("marks_rules", "later_cause"), [(False, "breakpoint_misplaced"), (True, "hit")])
def test_markers_that_a_gateway_added_are_read_from_the_counts(tool, marks_rules, later_cause):
    questions = [W.prose(400) for _ in range(8)]
    system = [cached(RULES) if marks_rules else text(RULES)]
    records = logged(*(claude(system, [said("user", cached(question))]) for question in questions))
    unmarked = (claude([text(RULES)], [said("user", question)]) for question in questions)
    tool.feed(record | {"request": body} for record, body in zip(records, unmarked, strict=True))
    assert causes(tool) == ["cold_start"] + 7 * [later_cause]
