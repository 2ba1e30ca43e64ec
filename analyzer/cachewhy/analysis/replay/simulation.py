"""Replays one template's requests with other breakpoints or lifetimes, and predicts their counts."""

from collections import Counter
from collections.abc import Iterator

from cachewhy.analysis.changes import Change
from cachewhy.analysis.replay.cache import Cache
from cachewhy.analysis.replay.turn import Turn
from cachewhy.calls import MULTI_PASS
from cachewhy.prompts import layout as at

Counts = tuple[int, int, int, int]  # prompt, read, write, and the long-lived part of the write


def simulate(turns: list[Turn], change: Change) -> Iterator[Counts | None]:
    """None for a request that the change leaves as it was logged."""
    cache = Cache()
    shared_end, tail = _lasting_positions(turns)
    for turn in turns:
        if turn.rules.style == "automatic" or turn.flags & MULTI_PASS:
            yield None
            continue
        asked, padding = _marks(turn, change, shared_end, tail), 0
        if change.breakpoints == "padded" and asked and not turn.cached:
            padding = max(0, turn.rules.minimum_tokens - turn.tokens_at(min(asked)))
        minimum = min(turn.rules.minimum_tokens, turn.read or turn.cached or turn.rules.minimum_tokens)
        marks, tokens, cached, long_lived = {}, {}, 0, 0
        for end, code in asked.items():
            if (count := turn.tokens_at(end) + padding) >= minimum:
                marks[end], tokens[end], cached = code, count, count
                long_lived = count if code == at.LONG_LIVED else long_lived
        read = 0
        for match in cache.matches(turn, marks):
            if not match.obstacle:
                read = min(cached, turn.tokens_at(match.end) + padding)
                cache.renew(match.entry, turn)
                break
        if turn.cause in ("provider_miss", "unknown"):
            read = min(read, turn.read)
        if turn.read > read and (change.lifetime != "short" or turn.is_read_unexplained):
            read = min(turn.read, cached)  # it may have come from traffic outside this template or log
        for end, code in marks.items():
            cache.put(turn, end, turn.lifetime(code), tokens[end], False, tokens[end] > read)
        yield turn.prompt + padding, read, cached - read, max(0, long_lived - read)


def _lasting_positions(turns: list[Turn]) -> tuple[int | None, int]:
    """The prefix that conversations share, and how many blocks at a turn's end the next turn does not repeat."""
    unmarked = [turn for turn in turns if turn.cause in ("no_breakpoint", "breakpoint_misplaced")]
    ends = Counter(turn.shared_blocks for turn in unmarked if turn.unshared_tail_blocks is None)
    tails = Counter(turn.unshared_tail_blocks for turn in unmarked if turn.unshared_tail_blocks is not None)
    return ends.most_common(1)[0][0] if ends else None, tails.most_common(1)[0][0] if tails else 0


def _marks(turn: Turn, change: Change, shared_end: int | None, tail: int) -> dict[int, int]:
    marks, count = turn.marks, len(turn.ids)
    if change.breakpoints == "without_last":
        marks = {end: code for end, code in marks.items() if end != turn.last_mark}
    elif change.breakpoints in ("shared", "turns"):
        added = [min(count, shared_end or turn.head_blocks), count - tail if change.breakpoints == "turns" else 0]
        kept = {end: code for end, code in marks.items() if end <= max(added) or turn.rules.style == "implicit"}
        code = marks.get(turn.last_mark, at.SHORT_LIVED)
        marks = dict(sorted(({end: code for end in added if end > 0} | kept).items()))
    if change.lifetime == "short":
        return dict.fromkeys(marks, at.SHORT_LIVED)
    if change.lifetime and turn.rules.long_lifetime_seconds:
        is_all = change.lifetime == "long" or turn.rules.style == "implicit"
        return {end: at.LONG_LIVED if is_all or end <= turn.head_blocks else code for end, code in marks.items()}
    return marks
