"""Claude Code transcripts. One call takes a line per content block, and each repeats its usage."""

from typing import Any

import msgspec

from cachewhy.calls import COMPACTED, UNTIMED_GAP, Call
from cachewhy.config import Config
from cachewhy.ingest.apis.responses import Response, call_of, tool_calls_in
from cachewhy.ingest.apis.settings import with_setting
from cachewhy.ingest.apis.usage import COUNTS, Usage, call_from
from cachewhy.ingest.batch import Batch
from cachewhy.ingest.completion import folder_name
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.rows import Row
from cachewhy.ingest.sources import Source
from cachewhy.times import elapsed_ms, seconds

_COPIED_WITHIN_SECONDS = 0.1
_TURNS = ("user", "assistant", "system")
_BOOKKEEPING = ("queue-operation", "permission-mode", "file-history-snapshot")
_NOTHING = msgspec.Raw(b"{}")


class _Line(msgspec.Struct, gc=False, rename="camel"):
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    timestamp: Any = None
    cwd: str | None = None
    version: str | None = None
    effort: Any = None
    message: Response | str | None = None
    data: msgspec.Raw = _NOTHING


class _Progress(msgspec.Struct, gc=False, rename="camel"):
    agent_id: str | None = None
    message: _Line | str | None = None


_decode = msgspec.json.Decoder(_Line, strict=False).decode


class ClaudeCode(Format):
    name = "claude-code"
    reads_in_parts = False

    def __init__(self, batch: Batch, source: Source) -> None:
        super().__init__(batch, source)
        self._lines: dict[str | None, _Line] = {}
        self._calls: dict[str | int | None, Call] = {}
        self._last_calls: dict[str, Call] = {}
        self._compacted: set[str] = set()

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        kind = row.text("type")
        is_turn = (kind in _TURNS or row.has("parent_uuid")) and row.has("session_id", "uuid")
        return is_turn or kind in _BOOKKEEPING or row.has("type", "leaf_uuid")

    def read(self, record: bytes) -> None:
        line = _decode(record)
        if line.type == "progress" and b'"usage"' in record:
            line = _subagent_copy(line)
        parent = self._lines.get(line.parent_uuid)
        if line.is_sidechain and not line.agent_id:  # old versions interleave subagents with the main thread
            line.agent_id = (parent and parent.agent_id) or line.uuid
        message, line.message, line.data = line.message, None, _NOTHING  # keep no text
        is_repeated = line.uuid in self._lines
        if line.uuid:
            self._lines[line.uuid] = line
        if line.subtype == "compact_boundary":
            self._compacted.add(_conversation(line))
        if line.type != "assistant" or not isinstance(message, Response) or not message.usage:
            return
        if (known := self._calls.get(message.id)) and message.id:
            if not is_repeated:
                known.tool_calls = (known.tool_calls or 0) + tool_calls_in(message.content)
            if (message.usage.output_tokens or 0) > (known.output_tokens or 0):
                _update(known, message.usage)
        elif message.model != "<synthetic>":
            if not (call := call_of(message)):
                raise ValueError("its usage has no input_tokens")
            self._calls[message.id] = call
            self._add(call, line, parent)

    def _add(self, call: Call, line: _Line, parent: _Line | None) -> None:
        # A line is stamped when the answer arrives. The line before it is nearer to the start, which caches go by.
        answered_at = seconds(line.timestamp)
        asked_at = seconds(parent.timestamp) if parent and parent.type != "assistant" else None
        call.first_token_ms = elapsed_ms(asked_at, answered_at)
        call.started_at = answered_at if call.first_token_ms is None else asked_at
        conversation = call.conversation = _conversation(line)
        call.service = "Claude Code subagents" if line.is_sidechain else "Claude Code"
        call.client, call.client_version, call.project = "claude-code", line.version, folder_name(line.cwd)
        call.agent = "subagent" if line.is_sidechain else None
        if isinstance(line.effort, str):
            call.settings = with_setting(None, "effort", line.effort)
        if conversation in self._compacted:
            self._compacted.remove(conversation)
            call.flags |= COMPACTED
        before = self._last_calls.get(conversation)
        if before and abs((call.started_at or 0) - (before.started_at or 0)) < _COPIED_WITHIN_SECONDS:
            call.flags |= UNTIMED_GAP  # history copied on resume, and stamped with the time of the copy
            call.first_token_ms = None
        self._last_calls[conversation] = call
        self.batch.add(call)


def _update(call: Call, usage: Usage) -> None:
    """Behind some gateways, and with several passes, only the last line has the input counts too."""
    call.output_tokens = usage.output_tokens
    if (not call.prompt_tokens or len(usage.iterations or ()) > 1) and (final := call_from(usage)):
        for name in (*COUNTS, "other_passes"):
            setattr(call, name, getattr(final, name))
        call.flags |= final.flags


def _conversation(line: _Line) -> str:
    return f"{line.session_id}/{line.agent_id}" if line.agent_id else line.session_id or ""


def _subagent_copy(line: _Line) -> _Line:
    progress = msgspec.json.decode(line.data, type=_Progress)
    if not isinstance(copy := progress.message, _Line):
        return line
    copy.session_id, copy.agent_id, copy.is_sidechain = line.session_id, progress.agent_id, True
    return copy
