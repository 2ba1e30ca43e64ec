"""The names that home-made logs give their fields, and the user's own mapping."""

import re
from collections.abc import Callable, Container
from functools import lru_cache
from itertools import islice
from typing import Any

from cachewhy.calls import Call
from cachewhy.config import Config
from cachewhy.ingest.apis.usage import tier_named
from cachewhy.ingest.batch import Batch
from cachewhy.ingest.completion import end_user_named
from cachewhy.ingest.json_values import as_dict
from cachewhy.ingest.rows import Row, folded
from cachewhy.ingest.secrets import joined_tags, key_name
from cachewhy.providers.clients import client_named
from cachewhy.providers.names import provider_named

_SPELLINGS = {
    "timestamp": "start_time started_at request_time ts time created_at created datetime date logging_time "
    "logged_at called_at sent_at requested_at when day period_start bucket_start window_start",
    "ended_at": "end_time finished_at period_end bucket_end window_end",
    "url": "endpoint request_url uri api_base base_url",
    "status": "status_code http_status response_status response_status_code",
    "request": "request_body req request_json full_request request_payload params kwargs payload input prompt",
    "response": "response_body resp res response_json full_response response_payload output result completion "
    "events chunks",
    "duration_ms": "latency_ms elapsed_ms response_time_ms",
    "first_token_ms": "ttft_ms time_to_first_token_ms",
    "template": "template_id template_name prompt_name prompt_id prompt_slug",
    "conversation": "conversation_id session_id session thread_id",
    "scope": "workspace workspace_id",
    "service": "service_name app application app_name",
    "api_key": "api_key_name api_key_id key_name",
    "tags": "labels",
    "team": "team_name team_alias team_id",
    "end_user": "end_user_id tenant tenant_name tenant_id customer_id customer user_id user_name user",
    "project": "project_name project_id",
    "agent": "agent_name function_name function_id",
    "client": "client_name user_agent sdk",
    "client_version": "sdk_version",
    "route": "deployment deployment_name deployment_id upstream",
    "tier": "service_tier",
    "headers": "request_headers",
    "metadata": "",
    "provider": "vendor",
    "model": "model_name model_id",
    "id": "request_id",
    "error": "",
}
_COUNT_SPELLINGS = {
    "uncached_tokens": "uncached_input_tokens input_uncached_tokens input_tokens_no_cache input_w_o_cache_write",
    "prompt_tokens": "total_input_tokens prompt_token_count tokens_prompt",
    "input_tokens": "tokens_in in_tokens tokens_input input_token_count usage_input",
    "read_tokens": "cache_read_input_tokens cache_read_tokens cached_tokens cached_input_tokens cache_read "
    "input_cached_tokens cache_hit_tokens prompt_cache_hit_tokens cached_content_token_count tokens_cached "
    "cached_prompt_tokens tokens_cache_read input_cache_read cache_reads",
    "write_tokens": "cache_creation_input_tokens cache_write_tokens cache_creation_tokens cache_write_input_tokens "
    "cache_write cache_creation tokens_cache_write input_cache_write input_cache_creation cache_writes "
    "cache_created cache_written input_w_cache_write",
    "short_write_tokens": "cache_write_5m_tokens ephemeral_5m_input_tokens cache_write_5m cache_creation_5m_tokens",
    "long_write_tokens": "cache_write_1h_tokens ephemeral_1h_input_tokens cache_write_1h cache_creation_1h_tokens",
    "output_tokens": "completion_tokens tokens_out out_tokens tokens_output tokens_completion candidates_token_count "
    "usage_output",
    "reasoning_tokens": "thinking_tokens thoughts_tokens thoughts_token_count",
    "total_tokens": "tokens_total total_token_count",
    "requests": "request_count num_requests n_requests number_of_requests total_requests api_requests calls "
    "call_count num_calls n_calls number_of_calls total_calls api_calls count count_star",
}
NAMES = {name: (name, *others.split()) for name, others in _SPELLINGS.items()}
FIELDS = NAMES | {name: (name, *others.split()) for name, others in _COUNT_SPELLINGS.items()}
INPUTS = ("uncached_tokens", "prompt_tokens", "input_tokens")

_ONLY_AT_THE_TOP = frozenset(map(folded, FIELDS["requests"]))  # further down, they are rate limits and the like
_MAKERS = ("team", "end_user", "project", "agent")
_LABELS = (*_MAKERS, *"template conversation scope service api_key tags route client client_version".split())
_WORTH_NAMING = ("model", "timestamp", "read_tokens")
_MOST_NAMED, _MOST_COMPARED = 8, 200
_CACHE_COUNT = re.compile(r"(cach.*tok(ens?)?|tok.*cach(ed?)?|cached|cache(hits|creat.*|writ.*|read.*))$")
_UNREAD = (
    "The column {!r} looks like a cache count, and was not read. Name it with --field read_tokens= or write_tokens=."
)
_NO_SUCH_COLUMN = "A log has no column {!r}, so --field {}= did nothing for it. Check the spelling."

Columns = dict[str, tuple[str, ...]]  # the fields that a row has, each with its keys for it


# By field, the attribute of a call that it fills, and how it is read.
DETAILS: dict[str, tuple[str, Callable[..., object]]] = {
    **{name: (name, Row.text) for name in "model conversation scope service team project agent route".split()},
    "id": ("request_id", Row.text),
    "duration_ms": ("duration_ms", Row.number),
    "first_token_ms": ("first_token_ms", Row.number),
    "provider": ("provider", lambda row, *keys: provider_named(row.text(*keys))),
    "template": ("label", Row.text),
    "api_key": ("api_key", lambda row, *keys: key_name(row.text(*keys))),
    "tags": ("tags", lambda row, *keys: joined_tags(row.json(*keys))),
    "end_user": ("end_user", lambda row, *keys: end_user_named(row.text(*keys))),
    "tier": ("tier", lambda row, *keys: tier_named(row.text(*keys))),
    "client": ("client", lambda row, *keys: client_named(row.text(*keys)).name),
    "client_version": ("client_version", Row.text),
}


def describe(call: Call, row: Row, columns: Columns) -> None:
    """Fill in all that a row says about a call besides its counts, times and bodies. A blank cell changes nothing."""
    for field, keys in columns.items():
        if field in DETAILS:
            attribute, read = DETAILS[field]
            try:
                value = read(row, *keys)
            except ValueError:  # an odd duration loses only itself
                continue
            if value is not None:
                setattr(call, attribute, value)
    if "client" in columns and not call.client_version:
        call.client_version = client_named(row.text(*columns["client"])).version


def describe_maker(call: Call, labels: Row) -> None:
    """Who made a call, from labels that an application attached to it. What is known already stays."""
    if labels.fields:
        describe(call, labels, {name: (name, *NAMES[name]) for name in _MAKERS if getattr(call, name) is None})


def apply_mapping(call: Call, record: bytes | dict[str, Any], batch: Batch) -> None:
    """Fill in the labels that the user mapped. In a format with fixed fields, nothing else can be mapped."""
    if mapped := _mapped_labels(batch.config):
        row = flattened(Row(record))
        describe(call, row, mapped)
        note_missing_labels(row.fields, batch)


def note_missing_labels(keys: Container[str], batch: Batch) -> None:
    """Note each label's column that the user named, until a record has it."""
    for name, (column,) in _mapped_labels(batch.config).items():
        note = _NO_SUCH_COLUMN.format(column, name)
        if folded(column) in keys:
            batch.found_columns.add(column)
            batch.tally.notes.discard(note)
        elif column not in batch.found_columns:
            batch.tally.notes.add(note)


def _mapped_labels(config: Config) -> Columns:
    return {name: (column,) for name, column in config.fields.items() if name in _LABELS}


def columns_in(keys: tuple[str, ...], config: Config) -> Columns:
    """The fields among these keys: by the user's mapping where its column is there, and else by common names."""
    mapped = {name: (column,) for name, column in config.fields.items() if folded(column) in keys}
    common = FIELDS if mapped.keys().isdisjoint(INPUTS) else FIELDS | dict.fromkeys(INPUTS, ())
    found = {name: tuple(key for key in names if folded(key) in keys) for name, names in (common | mapped).items()}
    return {name: names for name, names in found.items() if names}


def doubts(keys: tuple[str, ...], found: Columns) -> list[str]:
    """Notes on the columns that were not read, and may be wanted."""
    used = tuple(folded(key) for names in found.values() for key in names)
    unused = [key for key in keys if not key.endswith(used)]
    has_cache_counts = "read_tokens" in found and "write_tokens" in found
    notes = [_UNREAD.format(key) for key in unused if _CACHE_COUNT.search(key) and not has_cache_counts]
    missing = [name for name in _WORTH_NAMING if name not in found]
    leaves = (key for key in unused if not any(key in other and key != other for other in keys[:_MOST_COMPARED]))
    if missing and (named := ", ".join(map(repr, islice(leaves, _MOST_NAMED)))):
        advice = f"If it is among {named}, name it as in --field {missing[0]}=COLUMN."
        notes.append(f"A table has no column that is known to be its {' or '.join(missing)}. {advice}")
    return notes


def flattened(row: Row) -> Row:
    """Add each nested value to the row under its whole path, and under its last key if that is still free."""
    level: dict[str, Any] = row.fields
    for _ in range(3):
        nested = [
            (path, as_dict(value))
            for path, value in level.items()
            if (type(value) is dict or (type(value) is str and value[:1] == "{")) and path not in NAMES["request"]
        ]
        level = {}
        for path, fields in nested:
            if is_a_request(fields):
                row.fields.setdefault("request", fields)
            for key, value in fields.items():
                level[path + folded(key)] = value
                row.fields.setdefault(path + folded(key), value)
                if folded(key) not in _ONLY_AT_THE_TOP:
                    row.fields.setdefault(folded(key), value)
    return row


def is_a_request(fields: dict[str, Any]) -> bool:
    return "messages" in fields or "contents" in fields or ("input" in fields and "model" in fields)


@lru_cache(256)
def is_failure(status: int | str | None) -> bool:
    text = re.split(r"[ .]", str(status or "").lower())[0]
    return int(text) >= 400 if text.isdecimal() else text in ("error", "failed", "failure")
