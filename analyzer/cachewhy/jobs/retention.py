"""Drops old calls or their text, or all that came from one source. The file is rebuilt, so it is really gone."""

import re
import time
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from cachewhy.analysis.holdings import heirs
from cachewhy.config import Alerts, Budget, Config, overridden
from cachewhy.errors import ConfigError
from cachewhy.ingest.intake import STORED_COLUMNS
from cachewhy.ingest.sources import without_login
from cachewhy.jobs.analysis import run
from cachewhy.pipeline.findings import update_findings
from cachewhy.pipeline.identification import flag_stray_times
from cachewhy.pipeline.text import store_pages
from cachewhy.pipeline.totals import settle_buckets
from cachewhy.prompts.pages import Page, Texts
from cachewhy.prompts.spool import blocks_in
from cachewhy.store.connection import Connection, literal, query
from cachewhy.store.database import Location, reading, writing
from cachewhy.store.lookups import distinct_blocks, stored_texts
from cachewhy.store.records import copies_outside, promote_copies
from cachewhy.templates.names import FREE_FORM, TOOL_PREFIX
from cachewhy.times import time_bound

_CALL_TABLES = ("calls", "displaced")
_RECORD_COLUMNS = (*STORED_COLUMNS, "has_text")
_PAGES_AT_A_TIME = 256
# A call without a time is as old as the run that read its log.
_READ_AT = """(select started_at from internal.runs join (select source_file as log, run_id from internal.logs)
    using (run_id) where log = source_file)"""


class Pruned(NamedTuple):
    requests: int
    usage_buckets: int
    text_blocks: int


def cutoff(older_than: str | date | timedelta | None) -> float | None:
    if isinstance(older_than, str) and re.fullmatch(r"[\d.]+ ?m", older_than):
        raise ConfigError(f"{older_than} could be minutes or months. Write 30min for minutes, or 30d for a month.")
    return time_bound(older_than)


def prune(db: Location, before: float | None, source: str | None, text_only: bool, config: Config) -> Pruned:
    if before is None and not source:
        raise ConfigError("Say what to drop: --older-than AGE, --source PATH, or both.")
    with reading(db) as stored:
        of_source = _of_source(stored, source) if source else "true"
    calls = buckets = of_source
    if before is not None:
        calls += f" and coalesce(started_at, {_READ_AT}) < {before!r}::double"
        buckets += f" and ended_at <= {before!r}::double"
    with writing(db) as writer, writer.rewriting() as store:
        if source and not text_only:
            promote_copies(store, heirs(copies_outside(store, f"({calls})", _RECORD_COLUMNS)))
        counts = _drop_text(store, calls), 0
        if not text_only:
            counts = _drop_calls(store, calls, buckets)
            if before is None:
                _forget_logs(store, of_source)
            if source:
                store.rows("update internal.state set settings_hash = 'outdated'")
            _drop_orphans(store)
            flag_stray_times(store)
        if before is not None and not source:
            # Not beyond now, or a mistyped year would keep out the logs that are yet to be written.
            bound = "text_pruned_before" if text_only else "pruned_before"
            store.rows(f"update internal.state set {bound} = greatest({bound}, $at)", at=min(before, time.time()))
        _drop_names(store)
        blocks = _drop_unused_blocks(store)
        update_findings(store, config, set())
    if source and not text_only:
        run([], db, overridden(config, alerts=Alerts(), budget=Budget()))
    return Pruned(*counts, blocks)


def _of_source(stored: Connection, source: str) -> str:
    """The condition for a log, an archive or a folder, named as in the `sources` view or by a path from here."""
    source = without_login(source)
    names = {source.rstrip("/"), str(Path(source).expanduser().resolve())}
    tests = [f"source_file = {literal(name)}" for name in names]
    tests += [f"starts_with(source_file, {literal(name + mark)})" for name in names for mark in "/\\!"]
    condition = f"({' or '.join(tests)})"
    if not stored.value(f"select count(*) from internal.logs where {condition}"):
        raise ConfigError(f'Nothing was read from {source}. `cachewhy sql "from sources"` lists the logs.')
    return condition


def _drop_text(store: Connection, chosen: str) -> int:
    changes = "has_text = false, was = null, now = null"
    counts: list[int] = [
        store.value(f"update internal.{table} set {changes} where has_text and {chosen}") for table in _CALL_TABLES
    ]
    store.rows(query("tidy"))
    return counts[0]


def _drop_calls(store: Connection, calls: str, buckets: str) -> tuple[int, int]:
    # The count of a log's records falls with them, or they would show as duplicates.
    store.rows(
        f"""update internal.logs set records = records - dropped from (
            select source_file as pruned_log, count(*) as dropped from (
                select source_file from internal.calls where {calls}
                union all select source_file from internal.displaced where {calls}
                union all select source_file from internal.buckets where {buckets}
            ) group by all
        ) where source_file = pruned_log"""
    )
    counts = [store.value(f"delete from internal.{table} where {calls}") for table in _CALL_TABLES]
    dropped_buckets = store.value(f"delete from internal.buckets where {buckets}")
    settle_buckets(store)
    return counts[0], dropped_buckets


def _forget_logs(store: Connection, of_source: str) -> None:
    """Leave the database as if they had never been read. The run that follows judges the remaining calls again."""
    store.rows(
        f"""delete from internal.logs where {of_source};
        delete from internal.rejects where {of_source};
        delete from internal.spans where {of_source};
        delete from internal.bookmarks where name not in (select stored_in from internal.logs);
        update internal.state set newest_at = (select max(started_at) from internal.calls)"""
    )


def _drop_orphans(store: Connection) -> None:
    store.rows(
        """delete from internal.savings where call_no not in (select call_no from internal.calls);
        delete from internal.versions where call_no not in (select call_no from internal.calls);
        delete from internal.displaced where request_id not in (select request_id from internal.calls)"""
    )
    store.rows(query("unused_templates"))


def _drop_names(store: Connection) -> None:
    """A discovered template is named after a sentence, which stays only if a prompt that is kept still holds it."""
    named = store.rows(
        """select template_id, name, [arg_min(blocks, call_no), arg_max(blocks, call_no)]
        from internal.templates left join (from internal.calls where has_text) using (template_id)
        where basis = 'discovered' and name != $free_form group by template_id, name""",
        free_form=FREE_FORM,
    )
    texts = stored_texts(store, (prompt for *_, prompts in named for prompt in prompts))
    nameless = [template_id for template_id, name, prompts in named if not _holds(prompts, name, texts)]
    store.rows("update internal.templates set name = null where template_id in (select unnest($ids))", ids=nameless)


def _holds(prompts: list[bytes | None], name: str, texts: Texts) -> bool:
    sentence = re.sub(r"…?( \(\d+\))?$", "", name).removeprefix(TOOL_PREFIX)
    payloads = ((texts(block) or b"").decode(errors="replace") for block in distinct_blocks(prompts))
    return any(sentence in payload or sentence in " ".join(payload.split()) for payload in payloads)


def _drop_unused_blocks(store: Connection) -> int:
    prompts = store.frame(
        " union all ".join(f"select blocks from internal.{table} where has_text" for table in _CALL_TABLES)
    )
    used, dropped = set(blocks_in(prompts["blocks"])), 0
    stale = {}
    for page_id, ids in store.rows("select page_id, list(block_id) from internal.blocks group by page_id"):
        if len(kept := used.intersection(ids)) < len(ids):
            stale[page_id], dropped = kept, dropped + len(ids) - len(kept)
    page_ids = list(stale)
    for start in range(0, len(page_ids), _PAGES_AT_A_TIME):
        among = f"page_id in ({', '.join(map(str, page_ids[start : start + _PAGES_AT_A_TIME]))})"
        pages = store.rows(f"delete from internal.pages where {among} returning page_id, data")
        store.rows(f"delete from internal.blocks where {among}")
        store_pages(store, (Page(number, [*stale[number]], data, False) for number, data in pages if stale[number]))
    return dropped
