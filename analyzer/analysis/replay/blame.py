"""Decides why a request read less than it could have. Of several causes, the one that lost most is kept."""

import msgspec

from analyzer.analysis.divergence.locating import Divergence, locate
from analyzer.analysis.divergence.text import common_prefix
from analyzer.analysis.replay.cache import Match, context_obstacle, timing_obstacle
from analyzer.analysis.replay.overlap import shared_later_bytes
from analyzer.analysis.replay.references import References
from analyzer.analysis.replay.turn import LEAST_LOSS_TOKENS, Turn
from analyzer.calls import REMAPPED, TRUNCATED
from analyzer.prompts import layout as at
from analyzer.prompts.pages import Texts

UNMARKED_TOO = "The request also has no cache breakpoint."
COMPACTED_SHARE = 0.7  # a turn this much shorter than the one before had its history summarised
DIAGNOSED = {
    "model_changed": "model_changed",
    "prompt_cache_key_changed": "scope_changed",
    **dict.fromkeys(("system_changed", "tools_changed", "messages_changed", "input_changed"), "prefix_changed"),
    **dict.fromkeys(
        ("text_format_changed", "reasoning_effort_changed", "verbosity_changed", "service_tier_changed"),
        "parameter_changed",
    ),
}
_BEST_EFFORT_SHARE = 0.25  # automatic caches routinely trail the shared prefix by a few steps
_SERVER_TOOL_SHARE = 0.1  # a server tool's passes add to the counts, and not every response says so
_SIBLING_SHARE = 0.8
_UNCERTAIN_MINIMUM = 1.25
_SAME_MOMENT_SECONDS, _HOUR = 1, 3600
_BOILERPLATE_TOKENS, _BOILERPLATE_SHARE = 512, 0.25


def blame_entry(turn: Turn, match: Match, readable: Match | None) -> None:
    """The cache had this very prefix, and the request did not read it."""
    entry = match.entry
    tokens = entry.tokens if entry.holder.model == turn.model else min(entry.tokens, 1) * turn.tokens_at(match.end)
    if (
        not entry.is_exact
        and turn.rules.style != "automatic"
        and tokens < _UNCERTAIN_MINIMUM * turn.rules.minimum_tokens
    ):
        return
    reachable = readable.entry.tokens if readable and readable is not match else 0
    if tokens - reachable >= LEAST_LOSS_TOKENS:
        _blame_identical(turn, entry.holder, match.obstacle, min(tokens, turn.prompt), match.end)


def blame_no_caching(turn: Turn, earlier: References, texts: Texts) -> None:
    """Nothing was read or written, at a provider that caches only at breakpoints."""
    minimum = turn.rules.minimum_tokens
    is_too_short = turn.marks and turn.cacheable < 2 * minimum  # published minimums have been too low
    if turn.marks and not at.markers(turn.layout):
        return  # only the provider's own breakpoint: nothing was asked for, and nothing is missing
    if is_too_short:
        turn.cause = "below_minimum"
    reference, continues = earlier.by_messages(turn, 0) or (earlier.closest(turn), False)
    if not reference or _is_out_of_reach(turn, reference):
        return
    block = common_prefix(turn.blocks, reference.blocks, at.WIDTH)
    if turn.cause == "below_minimum":
        turn.reference = reference
        turn.lost_tokens = turn.tokens_at(max((end for end in turn.marks if end <= block), default=0))
    elif turn.tokens_at(block) >= minimum and not is_too_short:
        turn.cause, turn.reference, turn.lost_tokens = "no_breakpoint", reference, turn.tokens_at(block)
        turn.detail = "The markers in the log did not reach the provider." if turn.marks else None
        _note_shared(turn, reference, block, continues)
    elif not turn.marks and block < turn.head_blocks and turn.prompt >= minimum:
        # Two faults: a breakpoint would not help until the changing value has moved.
        end = len(turn.ids) if continues else turn.head_blocks
        shared = turn.tokens_at(block, shared_later_bytes(turn, reference, block, end, texts))
        if shared >= minimum:
            divergence = _locate(turn, reference, block, continues, texts)
            _blame_change(turn, "prefix_changed", reference, block, continues, divergence, shared, 0)
            turn.detail = UNMARKED_TOO


def note_rare_variant(turn: Turn, earlier: References, expired: Match, texts: Texts) -> None:
    """An expired head would have been kept alive by its siblings, had the slot that sets it apart come later."""
    sibling = earlier.latest(turn)
    if expired.end > turn.head_blocks or sibling is turn or turn.at - sibling.at > sibling.short_lifetime:
        return
    block = common_prefix(turn.blocks, sibling.blocks, at.WIDTH)
    if block < expired.end:
        shared = turn.bytes_to[block] + shared_later_bytes(turn, sibling, block, expired.end, texts)
        turn.is_in_head = shared - turn.bytes_to[turn.hit_blocks] >= _SIBLING_SHARE * (
            turn.bytes_to[expired.end] - turn.bytes_to[turn.hit_blocks]
        )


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
    block = min(common_prefix(turn.blocks, reference.blocks, at.WIDTH), turn.last_mark)
    if block >= reference.last_mark and turn.rules.style != "automatic":
        turn.only_appended = True
        return
    shared = turn.tokens_at(block, shared_later_bytes(turn, reference, block, turn.last_mark, texts))
    shared = min(shared, reference.cached)
    if shared - covered_tokens < LEAST_LOSS_TOKENS or shared < turn.rules.minimum_tokens:
        return
    if _is_out_of_reach(turn, reference if continues else earlier.latest(turn)):
        if continues:
            _blame_identical(turn, reference, "ttl_expired", shared, block)
    elif turn.rules.style == "automatic":
        _blame_automatic(turn, reference, block, continues, shared, texts)
    elif block < turn.last_mark:
        _blame_breakpoints(turn, reference, block, continues, shared, texts)
    if turn.divergence and not continues and turn.is_in_head:
        turn.idle_seconds = turn.at - earlier.latest(turn).at  # once fixed, any request keeps the prefix alive


def _blame_automatic(turn: Turn, reference: Turn, block: int, continues: bool, shared: int, texts: Texts) -> None:
    is_prefix = block >= min(len(turn.ids), len(reference.ids))
    divergence = None if is_prefix else _locate(turn, reference, block, continues, texts)
    same = turn.tokens_at(block, divergence.same_bytes if divergence else 0)
    if same >= turn.rules.minimum_tokens and turn.cause in ("hit", "cold_start"):
        obstacle = timing_obstacle(turn, reference.ready_at, reference.at + reference.short_lifetime)
        if reference.contexts != turn.contexts:
            obstacle = context_obstacle(turn, reference)
        _blame_identical(turn, reference, obstacle, same, block)
    if divergence and _is_worth_keeping(turn, block, continues, shared - same):
        missed_anyway = max(0, same - turn.read) if same >= turn.rules.minimum_tokens else 0
        _blame_change(turn, "prefix_changed", reference, block, continues, divergence, shared, missed_anyway)


def _blame_breakpoints(turn: Turn, reference: Turn, block: int, continues: bool, shared: int, texts: Texts) -> None:
    same = turn.tokens_at(block)
    later, unmarked = shared - same, same - turn.read
    is_at_their_end = block >= reference.head_blocks and not at.messages_opened(
        at.block_traits(reference.layout)[block + 1 : reference.last_mark]
    )
    if later < LEAST_LOSS_TOKENS or (is_at_their_end and later < unmarked):
        # The shared prefix has no entry of its own. That is a fault only if the block after it never comes back.
        turn.only_appended = reference.only_appended and is_at_their_end
        was_read = reference.read > same - LEAST_LOSS_TOKENS or reference.read_up_to > same or turn.only_appended
        if (is_at_their_end or not continues) and not was_read and same >= turn.rules.minimum_tokens:
            divergence = _locate(turn, reference, block, False, texts)
            _blame_change(turn, "breakpoint_misplaced", reference, block, continues, divergence, same, 0)
            return
        if not continues or turn.only_appended:
            return
    elif not _is_worth_keeping(turn, block, continues, later):
        return
    divergence = _locate(turn, reference, block, continues, texts)
    _blame_change(turn, "prefix_changed", reference, block, continues, divergence, shared, 0)


def _is_out_of_reach(turn: Turn, reference: Turn) -> bool:
    """No lifetime would have kept its entry, so what differs from it is beside the point."""
    return turn.at - reference.at > max(_HOUR, turn.lifetime(at.LONG_LIVED))


def _is_worth_keeping(turn: Turn, block: int, continues: bool, tokens: int) -> bool:
    """A little fixed wording around a new document or question is no broken prefix."""
    if continues or block < turn.head_blocks:
        return tokens >= LEAST_LOSS_TOKENS
    paid = turn.cacheable - turn.read
    return tokens >= max(LEAST_LOSS_TOKENS, min(_BOILERPLATE_TOKENS, _BOILERPLATE_SHARE * paid))


def _locate(turn: Turn, reference: Turn, block: int, continues: bool, texts: Texts) -> Divergence:
    return locate(turn, reference, block, continues and block >= turn.head_blocks, texts)


def _blame_change(
    turn: Turn,
    cause: str,
    reference: Turn,
    block: int,
    continues: bool,
    divergence: Divergence,
    shared: int,
    excused: int,
) -> None:
    lost = _in_steps(turn, shared) - turn.read
    # An older entry that expired would not have mattered, had the previous turn's head been kept.
    other_loss = (
        0
        if continues and block < turn.head_blocks and turn.at - reference.at <= reference.short_lifetime
        else turn.lost_tokens or 0
    )
    if lost - excused < LEAST_LOSS_TOKENS or lost - max(excused, other_loss) <= other_loss:
        return
    turn.reference, turn.lost_tokens, turn.idle_seconds = reference, lost - excused, turn.at - reference.at
    if divergence.change == "key_order" and turn.flags & REMAPPED:
        turn.cause, turn.detail = "unknown", "Only key order differs, and this logger does not keep it."
        return
    turn.cause, turn.divergence, turn.detail = cause, divergence, None
    turn.token_index = turn.tokens_at(block, divergence.same_bytes)
    turn.is_in_head = block < turn.head_blocks and cause == "prefix_changed"
    _note_shared(turn, reference, block, continues)
    if continues and not turn.is_in_head:
        turn.is_expected |= turn.prompt < COMPACTED_SHARE * reference.prompt or turn.diagnostic == "context_compacted"
    if divergence.change == "history_truncated":
        # The fix lets the history grow to twice the window, and then cuts it back. Zero marks such a cut.
        dropped = (reference.dropped_tokens or 0) + max(1, reference.cached - shared)
        turn.dropped_tokens = dropped if dropped <= lost else 0


def _blame_identical(turn: Turn, holder: Turn, obstacle: str | None, tokens: int, end: int) -> None:
    lost = _in_steps(turn, tokens) - turn.read
    least: float = LEAST_LOSS_TOKENS
    if not obstacle and turn.rules.style == "automatic":
        least = max(2 * least, _BEST_EFFORT_SHARE * tokens)
    elif not obstacle:
        least = max(least, _SERVER_TOOL_SHARE * tokens)
    if lost < least or 2 * lost <= (turn.lost_tokens or 0):
        return
    if turn.rules.cold_calls > 1 and not holder.read and end < len(holder.ids) and not obstacle:
        return
    turn.cause, turn.reference = obstacle or _unforeseen(turn, holder), holder
    turn.lost_tokens, turn.idle_seconds, turn.shared_blocks = lost, turn.at - holder.at, end
    turn.is_in_head = turn.cause in ("model_changed", "scope_changed", "parameter_changed") and end <= turn.head_blocks
    turn.detail = _difference(turn, holder)
    if turn.cause == "model_changed":  # one prompt sent to several models, or a fallback to another provider
        turn.is_expected |= turn.blocks == holder.blocks or turn.provider != holder.provider


def _unforeseen(turn: Turn, holder: Turn) -> str:
    """The rules say that the entry was readable, so look for what they do not know."""
    if DIAGNOSED.get(turn.diagnostic or "") or (turn.flags | holder.flags) & TRUNCATED:
        return DIAGNOSED.get(turn.diagnostic or "", "unknown")
    if turn.settings != holder.settings or (turn.rules.style == "markers" and _has_media(turn) != _has_media(holder)):
        return "parameter_changed"
    if turn.is_timed and holder.ready_at == holder.at and turn.at - holder.at < _SAME_MOMENT_SECONDS and holder.write:
        return "concurrent_write"
    return "unknown" if turn.flags & REMAPPED and turn.rules.style != "automatic" else "provider_miss"


def _difference(turn: Turn, holder: Turn) -> str | None:
    if turn.cause == "model_changed":
        return f"model: {holder.model} to {turn.model}"
    if turn.cause == "scope_changed":
        return f"scope: {holder.scope or holder.provider} to {turn.scope or turn.provider}"
    if turn.cause != "parameter_changed":
        return None
    was, now = msgspec.json.decode(holder.settings), msgspec.json.decode(turn.settings)
    names = [name for name in was | now if was.get(name) != now.get(name)]
    changes = "; ".join(f"{name}: {was.get(name, 'default')} to {now.get(name, 'default')}" for name in names)
    return changes or turn.diagnostic or "images: added or removed"


def _has_media(turn: Turn) -> bool:
    return any(traits & at.KIND_MASK == at.MEDIA for traits in at.block_traits(turn.layout))


def _in_steps(turn: Turn, tokens: int) -> int:
    return tokens - tokens % turn.rules.step_tokens


def _note_shared(turn: Turn, reference: Turn, block: int, continues: bool) -> None:
    turn.shared_blocks = block
    turn.unshared_tail_blocks = len(reference.ids) - block if continues else None
