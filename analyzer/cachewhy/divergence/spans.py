"""Every difference between two prompts, not just the first: a second changing value hides behind the first."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

from cachewhy.divergence.locating import Body, Divergence, locate
from cachewhy.divergence.text import first_change
from cachewhy.prompts import layout as at
from cachewhy.prompts.pages import Texts, role_and_body

_LINES, _WORDS = re.compile(r"[^\n]*\n|[^\n]+"), re.compile(r"\S+\s*|\s+")
_SENTENCES = re.compile(r".+?(?:[.!?,] |$)", re.DOTALL)
_MOST_PIECES = {_LINES: 5000, _SENTENCES: 2000, _WORDS: 300}  # the matcher can take time quadratic in these
_SAME_VALUE_GAP = 12


class Span(NamedTuple):
    """was[old_start:old_end] became now[start:end]."""

    old_start: int
    old_end: int
    start: int
    end: int


def changed_spans(was: str, now: str) -> list[Span]:
    spans: list[Span] = []
    for span in _refined(was, now, Span(0, len(was), 0, len(now)), list(_MOST_PIECES)):
        if spans and span.start - spans[-1].end <= _SAME_VALUE_GAP and "\n" not in now[spans[-1].end - 1 : span.start]:
            spans[-1] = Span(spans[-1].old_start, span.old_end, spans[-1].start, span.end)
        else:
            spans.append(span)
    return spans


def paired_blocks(now: Body, was: Body) -> list[tuple[int | None, int | None]]:
    """The blocks of both prompts side by side, as (block of `was`, block of `now`). None faces an odd one out."""
    pairs: list[tuple[int | None, int | None]] = []
    for _, old, old_end, new, new_end in SequenceMatcher(None, was.ids, now.ids, autojunk=False).get_opcodes():
        for step in range(max(old_end - old, new_end - new)):
            pairs.append((old + step if old + step < old_end else None, new + step if new + step < new_end else None))
    return pairs


def differences(now: Body, was: Body, end: int, texts: Texts) -> Iterator[Divergence]:
    """The changed values in the first `end` blocks, in prompt order. The tools count as one place."""
    has_tool_change = False
    for old, new in paired_blocks(now, was):
        if old is not None and new is not None and (new >= end or now.ids[new] == was.ids[old]):
            continue
        body, block = (was, old or 0) if new is None else (now, new)
        traits = at.block_traits(body.layout)[block]
        if traits & at.FORM_MASK == at.TOOL:
            if not has_tool_change and now.ids[:block] == was.ids[:block]:
                yield locate(now, was, block, False, texts)
            has_tool_change = True
        elif old is not None and new is not None and traits & at.KIND_MASK == at.TEXT:
            yield from _in_text(at.text_path(now.dialect, now.layout, new), texts(was.ids[old]), texts(now.ids[new]))


def _in_text(path: str, old_payload: bytes | None, new_payload: bytes | None) -> Iterator[Divergence]:
    if not (old_payload and new_payload):
        return
    was, now = (role_and_body(payload)[1].decode(errors="replace") for payload in (old_payload, new_payload))
    for span in changed_spans(was, now):
        before = now[max(0, span.start - 60) : span.start]
        old, new = before + was[span.old_start : span.old_end + 60], before + now[span.start : span.end + 60]
        found = first_change(old.encode(), new.encode())
        yield Divergence(
            path, found.kind, found.was, found.now, span.start - len(before) + found.char_offset, found.caret
        )


def _refined(was: str, now: str, span: Span, patterns: list[re.Pattern[str]]) -> Iterator[Span]:
    if not patterns or span.old_start == span.old_end or span.start == span.end:
        yield span
        return
    old, new = patterns[0].findall(was, span.old_start, span.old_end), patterns[0].findall(now, span.start, span.end)
    old_at = [*accumulate(map(len, old), initial=span.old_start)]
    new_at = [*accumulate(map(len, new), initial=span.start)]
    head = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    ends = zip(reversed(old[head:]), reversed(new[head:]), strict=False)
    tail = next((n for n, (a, b) in enumerate(ends) if a != b), min(len(old), len(new)) - head)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    matcher = SequenceMatcher(None, old, new)
    is_too_much = max(len(old), len(new)) > _MOST_PIECES[patterns[0]] and matcher.quick_ratio() < 0.9
    if (
        is_too_much
        or (len(old) > 8 and matcher.quick_ratio() < 0.2)
        or (patterns[0] is _WORDS and matcher.ratio() < 0.5)
    ):
        yield Span(old_at[head], old_at[head + len(old)], new_at[head], new_at[head + len(new)])
        return
    for tag, a, a_end, b, b_end in matcher.get_opcodes():
        if tag != "equal":
            inner = Span(old_at[head + a], old_at[head + a_end], new_at[head + b], new_at[head + b_end])
            yield from _refined(was, now, inner, patterns[1:])
