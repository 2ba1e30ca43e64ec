"""The check as one call in a unit test."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from cachewhy.checks.checker import Checker
from cachewhy.checks.results import CheckResult, headline
from cachewhy.config import load_config
from cachewhy.errors import InputError
from cachewhy.ingest.bodies import sent_from
from cachewhy.words import printable


def assert_cacheable(requests: Iterable[dict[str, Any]], *, config: str | Path | None = None) -> None:
    """Raise AssertionError if these request bodies, sent in this order, would miss the prompt cache.

    What cannot be judged, such as a single request, is a warning.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    if isinstance(requests, dict | str | Path):
        raise InputError("`assert_cacheable` takes a list of request bodies. For a file, call `cachewhy.check(path)`.")
    checker = Checker(load_config(config))
    checker.check(sent_from(body, f"request {number}") for number, body in enumerate(requests, 1))
    if checker.result.faults:
        raise AssertionError("\n".join(_lines(checker.result)))
    for note in checker.result.notes:
        warnings.warn(printable(note), stacklevel=2)


def _lines(result: CheckResult) -> Iterator[str]:
    yield headline(result)
    for fault in result.faults:
        place = f", at {fault.path}" if fault.path else ""
        yield printable(f"{fault.cause} in {fault.origin}{place}: {fault.summary}")
        if fault.was is not None and fault.now is not None:
            yield f"    was  {printable(fault.was)}"
            yield f"    now  {printable(fault.now)}"
            if fault.caret is not None:
                yield f"         {' ' * len(printable(fault.now[: fault.caret]))}^"
        yield printable(f"Fix: {fault.fix}")
        for label, lines in (("before", fault.fix_before), ("after", fault.fix_after)):
            for number, line in enumerate(lines.split("\n") if lines else ()):
                yield f"    {'' if number else label:8}{printable(line)}"
