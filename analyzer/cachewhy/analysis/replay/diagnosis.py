"""The replay: gives each request its cause and reference, and credits the writes that it read.

The logged counts always win. The model of the cache only explains them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from cachewhy.analysis.replay.cache import Cache, Match
from cachewhy.analysis.replay.changed_text import blame_changes, blame_no_caching, note_rare_variant
from cachewhy.analysis.replay.missed_entries import blame_entry
from cachewhy.analysis.replay.references import References
from cachewhy.analysis.replay.turn import LEAST_LOSS_TOKENS, Turn
from cachewhy.calls import MULTI_PASS, PREWARM
from cachewhy.prompts import layout as at
from cachewhy.prompts.pages import Texts

ESTIMATE_ERROR = 0.4  # how far a token position that no count pins can be off


def replay(turns: Iterable[Turn], texts: Texts) -> Iterator[Turn]:
    """Later turns still credit the writes of those already given."""
    cache = Cache()
    references: dict[str, References] = defaultdict(References)
    for turn in turns:
        earlier = references[turn.template_id]
        longest, readable, read = _look_up(turn, cache)
        _place_read(turn, read)
        turn.cause = "hit" if turn.read else "cold_start"
        turn.is_expected = bool(turn.flags & PREWARM)
        if readable:
            turn.predicted_read_tokens = turn.in_steps(readable.entry.tokens)
        if turn.rules.style != "automatic" and not turn.read and not turn.write and (turn.write == 0 or not turn.marks):
            blame_no_caching(turn, earlier, texts)
        elif not (turn.flags & MULTI_PASS and turn.read) and turn.cacheable - turn.read >= LEAST_LOSS_TOKENS:
            for match in (longest, readable) if longest is not readable else (longest,):
                if match and (match is not read or turn.rules.style == "automatic"):
                    blame_entry(turn, match, readable)
            blame_changes(turn, earlier, longest, texts)
            if longest and turn.cause == "ttl_expired":
                note_rare_variant(turn, earlier, longest, texts)
            if turn.only_appended and turn.unshared_tail_blocks is None:
                turn.unshared_tail_blocks = 0
        if turn.cause == "cold_start" and (latest := earlier.latest(turn)) is not turn:
            turn.idle_seconds = turn.at - latest.at
        _store(turn, cache, read)
        earlier.add(turn)
        yield turn


def _look_up(turn: Turn, cache: Cache) -> tuple[Match | None, Match | None, Match | None]:
    """The longest identical entry, the longest that should be readable, and the one that the logged read fits."""
    longest = readable = read = None
    for match in cache.matches(turn, turn.marks):
        longest = longest or match
        if not readable and not match.obstacle:
            readable = match
        if turn.read and _fits(turn, match) and (not read or _misfit(turn, match) < _misfit(turn, read)):
            read = match
        if readable and (match.entry.tokens <= turn.read or not turn.read):
            break
    return longest, readable, read


def _misfit(turn: Turn, match: Match) -> int:
    return abs(match.entry.tokens - turn.read)


def _fits(turn: Turn, match: Match) -> bool:
    if turn.rules.style == "automatic":
        return True
    slack = LEAST_LOSS_TOKENS if match.entry.is_exact else ESTIMATE_ERROR * match.entry.tokens
    return match.entry.tokens - turn.read < slack and match.entry.holder.model == turn.model


def _place_read(turn: Turn, read: Match | None) -> None:
    """Find the block at which the logged read ended."""
    if not turn.read or turn.rules.style == "automatic":
        return
    if read and _misfit(turn, read) < (LEAST_LOSS_TOKENS if read.entry.is_exact else ESTIMATE_ERROR * turn.read):
        turn.place_read(turn.last_mark if turn.write == 0 else read.end)
        return
    turn.is_read_unexplained = not (turn.flags & MULTI_PASS or (read and read.entry.holder.flags & MULTI_PASS))
    if turn.write == 0:
        turn.place_read(turn.last_mark)
        return
    ends = range(read.end + 1 if read else 1, turn.last_mark)
    likely = [end for end in ends if end in turn.marks and abs(turn.tokens_at(end) - turn.read) < 0.2 * turn.read]
    turn.place_read(min(likely or ends, key=lambda end: abs(turn.tokens_at(end) - turn.read), default=0))


def _store(turn: Turn, cache: Cache, read: Match | None) -> None:
    if read:
        if (writer := read.entry.writer) and writer.read_up_to < turn.read:
            writer.read_up_to = turn.read
        if read.end == turn.hit_blocks and turn.has_exact_counts:
            read.entry.tokens, read.entry.is_exact = turn.read, True
        cache.renew(read.entry, turn)
    is_automatic, has_exact_counts = turn.rules.style == "automatic", turn.has_exact_counts
    if has_exact_counts and not turn.cached:
        return
    if turn.write and turn.is_timed:
        turn.expires_at = turn.at + turn.lifetime(at.LONG_LIVED if at.LONG_LIVED in turn.marks.values() else 0)
    least = turn.rules.minimum_tokens * (1 if is_automatic else 1 - ESTIMATE_ERROR)
    for end, code in turn.marks.items():
        tokens = 0 if turn.flags & MULTI_PASS else turn.tokens_at(end)
        is_exact = has_exact_counts and end in (turn.last_mark, turn.hit_blocks)
        if is_exact or tokens >= least or turn.flags & MULTI_PASS:
            is_written = tokens > turn.read + LEAST_LOSS_TOKENS if is_automatic else end > turn.hit_blocks
            cache.put(turn, end, turn.lifetime(code), tokens, is_exact, is_written)
