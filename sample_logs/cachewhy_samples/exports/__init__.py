"""Writes the same exchange records in every format that cachewhy reads.

`WRITERS[name](records, path)` writes one file. A name is that of the format, then a dot and the form if it has several.
The shapes follow the producers', with fewer fields. `python -m cachewhy_samples.exports` writes the files in
sample_logs/formats/ again.
"""

from pathlib import Path

from cachewhy_samples.exports import gateways, traces, transcripts, usage
from cachewhy_samples.exports.folders import FOLDER_WRITERS, write_folder
from cachewhy_samples.exports.logged import Export, as_csv, as_document, each
from cachewhy_samples.provider import Json, Sent, exchanges
from cachewhy_samples.writing import START, Writer, cached, claude, clock, said

_ARRAY, _PAGE = as_document("[", "]"), as_document('{"data": [', '], "has_more": false}')

WRITERS = {
    "exchange": Export("jsonl", each(lambda call: call.record)),
    "litellm": Export("jsonl", each(gateways.litellm_payload)),
    "litellm.spend-logs": Export("csv", each(gateways.litellm_spend_log), as_csv),
    "bedrock": Export("jsonl", each(gateways.bedrock)),
    "bedrock.cloudwatch": Export("json", each(gateways.cloudwatch), as_document('{"events": [', "]}")),
    "har": Export("har", each(gateways.har_entry), as_document('{"log": {"version": "1.2", "entries": [', "]}}")),
    "helicone": Export("jsonl", each(gateways.helicone)),
    "batch": Export("jsonl", gateways.batch),
    "table": Export("csv", each(gateways.table), as_csv),
    "langfuse": Export("csv", traces.langfuse, as_csv),
    "langsmith": Export("jsonl", traces.langsmith),
    "opentelemetry": Export("jsonl", each(traces.otlp)),
    "opentelemetry.jaeger": Export("json", each(traces.jaeger), _PAGE),
    "opentelemetry.openinference": Export("json", each(traces.openinference), _ARRAY),
    "openrouter-activity": Export("csv", each(usage.openrouter), as_csv),
    "anthropic-console": Export("csv", usage.anthropic_console, as_csv),
    "cost-export": Export("csv", usage.anthropic_cost, as_csv),
    "anthropic-admin": Export("json", usage.anthropic_admin, _PAGE),
    "openai-usage": Export("json", usage.openai_buckets, _PAGE),
    "openai-usage.dashboard": Export("csv", usage.openai_rows, as_csv),
    "claude-code": Export("jsonl", transcripts.claude_code),
    "codex": Export("jsonl", transcripts.codex),
    "gemini-cli": Export("jsonl", transcripts.gemini_cli),
    "opencode": Export("json", each(transcripts.opencode), _ARRAY),
    "pi": Export("jsonl", transcripts.pi),
}
_MODELS = {"openai-usage": "gpt-5.6", "codex": "gpt-5.6", "codex-trace": "gpt-5.6", "gemini-cli": "gemini-2.5-pro"}


def sample_records(name: str) -> list[Json]:
    """Three healthy calls, then three with the time in their system prompt. Each sample has a day of its own."""
    writer, start = Writer(name), START + 86_400 * [*sorted(WRITERS), *FOLDER_WRITERS].index(name)
    rules, traffic = writer.prose(1150), []
    for number in range(6):
        at = start + 40 * number
        system = cached("You answer synthetic tickets.\n" + f"Current time: {clock(at)}\n" * (number > 2) + rules)
        traffic.append(Sent(at, claude([system], [said("user", writer.sentence())]), {"service": "synthetic"}))
    records = list(exchanges(traffic, name))
    for record in records:
        record["response"]["model"] = _MODELS.get(name.partition(".")[0], record["response"]["model"])
    return records


def write_samples(folder: Path) -> dict[str, Path]:
    files = {name: write(sample_records(name), folder / f"{name}.{write.suffix}") for name, write in WRITERS.items()}
    return files | {name: write_folder(name, sample_records(name), folder / name) for name in FOLDER_WRITERS}
