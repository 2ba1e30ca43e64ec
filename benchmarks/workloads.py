"""Writes the synthetic logs that the benchmarks read. `scale` 1 gives the full sizes."""

import gzip
import json
from collections.abc import Callable, Iterable, Iterator
from heapq import merge
from itertools import groupby, islice
from pathlib import Path

from cachewhy import zstd
from cachewhy.times import DAY
from cachewhy_samples import story
from cachewhy_samples.provider import Json, Sent, exchanges
from cachewhy_samples.writing import START, Writer, cached, claude, clock, said, write_log

Application = Callable[[Writer, float], Iterator[Sent]]
_SHORT_CALL_BYTES = 19_000


def _interleaved(applications: Iterable[Application], copies: int, hours: float) -> Iterator[Json]:
    logs = []
    for application in applications:
        for copy in range(copies):
            name = f"{application.__name__}-{copy}"
            traffic = (sent._replace(extra={"tags": [name]}) for sent in application(Writer(name), hours))
            logs.append(exchanges(traffic, name))
    return merge(*logs, key=lambda record: record["timestamp"])


def agents(folder: Path, scale: float) -> None:
    write_log(folder / "log.jsonl", _interleaved([story.coding_agent], 40, 14 * scale))


def mixed(folder: Path, scale: float) -> None:
    write_log(folder / "log.jsonl", _interleaved(story.APPLICATIONS, 20, 8 * scale))


def usage(folder: Path, scale: float) -> None:
    """One day of 20 templates, repeated under other labels and ids."""
    day = [
        json.dumps(record | {"request": None, "tags": None, "template": record["tags"][0] + "-COPY"}).replace(
            '"id": "', '"id": "COPY'
        )
        for record in _interleaved(story.APPLICATIONS, 4, 24)
    ]
    with (folder / "log.jsonl").open("w") as log:
        for line in day:
            line = line.replace('"request": null, ', "").replace('"tags": null, ', "")
            log.writelines(line.replace("COPY", f"{copy:02}") + "\n" for copy in range(max(1, round(54 * scale))))


def transcripts(folder: Path, scale: float) -> None:
    """Claude Code sessions of 90 calls. Each call takes a line for the tool's result and two for the answer."""
    writer = Writer("transcripts")
    prose = writer.prose(100_000)
    (folder / "projects" / "shop").mkdir(parents=True)
    for _ in range(round(1900 * scale)):
        session, at, cached_tokens, parent = writer.identifier(), START + writer.uniform(0, 6 * DAY), 0, None
        lines = []
        for _ in range(90):
            start, at = writer.randrange(len(prose) - 6000), at + writer.uniform(5, 30)
            result = prose[start : start + writer.randint(300, 6000)]
            write = len(result) // 4 + (150 if cached_tokens else 18_000)
            counts = {"cache_read_input_tokens": cached_tokens, "cache_creation_input_tokens": write}
            answer = {"id": f"msg_{writer.identifier()}", "model": "claude-sonnet-4-6", "role": "assistant"}
            answer_usage = {"usage": {"input_tokens": 3, "output_tokens": 150, **counts}}
            cached_tokens += write
            for message in [said("user", result)] + 2 * [said("assistant", result[:500]) | answer | answer_usage]:
                line = {"parentUuid": parent, "sessionId": session, "type": message["role"], "message": message}
                parent = writer.identifier()
                lines.append(
                    line
                    | {
                        "uuid": parent,
                        "requestId": answer["id"],
                        "timestamp": clock(at, "%Y-%m-%dT%H:%M:%S.000Z"),
                        "version": "2.1.0",
                    }
                )
        compact = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)  # as Claude Code writes
        (folder / "projects" / "shop" / f"{session}.jsonl").write_text(compact)


def many_templates(folder: Path, scale: float) -> None:
    writer = Writer("templates")
    preamble = writer.prose(300)

    def traffic() -> Iterator[Sent]:
        for number in range(round(10_000 * scale)):
            head, tail = preamble + writer.prose(300), writer.prose(700)
            for at in writer.times(0.4, 200, 280):
                system = f"{head}\n{clock(at) if number % 4 == 0 else ''}\n{tail}"
                yield Sent(at, claude([cached(system)], [said("user", writer.sentence())]))

    write_log(folder / "log.jsonl", exchanges(traffic()))


def one_template(folder: Path, scale: float) -> None:
    """100,000 calls of a help desk with 40 tenants, whose profile and a clock stand before the rules."""
    writer = Writer("one template")
    rules, tenants = writer.prose(1500), [f"Client: {writer.identifier()}\n{writer.prose(100)}" for _ in range(40)]

    def traffic() -> Iterator[Sent]:
        for at in islice(writer.times(1000, 1, 9), round(100_000 * scale)):
            system = f"{writer.choice(tenants)}\nCurrent time: {clock(at)}\n{rules}"
            yield Sent(at, claude([cached(system)], [said("user", writer.sentence())]))

    write_log(folder / "log.jsonl", exchanges(traffic()))


def retrieval(folder: Path, scale: float) -> None:
    """Text that is mostly new on every call: passages before the rules, and one message for each document."""

    def passages_before_rules(writer: Writer, hours: float) -> Iterator[Sent]:
        rules = writer.prose(2500)
        for at in writer.times(hours, 20, 100):
            passages = "\n".join(f"[{number}] {writer.prose(250)}" for number in range(1, 5))
            yield Sent(at, claude([cached(f"{passages}\n{rules}")], [said("user", writer.prose(40))]))

    def documents(writer: Writer, hours: float) -> Iterator[Sent]:
        task = writer.prose(300)
        for at in writer.times(hours, 20, 100):
            yield Sent(at, claude([], [said("user", f"{task}\n{writer.prose(writer.randint(800, 3000))}")]))

    write_log(folder / "log.jsonl", _interleaved([passages_before_rules, documents], 20, 24 * scale))


def long_conversation(folder: Path, scale: float) -> None:
    writer = Writer("conversation")
    system = [cached(writer.prose(1500))]
    turns = [said(role, writer.prose(32)) for _ in range(round(2000 * scale)) for role in ("user", "assistant")]
    traffic = (
        Sent(START + 10 * end, claude(system, turns[:end], cache_control={"type": "ephemeral"}))
        for end in range(1, len(turns), 2)
    )
    write_log(folder / "log.jsonl", exchanges(traffic))


def small_files(folder: Path, scale: float) -> None:
    for number, record in enumerate(_interleaved([story.order_assistant], 100, 14 * scale)):
        write_log(folder / f"{number % 100}" / f"{number}.jsonl", [record])


def days(folder: Path, scale: float) -> None:
    """31 daily files."""
    traffic = _interleaved(story.APPLICATIONS, max(1, round(2 * scale)), 31 * 24 - 8)
    for day, records in islice(groupby(traffic, lambda record: record["timestamp"][:10]), 31):
        write_log(folder / f"{day}.jsonl", records)


def year(folder: Path, scale: float) -> None:
    """One day's shorter calls, repeated under 366 dates and other ids. Each day is a compressed file."""
    traffic = _interleaved(story.APPLICATIONS, 2, 40)
    model_day = clock(START + DAY, "%Y-%m-%d")
    lines = (json.dumps(record) + "\n" for record in traffic if record["timestamp"].startswith(model_day))
    log = "".join(line for line in lines if len(line) < _SHORT_CALL_BYTES)
    for number in range(max(2, round(366 * scale))):
        day = clock(START + (number - 365) * DAY, "%Y-%m-%d")
        dated = log.replace(model_day, day).replace('"id": "', f'"id": "{number}')
        (folder / f"{day}.jsonl.zst").write_bytes(zstd.compress(dated.encode(), 1))


def write_array(records: Iterable[Json], path: Path) -> None:
    with path.open("w") as file:
        file.writelines(("," if number else "[") + json.dumps(record) for number, record in enumerate(records))
        file.write("]")


def write_gzip(records: Iterable[Json], path: Path) -> None:
    with gzip.open(path, "wt", compresslevel=1) as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


WHOLE_WRITERS = {"array": write_array, "gzip": write_gzip}
WORKLOADS = {
    workload.__name__: workload
    for workload in (
        agents,
        mixed,
        usage,
        transcripts,
        retrieval,
        many_templates,
        one_template,
        long_conversation,
        small_files,
        days,
        year,
    )
}
