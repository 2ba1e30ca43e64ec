"""What a cause declares: how to detect it, how to explain it, and the changes of behaviour that cure it."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from cachewhy.cache.edits import Blocks
from cachewhy.cache.request import Request
from cachewhy.cache.setup import Setup
from cachewhy.causes.situation import Loss, Situation
from cachewhy.causes.verdict import Verdict
from cachewhy.divergence.locating import Divergence
from cachewhy.providers.rules import Rules

LEAST_EVENTS = 3  # fewer misses are no recurring fault

Edit = Callable[[Request, Verdict], Request]  # gets a template's requests in order, and may remember earlier ones
Judged = tuple[Request, Verdict]


class Profile(msgspec.Struct, frozen=True, omit_defaults=True):
    """What an edit needs to know of a template's other requests."""

    all_tools: Blocks | None = None  # every tool that it sends, once
    padding_tokens: int = 0  # what its fixed prefix lacks of the model's minimum


@dataclass
class Evidence:
    """A typical affected call, from which a finding is worded."""

    verdict: Verdict
    rules: Rules
    model: str | None
    tier: str | None = None
    read_tokens: int | None = None
    long_write_tokens: int | None = None
    is_inferred: bool = False  # from counts, as the log has no body
    is_about_lifetime: bool = False  # the fix changes only the lifetime
    other_changes: list[Divergence] = field(default_factory=list)

    @property
    def lost(self) -> str:
        return f"{self.verdict.lost_tokens or 0:,} tokens"


@dataclass(frozen=True)
class Habit:
    """A change of behaviour. It can be priced, but no rewriting of one request can make it."""

    name: str
    advise: Callable[[Evidence], str]
    edit_for: Callable[[Profile], Edit]
    is_worth_trying: Callable[[Sequence[Judged]], bool]  # also where another fault may hide its cause
    is_last_resort: bool = False  # only for a large gain that no other step brings


@dataclass(frozen=True)
class Cause:
    """Its sentences for a finding hold no prompt text, so that they can leave the machine."""

    slug: str
    title: str
    explanation: str
    not_to_confuse: str
    remedy: str
    detect: Callable[[Situation], Loss | None] | None = None
    describe: Callable[[Evidence], str] | None = None  # None for a cause that is never a finding
    habits: tuple[Habit, ...] = ()
    what_ifs: tuple[str, ...] = ()  # the changes of `cachewhy whatif` that bear on it
    diagnostics: tuple[str, ...] = ()  # the providers' own names for it
    rests_on_absence: bool = False  # so a partial log cannot show it
    comes_with_the_pace: bool = False  # so a few quiet hours do not show that it is fixed


def recurs(cause: str, calls: Sequence[Judged]) -> bool:
    return sum(verdict.cause == cause and not verdict.is_expected for _, verdict in calls) >= LEAST_EVENTS


def changes_between_turns(calls: Sequence[Judged], value: Callable[[Setup], object]) -> bool:
    """Whether this part of the setup keeps changing inside conversations, whatever their misses were put down to."""
    latest: dict[int, Setup] = {}
    changes = 0
    for request, verdict in calls:
        before, latest[verdict.thread_id] = latest.get(verdict.thread_id, request.setup), request.setup
        changes += before is not request.setup and value(before) != value(request.setup)
    return changes >= LEAST_EVENTS


def one_setup(cause: str, *fields: str) -> Callable[[Profile], Edit]:
    """An edit that gives every request the first one's value of these fields of its setup."""

    def edit_for(_: Profile) -> Edit:
        first: dict[str, object] = {}
        setups: dict[Setup, Setup] = {}

        def edit(request: Request, verdict: Verdict) -> Request:
            if (setup := request.setup) not in setups:
                setups[setup] = setup.changed(**{name: first.setdefault(name, getattr(setup, name)) for name in fields})
            edited = replace(request, setup=setups[setup])
            return without_shortfall(edited) if verdict.cause == cause else edited

        return edit

    return edit_for


def without_shortfall(request: Request) -> Request:
    """The request now reads all that the rules allow."""
    return replace(request, most_read_tokens=sys.maxsize)
