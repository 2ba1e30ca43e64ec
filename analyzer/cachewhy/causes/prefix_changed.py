from collections.abc import Sequence

from msgspec.structs import replace

from cachewhy.cache.edits import Blocks, blocks_of, spliced, tool_range
from cachewhy.cache.request import LEAST_LOSS_TOKENS, Request
from cachewhy.calls import REMAPPED
from cachewhy.causes.cause import LEAST_EVENTS, Cause, Edit, Evidence, Habit, Judged, Profile, recurs
from cachewhy.causes.comparison import Comparison
from cachewhy.causes.situation import Loss, Situation
from cachewhy.causes.verdict import Verdict
from cachewhy.words import place

COMPACTED_SHARE = 0.7  # a turn this much shorter than the one before had its history summarised
BOILERPLATE_TOKENS, BOILERPLATE_SHARE = 512, 0.25
_HISTORY_GROWTH = 2  # a kept history is cut back when it is this many times the logged one
_VALUE_SIZE = 32  # blocks that differ only in a value differ by less than this in size
OTHER_TEMPLATE = "The conversation began under other tools or instructions."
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


def detect(situation: Situation) -> Loss | None:
    request, compared = situation.request, situation.comparison
    if not compared or compared.shared_tokens < request.minimum_tokens or not compared.has_difference:
        return None
    call, shared = request.call, compared.shared_tokens
    is_marked = request.setup.rules.style != "automatic" and request.last_mark > compared.block
    intact = compared.same_tokens if is_marked else compared.lead_tokens
    if not _is_worth_keeping(compared, shared - max(intact, situation.covered_tokens)):
        return None
    if compared.continues_conversation and call.at - compared.reference.call.at <= request.setup.short_seconds:
        accounted = call.read_tokens  # an older entry would not have mattered, had the previous turn's text been kept
    else:
        accounted = situation.covered_tokens
    if not is_marked and intact >= request.minimum_tokens:
        accounted = max(accounted, intact)
    divergence = compared.divergence()
    if divergence.change == "key_order" and call.flags & REMAPPED:
        return None  # this logger does not keep the order
    is_compacted = call.prompt_tokens < COMPACTED_SHARE * compared.reference.call.prompt_tokens
    is_expected = compared.continues_conversation and not compared.is_in_head
    is_expected &= is_compacted or call.diagnostic == "context_compacted"
    reference, block = compared.reference, compared.block
    detail = OTHER_TEMPLATE if reference.call.template_id != call.template_id else None
    return Loss(shared - accounted, shared, reference, block, detail, divergence, is_expected, compared.is_in_head)


def _is_worth_keeping(compared: Comparison, tokens: int) -> bool:
    """A little fixed wording around a new document or question is no broken prefix."""
    if compared.continues_conversation or compared.is_in_head:
        return tokens >= LEAST_LOSS_TOKENS
    paid = compared.request.prompt_tokens - compared.request.call.read_tokens
    return tokens >= max(LEAST_LOSS_TOKENS, min(BOILERPLATE_TOKENS, BOILERPLATE_SHARE * paid))


def describe(evidence: Evidence) -> str:
    verdict = evidence.verdict
    if evidence.is_inferred:
        word = f" The provider reports {verdict.detail}." if verdict.detail else ""
        return (
            f"Reads fall back although the cache was still alive, so the prompt changed (inferred from counts).{word}"
        )
    if not (verdict.path and verdict.change):
        return f"Text that changes stands before text that lasts, so about {evidence.lost} are paid for again."
    where = place(verdict.path, verdict.char_offset, verdict.token_index)
    summary = f"The prefix changes: {WHAT[verdict.change]} in {where}."
    if verdict.detail == OTHER_TEMPLATE:
        summary = f"{OTHER_TEMPLATE} {summary}"
    for other in evidence.other_changes:
        summary += f" Also {WHAT[other.change]} in {place(other.path, other.char_offset)}."
    fell_to = f"token {evidence.read_tokens:,}" if evidence.read_tokens else "the start of the prompt"
    return f"{summary} The cache falls back to {fell_to}, and about {evidence.lost} are paid for again."


def _advise_on_tools(_: Evidence) -> str:
    return (
        "Send the same tool definitions on every request. Put a changing value into the newest message, refuse calls "
        "to tools that are off, and use deferred loading for large sets."
    )


def _with_all_tools(profile: Profile) -> Edit:
    def edit(request: Request, _: Verdict) -> Request:
        tools = tool_range(request)
        return spliced(request, tools.start, tools.stop, profile.all_tools, True) if profile.all_tools else request

    return edit


def _has_several_tool_sets(calls: Sequence[Judged]) -> bool:
    ranges = ((request.ids, tool_range(request)) for request, _ in calls)
    return len({frozenset(ids[tools.start : tools.stop]) for ids, tools in ranges}) > 1


def _advise_on_history(evidence: Evidence) -> str:
    if evidence.is_inferred:
        return (
            "Keep tools, instructions and earlier messages the same between calls. The saving is an upper bound, as "
            "counts do not show whether old turns were dropped. Log request bodies to see the place."
        )
    if evidence.verdict.change == "history_truncated":
        return "Keep the history and only append. When it must shrink, drop many turns at once, not one per request."
    return (
        "Send earlier messages exactly as they were first sent. Prune the history rarely and in large steps, best when "
        "the cache is cold anyway."
    )


def _with_history_kept(_: Profile) -> Edit:
    latest: dict[int, Request] = {}

    def edit(request: Request, verdict: Verdict) -> Request:
        previous = latest.get(verdict.thread_id)
        kept = latest[verdict.thread_id] = _appended(previous, request, verdict) if previous else request
        return kept

    return edit


def _appended(previous: Request, request: Request, verdict: Verdict) -> Request:
    """The request with the previous turn's history in place of its own."""
    tokens, count = request.call.prompt_tokens, len(request.ids)
    if verdict.added_blocks is None or tokens < COMPACTED_SHARE * previous.call.prompt_tokens:
        return request
    start, stop = request.head_blocks, count - verdict.added_blocks
    their_stop = len(previous.ids) - (verdict.passing_blocks or 0)
    is_rewritten = verdict.cause == CAUSE.slug and verdict.change != "history_truncated"
    if is_rewritten and verdict.passing_blocks and verdict.shared_blocks == stop:
        stop, their_stop = stop + 1, their_stop + 1  # the previous turn's newest message came back in another form
    history = blocks_of(previous, previous.head_blocks, their_stop)
    if history.ids == request.ids[start:stop] or previous.prompt_tokens > _HISTORY_GROWTH * tokens:
        return request
    if verdict.shared_blocks == stop:  # the history is one string, of which only the end is new
        new_size = max(1, tokens - verdict.repeated_tokens) * request.sizes_to[-1] // request.prompt_tokens
        request = spliced(
            request, stop, count, Blocks(request.ids[stop : stop + 1], [new_size], request.traits[stop:][:1])
        )
    return spliced(request, start, stop, history)


def _has_turns_behind_a_change(calls: Sequence[Judged]) -> bool:
    return any(verdict.added_blocks and verdict.cause == CAUSE.slug for _, verdict in calls)


def _advise_on_side_call(_: Evidence) -> str:
    return (
        "Send the conversation with the tools and instructions that it began with, and put this call's own "
        "instructions into the newest message. The saving leaves out the cheap reads of those tools and instructions."
    )


def _with_history_read(request: Request, verdict: Verdict) -> Request:
    """For a turn whose instructions changed too much to be edited back. The model takes its history as warm."""
    is_in_time = verdict.added_blocks and (verdict.idle_seconds or 0) <= request.setup.short_seconds
    is_cured = is_in_time and verdict.cause == CAUSE.slug and (verdict.shared_blocks or 0) < request.head_blocks
    return replace(request, least_read_tokens=verdict.repeated_tokens) if is_cured else request


def _with_same_head(_: Profile) -> Edit:
    def edit(request: Request, verdict: Verdict) -> Request:
        return _with_history_read(request, verdict) if verdict.detail == OTHER_TEMPLATE else request

    return edit


def _has_side_calls(calls: Sequence[Judged]) -> bool:
    return sum(verdict.detail == OTHER_TEMPLATE for _, verdict in calls) >= LEAST_EVENTS


def _advise_on_text(evidence: Evidence) -> str:
    if evidence.verdict.change == "key_order":
        return "Serialise this JSON with its keys in one fixed order."
    return "Build this text once, so that it is the same on every request, and send what changes in the newest message."


def _differs_needlessly(calls: Sequence[Judged]) -> bool:
    """Whole passages, such as a tenant's profile, are meant to differ between conversations, but not within one."""
    changed = [verdict for _, verdict in calls if verdict.cause == CAUSE.slug]
    meant = sum(verdict.change == "text" and verdict.added_blocks is None for verdict in changed)
    return recurs(CAUSE.slug, calls) and 4 * meant < len(changed)


def _with_steady_text(_: Profile) -> Edit:
    first_seen: dict[int, Blocks] = {}  # by place, counted from the end of the tools

    def edit(request: Request, verdict: Verdict) -> Request:
        for block in range(request.head_blocks):
            if block not in tool_range(request):
                own = blocks_of(request, block, block + 1)
                first = first_seen.setdefault(block - tool_range(request).stop, own)
                if first.ids != own.ids and abs(first.sizes[0] - own.sizes[0]) < _VALUE_SIZE:
                    request = spliced(request, block, block + 1, first, is_head=True)
        is_in_tools = verdict.shared_blocks in tool_range(request) or verdict.change == "tool_set"
        return request if is_in_tools else _with_history_read(request, verdict)

    return edit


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
    detect=detect,
    describe=describe,
    habits=(
        Habit("fixed-tools", _advise_on_tools, _with_all_tools, _has_several_tool_sets),
        Habit("same-head", _advise_on_side_call, _with_same_head, _has_side_calls),
        Habit("keep-history", _advise_on_history, _with_history_kept, _has_turns_behind_a_change),
        Habit("steady-text", _advise_on_text, _with_steady_text, _differs_needlessly, is_last_resort=True),
    ),
    what_ifs=("stable-prefix", "stable-prefix-long-ttl", "sort-tools"),
    diagnostics=("system_changed", "tools_changed", "messages_changed", "input_changed"),
)
