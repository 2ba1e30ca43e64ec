"""Why a request did not read a cached prefix with the very same text."""

import msgspec

from cachewhy.analysis.replay.cache import Match
from cachewhy.analysis.replay.turn import LEAST_LOSS_TOKENS, Turn
from cachewhy.calls import REMAPPED, TRUNCATED
from cachewhy.prompts import layout as at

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
_UNCERTAIN_MINIMUM = 1.25
_SAME_MOMENT_SECONDS = 1


def blame_entry(turn: Turn, match: Match, readable: Match | None) -> None:
    """The cache had this very prefix, and the request did not read it."""
    entry = match.entry
    tokens = entry.tokens if entry.holder.model == turn.model else min(entry.tokens, 1) * turn.tokens_at(match.end)
    may_be_too_short = not entry.is_exact and tokens < _UNCERTAIN_MINIMUM * turn.rules.minimum_tokens
    if may_be_too_short and turn.rules.style != "automatic":
        return
    reachable = readable.entry.tokens if readable and readable is not match else 0
    if tokens - reachable >= LEAST_LOSS_TOKENS:
        blame_identical(turn, entry.holder, match.obstacle, min(tokens, turn.prompt), match.end)


def blame_identical(turn: Turn, holder: Turn, obstacle: str | None, tokens: int, end: int) -> None:
    lost = turn.in_steps(tokens) - turn.read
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
    if turn.cause == "provider_miss" and not turn.is_timed:
        return "The log has no times, so the entry may simply have expired. Log a timestamp to tell."
    if turn.cause != "parameter_changed":
        return None
    was, now = msgspec.json.decode(holder.settings), msgspec.json.decode(turn.settings)
    names = [name for name in was | now if was.get(name) != now.get(name)]
    changes = "; ".join(f"{name}: {was.get(name, 'default')} to {now.get(name, 'default')}" for name in names)
    return changes or turn.diagnostic or "images: added or removed"


def _has_media(turn: Turn) -> bool:
    return at.MEDIA in at.block_kinds(turn.layout)
