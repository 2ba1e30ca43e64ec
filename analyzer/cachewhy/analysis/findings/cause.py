"""What a cause declares: its explanation, the fixes to price, and how to word a finding."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from cachewhy.analysis.changes import Change
from cachewhy.analysis.divergence.locating import Divergence
from cachewhy.providers.rules import Rules
from cachewhy.store import Row

IS_NEXT_TURN = pl.col("unshared_tail_blocks").is_not_null()


@dataclass
class Evidence:
    call: Row  # a typical recent request, with its verdict
    rules: Rules
    fix: Change
    other_changes: list[Divergence]

    def marker(self, is_long: bool = False) -> str:
        """A breakpoint, as this request's API spells it."""
        lifetime = ', "ttl": "1h"' if is_long else ""
        if self.rules.style == "implicit":
            return '"prompt_cache_breakpoint": {"mode": "explicit"}'
        if self.call["provider"] == "aws" and self.call["dialect"] == "converse":
            return f'followed by {{"cachePoint": {{"type": "default"{lifetime}}}}}'
        return f'"cache_control": {{"type": "ephemeral"{lifetime}}}'


class Advice(NamedTuple):
    """`summary` and `fix` hold no prompt text, so that they can leave the machine. `before` and `after` may."""

    summary: str
    fix: str
    before: str | None = None
    after: str | None = None


@dataclass(frozen=True)
class Cause:
    slug: str
    title: str
    explanation: str
    not_to_confuse: str
    remedy: str
    advise: Callable[[Evidence], Advice] | None = None  # None where no change by the owner would cure it
    fixes: tuple[Change, ...] = ()  # the simplest first
    worth_pricing: dict[Change, pl.Expr] = field(default_factory=dict)  # what a request must show before a replay
    rests_on_absence: bool = False  # so a partial log cannot show it
    rests_on_later_calls: bool = False  # so its evidence can change until the write has expired
    shows_in: pl.Expr | None = None  # the requests that are evidence, if not those with this cause

    def affected(self) -> pl.Expr:
        is_evidence = pl.col("cause") == self.slug if self.shows_in is None else self.shows_in
        return is_evidence & ~pl.col("is_expected")
