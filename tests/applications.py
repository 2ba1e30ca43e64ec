"""Synthetic applications, healthy or with one fault. Each can also send the same traffic with its fault fixed."""

import base64
from collections.abc import Callable
from typing import NamedTuple

from cachewhy_samples.provider import Sent
from cachewhy_samples.writing import Writer, cached, chat, claude, clock, said, text

PREAMBLE = Writer("preamble").prose(300) + "\n"
LONG_PREAMBLE = Writer("long preamble").prose(2200) + "\n"
AUTOMATIC = {"type": "ephemeral"}


class Application(NamedTuple):
    send: Callable
    fault: str | None
    change: str | None
    is_priced: bool  # whether the fix is so plain that the saving must match


APPLICATIONS = {}


def application(fault=None, change=None, is_priced=True):
    def register(send):
        APPLICATIONS[send.__name__] = Application(send, fault, change, is_priced)
        return send

    return register


def traffic(name, seed, hours, fixed=False):
    sent = APPLICATIONS[name].send(Writer(f"{seed} {name}"), hours, fixed)
    return [Sent(at, body, {"tags": [name]}) for at, body in sent]


def all_traffic(seed, hours, fixed=False):
    return [sent for name in APPLICATIONS for sent in traffic(name, seed, hours, fixed)]


def conversation(w, at, turns, size=200):
    history = []
    for turn in range(turns):
        question = w.prose(size)
        yield turn, at, history, question
        history = [*history, said("user", question), said("assistant", w.prose(size))]
        at += w.uniform(15, 50)


def one_off(w, hours, system_at, pause=(60, 160), **more):
    for at in w.times(hours, *pause):
        yield at, claude(system_at(at), [said("user", w.prose(40))], **more)


def with_value(w, hours, fixed, value_at):
    head, tail = PREAMBLE + w.prose(400), w.prose(1400)

    def system(at):
        line = value_at(at)
        return [cached(f"{head}\n{tail}"), text(line)] if fixed else [cached(f"{head}\n{line}\n{tail}")]

    return one_off(w, hours, system)


@application()
def chat_with_regenerated_answers(w, hours, fixed):
    system = [cached(PREAMBLE + w.prose(1400))]
    for start in w.times(hours, 150, 280):
        for turn, at, history, question in conversation(w, start, 5):
            yield at, claude(system, [*history, said("user", cached(question))])
            if turn == 2:
                yield at + 6, claude(system, [*history, said("user", cached(w.prose(200)))])


@application()
def chat_deployed_three_times(w, hours, fixed):
    head, tail, edits = PREAMBLE + w.prose(700), w.prose(900), [w.sentence() for _ in range(4)]
    starts = list(w.times(hours, 60, 160))
    for start in starts:
        for _, at, history, question in conversation(w, start, 4, 100):
            edit = edits[min(3, int(4 * (at - starts[0]) / (3600 * hours)))]
            yield at, claude([cached(f"{head}\n{edit}\n{tail}")], [*history, said("user", cached(question))])


@application()
def agent_that_compacts(w, hours, fixed):
    tools, system = w.tools(6), [cached(w.prose(1200), "1h")]
    for at in w.times(hours, 1500, 2500):
        history = [said("user", w.prose(100))]
        for _ in range(30):
            yield at, claude(system, history, tools=tools, cache_control=AUTOMATIC)
            history = [*history, said("assistant", w.prose(100)), said("user", w.prose(500))]
            history = [said("user", w.prose(300)), *history[-2:]] if len(history) > 24 else history
            at += w.uniform(10, 30)


@application()
def long_preamble_one(w, hours, fixed):
    system = [cached(LONG_PREAMBLE + w.prose(400))]
    return one_off(w, hours, lambda at: system)


@application()
def long_preamble_two(w, hours, fixed):
    system = [cached(LONG_PREAMBLE + w.prose(400))]
    return one_off(w, hours, lambda at: system)


@application()
def retrieval_behind_the_breakpoint(w, hours, fixed):
    rules, corpus = cached(PREAMBLE + w.prose(1200)), [w.prose(500) for _ in range(30)]
    return one_off(w, hours, lambda at: [rules, text("\n".join(w.sample(corpus, 4)))])


@application()
def many_tenants(w, hours, fixed):
    rules = w.prose(1500)
    for _ in range(7):
        system = [cached(f"You work for {w.choice(w.sentence().split()).title()} {w.identifier()[:3]}.\n{rules}")]
        yield from one_off(w, hours, lambda at, system=system: system, (200, 290))


@application()
def instructions_in_the_user_message(w, hours, fixed):
    rules = w.prose(1600)
    for at in w.times(hours, 60, 160):
        yield at, {"model": "gpt-4.1", "messages": [{"role": "user", "content": f"{rules}\n{w.prose(700)}"}]}


@application()
def documents_in_the_system_prompt(w, hours, fixed):
    rules = cached(PREAMBLE + w.prose(1100))
    for at in w.times(hours, 200, 280):
        document = cached(w.prose(2500))
        for question in range(4):
            yield at + 30 * question, claude([rules, document], [said("user", w.prose(30))])


@application()
def explicit_breakpoint_on_gpt(w, hours, fixed):
    system = [text(w.prose(2000)) | {"prompt_cache_breakpoint": {"mode": "explicit"}}]
    for at in w.times(hours, 60, 160):
        yield at, chat("gpt-5.6-terra", system, w.prose(60))


@application()
def chat_on_automatic_caching(w, hours, fixed):
    system = {"role": "system", "content": w.prose(1500)}
    for start in w.times(hours, 150, 280):
        for _, at, history, question in conversation(w, start, 4):
            yield at, {"model": "gpt-4o", "messages": [system, *history, said("user", question)]}


@application("prefix_changed", "number")
def counter_in_system(w, hours, fixed):
    return with_value(w, hours, fixed, lambda at: f"Open tickets: {w.randint(1, 5000):,}.")


@application("prefix_changed", "timestamp")
def epoch_in_system(w, hours, fixed):
    return with_value(w, hours, fixed, lambda at: f"now={int(at * 1000)}")


@application("prefix_changed", "timestamp")
def coarse_clock(w, hours, fixed):
    return with_value(w, hours, fixed, lambda at: clock(at // 600 * 600, "It is %H:%M on %A."))


@application("prefix_changed", "identifier")
def request_id_and_clock(w, hours, fixed):
    spacer = w.prose(100)
    return with_value(w, hours, fixed, lambda at: f"Request req_{w.identifier()}\n{spacer}\nSent {clock(at)}")


@application("prefix_changed", "whitespace")
def stray_spaces(w, hours, fixed):
    return with_value(w, hours, fixed, lambda at: "Rules:" + " " * w.randint(1, 30) + "\t" * w.randint(0, 9))


@application("prefix_changed", "text")
def memory_in_system(w, hours, fixed):
    return with_value(w, hours, fixed, lambda at: "What we know of this customer:\n" + w.prose(64))


@application("prefix_changed", "text", is_priced=False)
def retrieval_before_the_rules(w, hours, fixed):
    rules = w.prose(1300)
    return one_off(
        w, hours, lambda at: [cached(rules), text(w.prose(2500))] if fixed else [cached(f"{w.prose(2500)}\n{rules}")]
    )


@application("prefix_changed", "identifier")
def session_id_in_system(w, hours, fixed):
    rules = w.prose(2500)
    for start in w.times(hours, 120, 240):
        session = f"Session: {w.identifier()}"
        for _, at, history, question in conversation(w, start, 3, 60):
            system = [cached(rules), text(session)] if fixed else [cached(f"{session}\n{rules}")]
            yield at, claude(system, [*history, said("user", cached(question))])


@application("prefix_changed", "timestamp")
def clock_in_a_tool(w, hours, fixed):
    tools, system = w.tools(6), [cached(w.prose(900))]
    for at in w.times(hours, 60, 160):
        dated = tools[2] | {"description": f"Today is {clock(at)}. {tools[2]['description']}"}
        yield at, claude(system, [said("user", w.prose(40))], tools=tools if fixed else [*tools[:2], dated, *tools[3:]])


@application("prefix_changed", "timestamp")
def clock_and_long_pauses(w, hours, fixed):
    rules = w.prose(3000)
    for at in w.times(hours, 500, 700):
        system = [cached(rules, "1h"), text(clock(at))] if fixed else [cached(f"{clock(at)}\n{rules}")]
        yield at, claude(system, [said("user", w.prose(40))])


@application("prefix_changed", "timestamp")
def clock_and_no_marker(w, hours, fixed):
    rules = w.prose(2500)
    return one_off(w, hours, lambda at: [cached(rules), text(clock(at))] if fixed else [text(f"{clock(at)}\n{rules}")])


@application("prefix_changed", "tool_set", is_priced=False)
def tools_chosen_per_request(w, hours, fixed):
    tools, system = w.tools(16), [cached(w.prose(1800))]
    for at in w.times(hours, 60, 160):
        chosen = sorted(w.sample(range(16), 8))
        yield at, claude(system, [said("user", w.prose(40))], tools=tools if fixed else [tools[n] for n in chosen])


@application("prefix_changed", "media")
def screenshot_before_the_rules(w, hours, fixed):
    system, rules = [text(w.prose(100))], w.prose(2500)
    for at in w.times(hours, 60, 160):
        data = base64.b64encode(w.randbytes(900)).decode()
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
        yield at, claude(system, [said("user", cached(rules), image) if fixed else said("user", image, cached(rules))])


@application("prefix_changed", "history_edited", is_priced=False)
def old_results_cleared(w, hours, fixed):
    tools, system = w.tools(5), [cached(w.prose(1000), "1h")]
    for at in w.times(hours, 900, 1400):
        task, steps = said("user", w.prose(80)), []
        for _ in range(9):
            history = [task]
            for age, (call_id, output) in enumerate(steps, -len(steps)):
                kept = output if fixed or age >= -3 else "[cleared]"
                history += [
                    said("assistant", {"type": "tool_use", "id": call_id, "name": tools[0]["name"], "input": {}}),
                    said("user", {"type": "tool_result", "tool_use_id": call_id, "content": kept}),
                ]
            yield at, claude(system, history, tools=tools, cache_control=AUTOMATIC)
            steps.append((w.identifier(), w.prose(500)))
            at += w.uniform(10, 30)


@application("breakpoint_misplaced")
def marker_on_a_reminder(w, hours, fixed):
    system = [cached(w.prose(1200), "1h")]
    for start in w.times(hours, 700, 1100):
        for _, at, history, question in conversation(w, start, 8, 300):
            reminder = f"Reminder {w.identifier()}: {w.sentence()}"
            last = said("user", cached(question), reminder) if fixed else said("user", question, cached(reminder))
            yield at, claude(system, [*history, last])


@application("no_breakpoint")
def unmarked_chat(w, hours, fixed):
    rules = w.prose(1500)
    for start in w.times(hours, 150, 280):
        for _, at, history, question in conversation(w, start, 5, 300):
            mark = cached if fixed else text
            yield at, claude([mark(rules)], [*history, said("user", mark(question))])


@application("model_changed", is_priced=False)
def model_per_turn(w, hours, fixed):
    system = [cached(w.prose(1200), "1h")]
    for start in w.times(hours, 500, 900):
        for turn, at, history, question in conversation(w, start, 6, 400):
            model = "claude-sonnet-4-6" if fixed or turn % 3 else "claude-sonnet-4-5"
            yield at, claude(system, [*history, said("user", cached(question))], model=model)


@application("scope_changed")
def cache_key_per_request(w, hours, fixed):
    rules = w.prose(2500)
    for at in w.times(hours, 60, 160):
        key = w.identifier()
        yield at, chat("gpt-4.1", rules, w.prose(40), prompt_cache_key="shop" if fixed else key)


@application("parameter_changed")
def thinking_budget_per_turn(w, hours, fixed):
    system = [cached(w.prose(1200), "1h")]
    for start in w.times(hours, 500, 900):
        for turn, at, history, question in conversation(w, start, 6, 400):
            thinking = {"type": "enabled", "budget_tokens": 2000 + (0 if fixed else 500 * turn)}
            yield at, claude(system, [*history, said("user", cached(question))], thinking=thinking)


@application("ttl_expired")
def system_expires_between_chats(w, hours, fixed):
    system = [cached(w.prose(6000), "1h" if fixed else None)]
    for start in w.times(hours, 700, 1100):
        for _, at, history, question in conversation(w, start, 4, 400):
            yield at, claude(system, [*history, said("user", cached(question))])


@application("concurrent_write")
def burst(w, hours, fixed):
    rules = text(w.prose(200))
    for at in w.times(hours, 900, 1400):
        report = cached(w.prose(2000))
        for number in range(5):
            yield at + number / 100 + 5 * (fixed and number > 0), claude([rules], [said("user", report, w.prose(30))])


@application("lookback_exceeded")
def wide_turns(w, hours, fixed):
    system = [cached(w.prose(1200), "1h")]
    for at in w.times(hours, 900, 1400):
        history = []
        for turn in range(4):
            notes = [w.prose(32) for _ in range(24)]
            marked = [
                cached(note) if number == 23 or (fixed and number == 8) else note for number, note in enumerate(notes)
            ]
            yield at + 30 * turn, claude(system, [*history, said("user", *marked)])
            history = [*history, said("user", *notes), said("assistant", w.sentence())]


@application("below_minimum", is_priced=False)
def too_short_for_haiku(w, hours, fixed):
    system = [cached(w.prose(2500))]
    return one_off(w, hours, lambda at: system, model="claude-haiku-4-5")


@application("write_not_reused")
def documents_used_once(w, hours, fixed):
    system = [cached(w.prose(1200))]
    for at in w.times(hours, 100, 250):
        yield at, claude(system, [said("user", (text if fixed else cached)(w.prose(2000)))])


@application("write_not_reused")
def calls_two_hours_apart(w, hours, fixed):
    system = [(text if fixed else cached)(w.prose(3000))]
    return one_off(w, 5 * hours, lambda at: system, (7000, 7400))
