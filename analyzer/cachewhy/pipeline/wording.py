"""Words each finding once, from its example call, for the report, the dashboard and alerts alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import NamedTuple

from cachewhy.analysis.counted_plans import COUNTED_STEPS
from cachewhy.analysis.figures import Figures
from cachewhy.analysis.findings import Finding
from cachewhy.causes import CAUSES
from cachewhy.causes.unknown import what_to_log
from cachewhy.config import Config
from cachewhy.divergence.requests import later_changes
from cachewhy.pipeline.examples import diff_for, evidence_of
from cachewhy.plans.advice import Action, actions_of, counted_actions, shape_of, worded
from cachewhy.plans.frameworks import Framework, find_framework
from cachewhy.plans.steps import Layout
from cachewhy.prompts.layout import WIDTH
from cachewhy.prompts.pages import Page, Texts
from cachewhy.providers.rules import Rulebook
from cachewhy.store import Row
from cachewhy.store.connection import Connection
from cachewhy.store.lookups import calls_where, distinct_blocks, pages_holding, texts_in
from cachewhy.workers import Workers

_MOST_OTHER_CHANGES = 3
_TASK_BLOCKS = 1000  # in the examples of one task. Each may bring a page of text with it


class Wording(NamedTuple):
    summary: str
    fix: str
    fix_name: str | None = None
    steps: list[str] | None = None
    before: str | None = None  # these two may hold prompt text
    after: str | None = None


class _Case(NamedTuple):
    finding: Finding
    example: Row
    reference: Row | None
    layout: Layout | None
    needs_diff: bool


def word_findings(
    stored: Connection,
    findings: list[Finding],
    figures: list[Figures],
    layouts: Mapping[int, Layout],
    config: Config,
    framework: Framework | None = None,
    workers: Workers | None = None,
    with_diffs: bool = True,
) -> list[Wording]:
    """Without a `framework`, each is worded for the one that its example's log shows."""
    examples = calls_where(stored, "call_no", [one.example_call_no for one in figures])
    changed = [call for call in examples.values() if call["cause"] == "prefix_changed" and call["path"]]
    references = calls_where(stored, "request_id", [call["reference_request_id"] for call in changed])
    cases = [
        _Case(one, call, references.get(call["reference_request_id"]), layouts.get(one.phases[-1].group), with_diffs)
        for one, call in zip(findings, (examples[own.example_call_no] for own in figures), strict=True)
    ]

    # Examples that were read one after the other have their text in the same pages.
    order = sorted(range(len(cases)), key=lambda place: figures[place].example_call_no)

    def tasks() -> Iterator[Callable[[], list[Wording]]]:
        for some in _in_batches(cases[place] for place in order):
            prompts = (call["blocks"] for case in some for call in (case.example, case.reference) if call)
            yield partial(_wordings, some, [*pages_holding(stored, distinct_blocks(prompts))], config, framework)

    worded = dict(zip(order, chain.from_iterable((workers or Workers()).results(tasks())), strict=True))
    return [worded[place] for place in range(len(cases))]


def _in_batches(cases: Iterable[_Case]) -> Iterator[list[_Case]]:
    batch, blocks = [], 0
    for case in cases:
        batch.append(case)
        if (blocks := blocks + len(case.example["blocks"] or b"") // WIDTH) >= _TASK_BLOCKS:
            yield batch
            batch, blocks = [], 0
    if batch:
        yield batch


def _wordings(cases: list[_Case], pages: list[Page], config: Config, framework: Framework | None) -> list[Wording]:
    texts, rulebook = texts_in(pages), Rulebook(config)
    return [_wording(case, texts, rulebook, framework or find_framework(case.example["client"])) for case in cases]


def _wording(case: _Case, texts: Texts, rulebook: Rulebook, framework: Framework | None) -> Wording:
    finding, call, reference, layout, needs_diff = case
    evidence = evidence_of(call, rulebook)
    evidence.other_changes = later_changes(call, reference, texts)[:_MOST_OTHER_CHANGES]
    describe = CAUSES[finding.cause].describe
    assert describe
    if finding.cause == "unknown":
        return Wording(describe(evidence), what_to_log(evidence))
    actions: list[Action] = []
    for number in finding.last_steps:
        if layout:
            step, shape = layout.steps[number], shape_of(call["dialect"], call["layout"] or b"", call["flags"])
            actions += actions_of(step.kinds, step.plan, layout.stencil, evidence, shape)
        else:
            actions += counted_actions(COUNTED_STEPS[number].name, evidence)
    needs_diff &= not framework or framework.can_edit_requests
    diff = diff_for(call, layout, finding.last_steps, texts, rulebook) if layout and needs_diff else None
    names = [action.what_if for action in actions]
    evidence.is_about_lifetime = all(action.name.endswith("-lifetime") for action in actions)
    name = "stable-prefix-long-ttl" if {"stable-prefix", "long-ttl"} <= set(names) else next(iter(names), None)
    steps = list(dict.fromkeys(action.name for action in actions if action.name))
    return Wording(describe(evidence), worded(actions, framework, call["provider"]), name, steps, *(diff or ()))
