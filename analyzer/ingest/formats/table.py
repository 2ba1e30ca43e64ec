"""Any other table of calls, in JSON, CSV or Parquet, by common column names or by the user's mapping."""

from typing import Any

from analyzer.calls import Call
from analyzer.config import Config
from analyzer.errors import InputError
from analyzer.ingest.apis.requests import as_request
from analyzer.ingest.apis.usage import exclusive, inclusive
from analyzer.ingest.batch import Batch
from analyzer.ingest.formats.base import Format
from analyzer.ingest.formats.exchange import NAMES
from analyzer.ingest.rows import Row, as_dict, folded
from analyzer.ingest.secrets import joined_tags, key_name
from analyzer.ingest.sources import Source
from analyzer.providers.names import provider_named
from analyzer.times import elapsed_ms

_COUNT_SPELLINGS = {
    "uncached_tokens": "uncached_input_tokens input_uncached_tokens input_tokens_no_cache",
    "prompt_tokens": "total_input_tokens prompt_token_count tokens_prompt",
    "input_tokens": "tokens_in in_tokens tokens_input input_token_count usage_input",
    "read_tokens": "cache_read_input_tokens cache_read_tokens cached_tokens cached_input_tokens cache_read "
    "input_cached_tokens cache_hit_tokens prompt_cache_hit_tokens cached_content_token_count tokens_cached",
    "write_tokens": "cache_creation_input_tokens cache_write_tokens cache_creation_tokens cache_write_input_tokens "
    "cache_write cache_creation",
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


class Table(Format):
    name = "table"
    reads_in_parts = False  # any row may be the one that shows what the input count means

    def __init__(self, batch: Batch, source: Source) -> None:
        super().__init__(batch, source)
        self._names = _names(batch.config)
        self._unsettled: list[Call] = []
        self._seen_to_include = self._seen_to_exclude = False

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        flat, names = _flattened(row), _names(config)
        return any(flat.has_any(*names[name]) for name in _INPUTS)

    def read(self, record: bytes) -> None:
        row, names = _flattened(Row(record)), self._names
        if (row.text(*names["timestamp"], *names["id"], *names["model"]) or "").lower() in ("total", "totals", "sum"):
            return
        plain, prompt, unclear = (row.count(*names[name]) for name in _INPUTS)
        read, write = row.count(*names["read_tokens"]), row.count(*names["write_tokens"])
        rest = (read, write, row.count(*names["long_write_tokens"]), row.count(*names["output_tokens"]))
        status = (row.text(*names["status"]) or "").lower()
        if status in ("error", "failed", "failure") or (status.isdecimal() and int(status) >= 400):
            self.batch.tally.failed_calls += 1
            return
        if plain is not None:
            call = exclusive(plain, *rest)
        elif (given := unclear if prompt is None else prompt) is None:
            raise ValueError("it has no input token count")
        else:
            call = Call(given, *rest)
            self._weigh(call, row, is_named_inclusive=prompt is not None)
        call.request_id, call.model = row.text(*names["id"]), row.text(*names["model"])
        call.started_at = row.time(*names["timestamp"])
        call.duration_ms = row.number(*names["duration_ms"]) or elapsed_ms(
            call.started_at, row.time(*names["ended_at"])
        )
        call.first_token_ms = row.number(*names["first_token_ms"])
        call.provider = provider_named(row.text(*names["provider"]))
        call.label, call.conversation = row.text(*names["template"]), row.text(*names["conversation"])
        call.scope, call.service = row.text(*names["scope"]), row.text(*names["service"])
        call.api_key, call.tags = key_name(row.text(*names["api_key"])), joined_tags(row.json(*names["tags"]))
        body = row.json(*names["request"], "messages")
        self.batch.add(call, as_request(body) if isinstance(body, dict | list) else None, row.text(*names["url"]))

    def _weigh(self, call: Call, row: Row, is_named_inclusive: bool) -> None:
        """Note what this row shows about the input count: the row's arithmetic first, then the column names."""
        if not (cached := (call.read_tokens or 0) + (call.write_tokens or 0)):
            return
        self._unsettled.append(call)
        total = row.count(*self._names["total_tokens"])
        if call.prompt_tokens < cached or total == call.prompt_tokens + cached + (call.output_tokens or 0):
            self._seen_to_exclude = True
        elif is_named_inclusive or row.has("input_tokens_details.cached_tokens"):
            self._seen_to_include = True
        elif row.has("cache_read_input_tokens", "cache_creation_input_tokens"):
            self._seen_to_exclude = True

    def finish(self) -> None:
        includes = self.batch.config.input_includes_cache
        if includes is None and self._unsettled:
            if self._seen_to_include == self._seen_to_exclude:
                raise InputError(_UNCLEAR)
            includes = self._seen_to_include
        for call in self._unsettled:
            counts = (call.prompt_tokens, call.read_tokens, call.write_tokens, call.long_write_tokens, None)
            settled = inclusive(*counts) if includes else exclusive(*counts)
            call.prompt_tokens, call.write_tokens = settled.prompt_tokens, settled.write_tokens
            call.long_write_tokens = settled.long_write_tokens
            call.flags |= settled.flags


def _names(config: Config) -> dict[str, tuple[str, ...]]:
    mapped_input = config.fields.keys() & set(_INPUTS)
    unmapped = {name: () if mapped_input and name in _INPUTS else spellings for name, spellings in FIELDS.items()}
    return unmapped | {name: (column,) for name, column in config.fields.items()}


def _flattened(row: Row) -> Row:
    """Nested values also under their whole path, and under their last key if that is still free."""
    level: dict[str, Any] = dict(row.fields)
    for _ in range(3):
        nested = [(path, as_dict(value)) for path, value in level.items() if path not in NAMES["request"]]
        level = {}
        for path, fields in nested:
            for key, value in fields.items():
                level[path + folded(key)] = value
                row.fields.setdefault(path + folded(key), value)
                row.fields.setdefault(folded(key), value)
    return row
