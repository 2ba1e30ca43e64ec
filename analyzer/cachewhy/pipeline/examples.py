"""Reads one stored call as the model's records, to word or show a fix on it. It needs no frame library."""

from collections.abc import Sequence

import msgspec

from cachewhy.cache.request import LoggedCall
from cachewhy.cache.setup import setup_of
from cachewhy.causes.cause import Evidence
from cachewhy.causes.verdict import Verdict
from cachewhy.plans.diff import Diff, stored_diff
from cachewhy.plans.frameworks import find_framework
from cachewhy.plans.plan import AS_LOGGED
from cachewhy.plans.steps import Layout
from cachewhy.prompts.pages import Texts
from cachewhy.providers.rules import Rulebook
from cachewhy.store import Row


def evidence_of(call: Row, rulebook: Rulebook) -> Evidence:
    verdict = Verdict(**{name: call[name] for name in Verdict.__struct_fields__})
    counts = (call["read_tokens"], call["long_write_tokens"])
    return Evidence(
        verdict, rulebook[call["provider"], call["model"]], call["model"], call["tier"], *counts, call["is_inferred"]
    )


def logged_call(call: Row, rulebook: Rulebook) -> LoggedCall:
    """A stored call with a body, apart from its place in time."""
    names = (call["provider"], call["model"])
    setup = setup_of(
        rulebook[names],
        *names,
        call["scope"],
        call["route"],
        msgspec.json.decode(call["settings"] or "{}"),
        call["retention"],
    )
    untimed: Row = {"setup": setup, "is_timed": False, "at": 0, "ready_at": 0}
    return LoggedCall(**{name: (call | untimed)[name] for name in LoggedCall.__struct_fields__})


def diff_for(call: Row, layout: Layout, step_nos: Sequence[int], texts: Texts, rulebook: Rulebook) -> Diff | None:
    """What these steps change in a stored call."""
    client = find_framework(call["client"])
    if not call["has_text"] or not call["blocks"] or (client and not client.can_edit_requests):
        return None
    earlier = layout.steps[step_nos[0] - 1].plan if step_nos[0] else AS_LOGGED
    return stored_diff(
        logged_call(call, rulebook), texts, rulebook, layout.stencil, layout.steps[step_nos[-1]].plan, earlier
    )
