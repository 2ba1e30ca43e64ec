"""One module per producer of logs. A file's format is told from its records."""

from collections.abc import Iterable
from contextlib import suppress

from cachewhy.config import Config
from cachewhy.ingest.formats.anthropic_usage import AnthropicAdminReport, AnthropicConsole
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.formats.batch_files import BatchFile
from cachewhy.ingest.formats.bedrock import BedrockLog
from cachewhy.ingest.formats.claude_code import ClaudeCode
from cachewhy.ingest.formats.claude_code_bodies import ClaudeCodeBodies
from cachewhy.ingest.formats.codex import Codex
from cachewhy.ingest.formats.codex_trace import CodexTrace
from cachewhy.ingest.formats.cost_export import CostExport
from cachewhy.ingest.formats.exchange import Exchange
from cachewhy.ingest.formats.gemini_cli import GeminiCli
from cachewhy.ingest.formats.har import Har
from cachewhy.ingest.formats.helicone import Helicone
from cachewhy.ingest.formats.langfuse import Langfuse
from cachewhy.ingest.formats.langsmith import LangSmith
from cachewhy.ingest.formats.litellm import LiteLlm
from cachewhy.ingest.formats.openai_usage import OpenAiUsage
from cachewhy.ingest.formats.opencode import OpenCode
from cachewhy.ingest.formats.openrouter import OpenRouterActivity
from cachewhy.ingest.formats.otel import OpenTelemetry
from cachewhy.ingest.formats.pi import Pi
from cachewhy.ingest.formats.table import Table
from cachewhy.ingest.json_values import mended
from cachewhy.ingest.rows import Row

__all__ = ["EXPECTED", "FORMATS", "Format", "recognise"]

PRODUCERS: tuple[type[Format], ...] = (
    AnthropicAdminReport,
    AnthropicConsole,
    BatchFile,
    BedrockLog,
    ClaudeCode,
    ClaudeCodeBodies,
    Codex,
    CodexTrace,
    CostExport,
    GeminiCli,
    Har,
    Helicone,
    Langfuse,
    LangSmith,
    LiteLlm,
    OpenAiUsage,
    OpenCode,
    OpenRouterActivity,
    OpenTelemetry,
    Pi,
)
FORMATS: tuple[type[Format], ...] = (*PRODUCERS, Exchange, Table)  # the open-ended ones take what is left
EXPECTED = (
    'Expected JSON lines such as {"timestamp": ..., "request": {...}, "response": {"usage": {...}}}, '
    "a table with token columns, or an export listed in docs/formats.md. "
    "Name a table's own columns as in --field input_tokens=COLUMN."
)


def _row(record: bytes) -> Row:
    try:
        return Row(record)
    except ValueError:
        return Row(mended(record) or record)


def recognise(records: Iterable[tuple[int, bytes]], config: Config) -> type[Format] | None:
    for _, record in records:
        with suppress(ValueError, RecursionError):
            row = _row(record)
            for format_ in FORMATS:
                if format_.claims(row, config):
                    return format_
    return None
