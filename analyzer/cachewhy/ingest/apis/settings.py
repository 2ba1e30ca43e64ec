"""The request parameters that can break a cache, under one name each for all APIs."""

from functools import lru_cache
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from cachewhy.ingest.rows import as_dict

# The order in which `settings_of` takes them.
PARAMETERS = (
    "tool_choice",
    "thinking",
    "output_config",
    "speed",
    "parallel_tool_calls",
    "response_format",
    "text",
    "reasoning",
    "reasoning_effort",
    "verbosity",
    "service_tier",
    "additionalModelRequestFields",
)
_DEFAULTS: list[object] = ["auto", "default", "standard", {"auto": {}}]
_DEFAULTS += [{"type": kind} for kind in ("auto", "disabled", "text")]
_LONGEST_VALUE = 80


@lru_cache(4096)
def settings_of(encoded: bytes) -> str:
    """A JSON object of the settings that differ from their default, from a JSON list of PARAMETERS."""
    sent = dict(zip(PARAMETERS, msgspec.json.decode(encoded), strict=True))
    output, text, reasoning, extra = (
        as_dict(sent[name]) for name in ("output_config", "text", "reasoning", "additionalModelRequestFields")
    )
    named = {
        "tool_choice": sent["tool_choice"],
        "thinking": sent["thinking"] or extra.get("thinking") or extra.get("reasoning_config"),
        "effort": output.get("effort") or reasoning.get("effort") or sent["reasoning_effort"],
        "output_format": output.get("format") or text.get("format") or sent["response_format"],
        "verbosity": text.get("verbosity") or sent["verbosity"],
        "speed": sent["speed"],
        "service_tier": sent["service_tier"],
        "parallel_tool_calls": False if sent["parallel_tool_calls"] is False else None,
    }
    kept = {name: _short(value) for name, value in named.items() if value is not None and value not in _DEFAULTS}
    return msgspec.json.encode(kept).decode()


def _short(value: Any) -> str:
    encoded = msgspec.json.encode(value, order="sorted")
    return encoded.decode() if len(encoded) <= _LONGEST_VALUE else f"(value {xxh3_64_hexdigest(encoded)[:8]})"
