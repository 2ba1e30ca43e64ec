"""The drivers of a change in spend add up to it, and each answers to its own cause alone."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachewhy.analysis.drivers import DRIVERS, split
from cachewhy.store.comparison import Spent

MULTIPLES = (1, 1.25, 2, 0.1, 5)  # of the input price: uncached, write, long write, read, output


def spent(model, calls, tokens, price, lost=0, is_shown=True):
    """`tokens` are of one call with a sound cache. Each call writes `lost` tokens that it could have read."""
    prices = [price * multiple / 1e6 for multiple in MULTIPLES]
    counts = [calls * (count + lost * sign) for count, sign in zip(tokens, (0, 1, 0, -1, 0), strict=True)]
    usd = [count * each for count, each in zip(counts, prices, strict=True)]
    avoidable = calls * lost * (prices[1] - prices[3])
    return Spent(None, "t", "t", False, model, calls, counts, usd, prices, avoidable * is_shown, calls * (not is_shown))


def moved(earlier, later):
    scale = sum(sum(row.usd) for row in (*earlier, *later))
    return {driver: usd for driver, usd in split(earlier, later).change_usd.items() if abs(usd) > 1e-9 * scale}


counts = st.integers(0, 5000)
tokens = st.tuples(st.integers(1, 5000), counts, counts, st.integers(1000, 50_000), st.integers(1, 5000))
calls, prices = st.integers(1, 10_000), st.integers(1, 30)
rows = st.builds(spent, st.sampled_from("abc"), calls, tokens, prices, st.integers(0, 1000), st.booleans())
periods = st.lists(rows, max_size=3, unique_by=lambda row: row.model)


@given(periods, periods)
def test_the_drivers_add_up_with_nothing_left_over(earlier, later):
    change = sum(sum(row.usd) for row in later) - sum(sum(row.usd) for row in earlier)
    found = split(earlier, later).change_usd
    assert tuple(found) == DRIVERS and sum(found.values()) == pytest.approx(change, abs=1e-9)
    assert split(later, earlier).change_usd == pytest.approx({name: -usd for name, usd in found.items()}, abs=1e-6)


@given(periods, periods, prices)
def test_price_is_zero_where_no_price_changed(earlier, later, price):
    def repriced(row):
        each = [price * (ord(row.model) - 96) * multiple / 1e6 for multiple in MULTIPLES]
        usd = [count * one for count, one in zip(row.tokens, each, strict=True)]
        return row._replace(usd=usd, list_prices=each, avoidable_usd=row.avoidable_usd * each[0] / row.list_prices[0])

    assert "price" not in moved(list(map(repriced, earlier)), list(map(repriced, later)))


@given(calls, tokens, prices, st.integers(1, 999), st.booleans())
def test_one_change_alone_moves_only_its_driver(count, each, price, more, is_shown):
    def period(model="a", count=count, each=each, price=price, lost=0):
        return [spent(model, count, each, price, lost, is_shown)]

    changed = {
        "volume": period(count=count + more),
        "prompt_size": period(each=(each[0] + more, *each[1:])),
        "output_size": period(each=(*each[:4], each[4] + more)),
        "model": period("b", price=price + more),
        "price": period(price=price + more),
    }
    for driver, later in changed.items():
        assert list(moved(period(), later)) == [driver]


@given(calls, st.integers(1000, 50_000), prices, st.integers(1, 999), st.booleans())
def test_a_broken_cache_alone_moves_only_caching(count, cached, price, lost, is_shown):
    sound, broken = ([spent("a", count, (0, 0, 0, cached, 50), price, some, is_shown)] for some in (0, lost))
    assert moved(sound, broken) == pytest.approx({"caching": count * lost * price * 1.15 / 1e6})


@given(calls, tokens, prices, st.integers(1, 999))
def test_avoidable_spend_alone_moves_only_caching(count, each, price, lost):
    assert list(moved([spent("a", count, each, price)], [spent("a", count, each, price, lost)])) == ["caching"]
