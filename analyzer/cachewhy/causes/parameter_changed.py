from collections.abc import Sequence

from cachewhy.cache.model import Obstacle
from cachewhy.cache.request import Request
from cachewhy.cache.setup import Setup, differing_settings
from cachewhy.causes.cause import Cause, Evidence, Habit, Judged, changes_between_turns, one_setup, recurs
from cachewhy.causes.situation import ROUTE, Loss, Repeat, Situation
from cachewhy.prompts.layout import MEDIA, block_kinds
from cachewhy.providers.rules import Rules


def detect(situation: Situation) -> Loss | None:
    request, rules = situation.request, situation.request.setup.rules
    if repeat := situation.blocked_by(Obstacle.OTHER_SETUP):
        listed = _listed(rules)
        if names := [name for name in differing_settings(request.setup, repeat.reference.setup) if name in listed]:
            return _loss(request, repeat, names)
    if not (repeat := situation.blocked_by(None)):
        return None
    if names := [name for name in repeat.suspects if name != ROUTE]:
        return _loss(request, repeat, names)
    if rules.style == "markers" and _has_media(request) != _has_media(repeat.reference):
        return repeat.loss("images: added or removed")
    return None


def describe(evidence: Evidence) -> str:
    return (
        f"The text is the same, but {_names(evidence)} changes between requests, and about {evidence.lost} are paid "
        "for again each time."
    )


def advise(evidence: Evidence) -> str:
    names = _names(evidence)
    hint = " To force a tool, ask for it in the newest message instead." if "tool_choice" in names else ""
    return f"Keep {names} the same for a whole conversation.{hint}"


def changed_settings(was: dict[str, str], now: dict[str, str], names: list[str] | None = None) -> str:
    changed = names or [name for name in was | now if was.get(name) != now.get(name)]
    return "; ".join(f"{name}: {was.get(name, 'default')} to {now.get(name, 'default')}" for name in changed)


def _listed(rules: Rules) -> tuple[str, ...]:
    return (*rules.prompt_settings, *rules.system_settings, *rules.message_settings)


def _loss(request: Request, repeat: Repeat, names: list[str]) -> Loss:
    detail = changed_settings(repeat.reference.setup.settings, request.setup.settings, names)
    return repeat.loss(detail, is_in_head=repeat.end <= request.head_blocks)


def _names(evidence: Evidence) -> str:
    if evidence.verdict.cause != CAUSE.slug or not evidence.verdict.detail:  # another fault hides which it is
        return f"each setting in the cache key ({', '.join(_listed(evidence.rules))})"
    return " and ".join(change.partition(":")[0] for change in evidence.verdict.detail.split("; "))


def _has_media(request: Request) -> bool:
    return MEDIA in block_kinds(request.call.layout)


def _is_worth_trying(calls: Sequence[Judged]) -> bool:
    def listed_values(setup: Setup) -> list[str | None]:
        return [setup.settings.get(name) for name in _listed(setup.rules)]

    return recurs(CAUSE.slug, calls) or changes_between_turns(calls, listed_values)


CAUSE = Cause(
    "parameter_changed",
    "A setting changes",
    explanation="The request sent cached text with another setting that is part of the cache key. On Claude, "
    "`tool_choice`, `thinking` and the effort lose the messages, and `speed` and the output format also lose the "
    "system prompt. On OpenAI, the output format, effort, verbosity, `parallel_tool_calls` and `service_tier` lose "
    "everything. Any other setting is blamed where it changed with the miss, and hardly any recent call hit across "
    "a change of it.",
    not_to_confuse="Sampling settings such as the temperature and `max_tokens` do not matter.",
    remedy="Choose these settings at the start of a conversation and keep them.",
    detect=detect,
    describe=describe,
    habits=(Habit("fixed-settings", advise, one_setup("parameter_changed", "settings"), _is_worth_trying),),
    what_ifs=("fixed-settings",),
    diagnostics=("text_format_changed", "reasoning_effort_changed", "verbosity_changed", "service_tier_changed"),
)
