"""Any other table of calls or of totals, in JSON, CSV or Parquet, by common column names or the user's mapping."""

import re
from functools import lru_cache

import polars as pl

from cachewhy.call_frames import CACHED_TOKENS
from cachewhy.calls import EXCLUDES, INCLUDES, UNCLEAR, Call
from cachewhy.config import Config
from cachewhy.ingest.apis.usage import COUNTS, exclusive, first, inclusive
from cachewhy.ingest.batch import Batch, Tally
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.formats.fields import (
    INPUTS,
    Columns,
    columns_in,
    describe,
    doubts,
    flattened,
    is_failure,
    note_missing_labels,
)
from cachewhy.ingest.formats.table_totals import Counted, RunningSum, are_totals, bucket_of, is_doubtful, period_seconds
from cachewhy.ingest.rows import Row
from cachewhy.ingest.sources import Source
from cachewhy.times import DAY, HOUR, MINUTE, elapsed_ms, seconds
from cachewhy.words import shortened

_MOST_DOUBTS = 3
_COUNTS = (*INPUTS, *COUNTS[1:])
_HOUR_OF_THE_DAY = re.compile(r"([01]?\d|2[0-3])(:00){0,2}")
_ASK = (
    "it cannot be told whether its input count includes the cached tokens. Pass --input-includes-cache if it does "
    "(as at OpenAI) or --input-excludes-cache if not (as at Anthropic), or name the column with --field prompt_tokens= "
    "or uncached_tokens="
)
# Plain names, which are counts where they hold numbers and text where they do not.
_PLAIN_INPUTS = {"input": "inputtokens", "in": "inputtokens", "prompt": "prompttokens", "uncached": "uncachedtokens"}
_PLAIN_OTHERS = {
    **dict.fromkeys(("output", "out", "completion"), "outputtokens"),
    **dict.fromkeys(("cached", "cache", "read", "reads", "cachedinput", "cachehit", "cachehits"), "readtokens"),
    **dict.fromkeys(("write", "writes", "written", "cachecreate"), "writetokens"),
    "total": "totaltokens",
}
_PLAIN_OUTPUTS = ("output", "out", "completion", "outputtokens", "completiontokens")
_IS_A_COUNT = re.compile(r"\d[\d,. ']*")


class Table(Format):
    name = "table"
    resumes = False  # any row may be the one that shows what the input count means
    combined_columns = ("source_file", "provider", "convention", "prompt_tokens", "read_tokens", "write_tokens")

    def __init__(self, batch: Batch, source: Source) -> None:
        super().__init__(batch, source)
        self._columns = lru_cache(256)(self._find_columns)
        self._counted: list[Counted] = []
        self._sum = RunningSum()

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        is_our_report = row.has("schema_version", "coverage", "findings")
        has = columns_in(tuple(flattened(row).fields), config)
        return not is_our_report and (not has.keys().isdisjoint(INPUTS) or _has_plain_counts(row))

    def read(self, record: bytes) -> None:
        row = flattened(Row(record)) if record.find(b"{", 1) > 0 else Row(record)
        has = self._columns(tuple(row.fields))
        if has.keys().isdisjoint(INPUTS) and _has_plain_counts(row):
            row = _with_full_names(row)
            has = self._columns(tuple(row.fields))
        plain, prompt, either, read, write, long_write, output = [
            row.count(*has[name]) if name in has else None for name in _COUNTS
        ]
        given = first(plain, prompt, either)
        has_failed = "status" in has and is_failure(row.text(*has["status"]))
        if has_failed or ("error" in has and row.get(*has["error"]) and not (given or read)):
            self.batch.tally.failed_calls += 1
            return
        if given is None:
            raise ValueError("it has no input token count; name that with --field input_tokens=COLUMN")
        if write is None and ("short_write_tokens" in has or long_write):
            write = (row.count(*has.get("short_write_tokens", ())) or 0) + (long_write or 0)
        includes = self.batch.config.input_includes_cache if plain is None else False
        call = (inclusive if includes else exclusive)(given, read, write, long_write, output)
        if "reasoning_tokens" in has:
            _add_reasoning(call, given, row, has)
        _describe(call, row, has)
        if self._sum.is_repeated_by(call, given):
            return
        if includes is None and call.prompt_tokens > given:
            call.convention = _convention(call, given, row, has, is_named_inclusive=prompt is not None)
        if "requests" in has and _may_be_a_total(call, row, has):
            call.source_line = self.batch.line
            self._counted.append(Counted(call, given, row.count(*has["requests"]), row, has))
        else:
            self._add_call(call, row, has)

    def finish(self) -> None:
        is_total = are_totals(self._counted, has_other_rows=bool(self.batch.tally.calls))
        starts = {one.call.started_at for one in self._counted if one.call.started_at}
        seconds = period_seconds(starts) if is_total and starts else None
        for one in self._counted:
            self.batch.line = one.call.source_line
            with self.part("a row"):
                if not is_total:
                    self._add_call(one.call, one.row, one.columns)
                elif one.call.convention == UNCLEAR:
                    raise ValueError(_ASK)
                elif start := one.call.started_at:
                    self.batch.add_bucket(bucket_of(one, start, seconds))
                else:
                    raise ValueError("it is a total, and has no time; name that with --field timestamp=COLUMN")

    def _add_call(self, call: Call, row: Row, has: Columns) -> None:
        self.add(call, _body(row, has), row.text(*has["url"]) if "url" in has else None)

    def _find_columns(self, keys: tuple[str, ...]) -> Columns:
        found = columns_in(keys, self.batch.config)
        if len(self.batch.tally.notes) < _MOST_DOUBTS and not found.keys().isdisjoint(INPUTS):
            self.batch.tally.note(map(shortened, doubts(keys, found)))
        note_missing_labels(keys, self.batch)
        return found

    @staticmethod
    def combine(calls: pl.DataFrame, links: dict[str, str], tallies: list[Tally]) -> pl.DataFrame:
        """Settle whether the input count includes the cache. It goes by file and provider, as a column may mix both."""
        is_open = pl.col("convention").is_not_null()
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
    describe(call, row, has)
    timestamp = has.get("timestamp", ())
    if timestamp[:2] == ("time", "date") and len(clock := row.text("time") or "") < len("2026-12-01T09:00"):
        call.started_at = seconds(f"{row.text('date') or ''} {clock}")
    else:
        call.started_at = row.time(*timestamp)
    if "hour" in row.fields and call.started_at and not call.started_at % DAY:
        hour = _HOUR_OF_THE_DAY.fullmatch(row.text("hour") or "")
        call.started_at += int(hour[1]) * HOUR if hour else 0
    if not call.duration_ms and "ended_at" in has:
        call.duration_ms = elapsed_ms(call.started_at, row.time_if_any(*has["ended_at"]))


def _add_reasoning(call: Call, given: int, row: Row, has: Columns) -> None:
    """Add the reasoning to the output if the row's total shows that it was left out, as at Gemini."""
    output = (call.output_tokens or 0) + (row.count(*has["reasoning_tokens"]) or 0)
    if row.count(*has.get("total_tokens", ())) in (given + output, call.prompt_tokens + output):
        call.output_tokens = output


def _may_be_a_total(call: Call, row: Row, has: Columns) -> bool:
    if not _is_a_count(requests := row.get(*has["requests"])) and type(requests) not in (float, type(None)):
        return False
    return not is_doubtful(call, has) or bool(call.started_at and not call.started_at % MINUTE)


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


def _is_a_count(value: object) -> bool:
    return type(value) is int or (isinstance(value, str) and bool(_IS_A_COUNT.fullmatch(value)))


def _has_plain_counts(row: Row) -> bool:
    """Whether it has an input and an output count under plain names. One alone could be anything."""
    return all(any(_is_a_count(row.fields.get(name)) for name in names) for names in (_PLAIN_INPUTS, _PLAIN_OUTPUTS))


def _with_full_names(row: Row) -> Row:
    names = _PLAIN_INPUTS | _PLAIN_OTHERS
    is_count = {key for key in names.keys() & row.fields.keys() if row.get(key) is None or _is_a_count(row.get(key))}
    return Row({names[key] if key in is_count else key: value for key, value in row.fields.items()})
