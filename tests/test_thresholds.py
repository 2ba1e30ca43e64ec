"""Each threshold of the diagnosis, with one synthetic case on either side of it."""

from functools import partial

import pytest
from running import Tool
from small_logs import DAY, SmallLog, feed_logs, own_findings

from cachewhy.analysis.phases import Phase
from cachewhy.causes.provider_miss import is_beyond_chance
from cachewhy_samples.writing import START, cached, chat, claude, clock, said, text

CASES = {}


def sides(observe, expected):
    """`expected` gives, for a value on each side of the threshold, what `observe` must find."""

    def register(write):
        for value, result in expected.items():
            CASES[f"{write.__name__} {value}"] = (partial(write, value), observe, result)

    return register


def last(column):
    own = "request_id in (select request_id from requests where tags[1] = '{}')"
    return lambda tool, name: tool.value(
        f"select max_by({column}, started_at) from internal.calls where {own.format(name)}"
    )


def found(column):
    return lambda tool, name: [finding[column] for finding in own_findings(tool, name)]


CAUSE, FINDINGS, STATUSES = last("cause"), found("cause"), found("status")


# One call's cause, from bodies


def repeat_with_read(log, tokens, read):
    body = claude([cached(log.prose(tokens))], [log.question(2)])
    log.state(0, body, write=tokens)
    log.state(20, body, read, tokens - read)


@sides(CAUSE, {127: "hit", 128: "provider_miss"})
def tokens_not_read(lost, log):
    repeat_with_read(log, 1200, 1200 - lost)


@sides(CAUSE, {450: "hit", 550: "provider_miss"})
def tokens_that_a_server_tool_may_have_added(lost, log):
    repeat_with_read(log, 5000, 5000 - lost)


@sides(CAUSE, {1920: "hit", 2176: "provider_miss"})
def tokens_that_an_automatic_cache_trails_by(lost, log):
    body = chat("gpt-4o", log.prose(8192), "Why?")
    log.state(0, body, plain=8192)
    log.state(20, body, 8192 - lost, plain=lost)


@sides(CAUSE, {1950: "below_minimum", 2150: "no_breakpoint"})
def tokens_marked_and_not_cached(tokens, log):
    rules = cached(log.prose(tokens))
    for at in (0, 20):
        log.state(at, claude([rules], [log.question(2)]), plain=tokens)


@sides(last("is_read_unexplained"), {3200: False, 3500: True})
def tokens_read_where_2000_were_estimated(read, log):
    log.state(0, log.turn([log.question(2000)]), write=4000)
    log.state(20, log.turn([log.question(2000)]), read, 4000 - read)


@sides(CAUSE, {1200: "cold_start", 1350: "provider_miss"})
def estimated_tokens_of_an_entry_that_was_not_read(tokens, log):
    rules = log.prose(tokens)
    for at in (0, 20):
        log.state(at, log.turn([log.question(2000)], rules), write=tokens + 2000)


@sides(CAUSE, {0.9: "concurrent_write", 1.1: "provider_miss"})
def seconds_after_a_writer_with_no_duration(seconds, log):
    for at in (0, seconds):
        log.state(at, claude([cached(log.rules)], [log.question()]), write=2000)


def ask_with_footer(log, new_tokens, footer_tokens):
    footer = log.prose(footer_tokens)
    for at, read in ((0, 0), (20, 2000)):
        body = claude([cached(log.rules)], [said("user", log.prose(new_tokens), footer)])
        log.state(at, body, read, 2000 - read, new_tokens + footer_tokens)


@sides(CAUSE, {470: "hit", 550: "prefix_changed"})
def fixed_tokens_behind_a_long_document(tokens, log):
    ask_with_footer(log, 4000, tokens)


@sides(CAUSE, {220: "hit", 280: "prefix_changed"})
def fixed_tokens_among_1000(tokens, log):
    ask_with_footer(log, 1000 - tokens, tokens)


@sides(CAUSE, {230: "hit", 280: "prefix_changed"})
def tokens_of_a_document_that_comes_back_behind_new_text(tokens, log):
    document = log.prose(tokens)
    for at, block in enumerate((document, log.prose(tokens), document)):
        log.send(20 * at, claude([cached(log.rules)], [said("user", log.prose(20), block, log.prose(20))]))


@sides(last("continues_conversation"), {8: False, 14: True})
def tokens_of_the_only_message_kept(tokens, log):
    kept = log.question(tokens)
    log.send(0, log.turn([log.question(), log.answer(), kept]))
    log.send(20, log.turn([kept, log.answer(), log.question()]))


@sides(last("continues_conversation"), {3: True, 4: False})
def reminders_that_the_next_turn_leaves_out(count, log):
    question = log.prose(100)
    log.send(0, log.turn([said("user", question, *(log.prose(20) for _ in range(count)))]))
    log.send(20, log.turn([said("user", question), log.answer(), log.question()]))


@sides(CAUSE, {2: "cold_start", 3: "prefix_changed"})
def blocks_sent_on_under_other_instructions(count, log):
    history = [log.question(2000), log.answer(), log.question()]
    log.send(0, log.turn(history[:1]))
    log.send(20, log.turn(history[:count], log.prose(100)), template=" other")


def change_route(log, at, hits):
    body = claude([cached(log.prose(1200))], [log.question()])
    log.state(at, body, write=1200, route="one")
    log.state(at + 20, body, 1200 * hits, 1200 * (not hits), route="two")


@sides(CAUSE, {3500: "provider_miss", 3700: "scope_changed"})
def seconds_since_a_hit_across_routes(seconds, log):
    change_route(log, 0, hits=True)
    change_route(log, seconds, hits=False)


@sides(CAUSE, {5: "provider_miss", 6: "scope_changed"})
def misses_across_routes_since_one_hit(count, log):
    for number in range(1 + count):
        change_route(log, 60 * number, hits=not number)


# One call's cause, from counts


@sides(CAUSE, {6900: "hit", 7100: "prefix_changed"})
def tokens_left_of_10000(tokens, log):
    log.state(0, write=10_000, conversation=log.name)
    log.state(20, read=2000, write=tokens - 2000, conversation=log.name)


@sides(CAUSE, {3500: "ttl_expired", 3700: "unknown"})
def seconds_between_writes_of_one_size(seconds, log):
    for at, write in ((0, 2000), (20, 3000), (seconds, 2000)):
        log.state(at, write=write)


@sides(CAUSE, {2090: "unknown", 2110: "ttl_expired"})
def tokens_of_a_live_write_before_one_of_2000(tokens, log):
    for at, write in ((0, 2000), (900, tokens), (920, 2000)):
        log.state(at, write=write)


@sides(CAUSE, {2: "unknown", 3: "prefix_changed"})
def turns_whose_reads_stop_at_one_place(count, log):
    for turn in range(1 + count):
        log.state(20 * turn, read=2048 * bool(turn), plain=9000 + 500 * turn, model="gpt-5", conversation=log.name)


@sides(last("streak_kind"), {1023: None, 1024: "stalled"})
def tokens_written_behind_a_flat_read(tokens, log):
    for number in range(3):
        log.state(20 * number, read=5000, write=tokens)


# Findings


@sides(FINDINGS, {2: [], 3: ["parameter_changed"]})
def changes_of_a_setting(count, log):
    for turn, history in enumerate(log.conversation(6)):
        thinking = {"type": "enabled", "budget_tokens": 1024 + min(turn, count)}
        log.send(20 * turn, log.turn(history, thinking=thinking))


@sides(FINDINGS, {280: [], 340: ["below_minimum"]})
def tokens_marked_where_1024_are_needed(tokens, log):
    rules = cached(log.prose(tokens))
    for number in range(30):
        log.state(20 * number, claude([rules], [log.question(2)]), plain=tokens + 2)


@sides(lambda tool, name: "first" in own_findings(tool, name)[0]["fix"], {4: True, 6: False})
def calls_after_each_burst_of_three_with_a_clock(count, log):
    offsets = (0, 0.01, 0.02, *range(20, 20 * count + 1, 20))
    for number, at in enumerate(10_000 * burst + offset for burst in range(4) for offset in offsets):
        log.send(at, claude([cached(f"{log.rules}\nRequest {1000 + number}")], [log.question()]))


@sides(FINDINGS, {1000: [], 1050: ["prefix_changed"]})
def tokens_that_each_turn_reads_too_few(lost, log):
    for turn in range(8):
        log.state(20 * turn, read=5000 + 100 * turn - lost, write=100 + lost, conversation=log.name)


@sides(FINDINGS, {240: [], 270: ["write_not_reused"]})
def tokens_written_once(tokens, log):
    for number in range(12):
        log.state(20 * number, log.turn([log.question(tokens)]), 2000 * bool(number), tokens + 2000 * (not number))


@sides(FINDINGS, {15: [], 17: ["write_not_reused"]})
def unread_writes_among_20(count, log):
    for number in range(20):
        log.state(40 * number, write=3000 + 7 * number)
        if number >= count:
            log.state(40 * number + 20, read=3000 + 7 * number)


@sides(FINDINGS, {4: ["write_not_reused"], 5: []})
def calls_per_unread_write(count, log):
    for number in range(40):
        log.state(20 * number, read=1100, write=(3000 + 7 * number) * (number % count == 1))


@sides(FINDINGS, {19: [], 20: ["unknown"]})
def calls_that_cannot_be_judged(count, log):
    for number in range(1 + count):
        log.state(20 * number, plain=3000 + number, model="gpt-5")


@sides(FINDINGS, {9: [], 11: ["unknown"]})
def calls_in_20_that_cannot_be_judged(count, log):
    for number in range(100):
        log.state(20 * number, plain=3000 if 7 * number % 20 < count else 500, model="gpt-5")


@sides(FINDINGS, {2: ["write_not_reused"], 3: []})
def reads_with_no_logged_write(count, log):
    for number in range(30):
        log.state(20 * number, write=3000 + 7 * number)
    for number in range(count):
        log.state(2000 + 400 * number, read=9000 + number)


@sides(FINDINGS, {34: [], 40: ["write_not_reused"]})
def explained_reads_beside_three_that_are_not(count, log):
    for number in range(30):
        log.state(20 * number, write=3000 + 7 * number)
    for number in range(count):
        log.state(600 + number, read=3000 + 7 * 29, plain=3 + number)
    for number in range(3):
        log.state(2000 + 400 * number, read=9000 + number)


@sides(FINDINGS, {35: [], 130: ["prefix_changed"]})
def seconds_between_four_conversations_that_go_to_another_template(seconds, log):
    rules = log.prose(1500)
    for number in range(4):
        first, second, third = log.conversation(3, 1500)
        log.send(seconds * number, log.turn(first))
        log.send(seconds * number + 5, log.turn(second))
        log.send(seconds * number + 10, log.turn(third, rules), template=" other")


@sides(FINDINGS, {850: [], 950: ["prefix_changed"]})
def seconds_after_a_deploy_at_which_conversations_still_switch(seconds, log):
    deployed = f"Be brief.\n{log.rules}"
    for at in range(0, seconds + 400, 100):
        log.send(at, log.turn([log.question()], deployed))
    for number in range(3):
        at = -200 + number
        for history in log.conversation(seconds // 200 + 2, 500):
            log.send(at, log.turn(history))
            at += 200
        log.send(seconds + number, log.turn([*history, log.answer(), log.question()], deployed))


# Stretches of time


def spells(log, *lengths, seconds=60):
    """Runs of calls that are healthy and have a clock, in turn."""
    has_clock = [bool(number % 2) for number, length in enumerate(lengths) for _ in range(length)]
    for number, one in enumerate(has_clock):
        log.ask(seconds * number, one)


@sides(STATUSES, {9: ["new"], 16: ["resolved", "reopened"]})
def healthy_calls_between_two_runs(count, log):
    spells(log, 0, 30, count, 30)


@sides(STATUSES, {9: ["new"], 10: ["resolved", "reopened"]})
def misses_long_before_a_fault(count, log):
    spells(log, 20, count, 30, 100)


@sides(STATUSES, {2: ["resolved", "reopened"], 3: ["new"]})
def spells_of_one_fault(count, log):
    spells(log, *[30, 12] * count)


@sides(STATUSES, {2: ["resolved"] * 4 + ["reopened"], 3: ["new"]})
def long_spells_among_short_ones(count, log):
    short_spells = [40, 12] * 3
    spells(log, *[*short_spells, 40, 140] * count, *short_spells)


def on_three_days(log, faulty, healthy):
    """With 60 calls in each day, from midnight."""
    lengths = [360 - 3 * faulty - 2 * healthy, faulty, healthy, faulty, healthy, faulty]
    has_clock = [bool(number % 2) for number, length in enumerate(lengths) for _ in range(length)]
    for number, one in enumerate(has_clock):
        log.ask(number // 60 * DAY + number % 60 * 60, one)


@sides(STATUSES, {13: ["new"], 18: ["resolved", "resolved", "reopened"]})
def calls_in_a_spell_with_60_a_day(count, log):
    on_three_days(log, count, 60)


@sides(STATUSES, {44: ["new"], 52: ["resolved", "resolved", "reopened"]})
def calls_between_spells_with_60_a_day(count, log):
    on_three_days(log, 30, count)


@sides(STATUSES, {230: ["new"], 450: ["resolved"]})
def tokens_lost_for_a_while_beside_3000_plain_ones(tokens, log):
    notes = log.prose(tokens)
    for number in range(60):
        system = [cached(log.rules), cached(f"{clock(START + min(number, 40))}\n{notes}")]
        read = 2000 * bool(number) + tokens * (number > 40)
        log.state(20 * number, claude(system, [log.question(3000)]), read, 2000 + tokens - read, 3000)


@sides(lambda tool, name: own_findings(tool, name)[0]["saving_usd_per_day"] is None, {0.97: True, 0.99: False})
def days_of_traffic(days, log):
    for number in range(12):
        log.ask(number * 60 if number < 11 else days * DAY, has_clock=True)


@sides(lambda tool, name: own_findings(tool, name)[0]["saving_usd_per_day"] > 0.06, {6: True, 7: False})
def days_since_a_busy_one(days, log):
    for day in range(9):
        for number in range(60 if day == 8 - days else 5):
            log.state(day * DAY + number - (60 if day == 8 - days else 5), write=2000, conversation=f"{log.name} {day}")


@sides(
    lambda tool, name: tool.value(
        f"select count(*) from versions join templates using (template_id) where name = '{name}'"
    ),
    {7: 0, 8: 2},
)
def calls_with_an_edit(count, log):
    for number in range(10 + count):
        log.send(20 * number, claude([cached("Be brief.\n" * (number >= 10) + log.rules)], [log.question()]))


@sides(lambda tool, name: own_findings(tool, name)[0]["saving_usd_per_day"] > 0.3, {1: True, 4: False})
def calls_five_days_before_a_day_with_100(count, log):
    for at in (*range(count), *(5 * DAY + number // 10 * DAY // 9 + number for number in range(100))):
        log.state(at, write=2000, conversation=f"{log.name} {at // 3600}")


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return feed_logs(Tool(tmp_path_factory.mktemp("thresholds")), {name: case[0] for name, case in CASES.items()})


@pytest.mark.parametrize("name", CASES)
def test_a_case_beside_a_threshold(logs, name):
    _, observe, expected = CASES[name]
    assert observe(logs, name) == expected


def test_with_no_text_kept_a_message_of_about_its_old_size_is_an_edit(tool):
    turns = []
    for added_tokens in (80, 130):
        log = SmallLog(f"wrapper of {added_tokens}")
        history, question = [log.question(), log.answer()], log.prose(1000)
        log.send(0, log.turn([*history, said("user", log.prose(added_tokens) + question)]))
        log.send(20, log.turn([*history, said("user", text(question)), log.answer(), log.question()]))
        turns.append(log.records())
    tool.feed([records[0] for records in turns], "first.jsonl", store_text=False)
    tool.feed([records[1] for records in turns], "second.jsonl", store_text=False)
    assert [CAUSE(tool, f"wrapper of {tokens}") for tokens in (80, 130)] == ["prefix_changed", "hit"]


@pytest.mark.parametrize(
    ("misses", "lost_tokens", "calls", "expected"),
    [
        (2, 1, 4, False),
        (3, 1, 12, True),
        (3, 1, 13, False),
        (10, 50, 1000, True),
        (9, 50, 1000, False),
        (10, 49, 1000, False),
    ],
)
def test_unexplained_misses_must_be_common_or_costly(misses, lost_tokens, calls, expected):
    assert is_beyond_chance(misses, lost_tokens, calls, prompt_tokens=1000) == expected


def phase(**fields):
    return Phase(**dict.fromkeys(Phase._fields, 0) | {"is_priced": True} | fields)


@pytest.mark.parametrize(
    ("saving", "cost", "expected"),
    [(2.4, 100, False), (2.6, 100, True), (24, 2000, False), (25, 2000, True), (49, 10_000, False), (51, 10_000, True)],
)
def test_a_saving_must_be_a_share_of_the_cost_and_a_large_one_a_smaller_share(saving, cost, expected):
    assert phase(input_usd=cost).is_worth(saving) == expected


def test_the_sample_of_a_search_grows_in_steps():
    assert [phase(calls=calls).sample_calls for calls in (599, 601, 899, 900)] == [599, 600, 600, 900]
