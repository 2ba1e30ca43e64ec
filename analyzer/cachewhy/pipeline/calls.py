"""Writes a run's calls, versions and templates, within the transaction that it is given."""

import polars as pl

from cachewhy.pipeline.changeset import Changeset
from cachewhy.store.connection import Connection, query
from cachewhy.templates.assignment import Template

c = pl.col


def store_changeset(store: Connection, changeset: Changeset) -> None:
    calls = changeset.calls
    stored = calls.select(c("call_no", "is_settled", "is_final").filter(~c("is_new")))
    if len(stored) or len(changeset.replaced):
        gone = changeset.replaced.to_frame().with_columns(is_settled=False, is_final=False)
        again = pl.concat([stored, gone])
        store.rows("delete from internal.calls where call_no in (select call_no from again)", again=again)
        store.rows(
            "delete from internal.versions where call_no in (select call_no from again where not is_settled)",
            again=again,
        )
    columns = [name for (name,) in store.rows("select column_name from (describe internal.calls)")]
    store.insert("calls", calls.select(columns))
    unknown_versions = "from fresh anti join internal.versions using (call_no)"
    store.rows(f"insert into internal.versions {unknown_versions}", fresh=changeset.versions)
    _store_templates(store, changeset)
    store.rows(
        """update internal.state set
        newest_at = (select max(started_at) from internal.calls), next_call_no = greatest(next_call_no, $next)""",
        next=calls.select(c("call_no").max().fill_null(0) + 1).item(),
    )


def _store_templates(store: Connection, changeset: Changeset) -> None:
    for old, new in changeset.merged_into.items():
        for table in ("calls", "template_aliases"):
            store.rows(f"update internal.{table} set template_id = $new where template_id = $old", old=old, new=new)
        store.rows("insert into internal.template_aliases values ($old, $new)", old=old, new=new)
        store.rows("delete from internal.templates where template_id = $old", old=old)
    kinds = (pl.String, pl.String, pl.String, pl.Binary, pl.Boolean, pl.Boolean)
    templates = pl.DataFrame(changeset.templates, dict(zip(Template._fields, kinds, strict=True)), orient="row")
    store.rows("delete from internal.templates where template_id in (select template_id from fresh)", fresh=templates)
    store.insert("templates", templates)
    if len(changeset.replaced):
        store.rows(query("unused_templates"))
