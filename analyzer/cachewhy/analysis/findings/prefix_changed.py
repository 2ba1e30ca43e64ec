import re

import polars as pl

from cachewhy.analysis.changes import STABLE_AND_LONG, STABLE_PREFIX
from cachewhy.analysis.findings.cause import Advice, Cause, Evidence
from cachewhy.analysis.whatif import IS_RARE_VARIANT
from cachewhy.store import Row
from cachewhy.words import place

# Healthy agents often read a little less than the turn before cached, so from counts only a large fall is evidence.
_IS_CLEAR = ~pl.col("is_inferred") | (pl.col("lost_tokens") >= 1024)
_SENTENCE_END = re.compile(r"\n|[.!?] ")
WHAT = {
    "timestamp": "a timestamp",
    "identifier": "an identifier",
    "number": "a number",
    "whitespace": "whitespace",
    "text": "changing text",
    "media": "an image or file",
    "tool_order": "the order of the tools",
    "key_order": "the order of JSON keys",
    "tool_set": "a changed tool list",
    "history_edited": "an edit to earlier messages",
    "history_truncated": "messages dropped from the history",
}
_STRUCTURAL_FIXES = {
    "tool_order": ("Sort the tools by name before every request.", "tools in any order", "tools sorted by name"),
    "key_order": (
        "Serialise this JSON with its keys in one fixed order.",
        "keys in any order",
        "keys in a fixed order",
    ),
    "tool_set": (
        "Send one fixed tool list, and refuse calls to the tools that are off. Use deferred loading for large sets.",
        "only the tools in use now",
        "the same tools on every request",
    ),
    "history_edited": (
        "Only append to the history. Prune it rarely and in large steps, best when the cache is cold anyway.",
        "earlier messages rewritten",
        "earlier messages exactly as first sent",
    ),
    "history_truncated": (
        "Keep the history and only append. When it must shrink, drop many turns at once instead of one per request.",
        "the last few turns",
        "all turns since the last large cut",
    ),
    "whitespace": (
        "Build this text once, so that its spacing is always the same.",
        "spacing varies",
        "one fixed string",
    ),
}


def advise(evidence: Evidence) -> Advice:
    call = evidence.call
    if not call["path"]:
        word = f" The provider reports {call['detail']}." if call["detail"] else ""
        return Advice(
            f"Reads fall back although the cache was still alive, so the prompt changed (inferred from counts).{word}",
            "Keep tools, instructions and earlier messages the same between calls. Log request bodies to see the "
            "place.",
        )
    summary = (
        f"The prefix changes: {WHAT[call['change']]} in "
        f"{place(call['path'], call['char_offset'], call['token_index'])}."
    )
    for other in evidence.other_changes:
        summary += f" Also {WHAT[other.change]} in {place(other.path, other.char_offset)}."
    fell_to = f"token {call['read_tokens']:,}" if call["read_tokens"] else "the start of the prompt"
    summary += f" The cache falls back to {fell_to}, and about {call['lost_tokens']:,} tokens are paid for again."
    if structural := _STRUCTURAL_FIXES.get(call["change"]):
        fix, before, after = structural[0], f"{call['path']}: {structural[1]}", f"{call['path']}: {structural[2]}"
    else:
        fix, before, after = _move(evidence)
    if evidence.other_changes:
        fix += " Fix every place named, as any one of them breaks the cache."
    if call["detail"]:
        fix += f" {call['detail']} Add one after the fixed text."
    if evidence.fix is STABLE_AND_LONG:
        fix += " Calls are also too far apart for the default lifetime, so use the long one."
    return Advice(summary, fix, before, after)


def _move(evidence: Evidence) -> tuple[str, str, str]:
    call = evidence.call
    value, where = _changing_sentence(call), call["path"].removesuffix(".text")
    if where.startswith("tool"):
        fix = "Keep the tool definitions the same on every request, and put the changing part into the newest message."
        return fix, f"{where}: fixed text with {value}", f"{where}: fixed text only\nnewest message: {value}"
    if evidence.rules.style == "automatic":
        fix = "Move the changing part to the end of the prompt, after all the fixed text."
        return (
            fix,
            f"{where}: fixed text, {value}, more fixed text",
            f"{where}: all the fixed text\nlast message: {value}",
        )
    fix = "Move the changing part into a block of its own, behind the last cache breakpoint."
    marker = evidence.marker(evidence.fix is STABLE_AND_LONG or bool(call["long_write_tokens"]))
    return (
        fix,
        f"{where}: fixed text with {value}",
        f"{where}: fixed text only, {marker}\nafter the last breakpoint: {value}",
    )


def _changing_sentence(call: Row) -> str:
    if not call["now"] or call["caret"] is None:
        return "the changing value"
    before, after = call["now"][: call["caret"]], call["now"][call["caret"] :]
    line = (_SENTENCE_END.split(before)[-1] + _SENTENCE_END.split(after)[0]).strip()
    return f'"{line}"' if line else "the changing text"


CAUSE = Cause(
    "prefix_changed",
    "The prefix changes",
    explanation="The request paid again for content that it shares with an earlier one, because something before that "
    "content, or in the same block, changed. Only an exact prefix is read from the cache. Where a provider caches at "
    "breakpoints, the read falls back to the last breakpoint before the change, so one late character can cost the "
    "whole history.",
    not_to_confuse="A single deploy, the first call of a lasting variant (such as one tenant's prompt) and compaction "
    "change the prefix once. Such requests have this cause but make no finding. Without bodies, the cause is inferred "
    "from a fall in reads after a short gap, which the provider's own miss would also produce.",
    remedy="Move changing values behind the last breakpoint. Send tools and JSON keys in a fixed order. Only append to "
    "the history. Rounding a clock only makes the miss rarer.",
    advise=advise,
    fixes=(STABLE_PREFIX, STABLE_AND_LONG),
    worth_pricing={STABLE_AND_LONG: (pl.col("idle_seconds") > pl.col("short")) & ~pl.col("is_inferred")},
    shows_in=((pl.col("cause") == "prefix_changed") & _IS_CLEAR) | IS_RARE_VARIANT,
)
