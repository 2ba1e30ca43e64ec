"""Runs `check` and `apply` on a folder of recorded exchange logs: python tests/recorded_traffic.py FOLDER

A conversation in which every call after the first read the cache must pass the check, with its usage and without.
Every request must come through the searched plans and some drawn ones whole and valid.
"""

import json
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

from plans_by_hand import plans_for
from request_shapes import losses, refusals

from cachewhy.checks.checker import Checker
from cachewhy.config import Config
from cachewhy.errors import InputError
from cachewhy.ingest.bodies import Sent, bodies_in


def has_hit(before, usage):
    """A call whose prefix broke half way has a read too."""
    return before and usage and 2 * (usage.read_tokens or 0) > min(before.prompt_tokens, usage.prompt_tokens)


def false_alarms(log, tally):
    if len(log) < 2 or not all(has_hit(before.usage, sent.usage) for before, sent in pairwise(log)):
        return
    for requests in (log, [Sent(sent.body, f"{sent.origin} without its usage") for sent in log]):
        checker = Checker(Config())
        try:
            checker.check(requests)
        except InputError:  # the provider holds the prompt
            return
        yield from (f"{fault.origin}: {fault.summary}" for fault in checker.result.faults)
    tally["conversations that hit"] += 1


def bad_rewrites(log, tally):
    changed = set()
    for number, (plan, saved) in enumerate(plans_for([sent.body for sent in log], range(6), log[0].url)):
        for sent in log:
            if (after := saved.apply(sent.body)) is sent.body:
                continue
            changed |= {sent.origin} if after != sent.body else set()
            found = {*losses(sent.body, after, plan.moves_text), *refusals(after)} - {*refusals(sent.body)}
            if (number < 2 or not plan.moved) and json.dumps(saved.apply(after)) != json.dumps(after):
                found.add("it changes again")
            yield from (f"{sent.origin}: {words}, by {plan}" for words in found)
    tally.update({"requests": len(log), "requests that a plan changed": len(changed)})


def main(folder):
    tally, found = Counter(), []
    for path in sorted(Path(folder).rglob("*.jsonl")):
        log = list(bodies_in(path))
        found += [*false_alarms(log, tally), *bad_rewrites(log, tally)]
    print(*found, *(f"{count:,} {name}" for name, count in tally.items()), f"{len(found)} wrong", sep="\n")
    sys.exit(bool(found) or not tally["conversations that hit"])


if __name__ == "__main__":
    main(sys.argv[1])
