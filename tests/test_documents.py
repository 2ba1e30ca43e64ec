"""A JSON document gives exactly its records, however it is laid out and whatever they hold."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from cachewhy.ingest.documents import records_in

# Inner objects and strings that open like a record mislead the search for a record's end.
INNER = st.lists(st.fixed_dictionaries({"id": st.sampled_from([1, '}, {"id": ', "[", "\\", '"'])}), max_size=3)
RECORD = INNER.flatmap(lambda inner: st.permutations([("id", 1), ("usage", {"n": 2}), ("parts", inner)])).map(dict)
WRAPPERS = [
    lambda records: records,
    lambda records: [records, []],
    lambda records: {"meta": {"pages": [{}]}, "data": records, "has_more": False},
    lambda records: {"log": {"entries": records, "pages": [{"id": 1}]}},
]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    pages=st.lists(st.lists(RECORD, max_size=4), min_size=1, max_size=3),
    wrapped=st.sampled_from(WRAPPERS),
    indent=st.sampled_from([None, 0, 2]),
    between=st.sampled_from(["", "\n", "\r\n", ","]),
)
def test_every_record_is_found_once(pages, wrapped, indent, between):
    document = between.join(json.dumps(wrapped(page), indent=indent) for page in pages).encode()
    found = [json.loads(record) for _, record in records_in(document, set())]
    assert found == [record for page in pages for record in page]
