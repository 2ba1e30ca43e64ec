"""One module per producer of logs. A file's format is told from its records."""

from collections.abc import Iterable
from contextlib import suppress

from analyzer.config import Config
from analyzer.ingest.formats.anthropic_usage import AnthropicAdminReport, AnthropicConsole
from analyzer.ingest.formats.base import Format
from analyzer.ingest.formats.batch_files import BatchFile
from analyzer.ingest.formats.bedrock import BedrockLog
from analyzer.ingest.formats.claude_code import ClaudeCode
from analyzer.ingest.formats.codex import Codex
from analyzer.ingest.formats.cost_export import CostExport
from analyzer.ingest.formats.exchange import Exchange
from analyzer.ingest.formats.gemini_cli import GeminiCli
from analyzer.ingest.formats.har import Har
from analyzer.ingest.formats.helicone import Helicone
from analyzer.ingest.formats.langfuse import Langfuse
from analyzer.ingest.formats.langsmith import LangSmith
from analyzer.ingest.formats.litellm import LiteLlm
from analyzer.ingest.formats.openai_usage import OpenAiUsage
from analyzer.ingest.formats.opencode import OpenCode
from analyzer.ingest.formats.openrouter import OpenRouterActivity
from analyzer.ingest.formats.otel import OpenTelemetry
from analyzer.ingest.formats.table import Table
from analyzer.ingest.rows import Row, mended

__all__ = ["EXPECTED", "FORMATS", "Format", "recognise"]

PRODUCERS: tuple[type[Format], ...] = (
    AnthropicAdminReport,
    AnthropicConsole,
    BatchFile,
    BedrockLog,
    ClaudeCode,
    Codex,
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
)
FORMATS: tuple[type[Format], ...] = (*PRODUCERS, Exchange, Table)  # the open-ended ones take what is left
EXPECTED = (
    'Expected JSON lines such as {"timestamp": ..., "request": {...}, "response": {"usage": {...}}}, '
    "a table with token columns, or an export listed in docs/formats.md."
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
