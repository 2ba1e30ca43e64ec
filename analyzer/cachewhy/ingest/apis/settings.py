"""The request parameters that could bear on the cache, under one name each for all APIs, and free of prompt text."""

import re
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Raw
from xxhash import xxh3_64_hexdigest

from cachewhy.ingest.json_values import as_dict

NULL = Raw(b"null")


class Parameters(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """The common request parameters. Any other is kept too, but a body that has one takes longer to read."""

    tool_choice: Raw = NULL
    thinking: Raw = NULL
    output_config: Raw = NULL
    speed: Raw = NULL
    parallel_tool_calls: Raw = NULL
    response_format: Raw = NULL
    text: Raw = NULL
    reasoning: Raw = NULL
    reasoning_effort: Raw = NULL
    verbosity: Raw = NULL
    service_tier: Raw = NULL
    context_management: Raw = NULL
    inference_geo: Raw = NULL
    truncation: Raw = NULL
    betas: Raw = NULL
    anthropic_beta: Raw = NULL
    additionalModelRequestFields: Raw = NULL
    generationConfig: Raw = NULL
    unlisted: Raw = msgspec.field(default=NULL, name="(unlisted)")  # all others, as one object


# Where APIs and SDKs group their parameters.
_GROUPS = "unlisted extra_body additionalModelRequestFields generationConfig generation_config output_config text"
_NAMES = {
    "format": "output_format",
    "response_format": "output_format",
    "responseSchema": "output_format",
    "responseJsonSchema": "output_format",
    "reasoning_effort": "effort",
    "reasoning_config": "thinking",
    "thinkingConfig": "thinking",
    "thinking_config": "thinking",
    "anthropic_beta": "betas",
}
# Sampling and limits, delivery, bookkeeping and credentials. None of them reaches the prompt.
_IRRELEVANT = re.compile(
    r"^(temperature|top_?[pk]|n|seed|stop.*|store|include|background|prediction|logit_bias|summary|diagnostics|model)$"
    r"|^(max|min)_?(p$|.*tokens|retries)|penalty|logprobs|stream|candidate_?count|timeout|retries|api_?(base|version)"
    r"|(^|_)(ids?|user|time|timestamp|at|tags|labels|name|url)$|(?-i:[a-z]Ids?$)|meta_?data|headers|litellm|session|trace"
    r"|key$|token$|secret|password|credential|auth|^_",
    re.IGNORECASE,
)
_DEFAULTS: list[object] = [None, "", [], {}, "auto", "default", "standard", {"auto": {}}]
_DEFAULTS += [{"type": kind} for kind in ("auto", "disabled", "text")]
_LONGEST_VALUE = 80
_STRINGS = re.compile(rb'"((?:[^"\\]|\\.)*)"')
_OPTION_NAME = re.compile(rb"[A-Za-z_][A-Za-z_./-]{0,39}(\d[\d.-]{0,9})?")
_parameters = attrgetter(*Parameters.__struct_fields__)


def settings_of(request: Parameters, known: str | None) -> str:
    """A JSON object of the settings that differ from their default. `known` has those logged beside the body."""
    return _settings(msgspec.json.encode(_parameters(request)), known)


@lru_cache(1024)
def with_setting(known: str | None, name: str, value: str | None) -> str | None:
    """The settings with one more, which a log shows without a body."""
    return known if value in _DEFAULTS else _encoded({name: value}, known)


@lru_cache(4096)
def _settings(encoded: bytes, known: str | None) -> str:
    sent = dict(zip(Parameters.__struct_fields__, msgspec.json.decode(encoded), strict=True))
    for group in _GROUPS.split():
        sent |= {name: value for name, value in as_dict(sent.pop(group, None)).items() if value is not None}
    for name, value in as_dict(sent.pop("reasoning")).items():
        if name != "summary":
            sent[f"reasoning_{name}"] = value
    if sent["parallel_tool_calls"] is True:
        del sent["parallel_tool_calls"]
    kept = {name: value for name, value in sent.items() if value not in _DEFAULTS and not _is_irrelevant(name)}
    return _encoded({_NAMES.get(name, name): value for name, value in kept.items()}, known)


def _is_irrelevant(name: str) -> bool:
    return not _OPTION_NAME.fullmatch(name.encode()) or (bool(_IRRELEVANT.search(name)) and "reasoning" not in name)


def _encoded(named: dict[str, Any], known: str | None) -> str:
    if isinstance(betas := named.get("betas"), str | list):  # a set, whether from a header or the body
        listed = betas.split(",") if isinstance(betas, str) else betas
        named["betas"] = sorted({str(beta).strip() for beta in listed})
    shown = as_dict(known) | {name: _short(value) for name, value in named.items()}
    return msgspec.json.encode(shown, order="sorted").decode()


def _short(value: Any) -> str:
    """The value as JSON if it is short and made of option names and numbers, else a hash of it."""
    encoded = msgspec.json.encode(value, order="sorted")
    is_plain = len(encoded) <= _LONGEST_VALUE and all(map(_OPTION_NAME.fullmatch, _STRINGS.findall(encoded)))
    return encoded.decode() if is_plain else f"(value {xxh3_64_hexdigest(encoded)[:8]})"
