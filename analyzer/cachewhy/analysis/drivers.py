"""Splits the change in one template's spend into drivers that add up to it. docs/compare.md has the method.

`caching` is the change in avoidable spend. What is left is the cost with a sound cache:

    calls x tokens per call, of each kind x each model's share of those tokens x that model's price

Each factor's driver is its effect averaged over every order in which the factors could have changed.
"""

from dataclasses import dataclass
from itertools import product
from math import factorial
from typing import NamedTuple

from cachewhy.store.comparison import Spent

DRIVERS = ("volume", "prompt_size", "output_size", "model", "price", "caching")
_FACTORS = len(DRIVERS) - 1
_KINDS, _PAID_IN_FULL, _READ, _OUTPUT = range(5), range(3), 3, 4
_MOST_UNEXPLAINED = 0.1  # of the calls; past it, the counts must show what caching did
# The share of all orders in which exactly so many other factors change before a given one.
_WEIGHTS = [factorial(n) * factorial(_FACTORS - 1 - n) / factorial(_FACTORS) for n in range(_FACTORS)]


class Split(NamedTuple):
    change_usd: dict[str, float]  # by driver
    is_estimate: bool  # whether `caching` comes from counts


@dataclass
class _Model:
    tokens: list[float]
    prices: list[float]

    @property
    def curable_usd(self) -> float:
        """What it would save to read every token that was not read."""
        return sum(self.tokens[kind] * (self.prices[kind] - self.prices[_READ]) for kind in _PAID_IN_FULL)

    def read_instead(self, share: float) -> None:
        for kind in _PAID_IN_FULL:
            self.tokens[_READ] += share * self.tokens[kind]
            self.tokens[kind] *= 1 - share


class _Period:
    """As it would have been with a sound cache."""

    def __init__(self, rows: list[Spent], has_requests: bool) -> None:
        self.models = {row.model: _without_avoidable(row) for row in rows}
        self.cost_usd = sum(sum(row.usd) for row in rows)
        self.avoidable_usd = sum(row.avoidable_usd for row in rows)
        # Where calls are not counted, an input token stands in for one.
        self.calls = sum((row.requests or 0) if has_requests else sum(row.tokens[:_OUTPUT]) for row in rows)

    def tokens(self, kind: int) -> float:
        return sum(model.tokens[kind] for model in self.models.values())

    def per_call(self, *kinds: int) -> float:
        return sum(map(self.tokens, kinds)) / self.calls

    def shares(self, kind: int) -> dict[str | None, float]:
        kinds = [kind] if self.tokens(kind) else _KINDS
        total = sum(map(self.tokens, kinds))
        return {name: sum(model.tokens[one] for one in kinds) / (total or 1) for name, model in self.models.items()}


def split(earlier: list[Spent], later: list[Spent]) -> Split:
    has_requests = all(row.requests for row in (*earlier, *later))
    before, after = _Period(earlier, has_requests), _Period(later, has_requests)
    is_estimate = any(_is_unexplained(rows) for rows in (earlier, later))
    changes = dict.fromkeys(DRIVERS, 0.0)
    if before.calls and after.calls:
        if is_estimate:
            _restore_lost_reads(before, after)
            _restore_lost_reads(after, before)
        changes.update(zip(DRIVERS, _effects(before, after), strict=False))
    changes["caching"] = after.avoidable_usd - before.avoidable_usd
    if not has_requests:  # a prompt then has no size, and only its share of reads and writes can have moved
        changes["caching"] += changes["prompt_size"]
        changes["prompt_size"] = 0.0
    # A template that began or ended is all volume. Elsewhere only rounding, or a fee with no tokens, is left.
    changes["price" if before.calls and after.calls else "volume"] += (
        after.cost_usd - before.cost_usd - sum(changes.values())
    )
    return Split(changes, is_estimate)


def _is_unexplained(rows: list[Spent]) -> bool:
    return sum(row.unexplained for row in rows) > _MOST_UNEXPLAINED * sum(row.requests or 1 for row in rows)


def _without_avoidable(row: Spent) -> _Model:
    prices = [row.usd[kind] / row.tokens[kind] if row.tokens[kind] else row.list_prices[kind] for kind in _KINDS]
    model = _Model(list(row.tokens), prices)
    if row.avoidable_usd and model.curable_usd > 0:
        model.read_instead(row.avoidable_usd / model.curable_usd)
    return model


def _restore_lost_reads(worse: _Period, better: _Period) -> None:
    """Tokens that one period read and the other paid for in full are caching. Tokens that were only added are not."""
    unread = worse.per_call(*_PAID_IN_FULL)
    moved = min(better.per_call(_READ) - worse.per_call(_READ), unread - better.per_call(*_PAID_IN_FULL))
    for model in worse.models.values() if moved > 0 and unread > 0 else ():
        worse.avoidable_usd += moved / unread * model.curable_usd
        model.read_instead(moved / unread)


def _effects(*periods: _Period) -> list[float]:
    """Of volume, prompt size, output size, model and price, in that order."""
    sizes = [[period.per_call(kind) for kind in _KINDS] for period in periods]
    prices = {
        (model, price): [_mean_price(periods[model], periods[price], kind) for kind in _KINDS]
        for model, price in product((0, 1), repeat=2)
    }

    def cost(volume: int, prompt: int, output: int, model: int, price: int) -> float:
        tokens = (*sizes[prompt][:_OUTPUT], sizes[output][_OUTPUT])
        return periods[volume].calls * sum(count * usd for count, usd in zip(tokens, prices[model, price], strict=True))

    costs = {changed: cost(*changed) for changed in product((0, 1), repeat=_FACTORS)}
    return [
        sum(
            _WEIGHTS[sum(changed)] * (costs[*changed[:factor], 1, *changed[factor + 1 :]] - usd)
            for changed, usd in costs.items()
            if not changed[factor]
        )
        for factor in range(_FACTORS)
    ]


def _mean_price(mix: _Period, priced: _Period, kind: int) -> float:
    """Of one period's models at another's prices. A model that only one of them used has only one price."""
    return sum(
        share * priced.models.get(name, mix.models[name]).prices[kind] for name, share in mix.shares(kind).items()
    )
