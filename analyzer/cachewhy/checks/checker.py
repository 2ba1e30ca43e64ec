"""Groups request bodies into templates, and reports the faults of each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cachewhy.cache.calibration import request_of
from cachewhy.cache.request import LEAST_LOSS_TOKENS
from cachewhy.causes import CAUSES
from cachewhy.causes.cause import Evidence
from cachewhy.causes.verdict import Verdict
from cachewhy.checks import refusals
from cachewhy.checks.candidates import Candidate, candidate_of, served
from cachewhy.checks.lengths import Length, is_surely_long, length_of
from cachewhy.checks.results import CheckResult, Fault
from cachewhy.config import Config
from cachewhy.errors import InputError
from cachewhy.ingest.apis.requests import PromptReader
from cachewhy.ingest.bodies import Sent
from cachewhy.plans.advice import actions_of, shape_of, worded
from cachewhy.plans.bodies import plain_copy
from cachewhy.plans.diff import diff_of
from cachewhy.plans.frameworks import Framework
from cachewhy.plans.pricing import PricedCall
from cachewhy.plans.rewriter import rewritten
from cachewhy.plans.search import best_plan
from cachewhy.plans.steps import Layout, causes_cured, layout_of
from cachewhy.plans.trials import Trials
from cachewhy.prompts.keys import starred, starred_throughout
from cachewhy.prompts.layout import block_ids, block_path, markers
from cachewhy.providers.rules import Rulebook
from cachewhy.templates.bodies import group_prompts
from cachewhy.words import counted

LEAST_REQUESTS = 2
LOST_SHARE = 0.1  # of a request. A smaller loss fails no build, unless it grows with the conversation
_LEAST_DISTINCT_KEYS = 3  # fewer may be the cache keys of different users
_FAILING_CAUSES = (
    "prefix_changed",
    "no_breakpoint",
    "breakpoint_misplaced",
    "lookback_exceeded",
    "parameter_changed",
    "scope_changed",
)


class Checked(NamedTuple):
    """The requests of one template."""

    name: str | None
    candidates: list[Candidate]
    calls: list[PricedCall]  # the same, with the counts and verdicts that the model gives them
    faults: list[Fault]
    layout: Layout  # what would cure the faults

    @property
    def title(self) -> str:
        return f'"{self.name}"' if self.name else self.candidates[0].origin


class Checker:
    def __init__(self, config: Config, framework: Framework | None = None) -> None:
        self.reader, self.result = PromptReader(), CheckResult()
        self._rulebook, self._framework = Rulebook(config), framework
        self.texts = self.reader.splitter.payloads.get
        self._as_sent: dict[int, bytes] = {}  # the texts with their keys, which only serve to count tokens

    def check(self, requests: Iterable[Sent]) -> list[Checked]:
        """Judge requests as if they were sent in this order, each within the cache lifetime of the one before."""
        read = [(sent.origin, candidate_of(sent, self.reader, self._rulebook)) for sent in requests]
        candidates, skipped = [one for _, one in read if one], [origin for origin, one in read if not one]
        if not candidates:
            raise InputError(
                "There is no request to check. Give bodies as they are sent, each with its whole prompt in `messages` "
                "or `input`. A body that continues a stored response or conversation does not have it."
            )
        self.result.requests, self.result.unjudged = len(read), len(skipped)
        if skipped:
            self.result.note(
                f"Not judged, for want of a whole prompt: {counted(len(skipped), 'record')}, such as {skipped[0]}."
            )
        self._star_out_keys()
        groups = group_prompts([one.prompt for one in candidates], self.reader)
        checked = [self._template(group.name, [candidates[member] for member in group.members]) for group in groups]
        self.result.faults = [fault for one in checked for fault in one.faults]
        return checked

    def _star_out_keys(self) -> None:
        """Names and excerpts come from these texts, and end up in a CI job's log."""
        payloads = self.reader.splitter.payloads
        self._as_sent = payloads | self._as_sent
        payloads.update({block: starred(text) for block, text in self._as_sent.items()})

    def _template(self, name: str | None, candidates: list[Candidate]) -> Checked:
        one = Checked(name, candidates, list(served(candidates, self.texts)), [], Layout())
        self._note_limits(one)
        one.faults.extend([*self._refused(candidates), *self._too_short(one)])
        if losses := self._losses(one):
            trials = Trials(one.calls, self.texts)
            one = one._replace(layout=layout_of(best_plan(trials), trials))
            if not one.layout.steps and _are_first_of_their_variants(losses.get("prefix_changed", []), one):
                losses.pop("prefix_changed", None)
            one.faults.extend([self._loss_fault(cause, numbers, one) for cause, numbers in losses.items()])
        for fault in one.faults:
            fault.template = name
        return one

    def _note_limits(self, one: Checked) -> None:
        """Say where a pass would show less than it seems to."""
        setup = one.candidates[0].call.setup
        if len(one.calls) < LEAST_REQUESTS:
            self.result.unjudged += len(one.calls)
            self.result.note(f"Too few requests to judge {one.title}: give two or more, built at different times.")
        elif len({candidate.call.blocks for candidate in one.candidates}) == 1:
            self.result.note(f"The requests of {one.title} are all the same. Build them at other times and inputs.")
        if not setup.rules.is_known:
            unknown = f"The cache rules of {setup.model} are not known" if setup.model else "A body names no model"
            self.result.note(f"{unknown}, so the usual rules are assumed.")

    def _refused(self, candidates: list[Candidate]) -> Iterable[Fault]:
        found: dict[str, Fault] = {}
        for one in candidates:
            for fix, refusal in {refusal.fix: refusal for refusal in refusals.refusals(one.call, self.texts)}.items():
                found.setdefault(fix, Fault(refusals.CAUSE, *refusal, one.origin, requests=0)).requests += 1
        return found.values()

    def _too_short(self, one: Checked) -> Iterator[Fault]:
        """A fault if even the longest marked prefix is too short. Without a marker, nothing was asked for."""
        marked = [
            own for own in one.candidates if own.call.setup.rules.style != "automatic" and markers(own.call.layout)
        ]
        longest = max(marked or one.candidates, key=lambda own: _cached_part(own)[1])
        call, (end, tokens) = longest.call, _cached_part(longest)
        length = length_of(call, longest.usage, end, tokens, self._as_sent.get)
        if length is Length.NEAR_MINIMUM:
            self._note_near_minimum(one, tokens)
        elif length is Length.TOO_SHORT and not marked:
            minimum = call.setup.rules.minimum_tokens
            self.result.note(
                f"The prompts of {one.title} are under the minimum of {minimum:,} tokens, so none is cached."
            )
        elif length is Length.TOO_SHORT:
            cause = CAUSES["below_minimum"]
            evidence = Evidence(Verdict(cause.slug, lost_tokens=tokens), call.setup.rules, call.setup.model)
            path, summary = block_path(call.dialect, call.layout, end - 1), _described(cause.slug, evidence)
            yield Fault(cause.slug, path, summary, cause.remedy, longest.origin, requests=len(marked))

    def _note_near_minimum(self, one: Checked, tokens: int) -> None:
        minimum = one.candidates[0].call.setup.rules.minimum_tokens
        length = f"The prefix of {one.title} has about {tokens:,} tokens, near the minimum of {minimum:,}."
        if not any(note.startswith(f"The prefix of {one.title} ") for note in self.result.notes):
            self.result.note(f"{length} Only the provider's count can tell whether it is cached.")

    def _losses(self, one: Checked) -> dict[str, list[int]]:
        """For each cause that fails the check, the positions of the calls that show it. Lesser losses get a note."""
        shown: dict[str, list[int]] = defaultdict(list)
        doubtful: dict[str, int] = {}
        small: dict[str, int] = defaultdict(int)
        for number, (candidate, priced) in enumerate(zip(one.candidates, one.calls, strict=True)):
            verdict = priced.verdict
            if (lost := _lost_tokens(verdict, candidate, one)) < LEAST_LOSS_TOKENS:
                continue
            breaks_history = verdict.cause == "prefix_changed" and verdict.added_blocks is not None
            if lost < LOST_SHARE * candidate.call.prompt_tokens and not breaks_history:
                small[verdict.cause] = max(lost, small[verdict.cause])
            elif is_surely_long(candidate.call, candidate.usage, verdict.repeated_tokens):
                shown[verdict.cause].append(number)
            else:
                doubtful[verdict.cause] = verdict.repeated_tokens
        for cause in sorted(doubtful.keys() - shown.keys()):
            self._note_near_minimum(one, doubtful[cause])
        for cause in sorted(small.keys() - shown.keys()):
            self.result.note(
                f"Too small to fail: {one.title} loses up to {small[cause]:,} tokens a request by {cause}."
            )
        return shown

    def _loss_fault(self, cause: str, numbers: list[int], one: Checked) -> Fault:
        """The fault for one cause. Its example is the latest request that shows it in its commonest place."""
        paths = Counter(one.calls[number].verdict.path for number in numbers)
        example = max(numbers, key=lambda number: (paths[one.calls[number].verdict.path], number))
        candidate, verdict, layout = one.candidates[example], one.calls[example].verdict, one.layout
        call = candidate.call
        evidence = Evidence(
            verdict, call.setup.rules, call.setup.model, read_tokens=one.calls[example].call.read_tokens
        )
        path = verdict.path
        if not path and verdict.shared_blocks and cause not in ("parameter_changed", "scope_changed"):
            path = block_path(call.dialect, call.layout, verdict.shared_blocks - 1)
        fault = Fault(cause, path, _described(cause, evidence), CAUSES[cause].remedy, candidate.origin)
        fault.requests, fault.change, fault.char_offset = len(numbers), verdict.change, verdict.char_offset
        if cause == "prefix_changed":
            fault.was, fault.now, fault.caret = verdict.was, verdict.now, verdict.caret
        if any(cause in causes_cured(step) for step in layout.steps):
            kinds = [kind for step in layout.steps for kind in step.kinds]
            shape = shape_of(call.dialect, call.layout, call.flags)
            actions = actions_of(kinds, layout.plan, layout.stencil, evidence, shape)
            fault.fix = worded(actions, self._framework, call.setup.provider) or fault.fix
            body = starred_throughout(plain_copy(candidate.body))
            cured = rewritten(body, call, self.texts, layout.plan, layout.stencil)
            fault.fix_before, fault.fix_after = diff_of(body, cured) or (None, None)
        return fault


def _cached_part(candidate: Candidate) -> tuple[int, int]:
    """The blocks and tokens up to the last marker, or without one of the whole prompt."""
    call = candidate.call
    marks = () if call.setup.rules.style == "automatic" else markers(call.layout)
    end = max(marks, default=len(block_ids(call.blocks)))
    return end, request_of(call).tokens_at(end)


def _lost_tokens(verdict: Verdict, candidate: Candidate, one: Checked) -> int:
    """The tokens that the request pays for again because of its layout."""
    if verdict.cause not in _FAILING_CAUSES or verdict.is_expected:
        return 0
    if verdict.cause == "scope_changed" and verdict.added_blocks is None:
        keys = {own.call.setup.scope for own in one.candidates}
        if len(keys) < max(len(one.candidates), _LEAST_DISTINCT_KEYS):
            return 0
    lost = verdict.lost_tokens or 0
    if candidate.usage:  # what the provider did read was not lost, whatever the model says
        lost = min(lost, verdict.repeated_tokens - (candidate.usage.read_tokens or 0))
    return lost


def _are_first_of_their_variants(numbers: list[int], one: Checked) -> bool:
    """Whether these calls only open with instructions that other conversations go on to read, such as a tenant's."""
    threads = {
        (own.prompt.variant, priced.verdict.thread_id) for own, priced in zip(one.candidates, one.calls, strict=True)
    }
    uses = Counter(variant for variant, _ in threads)
    return all(one.calls[n].verdict.is_in_head and uses[one.candidates[n].prompt.variant] > 1 for n in numbers)


def _described(cause: str, evidence: Evidence) -> str:
    describe = CAUSES[cause].describe
    return describe(evidence) if describe else ""
