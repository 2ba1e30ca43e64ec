"""Whatever happens to a record, a run ends without a crash and stores only counts that can be true."""

import csv
import json
import random
import tempfile
from pathlib import Path

from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from reading import Cases, as_csv, exchanges, lines, times
from test_apis import ANSWERS
from test_formats_gateways import CASES as GATEWAYS
from test_formats_traces import CASES as TRACES

from cachewhy_samples.exports import WRITERS, sample_records
from cachewhy_samples.exports.logged import logged

ODD = [None, True, -1, 0, 0.5, 2**63, 10**14, 1e300, float("inf"), "", " ", "x", "12", "\0", "\ud83d", "{", "[1]"]
ODD += ["9999-12-31", "0001-01-01T00:00:00+10:00", [], [None], [[]], ["x"], [{}], {}, {"type": []}, {"text": 1}]
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "type", "usage"]), inner),
    max_leaves=3,
)
SAMPLES = [list(write.rows(map(logged, sample_records(name)))) for name, write in WRITERS.items()]
SAMPLES += [[{"response": response} for response, _ in ANSWERS.values()]]
TEXTS = [text for text in (*GATEWAYS.values(), *(text for text, _ in TRACES.values())) if isinstance(text, str | bytes)]
csv.field_size_limit(1 << 30)


def mutated(value, chance, odd):
    """The value with one part, at any depth, dropped or replaced. JSON inside strings is entered too."""
    if isinstance(value, str) and value.startswith('{"') and chance.random() < 0.8:
        return json.dumps(mutated(json.loads(value), chance, odd))
    if not value or not isinstance(value, dict | list) or chance.random() < 0.1:
        return chance.choice(odd)
    copy = value.copy()
    key = chance.choice(list(copy)) if isinstance(copy, dict) else chance.randrange(len(copy))
    if chance.random() < 0.1:
        del copy[key]
    else:
        copy[key] = mutated(copy[key], chance, odd)
    return copy


def scratched(text, chance):
    data = bytearray(text.encode() if isinstance(text, str) else text)
    at = chance.randrange(len(data))
    data[at : at + chance.choice((0, 1, 30, len(data)))] = chance.choice((b"", b'"', b"{", b"]", b"\n", b"\xff", b"\0"))
    return bytes(data)


@settings(max_examples=12, phases=[Phase.generate])
@given(st.integers(0, 2**32), st.lists(VALUES, max_size=10))
def test_mutated_records_never_crash_a_run(seed, values):
    chance, files = random.Random(seed), {"sound": lines(*exchanges(3))}
    for number, rows in enumerate(SAMPLES):
        changed = rows[:1] + [mutated(row, chance, ODD + values) for row in rows * 3]
        files[f"lines {number}"] = lines(*changed)
        files[f"array {number}"] = json.dumps(chance.sample(changed, min(6, len(changed))))
        files[f"csv {number}"] = scratched(as_csv(rows[0], rows[0]), chance)
    files |= {f"bytes {number}": scratched(text, chance) for number, text in enumerate(TEXTS)}
    with tempfile.TemporaryDirectory() as folder:
        cases = Cases(Path(folder), files)
        assert cases.totals("sound") == times(3)
        least = "min(least(uncached_tokens, read_tokens, write_tokens, output_tokens, cost_usd))"
        assert cases.value(f"select {least} from requests") >= 0
        assert cases.value(f"select {least} from usage_buckets") >= 0
