"""Any other table of calls or of totals, in JSON, CSV or Parquet, by common column names or the user's mapping."""

from collections.abc import Callable
from functools import lru_cache

import polars as pl

from cachewhy.call_frames import CACHED_TOKENS
from cachewhy.calls import EXCLUDES, INCLUDES, UNCLEAR, Bucket, Call
from cachewhy.config import Config
from cachewhy.ingest.apis.usage import COUNTS, exclusive, first, inclusive
from cachewhy.ingest.batch import Batch, Tally
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.formats.exchange import is_failure
from cachewhy.ingest.formats.fields import INPUTS, Columns, columns_in, doubts, flattened
from cachewhy.ingest.rows import Row
from cachewhy.ingest.secrets import joined_tags, key_name
from cachewhy.ingest.sources import Source
from cachewhy.providers.names import provider_named, provider_of_model
from cachewhy.times import elapsed_ms, seconds

_HOUR, _DAY = 3600, 86_400
_COUNTS = (*INPUTS, *COUNTS[1:])
_ASK = (
    "it cannot be told whether its input count includes the cached tokens. Pass --input-includes-cache if it does "
    "(as at OpenAI) or --input-excludes-cache if not (as at Anthropic)"
)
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


class Table(Format):
    name = "table"
    resumes = False  # any row may be the one that shows what the input count means

    def __init__(self, batch: Batch, source: Source) -> None:
        super().__init__(batch, source)
        self._columns = lru_cache(256)(self._find_columns)

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        is_our_report = row.has("schema_version", "coverage", "findings")
        return not is_our_report and not columns_in(tuple(flattened(row).fields), config).keys().isdisjoint(INPUTS)

    def read(self, record: bytes) -> None:
        row = flattened(Row(record)) if record.find(b"{", 1) > 0 else Row(record)
        has = self._columns(tuple(row.fields))
        plain, prompt, either, read, *rest = [row.count(*has[name]) if name in has else None for name in _COUNTS]
        given = first(plain, prompt, either)
        has_failed = "status" in has and is_failure(row.text(*has["status"]))
        if has_failed or ("error" in has and row.get(*has["error"]) and not (given or read)):
            self.batch.tally.failed_calls += 1
            return
        if given is None:
            raise ValueError("it has no input token count")
        includes = self.batch.config.input_includes_cache if plain is None else False
        call = (inclusive if includes else exclusive)(given, read, *rest)
        _describe(call, row, has)
        if includes is None and call.prompt_tokens > given:
            call.convention = _convention(call, given, row, has, is_named_inclusive=prompt is not None)
        if "requests" in has and _is_a_total(call, row, has):
            self.batch.add_bucket(_total(call, given, row, has))
        else:
            self.add(call, _body(row, has), row.text(*has["url"]) if "url" in has else None)

    def _find_columns(self, keys: tuple[str, ...]) -> Columns:
        found = columns_in(keys, self.batch.config)
        self.batch.tally.notes.update(doubts(keys, found))
        return found

    @staticmethod
    def combine(calls: pl.DataFrame, links: dict[str, str], tallies: list[Tally]) -> pl.DataFrame:
        """Settle by file and provider, as a home-made log often copies each provider's own count into one column."""
        is_open = (pl.col("format") == Table.name) & pl.col("convention").is_not_null()
        includes, excludes = (
            (pl.col("convention") == shown).sum().over("source_file", "provider") for shown in (INCLUDES, EXCLUDES)
        )
        # A name that says `includes` gives way only where most rows prove it wrong.
        is_inclusive = is_open & (excludes <= includes)
        is_unclear = is_inclusive & ((excludes > 0) | (includes == 0))
        refused = set(calls.select(pl.col("source_file").filter(is_unclear).unique()).to_series())
        for tally in tallies:
            if tally.name in refused:
                tally.calls, tally.problem = 0, _ASK
                tally.rejects.append((1, _ASK))
        settled = calls.with_columns(pl.col("prompt_tokens") - pl.when(is_inclusive).then(CACHED_TOKENS).otherwise(0))
        return settled.filter(~pl.col("source_file").is_in(list(refused))) if refused else settled


def _describe(call: Call, row: Row, has: Columns) -> None:
    for field, keys in has.items():
        if field in _DETAILS:
            attribute, read = _DETAILS[field]
            setattr(call, attribute, read(row, *keys))
    timestamp = has.get("timestamp", ())
    if timestamp[:2] == ("time", "date") and len(clock := row.text("time") or "") < len("2026-12-01T09:00"):
        call.started_at = seconds(f"{row.text('date') or ''} {clock}")
    else:
        call.started_at = row.time(*timestamp)
    if not call.duration_ms:
        call.duration_ms = elapsed_ms(call.started_at, row.time(*has["ended_at"])) if "ended_at" in has else None


def _convention(call: Call, given: int, row: Row, has: Columns, is_named_inclusive: bool) -> str:
    """What a row shows about its input count: by its arithmetic first, then by the column names."""
    whole = call.prompt_tokens + (call.output_tokens or 0)
    if given < call.prompt_tokens - given or row.count(*has.get("total_tokens", ())) == whole:
        return EXCLUDES
    if is_named_inclusive or row.has("input_tokens_details.cached_tokens"):
        return INCLUDES
    has_anthropic_names = row.has("cache_read_input_tokens", "cache_creation_input_tokens")
    return EXCLUDES if has_anthropic_names and "claude" in (call.model or "claude").lower() else UNCLEAR


def _body(row: Row, has: Columns) -> object:
    if "request" not in has and "messages" not in row.fields:
        return None
    body = row.json(*has.get("request", ()), "messages")
    if isinstance(body, list):  # the rest of the prompt has columns of its own
        return {"tools": row.json("tools"), "system": row.get("system", "system_prompt"), "messages": body}
    return body if isinstance(body, dict) else None


def _is_a_total(call: Call, row: Row, has: Columns) -> bool:
    """A row of one call is a total too where it starts at midnight, as the others in a table of days do."""
    if call.request_id or type(row.get(*has["requests"])) in (dict, list):
        return False
    return (row.count(*has["requests"]) or 0) > 1 or bool(call.started_at and not call.started_at % _DAY)


def _total(call: Call, given: int, row: Row, has: Columns) -> Bucket:
    if call.convention == UNCLEAR:
        raise ValueError(_ASK)
    if not (start := call.started_at):
        raise ValueError("it is a total of several calls, and has no time; name that with --field timestamp=COLUMN")
    end = row.time(*has.get("ended_at", ())) or start + (_HOUR if start % _DAY else _DAY)
    prompt = given if call.convention == INCLUDES else call.prompt_tokens
    counts = (prompt, call.read_tokens, call.write_tokens, call.long_write_tokens, call.output_tokens)
    provider = call.provider or provider_of_model(call.model) or "unknown"
    bucket = Bucket(start, end, provider, call.model, row.count(*has["requests"]), *counts)
    bucket.flags, bucket.api_key, bucket.scope = call.flags, call.api_key, call.scope
    return bucket
