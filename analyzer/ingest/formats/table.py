"""Any other table of calls, in JSON, CSV or Parquet, by common column names or by the user's mapping."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from analyzer.calls import Call
from analyzer.config import Config
from analyzer.errors import InputError
from analyzer.ingest.apis.usage import exclusive, inclusive
from analyzer.ingest.batch import Batch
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
_UNCLEAR = (
    "it cannot be told whether its input count includes the cached tokens. Pass --input-includes-cache if it does "
    "(as at OpenAI) or --input-excludes-cache if not (as at Anthropic)"
)
_CACHE_COUNT = re.compile(r"(cach.*tok(ens?)?|tok.*cach(ed?)?|cached|cache(reads?|writes?|hits))$")
_UNREAD = (
    "The column {} looks like a cache count, and was not read. Name it with --field read_tokens= or write_tokens=."
)

_Columns = dict[str, tuple[str, ...]]  # by field, the keys that a row has for it


class Table(Format):
    name = "table"
    reads_in_parts = False  # any row may be the one that shows what the input count means

    def __init__(self, batch: Batch, source: Source) -> None:
        super().__init__(batch, source)
        self._columns: Callable[[tuple[str, ...]], _Columns] = lru_cache(256)(partial(_columns, batch.config))
        # By provider, as a home-made log often copies each provider's own input count into one column.
        self._unsettled: dict[str | None, list[Call]] = defaultdict(list)
        self._signs: dict[str | None, Counter[str]] = defaultdict(Counter)

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        columns = _columns(config, tuple(_flattened(row).fields))
        return any(columns[name] for name in _INPUTS)

    def read(self, record: bytes) -> None:
        row = _flattened(Row(record))
        at = self._columns(tuple(row.fields))
        plain, prompt, unclear = (row.count(*at[name]) for name in _INPUTS)
        read, write = row.count(*at["read_tokens"]), row.count(*at["write_tokens"])
        rest = (read, write, row.count(*at["long_write_tokens"]), row.count(*at["output_tokens"]))
        if is_failure(row.text(*at["status"])) or (row.get(*at["error"]) and not (plain or prompt or unclear or read)):
            self.batch.tally.failed_calls += 1
            return
        if plain is not None:
            call = exclusive(plain, *rest)
        elif (given := unclear if prompt is None else prompt) is not None:
            call = Call(given, *rest)
        else:
            raise ValueError("it has no input token count")
        is_unsettled = plain is None and (read or write)
        sign = _sign(call, row, at, is_named_inclusive=prompt is not None) if is_unsettled else ""
        _describe(call, row, at)
        body = row.json(*at["request"], "messages")
        self.add(call, body if isinstance(body, dict | list) else None, row.text(*at["url"]))
        if is_unsettled:
            self._unsettled[call.provider].append(call)
            self._signs[call.provider][sign] += 1
        self.batch.tally.notes.update(map(_UNREAD.format, at["unread"]))

    def finish(self) -> None:
        for provider, calls in self._unsettled.items():
            includes = self.batch.config.input_includes_cache
            settle = inclusive if (_includes(self._signs[provider]) if includes is None else includes) else exclusive
            for call in calls:
                settled = settle(call.prompt_tokens, call.read_tokens, call.write_tokens, call.long_write_tokens, None)
                call.prompt_tokens, call.write_tokens = settled.prompt_tokens, settled.write_tokens
                call.long_write_tokens = settled.long_write_tokens
                call.flags |= settled.flags


def _describe(call: Call, row: Row, at: _Columns) -> None:
    call.request_id, call.model = row.text(*at["id"]), row.text(*at["model"])
    if at["timestamp"][:2] == ("time", "date") and len(clock := row.text("time") or "") < len("2026-12-01T09:00"):
        call.started_at = seconds(f"{row.text('date') or ''} {clock}")
    else:
        call.started_at = row.time(*at["timestamp"])
    call.duration_ms = row.number(*at["duration_ms"]) or elapsed_ms(call.started_at, row.time(*at["ended_at"]))
    call.first_token_ms = row.number(*at["first_token_ms"])
    call.provider = provider_named(row.text(*at["provider"]))
    call.label, call.conversation = row.text(*at["template"]), row.text(*at["conversation"])
    call.scope, call.service = row.text(*at["scope"]), row.text(*at["service"])
    call.api_key, call.tags = key_name(row.text(*at["api_key"])), joined_tags(row.json(*at["tags"]))


def _sign(call: Call, row: Row, at: _Columns, is_named_inclusive: bool) -> str:
    """What a row shows about its input count: by its arithmetic first, then by the column names."""
    cached = (call.read_tokens or 0) + (call.write_tokens or 0)
    whole = call.prompt_tokens + cached + (call.output_tokens or 0)
    if call.prompt_tokens < cached or row.count(*at["total_tokens"]) == whole:
        return "excludes"
    if is_named_inclusive or row.has("input_tokens_details.cached_tokens"):
        return "includes"
    has_anthropic_names = row.has("cache_read_input_tokens", "cache_creation_input_tokens")
    return "excludes" if has_anthropic_names and "claude" in (row.text(*at["model"]) or "claude").lower() else ""


def _includes(signs: Counter[str]) -> bool:
    """A name that says `includes` gives way only where most rows prove it wrong."""
    if signs["excludes"] > signs["includes"]:
        return False
    if signs["excludes"] or not signs["includes"]:
        raise InputError(_UNCLEAR)
    return True


def _columns(config: Config, keys: tuple[str, ...]) -> _Columns:
    mapped_input = config.fields.keys() & set(_INPUTS)
    names = {name: () if mapped_input and name in _INPUTS else spellings for name, spellings in FIELDS.items()}
    names |= {name: (column,) for name, column in config.fields.items()}
    found = {name: tuple(key for key in spellings if folded(key) in keys) for name, spellings in names.items()}
    has_cache_counts = found["read_tokens"] and found["write_tokens"]
    used = tuple(folded(key) for spellings in found.values() for key in spellings)
    unread = (key for key in keys if _CACHE_COUNT.search(key) and not key.endswith(used) and not has_cache_counts)
    return found | {"unread": tuple(unread)}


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
