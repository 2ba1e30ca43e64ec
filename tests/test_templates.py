"""Which requests make one template. Each limit has a case just inside it and one just outside."""

import random
import struct
import zlib
from itertools import chain, combinations

import pytest
from prompt_shapes import DAY, assigned, body, count, found, messages, once_each, prose, sent, truth

from cachewhy.pipeline import text
from cachewhy.templates import discovery
from cachewhy_samples.provider import Sent, exchanges

PREAMBLE, RULES, FOOTER = prose("preamble", 1000), prose("rules", 6000), prose("footer", 500)
HELPFUL = "You are a helpful assistant."


def flat(logs):
    return list(chain.from_iterable(logs))


def apps(number, shared=PREAMBLE, own=2000, after="", **use):
    return flat(sent(f"app {n}", shared + prose(n, own) + after, **use) for n in range(number))


def sampled(app, fixed, pool, drawn, calls, in_order=False, size=600, after="", pool_seed="pool"):
    """Each call draws passages from a pool."""
    passages, chance = [prose((pool_seed, n), size) for n in range(pool)], random.Random(app)
    draws = (chance.sample(range(pool), drawn) for _ in range(calls))
    systems = (fixed + "".join(passages[n] for n in (sorted(d) if in_order else d)) + after for d in draws)
    return [asked._replace(body=body(asked.body["system"], str(asked.at))) for asked in once_each(app, systems)]


def retrieval(app, fixed, calls=30, size=3000, **when):
    return once_each(app, (fixed + prose((app, when, n), size) for n in range(calls)), **when)


def tenants(app, number, form, size=1500, fixed=RULES):
    return flat(sent(app, form.format(rules=fixed, profile=prose((app, n), size))) for n in range(number))


def documents(app, system, form, calls=12):
    return messages(app, system, (form.format(prose((app, n), 2000)) for n in range(calls)))


SHAPES = {
    "examples from a large pool": sampled("a", RULES, 100, 3, 60),
    "examples from a small pool": sampled("a", RULES, 6, 3, 300),
    "examples in a fixed order": sampled("a", RULES, 6, 3, 200, in_order=True),
    "examples that outweigh the rules": sampled("a", prose("task", 300), 8, 4, 200, size=1500),
    "examples before the rules": sampled("a", "", 12, 3, 100, after=RULES),
    "classifiers with a pool each": flat(sampled(a, PREAMBLE + prose(a, 900), 8, 3, 50, pool_seed=a) for a in "abc"),
    "applications with one corpus": flat(sampled(a, PREAMBLE + prose(a, 3000), 30, 4, 30) for a in "abcdefghij"),
    "retrieval beside applications": apps(5) + retrieval("r", PREAMBLE + RULES, 200),
    "retrieval with popular questions": retrieval("a", RULES) + tenants("a", 5, "{rules}{profile}", 3000),
    "popular passages that outweigh the rules": retrieval("a", PREAMBLE + "Context:\n")
    + tenants("a", 5, "{rules}Context:\n{profile}", 4000, PREAMBLE),
    "retrieval with an optional section": retrieval("a", RULES, 10) + retrieval("a", RULES + FOOTER, 90, start=1),
    "retrieval across a large edit": retrieval("a", RULES + prose(1, 2000))
    + retrieval("a", RULES + prose(2, 2000), start=DAY),
    "documents with four questions each": flat(
        sent("a", PREAMBLE + prose(n, 9000), 4, start=600 * n, seconds=100) for n in range(8)
    ),
    "two tenants in a tag": tenants("a", 2, "{rules}<tenant_policy>{profile}</tenant_policy>"),
    "tenants under a field": tenants("a", 3, "Client: 0af3\n{profile}{rules}"),
    "tenants under a heading": tenants("a", 12, "{rules}## Company profile\n{profile}"),
    "tenants with long and short profiles": tenants("a", 1, "{rules}Client: 0af3\n{profile}")
    + tenants("a", 3, "{rules}Client: 12\n{profile}", 60),
    "tenants in the middle": tenants("a", 5, RULES + "{profile}" + prose("more", 3000)),
    "tenants with retrieval": flat(
        once_each("a", (f"{RULES}<tenant>\n{prose(t, 1500)}</tenant>\n{prose((t, n), 2000)}" for n in range(10)))
        for t in range(3)
    ),
    "tenants beside applications": apps(4) + tenants("t", 6, "{rules}<customer>{profile}", fixed=PREAMBLE + RULES),
    "many applications with tenants": flat(
        tenants(a, 1, "{rules}Client: 7\n{profile}", size, PREAMBLE + prose(a, 4000))
        for a in "abcdef"
        for size in (60, 1500)
    ),
    "twelve applications": apps(12, RULES, 5000),
    "twenty with a long preamble": apps(20, RULES, 1000),
    "two hundred applications": apps(200, RULES, 3000),
    "a preamble and a footer": apps(12, RULES, 1000, FOOTER),
    "only a footer": apps(12, "", 1000, RULES),
    "applications under one heading": apps(12, RULES + "## Instructions\n"),
    "applications that each have examples": flat(
        sent(a, f"{RULES}{prose(a, 600)}Examples:\n{prose(a * 2, 900)}") for a in "abcd"
    ),
    "batch jobs one after another": flat(
        sent(str(n), PREAMBLE + prose(n, 2000), 30, start=3600 * n, seconds=60) for n in range(12)
    ),
    "tasks in the first message": flat(documents(a, "", prose(a, 300) + "{}") for a in "abc"),
    "tasks after the document": flat(documents(a, "", "{}" + prose(a, 300)) for a in "abc"),
    "short tasks": documents("a", "", "Put this into Russian or Polish:\n{}")
    + documents("b", "", "{}Now sum it up in two short points."),
    "short system prompts": documents("a", HELPFUL, "{}") + documents("b", "You are a precise assistant.", "{}"),
    "a task beside chat under one short system prompt": documents("chat", HELPFUL, "{}")
    + documents("task", HELPFUL, prose("task", 200) + "{}"),
    "letters of which some share a footer": messages(
        "a", "", (prose("task", 200) + prose(n, 900) + prose("sign", 300) * (n % 2) for n in range(20))
    ),
    "a memory that only grows": once_each("a", (RULES + prose("memory", 600 * n) for n in range(40))),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_application_is_one_template(shape):
    assert found(SHAPES[shape]) == truth(SHAPES[shape])


@pytest.mark.parametrize("shape", ["retrieval beside applications", "examples from a small pool", "short tasks"])
def test_rounds_do_not_change_the_result(shape, monkeypatch):
    monkeypatch.setattr(discovery, "_ROUND", 16)
    assert found(SHAPES[shape]) == truth(SHAPES[shape])


def two(a, b, **second_use):
    return sent("a", a) + sent("b", b, **second_use)


def scattered(seed, slots):
    """A text of 4,000 bytes, of which this many pieces of 100 are its own."""
    return "".join(prose((seed, n) if n % 2 and n < 2 * slots else n, 100) for n in range(40))


def fillings(number, lasting=0, fixed=PREAMBLE):
    return retrieval("r", fixed, number) + apps(lasting, fixed)


def in_turn(number, seconds, times=3):
    """Texts of which the first starts a day and the last ends it."""
    step = (DAY - seconds) / (number - 1)
    return flat(sent("a", PREAMBLE + prose(n, 2000), times, step * n, seconds) for n in range(number))


def pairs_of(own):
    """Lasting prompts that each hold two of four passages, and some text of their own."""
    pairs = combinations([prose(n, 800) for n in range(4)], 2)
    return flat(sent("a", PREAMBLE + a + b + prose(a + b, own)) for a, b in pairs)


def enclosed(number, before=3000, after=3000, own=1000):
    return apps(number, prose("before", before), own, prose("after", after))


def letters(footer):
    return messages("a", "", (prose("t", 200) + prose(n, 900) + prose("f", footer) * (n % 2) for n in range(20)))


def short_task(size):
    """With four free-form messages, which the others join unless they are a template."""
    return documents("a", "", prose("task", size) + "{}") + documents("b", "", "{}")


def greeted(size, times):
    return messages("a", "", [prose(n, 500) for n in range(4)]) + messages(
        "b", "", [prose("hi", size) + str(n) for n in range(times)]
    )


def label_after(own):
    return tenants("a", 1, "{rules}" + prose(1, own) + "Profile:\n{profile}") + tenants(
        "b", 1, "{rules}" + prose(2, own) + "Profile:\n{profile}"
    )


# For each limit: a log that is one template, and one next to it that is not.
LIMITS = {
    "share of the same text": (two(scattered(1, 10), scattered(2, 10)), two(scattered(1, 11), scattered(2, 11))),
    "bytes of a small slot": (apps(2, prose("s", 2000), 400), apps(2, prose("s", 2000), 420)),
    "share of a small slot": (apps(2, prose("s", 18_800), 1180), apps(2, prose("s", 18_800), 1220)),
    "share of a version": tuple(two(RULES + prose(1, n), RULES + prose(2, n), start=DAY) for n in (4000, 4100)),
    "overlap of versions": tuple(
        two(RULES + prose(1, 2000), RULES + prose(2, 2000), start=share * DAY) for share in (0.91, 0.89)
    ),
    "number of fillings": (fillings(4), fillings(3)),
    "fixed bytes": (fillings(4, fixed=prose("f", 100)), fillings(4, fixed=prose("f", 80))),
    "time of a filling": (in_turn(4, 0.24 * DAY), in_turn(4, 0.26 * DAY)),
    "conversations of a filling": (in_turn(4, 600, 20), in_turn(4, 600, 21)),
    "number of busy fillings": (in_turn(32, 600, 21), in_turn(31, 600, 21)),
    "own bytes beside sampled ones": (pairs_of(80), pairs_of(100)),
    "number of unlabelled variants": (apps(32, RULES, 2000), apps(31, RULES, 2000)),
    "share of unlabelled variants": (apps(32, RULES, 2000), apps(32, RULES, 2020)),
    "number of enclosed variants": (enclosed(4), enclosed(3)),
    "fixed text after a variant": (enclosed(4, after=1020), enclosed(4, after=1000)),
    "share of labelled variants": tuple(tenants("a", 3, "{rules}<tenant>\n{profile}", n) for n in (5900, 6100)),
    "place of a label": (label_after(80), label_after(100)),
    "share of a lasting filling": tuple(fillings(8) + apps(1, own=own) for own in (1000, 1020)),
    "held share of the fixed text": tuple(
        fillings(8) + once_each("r", [prose("preamble", size) + RULES]) for size in (920, 880)
    ),
    "bytes of a footer": (letters(380), letters(400)),
    "bytes of a short task": (short_task(11), short_task(12)),
    "bytes of a greeting": (greeted(380, 2), greeted(400, 2)),
    "repeats of a greeting": (greeted(100, 2), greeted(100, 3)),
    "number of strays": tuple(once_each("a", (prose(n, 200) for n in range(number))) for number in (1001, 1000)),
    "bytes of a telling system prompt": tuple(
        flat(documents(a, "x" * size, prose(a, 500) + "{}") for a in "ab") for size in (193, 192)
    ),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_a_limit_has_a_near_miss(limit):
    inside, outside = LIMITS[limit]
    assert count(inside) == 1
    assert count(outside) > 1


def test_stray_calls_beside_applications_make_no_template_of_the_preamble():
    assert count(fillings(8, lasting=2)) == 3
    assert count(fillings(7, lasting=2)) == 9


def logged(log):
    return exchanges(Sent(asked.at, asked.body, {"tags": [asked.app]}) for asked in log)


def test_later_nights_keep_ids_and_find_new_applications(tool):
    def night(day):
        log = retrieval("rag", PREAMBLE + RULES, 12, start=day * DAY) + apps(3, start=day * DAY, seconds=DAY / 2)
        log += tenants("tenants", 2 + day, "{rules}<tenant>{profile}", fixed=prose("desk", 4000))
        log += messages("chat", HELPFUL, (prose((day, n), 500) for n in range(8)))
        log += documents("task", HELPFUL, prose("task", 300) + "{}") * (day > 0)
        return [asked._replace(at=asked.at % DAY + day * DAY + 20_000 * DAY) for asked in log]

    ids = "select distinct tags[1], template_id from requests"
    tool.feed(logged(night(0)), "0.jsonl")
    first = set(tool.rows(ids))
    tool.feed(logged(night(1)), "1.jsonl")
    assert [app for app, _ in set(tool.rows(ids)) - first] == ["task"]
    assert tool.value("select count(*) from templates") == len(first) + 1 == 7


def test_early_fillings_are_merged_and_renamed_once_the_slot_shows(tool):
    log = once_each("a", (f"{prose(n, 2000)}Answer from the passages above.\n{PREAMBLE}" for n in range(6)))
    tool.feed(logged(log[:2]), "first.jsonl")
    early = {template_id for (template_id,) in tool.rows("select template_id from templates")}
    tool.feed(logged(log[2:]), "second.jsonl")
    ((template_id, name),) = tool.rows("select template_id, name from templates")
    assert len(early) == 2 and template_id in early
    assert name == "Answer from the passages above"


def test_templates_are_the_same_when_no_text_is_stored(tool):
    tool.feed(logged(SHAPES["tenants under a heading"]), store_text=False)
    assert tool.rows("select name = template_id from templates") == [(True,)]


def test_stored_fingerprints_keep_their_form():
    """A database's templates are found again by these: for each phrase its length, then its CRC-32."""
    (template,) = assigned(sent("a", "Sort it.\n" * 30)).templates
    assert template.phrases == struct.pack("<II", 7, zlib.crc32(b"Sort it")) * 30


def test_much_new_text_is_stored_whole_under_a_memory_limit(tool, monkeypatch):
    monkeypatch.setattr(text, "BYTES_IN_MEMORY", 0)
    for day in range(2):
        tool.feed(logged(retrieval("a", RULES, start=day * DAY)), f"{day}.jsonl")
    assert tool.value("select count(*) from internal.blocks") == 2 * 30 + 1
    assert tool.rows("select requests from templates") == [(60,)]
