"""Matches findings with the stored ones, so that each keeps its id and gets its status."""

from collections.abc import Collection, Iterator
from math import inf

from xxhash import xxh3_64_hexdigest

from cachewhy.analysis.figures import Figures
from cachewhy.analysis.findings import Finding
from cachewhy.pipeline.wording import Wording
from cachewhy.store.plans import StoredFinding


def as_stored(
    findings: list[Finding],
    figures: list[Figures],
    wordings: list[Wording],
    before: list[StoredFinding],
    busy_templates: Collection[str],
) -> Iterator[StoredFinding]:
    """A finding keeps the id of the stored one that had its cause at its time. Busy templates have new calls."""
    earlier: dict[tuple[str, str], list[StoredFinding]] = {}
    for one in before:
        earlier.setdefault((one.template_id, one.cause), []).append(one)
    taken, seen = {one.finding_id for one in before}, set[tuple[str, str]]()
    for finding, own, words in zip(findings, figures, wordings, strict=True):
        key = (finding.phases[0].template_id, finding.cause)
        same = next((one for one in earlier.get(key, []) if _overlap(one, own)), None)
        if same:
            earlier[key].remove(same)
        finding_id = same.finding_id if same else _new_id(key, own.first_at, taken)
        taken.add(finding_id)
        status = _status(finding, same, key in seen, key[0] in busy_templates)
        seen.add(key)
        yield StoredFinding(
            finding_id, *key, words.fix_name, status, own.first_at, own.last_at, own.usd_per_day,
            not finding.phases[0].has_body, own.achieved_usd, own.example_call_no, words.summary, words.fix,
            words.before, words.after, words.steps,
        )  # fmt: skip


def _overlap(stored: StoredFinding, found: Figures) -> bool:
    if stored.first_at is None or found.first_at is None:
        return stored.first_at == found.first_at
    return stored.first_at <= (found.last_at or inf) and found.first_at <= (stored.last_at or inf)


def _new_id(key: tuple[str, str], first_at: float | None, taken: set[str]) -> str:
    name = " ".join(key)
    while (finding_id := "f_" + xxh3_64_hexdigest(name.encode())[:10]) in taken:
        name += f" {first_at}"
    return finding_id


def _status(finding: Finding, before: StoredFinding | None, had_cause_before: bool, has_new_calls: bool) -> str:
    if not finding.is_open:
        return "resolved"
    if before and before.status != "resolved":
        return "ongoing" if has_new_calls else before.status
    return "reopened" if before or had_cause_before else "new"
