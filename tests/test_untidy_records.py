"""Records with an odd field, and tables laid out in other ways, give the right totals."""

import pytest
from reading import Cases, Totals, as_csv, exchange, lines, times

SPLIT_WRITES = {"uncached_tokens": 100, "cache_read": 700, "cache_write_5m_tokens": 150, "cache_write_1h_tokens": 50}


def with_usage(**fields):
    record = exchange()
    record["response"]["usage"] |= fields
    return record


def with_response(**fields):
    record = exchange()
    record["response"] |= fields
    return record


def table(month, clock="T09:00:07Z", **cells):
    return [{"timestamp": f"2026-{month:02}-0{day}{clock}", "model": "gpt-4o"} | cells for day in (1, 2, 3)]


def numbered(rows):
    return [{"id": number} | row for number, row in enumerate(rows, 1)]


EXPECTED = {
    "odd_beside_the_counts": (
        lines(exchange(), with_usage(service_tier=3), with_usage(server_tool_use=[]), with_usage(cache_creation=[])),
        times(4),
    ),
    "typed_counts": (
        lines(exchange(), with_usage(output_tokens={"intValue": 10}), with_usage(input_tokens='{"intValue":100}')),
        times(3),
    ),
    "odd_other_times": (lines(exchange(ended_at="pending"), with_response(created="x")), times(2)),
    "placeholder_ids": (lines(*(with_response(id="[redacted]") for _ in range(3))), times(3)),
    "split_writes": (as_csv(*table(1, **SPLIT_WRITES, output_tokens=10, end_time="pending")), times(3)),
    "reasoning_apart": (
        as_csv(*table(2, prompt_tokens=50, output_tokens=1, reasoning_tokens=9, total_tokens=60)),
        Totals(3, 150, output=30),
    ),
    "reasoning_within": (
        as_csv(*table(3, prompt_tokens=50, output_tokens=10, reasoning_tokens=9, total_tokens=60)),
        Totals(3, 150, output=30),
    ),
    "sums_below": (as_csv(*table(4, prompt_tokens=50), {"prompt_tokens": 150}), Totals(3, 150)),
    "numbered_totals": (as_csv(*numbered(table(5, "", prompt_tokens=50, requests=7))), Totals(21, 150)),
    "counted_totals": (as_csv(*table(6, "", prompt_tokens=50, count=7)), Totals(21, 150)),
    "count_of_something_else": (as_csv(*table(7, prompt_tokens=50, count=7)), Totals(3, 150)),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("untidy"), {name: content for name, (content, _) in EXPECTED.items()})


@pytest.mark.parametrize("name", EXPECTED)
def test_totals(cases, name):
    assert (cases.totals(name), cases.reasons(name)) == (EXPECTED[name][1], [])
