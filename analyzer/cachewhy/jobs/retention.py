"""Drops old calls or their text, or all that came from one source. The file is rebuilt, so it is really gone."""

import re
import time
from datetime import date, timedelta
from math import inf
from pathlib import Path
from typing import NamedTuple

from cachewhy.analysis.holdings import heirs
from cachewhy.config import Alerts, Budget, Config, overridden
from cachewhy.errors import ConfigError
from cachewhy.ingest.intake import STORED_COLUMNS
from cachewhy.ingest.remote import without_login
from cachewhy.jobs.analysis import run
from cachewhy.pipeline.findings import Changed, update_findings
from cachewhy.pipeline.identification import flag_stray_times
from cachewhy.pipeline.stored_calls import StoredCalls
from cachewhy.pipeline.text import store_pages
from cachewhy.pipeline.totals import settle_buckets
from cachewhy.prompts.pages import Page, Texts
from cachewhy.prompts.paths import text_free_path
from cachewhy.prompts.spool import TextSpool, blocks_in
from cachewhy.store import retention
from cachewhy.store.connection import Connection
from cachewhy.store.database import Location, reading, writing
from cachewhy.store.lookups import distinct_blocks, stored_texts
from cachewhy.store.records import copies_outside, promote_copies
from cachewhy.store.runs import set_settings_hash
from cachewhy.templates.names import FREE_FORM, TOOL_PREFIX
from cachewhy.times import time_bound
from cachewhy.words import QUOTE_LEFT_OUT, QUOTED
from cachewhy.workers import Workers

_RECORD_COLUMNS = (*STORED_COLUMNS, "has_text")
_PAGES_AT_A_TIME = 256


class Pruned(NamedTuple):
    requests: int
    usage_buckets: int
    text_blocks: int


def cutoff(older_than: str | date | timedelta | None) -> float | None:
    """The time before which to prune. An age that could be misread is refused, as pruning cannot be undone."""
    if isinstance(older_than, str) and re.fullmatch(r"[\d.]+ ?m", older_than):
        raise ConfigError(f"{older_than} could be minutes or months. Write 30min for minutes, or 30d for a month.")
    return time_bound(older_than)


def prune(db: Location, before: float | None, source: str | None, text_only: bool, config: Config) -> Pruned:
    if before is None and not source:
        raise ConfigError("Say what to drop: --older-than AGE, --source PATH, or both.")
    what = retention.doomed(_names_of(source) if source else set(), before)
    with reading(db) as stored:
        if source and not retention.has_logs(stored, what):
            advice = '`cachewhy sql "from sources"` lists the logs.'
            raise ConfigError(f"Nothing was read from {without_login(source)}. {advice}")
    is_judged_again = bool(source) and not text_only
    with writing(db) as writer, writer.rewriting() as store:
        if is_judged_again:
            promote_copies(store, heirs(copies_outside(store, what.calls, _RECORD_COLUMNS)))
            set_settings_hash(store, "outdated")
        requests, usage_buckets = _drop_text(store, what), 0
        if not text_only:
            requests, usage_buckets = retention.drop_calls(store, what)
            settle_buckets(store)
            flag_stray_times(store)
        if before is None and not text_only:
            retention.forget_logs(store, what)
        if before is not None and not source:
            # Not beyond now, or a mistyped year would keep out the logs that are yet to be written.
            retention.keep_out_before(store, min(before, time.time()), text_only)
        _drop_names(store)
        blocks = _drop_unused_blocks(store)
        kept_calls = StoredCalls(store, TextSpool(writer.scratch / "pages"))
        update_findings(store, Changed(since=inf), kept_calls, config, Workers())
    if is_judged_again:
        run([], db, overridden(config, alerts=Alerts(), budget=Budget()))
    return Pruned(requests, usage_buckets, blocks)


def _names_of(source: str) -> set[str]:
    """The names under which a source may be stored: as given, as an absolute path, and with links followed."""
    source = without_login(source)
    path = Path(source).expanduser()
    return {source.rstrip("/"), str(path.resolve()), str(path.absolute())}


def _drop_text(store: Connection, what: retention.Doomed) -> int:
    count = retention.drop_text(store, what)
    retention.drop_quotes(store, what, QUOTED.pattern, QUOTE_LEFT_OUT)
    paths = {path: text_free_path(path) for path in retention.paths_without_excerpt(store)}
    retention.shorten_paths(store, {path: shorter for path, shorter in paths.items() if shorter != path})
    return count


def _drop_names(store: Connection) -> None:
    """Drop each discovered template's name, which is prompt text, unless a prompt that is kept still holds it."""
    named = retention.named_templates(store, FREE_FORM)
    texts = stored_texts(store, (prompt for *_, prompts in named for prompt in prompts))
    retention.drop_names(store, [template for template, name, prompts in named if not _holds(prompts, name, texts)])


def _holds(prompts: list[bytes | None], name: str, texts: Texts) -> bool:
    sentence = re.sub(r"…?( \(\d+\))?$", "", name).removeprefix(TOOL_PREFIX)
    payloads = ((texts(block) or b"").decode(errors="replace") for block in distinct_blocks(prompts))
    return any(sentence in payload or sentence in " ".join(payload.split()) for payload in payloads)


def _drop_unused_blocks(store: Connection) -> int:
    used, dropped = set(blocks_in(retention.prompts_with_text(store))), 0
    stale = {}
    for page_id, ids in retention.blocks_by_page(store):
        if len(kept := used.intersection(ids)) < len(ids):
            stale[page_id], dropped = kept, dropped + len(ids) - len(kept)
    page_ids = list(stale)
    for start in range(0, len(page_ids), _PAGES_AT_A_TIME):
        pages = retention.take_pages(store, page_ids[start : start + _PAGES_AT_A_TIME])
        store_pages(store, (Page(number, [*stale[number]], data, False) for number, data in pages if stale[number]))
    return dropped
