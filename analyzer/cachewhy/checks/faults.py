"""Sends request bodies to the model of the cache, one after the other, and reports what they would miss."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from cachewhy.cache.calibration import request_of
from cachewhy.cache.model import Cache
from cachewhy.cache.request import LoggedCall
from cachewhy.calls import Call
from cachewhy.causes import CAUSES
from cachewhy.causes.cause import Evidence
from cachewhy.causes.diagnosis import Diagnosis
from cachewhy.causes.verdict import Verdict
from cachewhy.checks import refusals
from cachewhy.config import Config
from cachewhy.errors import InputError
from cachewhy.ingest.apis.requests import PromptReader
from cachewhy.ingest.bodies import Sent
from cachewhy.plans.advice import actions_of, worded
from cachewhy.plans.bodies import call_of
from cachewhy.plans.diff import diff_of
from cachewhy.plans.frameworks import Framework
from cachewhy.plans.pricing import USUAL_RATES, PricedCall
from cachewhy.plans.rewriter import rewritten
from cachewhy.plans.search import best_plan
from cachewhy.plans.steps import Layout, layout_of
from cachewhy.plans.trials import Trials
from cachewhy.prompts.layout import block_path, markers
from cachewhy.providers.rules import Rulebook
from cachewhy.templates.bodies import group_prompts
from cachewhy.words import counted

LEAST_REQUESTS = 2
LOST_SHARE = 0.1  # of a request. A smaller loss fails no build
# A length is estimated from bytes. Real tokenizers give from the first of these shares of it to the second.
FEWEST_TOKENS, MOST_TOKENS = 0.8, 1.5
_TOOL_PREAMBLE_TOKENS = 500  # which the provider adds unseen
_OF_THE_LAYOUT = ("prefix_changed", "no_breakpoint", "breakpoint_misplaced", "lookback_exceeded", "parameter_changed")


@dataclass
class Fault:
    cause: str
    path: str | None
    summary: str
    fix: str
    origin: str  # of a request that shows it
    template: str | None = None
    requests: int = 1
    change: str | None = None
    char_offset: int | None = None
    was: str | None = None
    now: str | None = None
    caret: int | None = None
    fix_before: str | None = None
    fix_after: str | None = None
    template_id: str | None = None  # these two only with a database
    usd_per_day: float | None = None


class Checked(NamedTuple):
    """The requests of one template."""

    name: str | None
    calls: list[PricedCall]  # with the counts that the model gives them
    logged: list[Call]
    faults: list[Fault]
    layout: Layout  # what would cure them


@dataclass
class CheckResult:
    requests: int = 0
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what could not be judged


class Checker:
    def __init__(self, config: Config, framework: Framework | None = None) -> None:
        self.reader, self.result = PromptReader(), CheckResult()
        self._rulebook, self._framework = Rulebook(config), framework
        self.texts = self.reader.splitter.payloads.get

    def check(self, requests: Iterable[Sent]) -> list[Checked]:
        """In the order in which they would be sent, each within the lifetime of the one before."""
        read = [self._read(sent) for sent in requests]
        known = [(sent, *found) for sent, found in read if found]
        if not known:
            raise InputError("There is no request to check. Give bodies as they are sent, with `model` and `messages`.")
        if skipped := [sent.origin for sent, found in read if not found]:
            self.result.notes.append(
                f"Not judged, as the body does not hold a whole prompt: {len(skipped):,}, such as {skipped[0]}."
            )
        self.result.requests = len(known)
        groups = group_prompts([logged.prompt for *_, logged in known if logged.prompt], self.reader)
        checked = [self._template(group.name, [known[member] for member in group.members]) for group in groups]
        self.result.faults = [fault for one in checked for fault in one.faults]
        return checked

    def _read(self, sent: Sent) -> tuple[Sent, tuple[LoggedCall, Call] | None]:
        return sent, call_of(sent.body, self.reader, self._rulebook) if isinstance(sent.body, dict) else None

    def _template(self, name: str | None, members: Sequence[tuple[Sent, LoggedCall, Call]]) -> Checked:
        sent = [one for one, _, _ in members]
        calls = list(self._served([call for _, call, _ in members]))
        about = f'"{name}"' if name else sent[0].origin
        faults = [*self._refused(sent, calls), *self._too_short(sent, calls, about)]
        if len(calls) < LEAST_REQUESTS:
            self.result.notes.append(f"Too few requests to judge {about}: give two or more, built at different times.")
        losses = self._losses(calls, about)
        layout = Layout()
        if losses:
            trials = Trials(calls, self.texts)
            layout = layout_of(best_plan(trials), trials)
            faults += [self._fault(cause, shown, sent, calls, layout) for cause, shown in losses.items()]
        for fault in faults:
            fault.template = name
        return Checked(name, calls, [logged for _, _, logged in members], faults, layout)

    def _served(self, calls: list[LoggedCall]) -> Iterator[PricedCall]:
        """A prefix near the minimum counts as cacheable, so that nothing fails for its length alone."""
        cache, diagnosis = Cache(), Diagnosis(self.texts)
        setups = {}
        for number, call in enumerate(calls):
            setup, rules = call.setup, call.setup.rules
            key = (setup.keys, setup.retention, *setup.settings.items())
            if key not in setups:
                setups[key] = setup.changed(
                    rules=replace(rules, minimum_tokens=int(rules.minimum_tokens / MOST_TOKENS))
                )
            call = replace(call, setup=setups[key], request_id=str(number))
            outcome = cache.serve(request_of(call))
            writes = None if rules.style == "automatic" else outcome.write_tokens
            call = replace(
                call, read_tokens=outcome.read_tokens, write_tokens=writes, long_write_tokens=outcome.long_write_tokens
            )
            yield PricedCall(call, diagnosis.judge(call), USUAL_RATES, 0)

    def _minimum(self, call: LoggedCall) -> int:
        return self._rulebook[call.setup.provider, call.setup.model].minimum_tokens

    def _refused(self, sent: list[Sent], calls: list[PricedCall]) -> Iterator[Fault]:
        found: dict[str, Fault] = {}
        for one, priced in zip(sent, calls, strict=True):
            for refusal in refusals.refusals(priced.call, self.texts):
                found.setdefault(refusal.fix, Fault(refusals.CAUSE, *refusal, one.origin, requests=0)).requests += 1
        yield from found.values()

    def _too_short(self, sent: list[Sent], calls: list[PricedCall], about: str) -> Iterator[Fault]:
        """Of the requests that ask to be cached, even the longest marked prefix is too short."""
        marked = [
            (request_of(replace(one.call, write_tokens=None, read_tokens=0)).tokens_at(max(marks)), number)
            for number, one in enumerate(calls)
            if one.call.setup.rules.style != "automatic" and (marks := markers(one.call.layout))
        ]
        if not marked:
            return
        tokens, number = max(marked)
        call, minimum = calls[number].call, self._minimum(calls[number].call)
        if MOST_TOKENS * tokens + _TOOL_PREAMBLE_TOKENS * bool(call.tool_blocks) < minimum:
            evidence = Evidence(
                Verdict("below_minimum", lost_tokens=tokens),
                self._rulebook[call.setup.provider, call.setup.model],
                call.setup.model,
            )
            path = block_path(call.dialect, call.layout, max(markers(call.layout)) - 1)
            cause = CAUSES["below_minimum"]
            yield Fault(
                cause.slug,
                path,
                _described(cause.slug, evidence),
                cause.remedy,
                sent[number].origin,
                requests=len(marked),
            )
        elif FEWEST_TOKENS * tokens < minimum:
            self._note_near_minimum(about, tokens, minimum)

    def _note_near_minimum(self, about: str, tokens: int, minimum: int) -> None:
        length = f"The prefix of {about} has about {tokens:,} tokens, near the minimum of {minimum:,}."
        self.result.notes.append(f"{length} Only the provider's count can tell whether it is cached.")

    def _losses(self, calls: list[PricedCall], about: str) -> dict[str, list[int]]:
        """The calls that show each cause."""
        shown: dict[str, list[int]] = defaultdict(list)
        for number, one in enumerate(calls):
            verdict = one.verdict
            is_large = (verdict.lost_tokens or 0) >= LOST_SHARE * one.call.prompt_tokens
            if verdict.cause in _OF_THE_LAYOUT and is_large and not verdict.is_expected:
                shown[verdict.cause].append(number)
        for cause, numbers in list(shown.items()):
            tokens, minimum = (
                max(calls[number].verdict.repeated_tokens for number in numbers),
                self._minimum(calls[0].call),
            )
            if FEWEST_TOKENS * tokens < minimum:
                self._note_near_minimum(about, tokens, minimum)
                del shown[cause]
        return shown

    def _fault(self, cause: str, shown: list[int], sent: list[Sent], calls: list[PricedCall], layout: Layout) -> Fault:
        call, verdict, body = calls[shown[-1]].call, calls[shown[-1]].verdict, sent[shown[-1]].body
        evidence = Evidence(verdict, call.setup.rules, call.setup.model, read_tokens=call.read_tokens)
        actions = actions_of(
            [kind for step in layout.steps for kind in step.kinds], layout.plan, layout.stencil, evidence
        )
        fix = worded(actions, self._framework, call.setup.provider) if actions else CAUSES[cause].remedy
        unsent = replace(call, read_tokens=0, write_tokens=None)
        before, after = diff_of(body, rewritten(body, unsent, self.texts, layout.plan, layout.stencil)) or (None, None)
        path = verdict.path or (
            block_path(call.dialect, call.layout, verdict.shared_blocks - 1) if verdict.shared_blocks else None
        )
        place = (verdict.change, verdict.char_offset, verdict.was, verdict.now, verdict.caret)
        return Fault(
            cause,
            path,
            _described(cause, evidence),
            fix,
            sent[shown[-1]].origin,
            None,
            len(shown),
            *place,
            before,
            after,
        )


def _described(cause: str, evidence: Evidence) -> str:
    describe = CAUSES[cause].describe
    return describe(evidence) if describe else ""


def headline(result: CheckResult) -> str:
    checked = counted(result.requests, "request")
    return (
        f"{counted(len(result.faults), 'cache fault')} in {checked}."
        if result.faults
        else f"No cache fault in {checked}."
    )
