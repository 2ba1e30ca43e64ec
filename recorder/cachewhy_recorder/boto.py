"""Watches the Converse calls of a boto3 `bedrock-runtime` client through botocore's events."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, Unpack

from cachewhy_recorder.labels import Labels
from cachewhy_recorder.log import Call, Log
from cachewhy_recorder.redaction import without_answer, without_credentials

_CONTEXT_KEY = "cachewhy"

BotoClient = TypeVar("BotoClient")


def record_boto3(client: BotoClient, folder: str | Path, **labels: Unpack[Labels]) -> BotoClient:
    """Make a boto3 `bedrock-runtime` client log its `converse` and `converse_stream` calls, and return it."""
    hooks = _Hooks(Log(folder, labels))
    events = client.meta.events  # type: ignore[attr-defined]
    for operation in ("Converse", "ConverseStream"):
        events.register(f"request-created.bedrock-runtime.{operation}", hooks.sending)
        events.register(f"after-call.bedrock-runtime.{operation}", hooks.receiving)
    return client


class _Hooks:
    def __init__(self, log: Log) -> None:
        self._log = log

    def sending(self, request: Any, **_: object) -> None:
        """Runs for each attempt, so the line has the time of the one that was answered."""
        request.context[_CONTEXT_KEY] = (self._log.begin(), request)

    def receiving(self, parsed: dict[str, Any], context: dict[str, Any], **_: object) -> None:
        with self._log.harmless():
            call, request = context[_CONTEXT_KEY]
            about = parsed["ResponseMetadata"]

            def write(response: dict[str, Any]) -> None:
                with self._log.harmless():
                    kept = without_answer(response) | {"id": about.get("RequestId")}
                    line = call.line(request.url, about["HTTPStatusCode"], without_credentials(request.body), kept)
                    if "stream" in parsed and "usage" not in kept:
                        line["error"] = "cut off"
                    self._log.write(line, request.headers)

            if "stream" in parsed:
                parsed["stream"] = _Tee(parsed["stream"], call, write)
            else:
                write(parsed)


class _Tee:
    """Passes each event on as it comes, and writes the line at the event that holds the usage, or at the end."""

    def __init__(self, stream: Any, call: Call, write: Callable[[dict[str, Any]], None]) -> None:
        self._stream, self._call, self._write = stream, call, write
        self._is_finished = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[Any]:
        try:
            for event in self._stream:
                if self._call.first_token_ms is None and "messageStart" not in event:
                    self._call.first_token_ms = self._call.elapsed_ms()
                if "metadata" in event:
                    self._finish(event["metadata"])
                yield event
        except Exception:
            self._finish({})
            raise
        self._finish({})

    def close(self) -> None:
        self._finish({})
        self._stream.close()

    def _finish(self, response: dict[str, Any]) -> None:
        if not self._is_finished:
            self._is_finished = True
            self._write(response)
