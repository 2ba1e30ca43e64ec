"""Why a request paid again for text that it shares with its reference, although no entry has its exact prefix."""

import msgspec

from cachewhy.analysis.divergence.locating import Divergence, locate
from cachewhy.analysis.divergence.text import common_prefix
from cachewhy.analysis.replay.cache import Match, context_obstacle, timing_obstacle
from cachewhy.analysis.replay.missed_entries import blame_identical
from cachewhy.analysis.replay.overlap import shared_later_bytes
from cachewhy.analysis.replay.references import References
from cachewhy.analysis.replay.turn import COMPACTED_SHARE, LEAST_LOSS_TOKENS, Turn
from cachewhy.calls import REMAPPED
from cachewhy.prompts import layout as at
from cachewhy.prompts.pages import Texts

_HOUR = 3600
_SIBLING_SHARE = 0.8
_BOILERPLATE_TOKENS, _BOILERPLATE_SHARE = 512, 0.25


class _Pair(msgspec.Struct, gc=False):
    turn: Turn
    reference: Turn
    continues: bool  # the reference is the previous turn of the same conversation
    texts: Texts
    block: int = 0  # the first that differs

    def __post_init__(self) -> None:
        self.block = common_prefix(self.turn.blocks, self.reference.blocks, at.WIDTH)

    @property
    def is_in_head(self) -> bool:
        return self.block < self.turn.head_blocks

    def shared_tokens(self, end: int) -> int:
        """Of the first `end` blocks, before and after the difference."""
        block = min(self.block, end)
        return self.turn.tokens_at(block, shared_later_bytes(self.turn, self.reference, block, end, self.texts))

    def divergence(self, may_be_history: bool = True) -> Divergence:
        is_history = may_be_history and self.continues and not self.is_in_head
        return locate(self.turn, self.reference, self.block, is_history, self.texts)

    def blame(self, cause: str, lost_tokens: int) -> None:
        turn = self.turn
        turn.cause, turn.reference, turn.lost_tokens, turn.detail = cause, self.reference, lost_tokens, None
        turn.shared_blocks = self.block
        turn.unshared_tail_blocks = len(self.reference.ids) - self.block if self.continues else None


def blame_no_caching(turn: Turn, earlier: References, texts: Texts) -> None:
    """Nothing was read or written, at a provider that caches only at breakpoints."""
    if turn.marks and not at.markers(turn.layout):
        return  # only the provider's own breakpoint: nothing was asked for, and nothing is missing
    minimum = turn.rules.minimum_tokens
    if turn.marks and turn.cacheable < 2 * minimum:  # published minimums have been too low
        turn.cause = "below_minimum"
    reference, continues = earlier.by_messages(turn, 0) or (earlier.closest(turn), False)
    if not reference or _is_out_of_reach(turn, reference):
        return
    pair = _Pair(turn, reference, continues, texts)
    if turn.cause == "below_minimum":
        turn.reference = reference
        turn.lost_tokens = turn.tokens_at(max((end for end in turn.marks if end <= pair.block), default=0))
    elif turn.tokens_at(pair.block) >= minimum:
        pair.blame("no_breakpoint", turn.tokens_at(pair.block))
        turn.detail = "The markers in the log did not reach the provider." if turn.marks else None
    elif not turn.marks and pair.is_in_head and turn.prompt >= minimum:
        # Two faults: a breakpoint would not help until the changing value has moved.
        shared = pair.shared_tokens(len(turn.ids) if continues else turn.head_blocks)
        if shared >= minimum:
            _blame_change(pair, "prefix_changed", pair.divergence(), shared)
            turn.detail = "The request also has no cache breakpoint."


def note_rare_variant(turn: Turn, earlier: References, expired: Match, texts: Texts) -> None:
    """An expired head would have been kept alive by its siblings, had the slot that sets it apart come later."""
    sibling = earlier.latest(turn)
    if expired.end > turn.head_blocks or sibling is turn or turn.at - sibling.at > sibling.short_lifetime:
        return
    pair = _Pair(turn, sibling, False, texts)
    if pair.block < expired.end:
        lost = turn.tokens_at(expired.end) - turn.read
        turn.is_in_head = pair.shared_tokens(expired.end) - turn.read >= _SIBLING_SHARE * lost


def blame_changes(turn: Turn, earlier: References, longest: Match | None, texts: Texts) -> None:
    """Compare the part that no identical entry covers with the request that it should have followed."""
    covered = longest.end if longest else 0
    covered_tokens = max(turn.read, longest.entry.tokens if longest else 0)
    if covered >= turn.last_mark or turn.cacheable - covered_tokens < LEAST_LOSS_TOKENS:
        return
    found = earlier.by_messages(turn, covered)
    if not found and longest and turn.head_blocks < covered == longest.entry.holder.last_mark:
        turn.only_appended = True
        return
    reference, continues = found or (earlier.closest(turn), False)
    if not reference or reference.cached - turn.read < LEAST_LOSS_TOKENS:
        turn.only_appended = continues
        return
    pair = _Pair(turn, reference, continues, texts)
    if min(pair.block, turn.last_mark) >= reference.last_mark and turn.rules.style != "automatic":
        turn.only_appended = True
        return
    shared = min(pair.shared_tokens(turn.last_mark), reference.cached)
    if shared - covered_tokens < LEAST_LOSS_TOKENS or shared < turn.rules.minimum_tokens:
        return
    if _is_out_of_reach(turn, reference if continues else earlier.latest(turn)):
        if continues:
            blame_identical(turn, reference, "ttl_expired", shared, pair.block)
    elif turn.rules.style == "automatic":
        _blame_automatic(pair, shared)
    elif pair.block < turn.last_mark:
        _blame_breakpoints(pair, shared)
    if turn.divergence and not continues and turn.is_in_head:
        turn.idle_seconds = turn.at - earlier.latest(turn).at  # once fixed, any request keeps the prefix alive


def _blame_automatic(pair: _Pair, shared: int) -> None:
    """Such a cache matches inside a block, so all before the differing character should have been read."""
    turn, reference = pair.turn, pair.reference
    divergence = pair.divergence() if pair.block < min(len(turn.ids), len(reference.ids)) else None
    same = turn.tokens_at(pair.block, divergence.same_bytes if divergence else 0)
    is_cacheable = same >= turn.rules.minimum_tokens
    if is_cacheable and turn.cause in ("hit", "cold_start"):
        obstacle = timing_obstacle(turn, reference.ready_at, reference.at + reference.short_lifetime)
        if reference.contexts != turn.contexts:
            obstacle = context_obstacle(turn, reference)
        blame_identical(turn, reference, obstacle, same, pair.block)
    if divergence and _is_worth_keeping(pair, shared - same):
        _blame_change(pair, "prefix_changed", divergence, shared, max(0, same - turn.read) if is_cacheable else 0)


def _blame_breakpoints(pair: _Pair, shared: int) -> None:
    turn, reference = pair.turn, pair.reference
    same = turn.tokens_at(pair.block)
    later, unmarked = shared - same, same - turn.read
    their_rest = at.block_traits(reference.layout)[pair.block + 1 : reference.last_mark]
    is_at_their_end = pair.block >= reference.head_blocks and not at.messages_opened(their_rest)
    if later < LEAST_LOSS_TOKENS or (is_at_their_end and later < unmarked):
        # The shared prefix has no entry of its own. That is a fault only if the block after it never comes back.
        turn.only_appended = reference.only_appended and is_at_their_end
        was_read = reference.read > same - LEAST_LOSS_TOKENS or reference.read_up_to > same or turn.only_appended
        if (is_at_their_end or not pair.continues) and not was_read and same >= turn.rules.minimum_tokens:
            _blame_change(pair, "breakpoint_misplaced", pair.divergence(may_be_history=False), same)
        elif pair.continues and not turn.only_appended:
            _blame_change(pair, "prefix_changed", pair.divergence(), shared)
    elif _is_worth_keeping(pair, later):
        _blame_change(pair, "prefix_changed", pair.divergence(), shared)


def _is_out_of_reach(turn: Turn, reference: Turn) -> bool:
    """No lifetime would have kept its entry, so what differs from it is beside the point."""
    return turn.at - reference.at > max(_HOUR, turn.lifetime(at.LONG_LIVED))


def _is_worth_keeping(pair: _Pair, tokens: int) -> bool:
    """A little fixed wording around a new document or question is no broken prefix."""
    if pair.continues or pair.is_in_head:
        return tokens >= LEAST_LOSS_TOKENS
    paid = pair.turn.cacheable - pair.turn.read
    return tokens >= max(LEAST_LOSS_TOKENS, min(_BOILERPLATE_TOKENS, _BOILERPLATE_SHARE * paid))


def _blame_change(pair: _Pair, cause: str, divergence: Divergence, shared: int, missed_anyway: int = 0) -> None:
    """Unless a cause that the request already has lost more."""
    turn, reference = pair.turn, pair.reference
    lost, idle = turn.in_steps(shared) - turn.read, turn.at - reference.at
    # An older entry that expired would not have mattered, had the previous turn's head been kept.
    overrules = pair.continues and pair.is_in_head and idle <= reference.short_lifetime
    other_loss = 0 if overrules else turn.lost_tokens or 0
    if lost - missed_anyway < LEAST_LOSS_TOKENS or lost - max(missed_anyway, other_loss) <= other_loss:
        return
    pair.blame(cause, lost - missed_anyway)
    turn.idle_seconds = idle
    if divergence.change == "key_order" and turn.flags & REMAPPED:
        turn.cause, turn.detail = "unknown", "Only key order differs, and this logger does not keep it."
        return
    turn.divergence, turn.token_index = divergence, turn.tokens_at(pair.block, divergence.same_bytes)
    turn.is_in_head = pair.is_in_head and cause == "prefix_changed"
    if pair.continues and not turn.is_in_head:
        turn.is_expected |= turn.prompt < COMPACTED_SHARE * reference.prompt or turn.diagnostic == "context_compacted"
    if divergence.change == "history_truncated":
        # The fix lets the history grow to twice the window, and then cuts it back. Zero marks such a cut.
        dropped = (reference.dropped_tokens or 0) + max(1, reference.cached - shared)
        turn.dropped_tokens = dropped if dropped <= lost else 0
