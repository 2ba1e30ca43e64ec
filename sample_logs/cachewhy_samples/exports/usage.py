"""Rows as providers' usage pages export them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from cachewhy_samples.exports.logged import Logged, iso, zoneless
from cachewhy_samples.provider import Json

HOUR, DAY = 3600, 86_400
# USD per million tokens: Claude Sonnet's list prices, which the cost columns use whatever the model.
PRICES = {"input_no_cache": 3.0, "input_cache_read": 0.3, "input_cache_write_5m": 3.75, "input_cache_write_1h": 6.0}
PRICES["output"] = 15.0


def _counts(call: Logged) -> Counter[str]:
    counts = (call.plain, call.read, call.write - call.long_write, call.long_write, call.output)
    return Counter(dict(zip(PRICES, counts, strict=True)) | {"requests": 1, "prompt": call.prompt, "write": call.write})


def _periods(calls: Iterable[Logged], seconds: int) -> Iterator[tuple[int, str, str, Counter[str]]]:
    sums: dict[tuple[int, str, str], Counter[str]] = defaultdict(Counter)
    for call in calls:
        sums[int(call.start // seconds * seconds), call.model, call.service].update(_counts(call))
    return ((*key, sums[key]) for key in sorted(sums))


def anthropic_console(calls: Iterable[Logged], seconds: int = DAY) -> Iterator[Json]:
    for start, model, key, counts in _periods(calls, seconds):
        yield {
            "usage_date_utc": zoneless(start)[: 10 if seconds == DAY else 16],
            "model_version": model,
            "api_key": key,
            "workspace": "Synthetic",
            "usage_type": "standard",
            "context_window": "≤ 200k",
            **{"usage_" + kind.replace("input", "input_tokens"): counts[kind] for kind in PRICES if kind != "output"},
            "usage_output_tokens": counts["output"],
            "web_search_count": 0,
        }


def anthropic_cost(calls: Iterable[Logged]) -> Iterator[Json]:
    for start, model, key, counts in _periods(calls, DAY):
        for kind, price in PRICES.items():
            cost = {"token_type": kind, "cost_usd": f"{counts[kind] * price / 1e6:.2f}", "cost_type": "token"}
            yield {"usage_date_utc": zoneless(start)[:10], "model": model, "api_key": key, **cost}


def anthropic_admin(calls: Iterable[Logged]) -> Iterator[Json]:
    for start, model, key, counts in _periods(calls, HOUR):
        result = {
            "model": model,
            "api_key_id": key,
            "workspace_id": None,
            "uncached_input_tokens": counts["input_no_cache"],
            "cache_read_input_tokens": counts["input_cache_read"],
            "cache_creation": {f"ephemeral_{t}_input_tokens": counts[f"input_cache_write_{t}"] for t in ("5m", "1h")},
            "output_tokens": counts["output"],
        }
        yield {"starting_at": iso(start, "seconds"), "ending_at": iso(start + HOUR, "seconds"), "results": [result]}


def openai_rows(calls: Iterable[Logged]) -> Iterator[Json]:
    for start, model, key, counts in _periods(calls, HOUR):
        yield {
            "start_time": start,
            "end_time": start + HOUR,
            "project_id": "proj_synthetic",
            "num_model_requests": float(counts["requests"]),
            "api_key_id": key,
            "model": model,
            "input_tokens": counts["prompt"],
            "output_tokens": counts["output"],
            "input_cached_tokens": counts["input_cache_read"],
            "input_cache_write_tokens": counts["write"],
        }


def openai_buckets(calls: Iterable[Logged]) -> Iterator[Json]:
    for row in openai_rows(calls):
        period = {key: row.pop(key) for key in ("start_time", "end_time")}
        yield {"object": "bucket", **period, "results": [{"object": "organization.usage.completions.result", **row}]}


def openrouter(call: Logged) -> Json:
    counts = _counts(call)
    total = sum(counts[kind] * price for kind, price in PRICES.items()) / 1e6
    uncached = (call.prompt * PRICES["input_no_cache"] + call.output * PRICES["output"]) / 1e6
    return {
        "generation_id": f"gen-{call.start:.0f}-{call.id}",
        "created_at": zoneless(call.start),
        "cost_total": f"{total:.8f}",
        "cost_cache": f"{total - uncached:.8f}" if call.read or call.write else "",
        "tokens_prompt": call.prompt,
        "tokens_completion": call.output,
        "tokens_cached": call.read,
        "model_permaslug": f"{call.provider}/{call.model}",
        "provider_name": call.provider.title(),
        "generation_time_ms": call.record["duration_ms"],
        "app_name": call.service,
        "api_key_name": "synthetic",
    }
