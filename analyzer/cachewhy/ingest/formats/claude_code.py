"""Claude Code's transcripts, and the output of `claude -p`.

One call takes a line per content block, and each repeats its usage.
"""

from typing import Any

import msgspec

from cachewhy.calls import COMPACTED, MULTI_PASS, UNTIMED_GAP, Call
from cachewhy.config import Config
from cachewhy.ingest.apis.responses import Response, as_usage, call_of, tool_calls_in
from cachewhy.ingest.apis.settings import with_setting
from cachewhy.ingest.apis.usage import COUNTS, Usage, call_from
from cachewhy.ingest.batch import Batch
from cachewhy.ingest.completion import folder_name
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.json_values import as_dict
from cachewhy.ingest.rows import Row
from cachewhy.ingest.sources import Source
from cachewhy.times import elapsed_ms, seconds

_COPIED_WITHIN_SECONDS = 0.1
_TURNS = ("user", "assistant", "system")
_BOOKKEEPING = ("queue-operation", "permission-mode", "file-history-snapshot")
_OTHER_CALLS = (
    "A result of `claude -p` counts only the main conversation, and its modelUsage shows further calls. Read the "
    "transcripts in ~/.claude/projects instead to get them all."
)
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
    # As `claude -p` names them
    printed_session: str | None = msgspec.field(default=None, name="session_id")
    printed_agent: str | None = msgspec.field(default=None, name="parent_tool_use_id")


class _Progress(msgspec.Struct, gc=False, rename="camel"):
    agent_id: str | None = None
    message: _Line | str | None = None


class _Parent(msgspec.Struct, gc=False):
    """All that is kept of a line for those that follow it, as a transcript can have millions."""

    agent_id: str | None = None
    asked_at: Any = None  # its time as logged, unless it is an answer


_NO_PARENT = _Parent()
_decode = msgspec.json.Decoder(_Line, strict=False).decode


class ClaudeCode(Format):
    name = "claude-code"
    reads_in_parts = False

    def __init__(self, batch: Batch, source: Source) -> None:
        super().__init__(batch, source)
        self._parents: dict[str | None, _Parent] = {}
        self._calls: dict[str | int | None, Call] = {}
        self._last_calls: dict[str, Call] = {}
        self._compacted: set[str] = set()
        self._since_result: dict[str, list[Call]] = {}

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        kind = row.text("type")
        is_turn = (kind in _TURNS or row.has("parent_uuid")) and row.has("session_id", "uuid")
        is_printed = kind in ("result", "system") and row.has("session_id", "subtype")
        return is_turn or is_printed or kind in _BOOKKEEPING or row.has("type", "leaf_uuid")

    def read(self, record: bytes) -> None:
        line = _decode(record)
        if line.type == "progress" and b'"usage"' in record:
            line = _subagent_copy(line)
        if line.printed_session and not line.session_id:
            line.session_id, line.agent_id = line.printed_session, line.printed_agent
            line.is_sidechain = bool(line.agent_id)
            if line.type == "result":
                self._read_result(Row(record), line)
        parent = self._parents.get(line.parent_uuid, _NO_PARENT)
        if line.is_sidechain and not line.agent_id:  # old versions interleave subagents with the main thread
            line.agent_id = parent.agent_id or line.uuid
        is_answer, is_repeated, message = line.type == "assistant", line.uuid in self._parents, line.message
        if line.uuid:
            self._parents[line.uuid] = _Parent(line.agent_id, None if is_answer else line.timestamp)
        if line.subtype == "compact_boundary":
            self._compacted.add(_conversation(line))
        if not is_answer or not isinstance(message, Response) or not message.usage:
            return
        if (known := self._calls.get(message.id)) and message.id:
            if not is_repeated:
                known.tool_calls = (known.tool_calls or 0) + tool_calls_in(message.content)
            if (message.usage.output_tokens or 0) > (known.output_tokens or 0):
                _update(known, message)
        elif message.model != "<synthetic>":
            if not (call := call_of(message)):
                raise ValueError("its usage has no input_tokens")
            self._calls[message.id] = call
            self._add(call, line, parent)

    def _read_result(self, result: Row, line: _Line) -> None:
        """A result sums up a run of `claude -p`. It counts as a call only if the run's calls were not printed."""
        total = call_from(as_usage(as_dict(result.get("usage"))))
        if calls := self._since_result.pop(_conversation(line), None):
            # A printed line may have its output count from before the answer was complete.
            missing = ((total and total.output_tokens) or 0) - sum(call.output_tokens or 0 for call in calls)
            calls[-1].output_tokens = (calls[-1].output_tokens or 0) + max(0, missing)
        elif not total or not total.prompt_tokens:
            self.batch.tally.failed_calls += result.is_true("is_error")
        else:
            by_model = {model: _prompt_tokens(Row(own)) for model, own in as_dict(result.get("modelUsage")).items()}
            total.model = min(by_model, key=lambda model: abs(by_model[model] - total.prompt_tokens), default=None)
            if sum(by_model.values()) > total.prompt_tokens:
                self.batch.tally.notes.add(_OTHER_CALLS)
            total.request_id, total.duration_ms = line.uuid, result.number("duration_api_ms", "duration_ms")
            total.flags |= MULTI_PASS if (result.count("num_turns") or 1) > 1 else 0
            self._add(total, line, _NO_PARENT)
            self._since_result.pop(_conversation(line))

    def _add(self, call: Call, line: _Line, parent: _Parent) -> None:
        # A line is stamped when the answer arrives. The line before it is nearer to the start, which caches go by.
        asked_at, answered_at = seconds(parent.asked_at), seconds(line.timestamp)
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
        if before and call.started_at and abs(call.started_at - (before.started_at or 0)) < _COPIED_WITHIN_SECONDS:
            call.flags |= UNTIMED_GAP  # history copied on resume, and stamped with the time of the copy
            call.first_token_ms = None
        self._last_calls[conversation] = call
        if line.printed_session:
            self._since_result.setdefault(conversation, []).append(call)
        self.batch.add(call)


def _prompt_tokens(model_usage: Row) -> int:
    return sum(
        model_usage.count(key) or 0 for key in ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    )


def _update(call: Call, message: Response) -> None:
    """Behind some gateways, and with several passes, only the last line has the input counts and the cost."""
    usage = message.usage or Usage()
    call.output_tokens = usage.output_tokens
    takes_counts = not call.prompt_tokens or len(usage.iterations or ()) > 1
    if not (takes_counts or usage.cost is not None) or not (final := call_of(message)):
        return
    if usage.cost is not None:
        call.billed_usd = final.billed_usd
    if takes_counts:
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
