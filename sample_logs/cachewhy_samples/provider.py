"""A stand-in for the providers: answers synthetic requests with the usage that a prompt cache would report."""

import json
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

Json = dict[str, Any]

MINIMUM_TOKENS = {"claude-haiku-4-5": 4096}
_LIFETIMES = {"5m": 300, "30m": 1800, "1h": 3600}
_MARKERS = ("cache_control", "prompt_cache_breakpoint")
_TOKEN = re.compile(r" ?[A-Za-z]{1,6}|\d{1,3}|\S")
_LOOKBACK, _CHUNK, _TRAILER_TOKENS = 20, 200, 4


class Sent(NamedTuple):
    at: float
    body: Json
    extra: Json = {}  # noqa: RUF012 - more keys for the log line, such as `service`


class _Prefix(NamedTuple):
    key: int
    tokens: int
    lifetime: str | None


class _Entry(NamedTuple):
    ready_at: float
    alive_until: float
    lifetime_seconds: int

    def is_readable(self, at: float) -> bool:
        return self.ready_at <= at <= self.alive_until


_NO_ENTRY = _Entry(0, -1, 0)


def exchanges(traffic: Iterable[Sent], seed: str = "") -> Iterator[Json]:
    """The exchange log of this traffic, in time order."""
    cache: dict[int, _Entry] = {}
    for number, sent in enumerate(sorted(traffic, key=lambda sent: sent.at)):
        prefixes = _prefixes(sent.body)
        least = MINIMUM_TOKENS.get(sent.body["model"], 1024)
        marks = [index for index, prefix in enumerate(prefixes) if prefix.lifetime and prefix.tokens >= least]
        reach = 1 if _is_explicit(sent.body) else _LOOKBACK
        reachable = sorted({index for mark in marks for index in range(max(0, mark - reach + 1), mark + 1)})
        alive = [i for i in reachable if cache.get(prefixes[i].key, _NO_ENTRY).is_readable(sent.at)]
        hit = alive[-1] if alive else -1
        prompt, read = prefixes[-1].tokens + _TRAILER_TOKENS, prefixes[hit].tokens if alive else 0
        first_token_ms = 350 + (prompt - read) // 8
        for index in {*marks, *alive[-1:]}:
            key, _, named = prefixes[index]
            ready, until, lifetime = cache.get(key, _NO_ENTRY)
            lifetime = _LIFETIMES[named] if named else lifetime
            ready = ready if until >= sent.at else sent.at + (index > hit) * first_token_ms / 1000
            cache[key] = _Entry(ready, max(until, sent.at + lifetime), lifetime)
        write = max(0, prefixes[marks[-1]].tokens - read) if marks else 0
        long_write = max([0, *(prefixes[i].tokens - read for i in marks if prefixes[i].lifetime == "1h")])
        digest = blake2b(f"{seed} {number} {sent.at}".encode(), digest_size=12)
        output = 40 + digest.digest()[0]
        yield {
            "timestamp": datetime.fromtimestamp(sent.at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "status": 200,
            "first_token_ms": first_token_ms,
            "duration_ms": first_token_ms + 12 * output,
            **sent.extra,
            "request": sent.body,
            **_answer(sent.body["model"], digest.hexdigest(), prompt, read, write, long_write, output),
        }


def _answer(model: str, unique: str, prompt: int, read: int, write: int, long_write: int, output: int) -> Json:
    if model.startswith("claude"):
        usage = {
            "input_tokens": prompt - read - write,
            "cache_creation_input_tokens": write,
            "cache_read_input_tokens": read,
            "cache_creation": {
                "ephemeral_5m_input_tokens": write - long_write,
                "ephemeral_1h_input_tokens": long_write,
            },
            "output_tokens": output,
        }
        response = {"id": f"msg_{unique}", "type": "message", "model": model, "usage": usage}
        return {"url": "https://api.anthropic.com/v1/messages", "response": response}
    details = (
        {"cached_tokens": read // 128 * 128}
        if _is_automatic(model)
        else {"cached_tokens": read, "cache_write_tokens": write}
    )
    usage = {"prompt_tokens": prompt, "completion_tokens": output, "prompt_tokens_details": details}
    response = {"id": f"chatcmpl-{unique}", "object": "chat.completion", "model": model, "usage": usage}
    return {"url": "https://api.openai.com/v1/chat/completions", "response": response}


def _is_automatic(model: str) -> bool:
    return model.startswith("gpt-4")


def _is_explicit(body: Json) -> bool:
    return bool(body.get("prompt_cache_options", {}).get("mode") == "explicit")


def _prefixes(body: Json) -> list[_Prefix]:
    model = body["model"]
    blocks = list(_blocks(body))
    if _is_automatic(model):
        whole = "".join(text for text, _, _ in blocks)
        blocks = [(whole[start : start + _CHUNK], "5m", False) for start in range(0, len(whole), _CHUNK)]
    elif "cache_control" in body or (model.startswith("gpt") and not _is_explicit(body)):
        default = body["cache_control"].get("ttl", "5m") if "cache_control" in body else "30m"
        blocks[-1] = (blocks[-1][0], default, blocks[-1][2])
    settings = json.dumps([body.get("tool_choice"), body.get("thinking")]) if model.startswith("claude") else ""
    key, tokens, prefixes = hash((model, body.get("prompt_cache_key"))), 0, []
    for text, lifetime, is_message in blocks:
        key, tokens = hash((key, text, is_message and settings)), tokens + _tokens(text)
        prefixes.append(_Prefix(key, tokens, lifetime))
    return prefixes


def _blocks(body: Json) -> Iterator[tuple[str, str | None, bool]]:
    """Each block's text, its marker's lifetime, and whether it belongs to a message."""
    head = [("tool", body.get("tools", [])), ("system", body.get("system", []))]
    for role, content in head + [(message["role"], message["content"]) for message in body["messages"]]:
        blocks: list[Json] = [{"text": content}] if isinstance(content, str) else content
        for block in blocks:
            text = block.get("text") or json.dumps({k: v for k, v in block.items() if k not in _MARKERS})
            lifetime = block["cache_control"].get("ttl", "5m") if "cache_control" in block else None
            yield role + text, "30m" if _MARKERS[1] in block else lifetime, role not in ("tool", "system")


@lru_cache(1 << 14)
def _tokens(text: str) -> int:
    return 1200 if '"base64"' in text else len(_TOKEN.findall(text))
