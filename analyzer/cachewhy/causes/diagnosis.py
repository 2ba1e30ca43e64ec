"""Replays logged calls through the model of the cache, and gives each its verdict.

Every token that a call repeats is either read, or claimed by a cause. The largest claim is the call's cause.
"""

from collections import defaultdict, deque

from xxhash import xxh3_64_intdigest

from cachewhy.cache.calibration import Lookup, is_shortfall, look_up, request_of
from cachewhy.cache.model import Cache, Match, Obstacle, timing_obstacle
from cachewhy.cache.request import LEAST_LOSS_TOKENS, LoggedCall, Request
from cachewhy.calls import MULTI_PASS, PREWARM
from cachewhy.causes import DETECTABLE, DIAGNOSED
from cachewhy.causes.comparison import Comparison, compare
from cachewhy.causes.leads import Leads
from cachewhy.causes.markings import marking_of
from cachewhy.causes.references import SHORTEST_HISTORY_BLOCKS, References, Turn
from cachewhy.causes.situation import Loss, Repeat, Situation
from cachewhy.causes.suspects import Suspects
from cachewhy.causes.verdict import Verdict
from cachewhy.prompts.layout import LONG_LIVED
from cachewhy.prompts.pages import Texts

UNCERTAIN_MINIMUM = 1.25  # an entry whose estimated length is under this many minimums may never have been made


class Diagnosis:
    """Give it calls in the order of their start times."""

    def __init__(self, texts: Texts) -> None:
        self._texts, self._cache, self._leads = texts, Cache(), Leads(texts)
        self._references: dict[str, References] = defaultdict(References)
        self._suspects: dict[str, Suspects] = defaultdict(Suspects)
        self._verdicts: dict[LoggedCall, Verdict] = {}
        self._opened_with: dict[int, str] = {}  # the template that last sent each first message
        self._unanswered: dict[bytes, deque[int]] = defaultdict(deque)  # threads that opened with these very blocks

    def judge(self, call: LoggedCall, thread_id: int | None = None) -> Verdict:
        """Later calls lower the verdict's `unread_tokens`. `thread_id` is what an earlier run found."""
        found = look_up(self._cache, request_of(call))
        request, earlier = found.request, self._references[call.template_id]
        if earlier.latest and earlier.latest.setup is not request.setup:
            self._suspects[call.template_id].note_switch(earlier.latest)
        turn = earlier.previous_turn(request, found.longest.entry.holder if found.longest else None)
        turn = turn or self._turn_in_another_template(request)
        verdict = self._verdicts[call] = _plain_verdict(found, turn, earlier.latest)
        verdict.thread_id = thread_id or self._thread(request, turn)
        verdict.lead_id, verdict.marking = self._leads.of(request), marking_of(request)
        if not (call.flags & MULTI_PASS and call.read_tokens):
            self._blame(self._situation(found, turn, earlier), verdict, earlier)
        if found.read:
            self._credit(found.read, call)
        self._cache.settle(request, found.readable)
        earlier.add(request)
        if len(request.ids) > request.head_blocks:
            self._opened_with[request.ids[request.head_blocks]] = call.template_id
        return verdict

    def _turn_in_another_template(self, request: Request) -> Turn | None:
        """A summariser, or a resumed session, can send a conversation on under other instructions."""
        if len(request.ids) - request.head_blocks < SHORTEST_HISTORY_BLOCKS:
            return None
        template_id = self._opened_with.get(request.ids[request.head_blocks])
        if template_id is None or template_id == request.call.template_id:
            return None
        turn = self._references[template_id].previous_turn(request, None)
        return turn if turn and turn.previous.key(0) == request.key(0) else None

    def _thread(self, request: Request, turn: Turn | None) -> int:
        if not turn:
            thread_id = xxh3_64_intdigest(request.call.request_id.encode()) >> 1
            self._unanswered[request.blocks].append(thread_id)
            return thread_id
        # Conversations that open with the same message go on one each.
        twins = self._unanswered.get(turn.previous.blocks)
        return twins.pop() if twins else self._verdicts[turn.previous.call].thread_id

    def _credit(self, read: Match, call: LoggedCall) -> None:
        if (writer := read.entry.writer) and (written := self._verdicts[writer.call]).unread_tokens:
            cached = writer.call.read_tokens + (writer.call.write_tokens or 0)
            written.unread_tokens = max(0, min(written.unread_tokens, cached - call.read_tokens))

    def _situation(self, found: Lookup, turn: Turn | None, earlier: References) -> Situation:
        request, longest = found.request, found.longest
        repeats = self._unread_entries(found)
        covered = max(request.call.read_tokens, _entry_tokens(request, longest) if longest else 0)
        covered_end = longest.end if longest else 0
        history_end = len(request.ids) - (turn.added_blocks if turn and not turn.passing_blocks else 0)
        if covered_end >= history_end or request.prompt_tokens - covered < LEAST_LOSS_TOKENS:
            return Situation(request, repeats, covered, None)
        if not (reference := turn.previous if turn else earlier.closest(request, covered_end)):
            return Situation(request, repeats, covered, None)
        compared = compare(request, reference, turn, self._texts)
        if repeat := self._without_entry(found, compared, covered):
            repeats, covered = [repeat, *repeats], repeat.tokens
        return Situation(request, repeats, covered, compared)

    def _unread_entries(self, found: Lookup) -> list[Repeat]:
        """The longest entry and the longest readable one, where the call did not read them."""
        request, repeats = found.request, list[Repeat]()
        suspects, accounted = self._suspects[request.call.template_id], request.call.read_tokens
        for match in (found.readable, found.longest) if found.readable is not found.longest else (found.longest,):
            if not match or match.entry.holder.call.flags & MULTI_PASS:
                continue
            holder, tokens = match.entry.holder, _entry_tokens(request, match)
            if match.end == found.read_end or not _is_missed(found, tokens, accounted, match.obstacle):
                if match is found.longest and _has_read(found, match):
                    suspects.note_hit(request, holder, match.end)
            elif match.entry.is_exact or request.setup.rules.style == "automatic" or _is_surely_long(request, tokens):
                names = () if match.obstacle else suspects.of_miss(request, holder, match.end)
                repeats.insert(0, Repeat(holder, match.end, tokens, tokens - accounted, match.obstacle, names))
                accounted = tokens
        return repeats

    def _without_entry(self, found: Lookup, compared: Comparison, covered: int) -> Repeat | None:
        """A prefix cached under another setup, or one that ends inside a block, as an automatic cache's can."""
        request, reference = compared.request, compared.reference
        call, theirs = request.call, reference.call
        is_automatic = request.setup.rules.style == "automatic"
        if is_automatic:
            end, tokens = compared.block, compared.lead_tokens
        else:
            end = max((end for end in reference.marks if end <= min(compared.block, request.last_mark)), default=0)
            tokens = request.tokens_at(end)
        if tokens < request.minimum_tokens or tokens - covered < LEAST_LOSS_TOKENS:
            return None
        if request.key(end) != reference.key(end):
            # Its own older entries would not have mattered, had it used the one that is alive.
            is_alive = call.at - theirs.at <= reference.setup.lifetimes[reference.marks.get(end, 0)]
            return Repeat(
                reference, end, tokens, tokens - (call.read_tokens if is_alive else covered), Obstacle.OTHER_SETUP
            )
        obstacle = timing_obstacle(call.at, reference.ready_at, theirs.at + reference.setup.short_seconds)
        if not is_automatic or not _is_missed(found, tokens, covered, obstacle):
            return None
        names = () if obstacle else self._suspects[call.template_id].of_miss(request, reference, max(1, end))
        return Repeat(reference, end, tokens, tokens - covered, obstacle, names)

    def _blame(self, situation: Situation, verdict: Verdict, earlier: References) -> None:
        request, call = situation.request, situation.request.call
        verdict.repeated_tokens = min(situation.covered_tokens, call.prompt_tokens)
        if not (situation.repeats or situation.comparison or not call.read_tokens):
            return
        cause, loss = _largest_claim(situation)
        if not loss:
            return
        verdict.cause, verdict.detail, verdict.shared_blocks = cause, loss.detail, loss.shared_blocks
        verdict.lost_tokens = max(0, request.in_steps(loss.up_to_tokens) - call.read_tokens)
        verdict.repeated_tokens = max(verdict.repeated_tokens, loss.up_to_tokens)
        verdict.is_expected |= loss.is_expected
        verdict.is_in_head = loss.is_in_head
        if reference := loss.reference:
            verdict.reference_request_id = reference.call.request_id
            # Once a changing value has moved, any call of the template keeps the prefix alive.
            is_shared = loss.divergence and loss.is_in_head and verdict.added_blocks is None
            verdict.idle_seconds = _idle_seconds(call, earlier.latest if is_shared else reference)
        if (place := loss.divergence) and (compared := situation.comparison):
            verdict.path, verdict.change, verdict.was, verdict.now, verdict.char_offset, verdict.caret, _ = place
            estimate = compared.lead_tokens if place.char_offset is None else compared.position_in_text()
            verdict.token_index = max(estimate, call.read_tokens)  # all that was read lies before the difference
            if place.change == "history_truncated" and verdict.added_blocks is None:  # a history in one string
                verdict.added_blocks, verdict.passing_blocks = len(request.ids) - compared.block, 0
                verdict.thread_id = self._verdicts[compared.reference.call].thread_id


def _plain_verdict(found: Lookup, turn: Turn | None, latest: Request | None) -> Verdict:
    """The verdict of a call that no cause claims."""
    request, call, readable = found.request, found.request.call, found.readable
    verdict = Verdict("hit" if call.read_tokens else "cold_start", is_expected=bool(call.flags & PREWARM))
    verdict.repeated_tokens, verdict.hit_blocks = call.read_tokens, found.read_end
    verdict.is_read_unexplained = not found.is_read_explained
    verdict.idle_seconds = _idle_seconds(call, found.read.entry.holder if found.read else latest)
    if turn:
        verdict.added_blocks, verdict.passing_blocks = turn.added_blocks, turn.passing_blocks
    if readable:
        verdict.predicted_read_tokens = request.in_steps(readable.entry.tokens)
    # A call with several passes may have read its own writes.
    verdict.unread_tokens = None if call.flags & MULTI_PASS and call.write_tokens else call.write_tokens
    if call.write_tokens and call.is_timed:
        verdict.expires_at = call.at + request.setup.lifetimes[LONG_LIVED * (LONG_LIVED in request.marks.values())]
    return verdict


def _largest_claim(situation: Situation) -> tuple[str, Loss | None]:
    """Among equal claims the earlier cause wins, and the provider is the last."""
    slug, largest = "", None
    unforeseen = situation.blocked_by(None)
    if unforeseen and (diagnosed := DIAGNOSED.get(situation.request.call.diagnostic or "")):
        slug, largest = diagnosed, unforeseen.loss(situation.request.call.diagnostic)
    for cause, detect in DETECTABLE:
        if (loss := detect(situation)) and (not largest or loss.tokens > largest.tokens):
            slug, largest = cause, loss
    return slug, largest


def _entry_tokens(request: Request, match: Match) -> int:
    return min(match.entry.tokens, request.prompt_tokens)


def _is_missed(found: Lookup, tokens: int, accounted: int, obstacle: Obstacle | None) -> bool:
    is_loss = found.request.in_steps(tokens) - accounted >= LEAST_LOSS_TOKENS
    return is_loss and (obstacle is not None or is_shortfall(found.request, tokens, found.is_read_exact))


def _has_read(found: Lookup, match: Match) -> bool:
    """A read that falls a little short is no miss, but nor does it prove that this entry was found."""
    request = found.request
    if request.setup.rules.style != "automatic":
        return match.end == found.read_end
    return request.in_steps(match.entry.tokens) - request.call.read_tokens <= LEAST_LOSS_TOKENS


def _is_surely_long(request: Request, tokens: int) -> bool:
    return tokens >= UNCERTAIN_MINIMUM * request.setup.rules.minimum_tokens


def _idle_seconds(call: LoggedCall, last_user: Request | None) -> float | None:
    return call.at - last_user.call.at if last_user and call.is_timed else None
