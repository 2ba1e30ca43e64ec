"""The place and the kind of a difference, between two request bodies."""

import json
from os.path import commonprefix

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cachewhy
from cachewhy.divergence.spans import changed_spans
from cachewhy.divergence.text import common_prefix, common_suffix, first_change
from cachewhy.tokens import are_exact_for, pieces
from cachewhy_samples.writing import cached, claude, said, text

QUESTION = [said("user", "Hello")]


def tool(name, **properties):
    return {"name": name, "description": f"Runs {name}.", "input_schema": {"properties": properties}}


@pytest.fixture
def compare(tmp_path):
    def places(was, now):
        for name, body in (("was.json", was), ("now.json", now)):
            (tmp_path / name).write_text(json.dumps(body))
        found = cachewhy.explain(tmp_path / "was.json", tmp_path / "now.json")
        return [(row["path"], row["char_offset"], row["change"]) for row in found.to_dicts()]

    return places


@pytest.mark.parametrize(
    ("was", "now", "kind"),
    [
        ("2026-12-01T09:14:07Z", "2026-12-01T09:14:31Z", "timestamp"),
        ("11:59 AM on Tuesday", "12:01 PM on Tuesday", "timestamp"),
        ("Monday, March 2", "Tuesday, March 3", "timestamp"),
        ("1796112000", "1796112060", "timestamp"),
        ("12월 1일", "12월 2일", "timestamp"),
        ("3f2a9c1e-1111-4222-8333-000000000001", "3f2a9c1e-1111-4222-8333-000000000002", "identifier"),
        ("12345678-aaaa-4bbb-8ccc-123456789abc", "92345678-dddd-4bbb-8ccc-123456789abc", "identifier"),
        ("user id: 4711", "user id: 4712", "identifier"),
        ("ann@example.com", "bo@example.com", "identifier"),
        ("1,204 credits", "1,199 credits", "number"),
        ("one  two", "one two", "whitespace"),
        ("line\r\nend", "line\nend", "whitespace"),
        ("Marketing may decide", "Mayors may decide", "text"),
        ("a friendly tone", "a formal tone", "text"),
        ('{"a": 1, "b": 2}', '{"b": 2, "a": 1}', "key_order"),
    ],
)
def test_a_change_is_judged_on_the_whole_value(was, now, kind):
    assert first_change(f"Note: {was} and so on.".encode(), f"Note: {now} and so on.".encode()).kind == kind


@given(st.text(), st.text(), st.text())
def test_the_offset_counts_code_points(shared, old, new):
    was, now = shared + old, shared + new
    found = first_change(was.encode(), now.encode())
    assert found.char_offset == len(commonprefix([was, now]))
    assert found.now[: found.caret] == found.was[: found.caret] == now[: found.char_offset][-44:]


@given(st.lists(st.sampled_from(["a ", "bb ", "c. ", "\n"])), st.lists(st.sampled_from(["a ", "bb ", "c. ", "\n"])))
def test_changed_spans_turn_one_text_into_the_other(old, new):
    was, now = "".join(old), "".join(new)
    rebuilt = was
    for span in reversed(changed_spans(was, now)):
        rebuilt = rebuilt[: span.old_start] + now[span.start : span.end] + rebuilt[span.old_end :]
    assert rebuilt == now


@given(st.text(alphabet="가각뷁 a1🛍️👩‍👧"))
def test_token_pieces_are_whole_characters(words):
    found = pieces(words)
    assert "".join(piece.text for piece in found) == words
    assert all(words.startswith(piece.text, piece.start) for piece in found)


def test_token_boundaries_are_exact_only_for_their_own_models():
    assert [piece.text for piece in pieces("Current time: 2026")] == ["Current", " time", ":", " ", "202", "6"]
    assert [are_exact_for(model) for model in ("gpt-4o", "gpt-6.1-sol", "claude-sonnet-5")] == [True, False, False]


def test_markers_string_content_and_the_billing_line_are_no_difference(compare):
    was = claude([text("x-anthropic-billing-header: cch=1;"), text("Rules")], [said("user", cached("Hello"))])
    now = claude([text("x-anthropic-billing-header: cch=2;"), cached("Rules")], [{"role": "user", "content": "Hello"}])
    assert compare(was, now) == []


def test_the_path_is_into_the_body_as_logged(compare):
    billing = text("x-anthropic-billing-header: cch=1;")
    was, now = (claude([billing, text(f"안녕 🛍️ {count} left")], QUESTION) for count in (10, 12))
    assert compare(was, now) == [("system[1].text", 7, "number")]


@pytest.mark.parametrize(
    ("tools", "expected"),
    [
        ([tool("b"), tool("a", x=1, y=2)], ("tools[0]", None, "tool_order")),
        ([tool("a", x=1, y=2)], ("tools[1]", None, "tool_set")),
        ([tool("a", x=1, y=2), tool("b"), tool("c")], ("tools[2]", None, "tool_set")),
        ([tool("a", y=2, x=1), tool("b")], ("tools[0].input_schema.properties", None, "key_order")),
        ([tool("a", x=1, y=2), tool("b") | {"description": "Runs it."}], ("tools[1].description", 5, "text")),
    ],
)
def test_changes_to_tools(compare, tools, expected):
    was = claude([text("Rules")], QUESTION, tools=[tool("a", x=1, y=2), tool("b")])
    assert compare(was, was | {"tools": tools}) == [expected]


@pytest.mark.parametrize(
    ("body", "path"),
    [
        (lambda words: {"model": "gpt-5", "instructions": words, "input": "Hi"}, "instructions"),
        (lambda words: {"model": "gpt-5", "input": [{"role": "developer", "content": words}]}, "input[0].content"),
        (
            lambda words: {
                "systemInstruction": {"parts": [{"text": words}]},
                "contents": [{"parts": [{"text": "Hi"}]}],
            },
            "systemInstruction.parts[0].text",
        ),
        (
            lambda words: {"system": [{"text": "A"}, {"cachePoint": {}}, {"text": words}], "messages": QUESTION},
            "system[2].text",
        ),
    ],
)
def test_each_api_has_its_own_paths(compare, body, path):
    assert compare(body("Be brief."), body("Be kind.")) == [(path, 3, "text")]


def test_older_chat_models_put_the_system_message_before_the_tools(compare):
    def body(model, word):
        return {"model": model, "messages": [{"role": "system", "content": word}, *QUESTION], "tools": [tool(word)]}

    assert compare(body("gpt-4.1", "one"), body("gpt-4.1", "two"))[0][0] == "messages[0].content"
    assert compare(body("gpt-5", "one"), body("gpt-5", "two"))[0][0] == "tools[0]"


def test_a_comparison_names_the_settings_that_differ(compare):
    was = claude([cached("Rules")], QUESTION)
    now = claude([text("Rules")], QUESTION, model="claude-opus-4-8", tool_choice={"type": "any"})
    assert [path for path, _, _ in compare(was, now)] == ["model", "cache markers", "tool_choice"]


@given(st.integers(0, 700), st.binary(max_size=300), st.binary(max_size=300), st.sampled_from([1, 8]))
def test_common_ends_are_those_that_a_walk_finds(length, one, other, unit):
    shared = (bytes(range(256)) * 3)[:length]
    walked = len(commonprefix([shared + one, shared + other]))
    assert common_prefix(shared + one, shared + other, unit) == walked // unit
    assert common_suffix((shared + one)[::-1], (shared + other)[::-1]) == walked
