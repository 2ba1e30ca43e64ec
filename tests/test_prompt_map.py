"""The prompt map: one set of positions, pinned to the logged counts."""

import pytest
from untidy_logs import RULES, START, with_instructions

from cachewhy.config import Config
from cachewhy.facade import EVERYTHING, Database
from cachewhy.facade.pages import plan_map, prompt_map
from cachewhy.tokens import count_tokens
from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import cached, claude, clock, said

KOREAN = " ".join(f"{n}번 규칙은 고객에게 언제나 친절하고 정확하게 답변하는 것입니다." for n in range(110))
ENGLISH = "Answer the customer kindly and never promise a refund without checking the order. " * 110


def maps(tool, where="true"):
    ids = tool.rows(f"select request_id from requests where {where} order by started_at")
    with Database(tool.db).reading() as stored:
        return [prompt_map(stored, request_id, Config()) for (request_id,) in ids]


def harmful(drawn):
    return [change for change in drawn.changes if change.effect == "breaks"]


def logged(number, body, **usage):
    response = {"id": f"call_{number}", "model": body["model"], "usage": usage}
    return {"timestamp": clock(START + 30 * number), "request": body, "response": response}


@pytest.mark.parametrize(("lead", "rest"), [(KOREAN, ENGLISH), (ENGLISH, KOREAN)], ids=["Korean first", "Korean last"])
def test_a_clock_between_two_scripts_is_placed_by_tokens(tool, lead, rest):
    texts = [f"{lead}\nNow: {clock(START + 30 * n)}\n{rest}" for n in range(4)]
    bodies = ({"model": "gpt-4o", "messages": [{"role": "system", "content": text}]} for text in texts)
    usage = {"prompt_tokens": count_tokens(texts[0]), "prompt_tokens_details": {"cached_tokens": 0}}
    tool.feed(logged(n, body, completion_tokens=5, **usage) for n, body in enumerate(bodies))
    drawn = maps(tool)[-1]
    assert drawn.changes[0].start == pytest.approx(count_tokens(lead), rel=0.02)
    tool.db.unlink()
    tool.feed(with_instructions(texts), "marked.jsonl")
    drawn = maps(tool)[-1]
    share = drawn.first_difference.start / drawn.breakpoints[0].position
    assert share == pytest.approx(count_tokens(lead) / count_tokens(texts[0]), rel=0.02)


def test_a_change_is_not_placed_inside_the_logged_read(tool):
    texts = (f"{RULES}\nNow: {clock(START + 30 * n)}\n{RULES}" for n in range(3))
    bodies = ({"model": "gpt-4o", "messages": [{"role": "system", "content": text}]} for text in texts)
    reads = [{"cached_tokens": tokens} for tokens in (0, 3200, 3200)]
    tool.feed(logged(n, body, prompt_tokens=6000, prompt_tokens_details=reads[n]) for n, body in enumerate(bodies))
    assert maps(tool)[-1].first_difference.start == 3200


def test_a_call_without_cache_counts_is_drawn_to_its_total(tool):
    body = {"model": "gpt-4o", "messages": [{"role": "system", "content": RULES}]}
    tool.feed([logged(0, body, prompt_tokens=3000, completion_tokens=5)])
    (drawn,) = maps(tool)
    assert (drawn.request["read_tokens"], drawn.sections) == (None, [(0, 3000, "system")])


def test_an_image_does_not_move_a_logged_breakpoint(tool):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA" * 50}}
    body = claude([cached(RULES)], [said("user", image)])
    usage = {"input_tokens": 1500, "cache_creation_input_tokens": 2022, "cache_read_input_tokens": 0}
    tool.feed([logged(0, body, output_tokens=5, **usage)])
    (drawn,) = maps(tool)
    assert [point.position for point in drawn.breakpoints] == [2022]
    assert drawn.sections == [(0, 2022, "system"), (2022, 3522, "messages")]


@pytest.mark.parametrize("shape", ["{clock} {rules}", "{rules} {clock}"])
@pytest.mark.parametrize(
    ("rules", "seconds"), [(RULES, 30), (RULES, 7200), (RULES[:900], 30)], ids=["dense", "sparse", "short"]
)
def test_a_clock_before_the_breakpoint_is_harmful_also_in_sparse_or_short_calls(tool, shape, rules, seconds):
    times = [START + seconds * n for n in range(5)]
    texts = {at: shape.format(clock=f"Now: {clock(at)}.", rules=rules) for at in times}
    tool.feed(exchanges(Sent(at, claude([cached(texts[at])], [said("user", f"Why {at}?")])) for at in times))
    for drawn in maps(tool):
        assert [(change.block, change.effect) for change in drawn.changes] == [(0, "breaks"), (1, "new")]


def test_a_tenants_text_that_was_read_and_a_new_question_are_harmless(tool):
    records = with_instructions(f"Tenant {'AB'[n % 2]}. {RULES}" for n in range(8))
    tool.feed(record | {"template": "shop"} for record in records)
    assert [change.effect for change in maps(tool)[-1].changes] == ["recurs", "new"]


def test_the_providers_own_breakpoint_is_drawn(tool):
    def body(number):
        return {
            "model": "gpt-5.6-terra",
            "messages": [{"role": "system", "content": RULES}, said("user", f"{number}?")],
        }

    tool.feed(exchanges(Sent(START + 30 * n, body(n)) for n in range(3)))
    drawn = maps(tool)[-1]
    (point,) = drawn.breakpoints
    assert (point.is_the_providers, point.position) == (True, drawn.request["write_tokens"])


def test_dropped_history_is_blamed_and_not_the_new_turn(tool):
    turns = [said(("user", "assistant")[n % 2], f"Turn {n}. {RULES[: 2000 + n]}") for n in range(9)]
    histories = (turns[:5], turns[:7], turns[2:])
    bodies = (claude([cached(RULES)], history, cache_control={"type": "ephemeral"}) for history in histories)
    tool.feed(exchanges(Sent(START + 30 * n, body) for n, body in enumerate(bodies)))
    _, healthy, cut = maps(tool)
    assert [(change.start, change.text) for change in harmful(cut)] == [(cut.sections[1].start, "")]
    assert harmful(healthy) == []


def test_the_map_and_the_view_name_one_first_difference_throughout_the_demo(demo):
    places = {row["request_id"]: row for row in demo.records("from divergences")}
    sampled = maps(demo, "has_body and call_no % 17 = 0")
    assert {drawn.request["cause"] for drawn in sampled} >= {"hit", "prefix_changed", "ttl_expired"}
    for drawn in sampled:
        request, first = drawn.request, drawn.first_difference
        assert drawn.sections[-1].end == pytest.approx(request["prompt_tokens"], abs=8)  # some follow the last block
        if place := places.get(request["request_id"]):
            assert (first.path, first.start, first) == (place["path"], place["token_index"], harmful(drawn)[0])
        elif request["cause"] in ("hit", "ttl_expired"):
            assert (first, harmful(drawn)) == (None, [])


def test_the_plans_map_moves_the_clock_behind_the_breakpoint(tool):
    tool.feed(with_instructions(f"Be kind.\nNow: {clock(START + 30 * n)}\n{RULES}" for n in range(40)))
    database, (today,) = Database(tool.db), maps(tool, "call_no = 20")
    (saved,) = database.plan(EVERYTHING, Config()).saved.templates
    with database.reading() as stored:
        drawn = plan_map(stored, today.request["request_id"], saved, Config())
    (before,), (after,) = ([slot for slot in one.slots if slot.is_moved] for one in (drawn.before, drawn.after))
    assert before.start <= today.first_difference.start < before.end
    assert [point.position for point in drawn.before.breakpoints] == [today.breakpoints[0].position]
    assert drawn.after.breakpoints[-1].position <= after.start
    assert (after.text, after.end - after.start) == (before.text, before.end - before.start)
    assert drawn.after.sections[-1].end == today.request["prompt_tokens"]
    assert "Now: " in drawn.diff.after
