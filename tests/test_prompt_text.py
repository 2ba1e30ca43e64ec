"""The shortcuts for reading and sketching text give what the plain way gives."""

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from cachewhy.prompts import packing, pages
from cachewhy.prompts.layout import pack_ids
from cachewhy.prompts.sketch import Sketcher, sketch, wording
from cachewhy.prompts.spool import TextSpool
from cachewhy_samples.writing import Writer

REPEATED_PARTS = st.tuples(st.sampled_from(["word", "word, ", "12 ", "Stop. ", "\n", "끝。", "?"]), st.integers(1, 400))


def spool_of(payloads, folder):
    spool = TextSpool(folder / "pages")
    spool.add(packing.pack(payloads))
    return spool


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(REPEATED_PARTS))
def test_a_text_has_one_sketch_whether_it_is_taken_whole_or_in_pieces(parts):
    text, sketcher = "".join(part * times for part, times in parts).encode(), Sketcher()
    pieces = sketcher.worded_pieces(b"user\0" + text, len(b"user\0"))
    assert b"".join(pieces) == wording(text)
    assert sketcher.sketch(pieces) == sketch(wording(text))


def test_text_is_read_again_after_its_page_was_forgotten(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "PAGE_BYTES", 2000)
    monkeypatch.setattr(pages, "_OPEN_BYTES", 5000)
    payloads = {block: Writer(block).prose(100).encode() for block in range(100)}
    texts = spool_of(payloads, tmp_path).reader().texts()
    for _ in range(2):
        assert {block: texts(block) for block in payloads} == payloads
    assert len(texts.__self__) < len(payloads) / 4


def test_a_reader_of_some_blocks_gives_no_other_from_their_page(tmp_path):
    spool = spool_of({1: b"user\0kept", 2: b"user\0not kept"}, tmp_path)
    reader = spool.reader(only=pl.Series([1], dtype=pl.UInt64))
    for texts in (reader.texts(), reader.texts(of_prompts=pl.Series([pack_ids([1, 2])]))):
        assert [texts(1), texts(2), texts(3)] == [b"user\0kept", None, None]


def test_the_prompts_of_interleaved_templates_are_packed_apart():
    rules = [Writer(name).prose(2000) for name in ("first", "second")]
    payloads = {call: f"system\0{Writer(call).prose(50 + call)}\n{rules[call % 2]}".encode() for call in range(200)}
    templates_by_page = [{block % 2 for block in page.block_ids} for page in packing.pack(payloads)]
    assert len(templates_by_page) > 4
    assert templates_by_page.count({0, 1}) <= 1
