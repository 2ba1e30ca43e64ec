"""Brings the stored findings up to date with the stored calls."""

import polars as pl

from cachewhy.analysis.choosing import ACTIVE, LEAST_EVENTS, Candidate, counted_until, pace, select, status
from cachewhy.analysis.divergence.requests import later_changes
from cachewhy.analysis.findings import CAUSES, FIXABLE
from cachewhy.analysis.findings.cause import Evidence
from cachewhy.config import Config
from cachewhy.providers.rules import Rulebook
from cachewhy.store.connection import Connection, query
from cachewhy.store.lookups import calls_where, stored_texts

_MOST_OTHER_CHANGES = 3


def update_findings(store: Connection, config: Config, busy_templates: set[str]) -> None:
    """`busy_templates` are those with new calls. The others keep their status."""
    first_fixes = [cause.fixes[0].name for cause in FIXABLE]
    # The query joins in a good order as written. Left to choose, DuckDB takes twice as long.
    store.rows("set disabled_optimizers = 'join_order, build_side_probe_side'")
    found = store.rows(query("candidates"), first_fixes=first_fixes, least_events=LEAST_EVENTS)
    store.rows("reset disabled_optimizers")
    chosen = select([Candidate(*row) for row in found])
    before = dict(store.rows("select finding_id, status from internal.findings"))
    examples = calls_where(store, "call_no", [one.candidate.example_call_no for one in chosen])
    changed = [call for call in examples.values() if call["cause"] == "prefix_changed" and call["path"]]
    references = calls_where(store, "request_id", [call["reference_request_id"] for call in changed])
    texts = stored_texts(store, (call["blocks"] for call in (*changed, *references.values())))
    rulebook, rows = Rulebook(config), []
    for one in chosen:
        candidate, call = one.candidate, examples[one.candidate.example_call_no]
        others = later_changes(call, references.get(call["reference_request_id"]), texts)[:_MOST_OTHER_CHANGES]
        evidence = Evidence(call, rulebook[call["provider"], call["model"]], one.fix, others)
        advise = CAUSES[candidate.cause].advise
        assert advise
        now = status(candidate, before.get(one.finding_id), candidate.template_id in busy_templates)
        advice = advise(evidence)
        rows.append(
            {
                "finding_id": one.finding_id,
                "template_id": candidate.template_id,
                "cause": candidate.cause,
                "fix_name": one.fix.name,
                "status": now,
                "first_at": candidate.first_at,
                "counted_until": counted_until(candidate, now),
                "pace": pace(candidate, now),
                "is_inferred": call["is_inferred"],
                "achieved_usd": None if now in ACTIVE else candidate.achieved_usd and max(0.0, candidate.achieved_usd),
                "example_call_no": candidate.example_call_no,
                "summary": advice.summary,
                "fix": advice.fix,
                "fix_before": advice.before,
                "fix_after": advice.after,
            }
        )
    store.rows("delete from internal.findings")
    store.insert("findings", pl.DataFrame(rows, infer_schema_length=None))
