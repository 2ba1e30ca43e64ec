"""An exchange record as the writers need it, and the ways to save rows."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from cachewhy_samples.provider import Json

Rows = Callable[[Iterable["Logged"]], Iterable[Json]]


@dataclass
class Logged:
    """One call of the stand-in provider. `prompt` includes the cache."""

    record: Json
    id: str
    model: str
    start: float
    prompt: int
    read: int
    write: int
    long_write: int
    output: int

    @property
    def plain(self) -> int:
        return self.prompt - self.read - self.write

    @property
    def first_token(self) -> float:
        return float(self.start + self.record["first_token_ms"] / 1000)

    @property
    def end(self) -> float:
        return float(self.start + self.record["duration_ms"] / 1000)

    @property
    def provider(self) -> str:
        return "anthropic" if self.model.startswith("claude") else "openai"

    @property
    def service(self) -> str:
        return str(self.record.get("service", "synthetic"))

    @property
    def messages(self) -> list[Json]:
        """With the system prompt as the first message, as gateways keep it."""
        request = self.record["request"]
        system = [{"role": "system", "content": request["system"]}] if "system" in request else []
        return [*system, *request["messages"]]


def logged(record: Json) -> Logged:
    response, start = record["response"], datetime.fromisoformat(record["timestamp"]).timestamp()
    usage = response["usage"]
    if details := usage.get("prompt_tokens_details"):
        read, write = details["cached_tokens"], details.get("cache_write_tokens", 0)
        counts = (usage["prompt_tokens"], read, write, 0, usage["completion_tokens"])
    else:
        read, write = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
        long_write = usage["cache_creation"]["ephemeral_1h_input_tokens"]
        counts = (usage["input_tokens"] + read + write, read, write, long_write, usage["output_tokens"])
    return Logged(record, response["id"], response["model"], start, *counts)


def iso(at: float, precision: str = "milliseconds") -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def zoneless(at: float) -> str:
    return iso(at).replace("T", " ").removesuffix("Z")


def as_lines(rows: Iterable[Json]) -> Iterator[str]:
    return (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def as_document(opening: str, closing: str) -> Callable[[Iterable[Json]], Iterator[str]]:
    def pieces(rows: Iterable[Json]) -> Iterator[str]:
        yield opening
        for number, row in enumerate(rows):
            yield (",\n  " if number else "\n  ") + json.dumps(row, ensure_ascii=False)
        yield f"\n{closing}\n"

    return pieces


class _Echo:
    def write(self, line: str) -> str:
        return line


def as_csv(rows: Iterable[Json]) -> Iterator[str]:
    line = csv.writer(_Echo(), lineterminator="\n").writerow
    rest = iter(rows)
    first = next(rest)
    yield line(first)
    for row in chain([first], rest):
        yield line(json.dumps(cell) if isinstance(cell, dict | list) else cell for cell in row.values())


@dataclass
class Export:
    """Called with exchange records and a path, it writes them there in its own format."""

    suffix: str
    rows: Rows
    pieces: Callable[[Iterable[Json]], Iterable[str]] = as_lines

    def __call__(self, records: Iterable[Json], path: Path) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(self.pieces(self.rows(map(logged, records))))
        return path


def each(row: Callable[[Logged], Json]) -> Rows:
    return lambda calls: map(row, calls)
