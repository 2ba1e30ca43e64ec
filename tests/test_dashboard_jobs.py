"""What the pages are drawn from."""

import gzip
import zipfile
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachewhy.errors import InputError
from cachewhy.jobs import side_by_side, uploads
from cachewhy.store.database import reading
from cachewhy.store.selection import Selection
from cachewhy.tokens import pieces
from cachewhy_dashboard.answers.conversations import conversation_around, conversations
from cachewhy_dashboard.answers.requests import walk_from
from cachewhy_dashboard.answers.templates import request_gaps
from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import cached, claude, json_lines, said

START = 1_796_112_000
RULES = " ".join(f"Rule {n} holds." for n in range(600))
WORDS = st.lists(
    st.sampled_from(["안녕", "뷁", "🛍️", "👩‍👩‍👧", "🦜", " ", "\n", "cache", "12", ". ", "漢字"]), max_size=200
)


def counting_log(seed="", calls=4):
    bodies = (claude([cached(f"Ticket {n}. {RULES}{seed}")], [said("user", "Hello")]) for n in range(calls))
    return json_lines(exchanges((Sent(START + 30 * n, body) for n, body in enumerate(bodies)), seed))


def upload(tool, **files):
    named = [(name, BytesIO(content)) for name, content in files.items()]
    return uploads.upload(tool.db, named, lambda stage, share: None)


def example(demo, change):
    return demo.value(f"select max(request_id) from divergences where change = '{change}'")


@given(WORDS, WORDS, WORDS, WORDS)
def test_shown_tokens_are_those_of_the_whole_text(start, old, new, end):
    was, now = "".join([*start, "a", *old, *end]), "".join([*start, "b", *new, *end])
    hunk, offset = side_by_side.passage("system", was, now, True).hunks[0], len("".join(start))
    for text, excerpt in ((was, hunk.was), (now, hunk.now)):
        expected = next(piece for piece in pieces(text) if piece.start + len(piece.text) > offset)
        assert [token[:2] for token in excerpt.tokens if token.state == "first"] == [expected[1:]]
        assert "".join(token.text for token in excerpt.tokens) in text


def test_an_emoji_that_takes_several_tokens_stays_whole():
    hunk = side_by_side.passage("system", "오늘의 동물:🦜 입니다", "오늘의 동물:🦩 입니다", True).hunks[0]
    (first,) = (token for token in hunk.now.tokens if token.state == "first")
    assert first.text == "🦩"
    assert first.tokens > 1


def test_a_huge_prompt_is_folded_around_its_differences():
    was = "\n".join(f"Line {n} of the manual says to be kind." for n in range(20_000))
    now = was.replace("Line 9000 ", "Line 9,000 ").replace("Line 19000 of", "Line 19000 in")
    found = side_by_side.passage("system", was, now, True)
    assert [{token.state for token in hunk.now.tokens} - {"changed"} for hunk in found.hunks] == [
        {"same", "first"},
        {"same"},
    ]
    shown = sum(len(token.text) for hunk in found.hunks for token in hunk.now.tokens)
    assert shown < 1000
    assert shown + sum(hunk.before.characters for hunk in found.hunks) + found.after.characters == len(now)


def test_shuffled_tools_are_moved_blocks(demo):
    with reading(demo.db) as stored:
        compared = side_by_side.side_by_side(stored, example(demo, "tool_order"))
    (first,) = (row for row in compared.blocks if row.is_first)
    assert (first.state, first.now.path, compared.passages) == ("moved", compared.request["path"], [])


def test_steps_walk_the_whole_streak(tool):
    upload(tool, log=counting_log())
    ids = [request_id for (request_id,) in tool.rows("select request_id from requests order by started_at")]
    with reading(tool.db) as stored:
        steps = [walk_from(stored, request_id) for request_id in ids]
    assert [step.place for step in steps] == [1, 2, 3, 4]
    assert [step.neighbours.get("next") for step in steps] == [*ids[1:], None]
    assert steps[2].neighbours == {"first": ids[0], "previous": ids[1], "next": ids[3], "last": ids[3]}


def test_a_conversation_holds_its_own_turns(demo):
    with reading(demo.db) as stored:
        listed = conversations(stored)[0]
        run = conversation_around(stored, listed["request_id"])
    assert len(run.page) == listed["turns"] > 1
    assert {turn["conversation"] for turn in run.page} == {listed["conversation"]}


def test_gaps_past_the_lifetime_are_the_expired_requests(demo):
    template_id, expired = demo.rows(
        "select template_id, count(*) from requests where cause = 'ttl_expired' group by all order by 2 desc"
    )[0]
    with reading(demo.db, Selection(template_id=(template_id,))) as stored:
        assert sum(row["requests"] for row in request_gaps(stored, 300) if row["is_late"]) == expired


def test_an_upload_reports_formats_and_rejects_and_can_be_undone(tool):
    upload(tool, first=counting_log("a"))
    before = tool.rows("select * from requests order by request_id")
    with zipfile.ZipFile(archive := BytesIO(), "w") as packed:
        packed.writestr("inner.jsonl", counting_log("b") + b"{broken\n")
    files = {"../logs.zip": archive.getvalue(), "more.jsonl.gz": gzip.compress(counting_log("c"))}
    assert upload(tool, **files)["new_requests"] == 8
    with reading(tool.db) as stored:
        newest, _ = uploads.uploads(stored)
    assert [(row["file"], row["format"]) for row in newest["files"]] == [
        ("logs.zip!inner.jsonl", "exchange"),
        ("more.jsonl.gz", "exchange"),
    ]
    assert [(row["file"], row["line"]) for row in newest["first_rejects"]] == [("logs.zip!inner.jsonl", 5)]
    assert uploads.undo(tool.db, newest["source"])["requests"] == 8
    assert tool.rows("select * from requests order by request_id") == before
    assert not [path for path in tool.folder.iterdir() if path.is_dir()]


def test_a_failed_upload_changes_nothing(tool):
    with pytest.raises(InputError, match=r"^notes"):
        upload(tool, notes=b"Dear diary\n")
    assert not tool.db.exists()
    upload(tool, log=counting_log())
    before = tool.db.read_bytes()
    for content in (b"", b"Dear diary\n", b'{"a": 1}\n', b"PK\x03\x04broken"):
        with pytest.raises(InputError):
            upload(tool, notes=content)
        assert tool.db.read_bytes() == before
