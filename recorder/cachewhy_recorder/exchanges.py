"""Turns an HTTP request and the response that passed into a line of the log."""

import re
from contextlib import suppress
from typing import Any

import httpx2
import msgspec

from cachewhy_recorder.log import Call, Log
from cachewhy_recorder.redaction import without_answer, without_credentials
from cachewhy_recorder.streams import ANSWER_BEGINS, events_in, is_framed, is_stream, kept_events

_MODEL_CALL = re.compile(
    r"/(v1/messages|chat/completions|responses)$"
    r"|/model/.+/(invoke|invoke-with-response-stream)$"  # Bedrock
    r"|/models/(?!count-tokens:)[^/]+:(rawPredict|streamRawPredict|generateContent|streamGenerateContent)$"  # Google
)
_FOLLOW_UP = re.compile(r"(GET .*/responses/[^/]+|POST .*/responses/[^/]+/cancel)$")
_UNFINISHED = ("queued", "in_progress")


def is_model_call(request: httpx2.Request) -> bool:
    return request.method == "POST" and bool(_MODEL_CALL.search(request.url.path))


def is_follow_up(request: httpx2.Request) -> bool:
    """Whether it fetches or cancels a response that began earlier, perhaps in the background."""
    return bool(_FOLLOW_UP.match(f"{request.method} {request.url.path}"))


class Exchange:
    """Collects a response as it passes, and writes the line when it ends."""

    def __init__(self, log: Log, call: Call, response: httpx2.Response) -> None:
        self._log, self._call = log, call
        self._request, self._status, self._headers = response.request, response.status_code, response.headers
        self._content_type = self._headers.get("content-type", "")
        self._chunks: list[bytes] = []
        self._is_finished = False
        self.is_whole = False

    def add(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        if self._call.first_token_ms is None and is_stream(self._content_type):
            with self._log.harmless():
                if is_framed(self._content_type):
                    chunk = b"".join(events_in(b"".join(self._chunks), self._content_type))
                if ANSWER_BEGINS.search(chunk):
                    self._call.first_token_ms = self._call.elapsed_ms()

    def finish(self, decoded_body: bytes | None = None) -> None:
        """Write the line, once. `decoded_body` is for a response that did not pass in chunks."""
        if self._is_finished:
            return
        self._is_finished = True
        with self._log.harmless():
            body = _decoded(b"".join(self._chunks), self._headers) if decoded_body is None else decoded_body
            if is_follow_up(self._request):
                self._write_follow_up(body)
            else:
                self._write_call(body)
        self._chunks.clear()

    def _write_call(self, body: bytes) -> None:
        request = without_credentials(_decoded(self._request.content, self._request.headers))
        response = self._response(body)
        line = self._call.line(self._url(), self._status, request, response)
        latest = _latest_state(response)
        if request.get("background") and latest.get("status") in _UNFINISHED:
            self._log.hold(latest["id"], line, self._request.headers)
            return
        if self._status < 400 and not self.is_whole and b"[DONE]" not in body[-20:] and not _has_usage(response):
            line["error"] = "cut off"
        self._log.write(line, self._request.headers)

    def _write_follow_up(self, body: bytes) -> None:
        latest = _latest_state(self._response(body))
        if "id" not in latest or latest.get("status") in _UNFINISHED:
            return
        # The provider's own times are used, since the application may have fetched the result much later.
        began, ended = latest.get("created_at"), latest.get("completed_at")
        ending = {"response": latest, "duration_ms": 1000 * (ended - began) if began and ended else None}
        if not latest.get("usage"):
            ending["error"] = latest.get("status")
        was_held = self._log.release(latest["id"], ending)
        if not was_held and latest.get("background") and latest.get("usage"):
            self._log.write({"url": self._url(), **self._call.labels, **ending}, self._request.headers)

    def _response(self, body: bytes) -> Any:
        if self._status >= 400:  # an error's message may quote the key
            return {}
        if is_stream(self._content_type):
            return list(kept_events(events_in(body, self._content_type)))
        if not self.is_whole:
            return {}
        whole = msgspec.json.decode(body)
        return [without_answer(part) for part in whole] if isinstance(whole, list) else without_answer(whole)

    def _url(self) -> str:
        return str(self._request.url.copy_with(userinfo=b"", query=None, fragment=None))


def _latest_state(response: Any) -> dict[str, Any]:
    """An OpenAI Responses object: the whole response, or the last one in a stream."""
    if isinstance(response, dict):
        return response
    return next((event["response"] for event in reversed(response) if "response" in event), {})


def _has_usage(response: Any) -> bool:
    return bool(re.search(rb'"usage(Metadata)?":\{', msgspec.json.encode(response)))


def _decoded(body: bytes, headers: httpx2.Headers) -> bytes:
    if not (encoding := headers.get("content-encoding")):
        return body
    parts = []
    with suppress(httpx2.DecodingError):  # a stream that was cut off
        for part in httpx2.Response(200, headers={"content-encoding": encoding}, content=iter([body])).iter_bytes():
            parts.append(part)
    return b"".join(parts)
