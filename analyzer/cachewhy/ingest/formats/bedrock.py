"""Amazon Bedrock's model invocation logs, from S3 or wrapped by CloudWatch."""

import re
from typing import Any

import msgspec

from cachewhy.config import Config
from cachewhy.ingest.apis.responses import call_in
from cachewhy.ingest.apis.usage import Usage, call_from
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.formats.fields import apply_mapping, describe_maker
from cachewhy.ingest.json_values import dig
from cachewhy.ingest.rows import Row
from cachewhy.ingest.secrets import joined_tags
from cachewhy.ingest.side_files import body_beside
from cachewhy.times import seconds

_SCHEMA = "ModelInvocationLog"
_NULL = msgspec.Raw(b"null")
_NOT_GENERATION = re.compile("embed|rerank|CountTokens|ApplyGuardrail")
_MISSING_BODY = "Some Bedrock bodies were moved out to data/ files that are not beside the logs. Copy those too."


class _Input(Usage, gc=False):
    inputBodyJson: msgspec.Raw = _NULL
    inputBodyS3Path: str | None = None


class _Output(msgspec.Struct, gc=False):
    outputBodyJson: msgspec.Raw = _NULL
    outputBodyS3Path: str | None = None
    outputTokenCount: int | None = None


class _Record(msgspec.Struct, gc=False):
    message: "str | _Record | None" = None
    insights_message: "str | _Record | None" = msgspec.field(default=None, name="@message")
    timestamp: Any = None
    requestId: str | None = None
    operation: str | None = None
    modelId: str = ""
    region: str | None = None
    inferenceRegion: str | None = None
    accountId: str | None = None
    identity: dict[str, Any] | None = None
    requestMetadata: dict[str, Any] | None = None
    errorCode: str | None = None
    input: _Input | None = None
    output: _Output | None = None


_decode = msgspec.json.Decoder(_Record, strict=False).decode


class BedrockLog(Format):
    name = "bedrock"

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return _SCHEMA in (row.text("schemaType"), dig(row.get("message"), "schemaType"))

    def read(self, record: bytes) -> None:
        logged = _decode(record)
        if wrapped := logged.message or logged.insights_message:
            if isinstance(wrapped, str) and _SCHEMA not in wrapped:
                return  # CloudWatch's own permission check
            logged = _decode(wrapped) if isinstance(wrapped, str) else wrapped
        if logged.errorCode:
            self.batch.tally.failed_calls += 1
            return
        if _NOT_GENERATION.search(f"{logged.operation} {logged.modelId}"):
            return
        sent, answered = logged.input or _Input(), logged.output or _Output()
        sent.outputTokenCount = answered.outputTokenCount
        in_log, in_body = call_from(sent), call_in(self._body(answered.outputBodyJson, answered.outputBodyS3Path))
        has_cache_counts = in_body and in_body.read_tokens is not None
        if not (call := in_body if has_cache_counts else in_log or in_body):
            raise ValueError("it has no inputTokenCount")
        if in_body:
            call.tier = in_body.tier
            call.request_id, call.model, call.duration_ms = in_body.request_id, in_body.model, in_body.duration_ms
            call.first_token_ms, call.tool_calls = in_body.first_token_ms, in_body.tool_calls
        call.request_id = call.request_id or logged.requestId
        call.started_at = seconds(logged.timestamp)
        call.scope = "/".join(filter(None, (logged.accountId, logged.region))) or None
        call.route = logged.inferenceRegion or logged.region
        caller = Row(logged.identity or {}).text("arn")
        call.api_key = caller and "/".join(caller.rpartition(":")[2].split("/")[:2])
        call.label, call.tags = Row(logged.requestMetadata or {}).text("template"), joined_tags(logged.requestMetadata)
        describe_maker(call, Row(logged.requestMetadata or {}))
        apply_mapping(call, record, self.batch)
        url = f"https://bedrock-runtime.amazonaws.com/model/{logged.modelId}/invoke"
        self.add(call, self._body(sent.inputBodyJson, sent.inputBodyS3Path), url)

    def _body(self, inline: msgspec.Raw, s3_path: str | None) -> bytes | None:
        """A body over 100 KB is in the data/ folder beside the log."""
        if inline != _NULL:
            return bytes(inline)
        if not s3_path:
            return None
        body = body_beside(self.source, self.batch.tally.name, "data/" + s3_path.rpartition("/")[2])
        if body is None:
            self.batch.tally.notes.add(_MISSING_BODY)
        return body
