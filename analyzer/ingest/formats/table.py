"""Any other table of calls, in JSON, CSV or Parquet, by common column names or by the user's mapping."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import polars as pl

from analyzer.calls import CACHED_TOKENS, Call
from analyzer.config import Config
from analyzer.ingest.apis.usage import exclusive, first, inclusive
from analyzer.ingest.batch import Batch, Tally
from analyzer.ingest.formats.base import Format
from analyzer.ingest.formats.exchange import NAMES, is_failure
from analyzer.ingest.rows import Row, as_dict, folded
from analyzer.ingest.secrets import joined_tags, key_name
from analyzer.ingest.sources import Source
from analyzer.providers.names import provider_named
from analyzer.times import elapsed_ms, seconds

_COUNT_SPELLINGS = {
    "uncached_tokens": "uncached_input_tokens input_uncached_tokens input_tokens_no_cache",
    "prompt_tokens": "total_input_tokens prompt_token_count tokens_prompt",
    "input_tokens": "tokens_in in_tokens tokens_input input_token_count usage_input",
    "read_tokens": "cache_read_input_tokens cache_read_tokens cached_tokens cached_input_tokens cache_read "
    "input_cached_tokens cache_hit_tokens prompt_cache_hit_tokens cached_content_token_count tokens_cached "
    "cached_prompt_tokens tokens_cache_read input_cache_read",
    "write_tokens": "cache_creation_input_tokens cache_write_tokens cache_creation_tokens cache_write_input_tokens "
    "cache_write cache_creation tokens_cache_write input_cache_write input_cache_creation",
    "long_write_tokens": "cache_write_1h_tokens ephemeral_1h_input_tokens",
    "output_tokens": "completion_tokens tokens_out out_tokens tokens_output tokens_completion candidates_token_count "
    "usage_output",
    "total_tokens": "tokens_total",
}
FIELDS = NAMES | {name: (name, *others.split()) for name, others in _COUNT_SPELLINGS.items()}
_INPUTS = ("uncached_tokens", "prompt_tokens", "input_tokens")
_COUNTS = (*_INPUTS, "read_tokens", "write_tokens", "long_write_tokens", "output_tokens")
_UNCLEAR = (
    "it cannot be told whether its input count includes the cached tokens. Pass --input-includes-cache if it does "
    "(as at OpenAI) or --input-excludes-cache if not (as at Anthropic)"
)
_CACHE_COUNT = re.compile(r"(cach.*tok(ens?)?|tok.*cach(ed?)?|cached|cache(reads?|writes?|hits))$")
_UNREAD = (
    "The column {} looks like a cache count, and was not read. Name it with --field read_tokens= or write_tokens=."
)

_INCLUDES, _EXCLUDES, _SHOWS_NOTHING = "includes", "excludes", ""  # a call's `link`, until `combine` has used it
# By field, the attribute of a call that it fills, and how it is read.
_DETAILS: dict[str, tuple[str, Callable[..., object]]] = {
    "id": ("request_id", Row.text),
    "model": ("model", Row.text),
    "duration_ms": ("duration_ms", Row.number),
    "first_token_ms": ("first_token_ms", Row.number),
    "provider": ("provider", lambda row, *keys: provider_named(row.text(*keys))),
    "template": ("label", Row.text),
    "conversation": ("conversation", Row.text),
    "scope": ("scope", Row.text),
    "service": ("service", Row.text),
    "api_key": ("api_key", lambda row, *keys: key_name(row.text(*keys))),
    "tags": ("tags", lambda row, *keys: joined_tags(row.json(*keys))),
}

_Columns = dict[str, tuple[str, ...]]  # the fields that a row has, each with its keys for it


class Table(Format):
    name = "table"
    resumes = False  # any row may be the one that shows what the input count means

    def __init__(self, batch: Batch, source: Source) -> None:
        super().__init__(batch, source)
        self._columns = lru_cache(256)(self._find_columns)

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return not _columns(config, tuple(_flattened(row).fields)).keys().isdisjoint(_INPUTS)

    def read(self, record: bytes) -> None:
        row = _flattened(Row(record)) if record.find(b"{", 1) > 0 else Row(record)
        at = self._columns(tuple(row.fields))
        plain, prompt, unclear, *rest = [row.count(*at[name]) if name in at else None for name in _COUNTS]
        has_failed = "status" in at and is_failure(row.text(*at["status"]))
        if has_failed or ("error" in at and row.get(*at["error"]) and not (plain or prompt or unclear or rest[0])):
            self.batch.tally.failed_calls += 1
            return
        if (given := first(plain, prompt, unclear)) is None:
            raise ValueError("it has no input token count")
        includes = plain is None and self.batch.config.input_includes_cache
        call = inclusive(given, *rest) if includes else exclusive(given, *rest)
        _describe(call, row, at)
        if includes is None and call.prompt_tokens > given:
            call.link = _sign(call, given, row, at, is_named_inclusive=prompt is not None)
        body = row.json(*at["request"]) if "request" in at else None
        self.add(call, body if isinstance(body, dict | list) else None, row.text(*at["url"]) if "url" in at else None)

    def _find_columns(self, keys: tuple[str, ...]) -> _Columns:
        found = _columns(self.batch.config, keys)
        if "read_tokens" not in found or "write_tokens" not in found:
            used = tuple(folded(key) for spellings in found.values() for key in spellings)
            unread = (key for key in keys if _CACHE_COUNT.search(key) and not key.endswith(used))
            self.batch.tally.notes.update(map(_UNREAD.format, unread))
        return found

    @staticmethod
    def combine(calls: pl.DataFrame, links: dict[str, str], tallies: list[Tally]) -> pl.DataFrame:
        """Settle by file and provider, as a home-made log often copies each provider's own count into one column."""
        is_open = (pl.col("format") == Table.name) & pl.col("link").is_not_null()
        includes, excludes = (
            (pl.col("link") == sign).sum().over("source_file", "provider") for sign in (_INCLUDES, _EXCLUDES)
        )
        # A name that says `includes` gives way only where most rows prove it wrong.
        is_inclusive = is_open & (excludes <= includes)
        is_unclear = is_inclusive & ((excludes > 0) | (includes == 0))
        refused = set(calls.select(pl.col("source_file").filter(is_unclear).unique()).to_series())
        for tally in tallies:
            if tally.name in refused:
                tally.calls, tally.problem = 0, _UNCLEAR
                tally.rejects.append((1, _UNCLEAR))
        settled = calls.with_columns(pl.col("prompt_tokens") - pl.when(is_inclusive).then(CACHED_TOKENS).otherwise(0))
        return settled.filter(~pl.col("source_file").is_in(list(refused))) if refused else settled


def _describe(call: Call, row: Row, at: _Columns) -> None:
    for field, keys in at.items():
        if detail := _DETAILS.get(field):
            setattr(call, detail[0], detail[1](row, *keys))
    timestamp = at.get("timestamp", ())
    if timestamp[:2] == ("time", "date") and len(clock := row.text("time") or "") < len("2026-12-01T09:00"):
        call.started_at = seconds(f"{row.text('date') or ''} {clock}")
    else:
        call.started_at = row.time(*timestamp)
    if not call.duration_ms:
        call.duration_ms = elapsed_ms(call.started_at, row.time(*at["ended_at"])) if "ended_at" in at else None


def _sign(call: Call, given: int, row: Row, at: _Columns, is_named_inclusive: bool) -> str:
    """What a row shows about its input count: by its arithmetic first, then by the column names."""
    total = row.count(*at["total_tokens"]) if "total_tokens" in at else None
    if given < call.prompt_tokens - given or total == call.prompt_tokens + (call.output_tokens or 0):
        return _EXCLUDES
    if is_named_inclusive or row.has("input_tokens_details.cached_tokens"):
        return _INCLUDES
    has_anthropic_names = row.has("cache_read_input_tokens", "cache_creation_input_tokens")
    return _EXCLUDES if has_anthropic_names and "claude" in (call.model or "claude").lower() else _SHOWS_NOTHING


def _columns(config: Config, keys: tuple[str, ...]) -> _Columns:
    mapped_input = config.fields.keys() & set(_INPUTS)
    names = {name: () if mapped_input and name in _INPUTS else spellings for name, spellings in FIELDS.items()}
    names |= {name: (column,) for name, column in config.fields.items()}
    names["request"] += ("messages",)
    found = {name: tuple(key for key in spellings if folded(key) in keys) for name, spellings in names.items()}
    return {name: spellings for name, spellings in found.items() if spellings}


def _flattened(row: Row) -> Row:
    """Nested values also under their whole path, and under their last key if that is still free."""
    level: dict[str, Any] = row.fields
    for _ in range(3):
        nested = [
            (path, as_dict(value))
            for path, value in level.items()
            if (type(value) is dict or (type(value) is str and value[:1] == "{")) and path not in NAMES["request"]
        ]
        level = {}
        for path, fields in nested:
            for key, value in fields.items():
                level[path + folded(key)] = value
                row.fields.setdefault(path + folded(key), value)
                row.fields.setdefault(folded(key), value)
    return row
