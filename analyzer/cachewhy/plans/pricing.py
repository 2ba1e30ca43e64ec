"""Prices edits by replaying the same calls with and without them, so that the model's errors cancel."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

import msgspec

from cachewhy.cache.calibration import serve_logged
from cachewhy.cache.model import Cache, Outcome
from cachewhy.cache.request import LoggedCall
from cachewhy.calls import MULTI_PASS
from cachewhy.causes.verdict import Verdict
from cachewhy.plans.editor import Editor

N = TypeVar("N")  # a number, or a column of them
_EVICTION_CALLS = 2500  # until it is evicted, an entry keeps a whole request in memory


class Rates(NamedTuple, Generic[N]):
    """USD per million tokens."""

    input: N
    read: N
    write: N
    long_write: N


USUAL_RATES = Rates(1.0, 0.1, 1.25, 2.0)  # to choose a plan for a model whose price is not known


class PricedCall(msgspec.Struct, gc=False):
    call: LoggedCall
    verdict: Verdict
    rates: Rates[float]
    group: int  # the calls that one plan is for


def input_usd(rates: Rates[N], prompt: N, read: N, write: N, long_write: N) -> N:
    plain, cheap, dear, dearest = rates
    total = (prompt - read - write) * plain + read * cheap + (write - long_write) * dear + long_write * dearest  # type: ignore[operator]
    return total / 1e6  # type: ignore[no-any-return]


def usd_of(outcome: Outcome, rates: Rates[float]) -> float:
    return input_usd(rates, outcome.prompt_tokens, outcome.read_tokens, outcome.write_tokens, outcome.long_write_tokens)


def outcomes(calls: Iterable[PricedCall], versions: Sequence[Mapping[int, Editor]]) -> Iterator[list[Outcome]]:
    """For each call, its outcome as logged and then in each version. A version has an editor for some groups.

    The calls are those that can share an entry, in the order of their start times.
    """
    logged, caches = Cache(), [Cache() for _ in versions]
    for number, one in enumerate(calls, 1):
        request, as_logged = serve_logged(logged, one.call)
        found = [as_logged]
        for cache, editors in zip(caches, versions, strict=True):
            editor = editors.get(one.group)
            found.append(cache.serve(editor.edit(request, one.verdict) if editor else request))
        # The counts of a call with several passes do not show what any one of them read.
        yield [as_logged] * len(found) if one.call.flags & MULTI_PASS else found
        if number % _EVICTION_CALLS == 0:
            for cache in (logged, *caches):
                cache.evict(one.call.at)
