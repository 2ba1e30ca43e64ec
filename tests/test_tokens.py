"""The bundled vocabulary is tiktoken's."""

import gzip
import hashlib
from importlib.resources import files

from tiktoken_ext import openai_public

FOLDER = files("cachewhy.tokens")


def test_the_vocabulary_and_the_pattern_are_those_of_o200k_base(monkeypatch):
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda url, expected_hash: expected_hash)
    theirs = openai_public.o200k_base()
    vocabulary = gzip.decompress(FOLDER.joinpath("o200k_base.tiktoken.gz").read_bytes())
    assert hashlib.sha256(vocabulary).hexdigest() == theirs["mergeable_ranks"]
    assert FOLDER.joinpath("o200k_base.pattern").read_text("utf-8").strip() == theirs["pat_str"]
