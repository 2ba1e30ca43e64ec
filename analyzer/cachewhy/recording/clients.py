"""Watches a client's model calls through its event hooks, without changing or delaying what passes."""

import logging
import re
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypedDict, TypeVar, Unpack

import httpx2

from cachewhy.recording.lines import Exchange, append

_MODEL_CALL = re.compile(r"/(v1/messages|chat/completions|responses)$")
_ANSWER_BEGINS = re.compile(rb"delta|content_block_start|output_item")
_EXTENSION = "cachewhy"
# What the SDKs give a client of their own making. They apply their own timeout to any client that sets none.
_SDK_DEFAULTS: dict[str, Any] = {
    "follow_redirects": True,
    "limits": httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
}

Client = TypeVar("Client", bound=httpx2.Client | httpx2.AsyncClient)
_labels: ContextVar[Mapping[str, object]] = ContextVar("cachewhy_labels", default=MappingProxyType({}))
_log = logging.getLogger("cachewhy")


class Labels(TypedDict, total=False):
    template: str
    conversation: str
    scope: str
    service: str
    tags: list[str]


def recording_client(folder: str | Path, **labels: Unpack[Labels]) -> httpx2.Client:
    """The `http_client` for `Anthropic` or `OpenAI`."""
    return record(httpx2.Client(**_SDK_DEFAULTS), folder, **labels)


def async_recording_client(folder: str | Path, **labels: Unpack[Labels]) -> httpx2.AsyncClient:
    """The `http_client` for `AsyncAnthropic` or `AsyncOpenAI`."""
    return record(httpx2.AsyncClient(**_SDK_DEFAULTS), folder, **labels)


def record(client: Client, folder: str | Path, **labels: Unpack[Labels]) -> Client:
    """Make a client of your own write the log, and return it."""
    recorder = _Recorder(Path(folder).expanduser().absolute(), labels)
    is_async = isinstance(client, httpx2.AsyncClient)
    client.event_hooks["request"].append(recorder.async_sending if is_async else recorder.sending)
    client.event_hooks["response"].insert(0, recorder.async_receiving if is_async else recorder.receiving)
    return client


@contextmanager
def labelled(**labels: Unpack[Labels]) -> Iterator[None]:
    """Label the calls that this thread or task starts within the block."""
    token = _labels.set({**_labels.get(), **labels})
    try:
        yield
    finally:
        _labels.reset(token)


class _Recorder:
    def __init__(self, folder: Path, labels: Mapping[str, object]) -> None:
        self._folder, self._labels, self._is_failing = folder, labels, False

    def sending(self, request: httpx2.Request) -> None:
        if request.method == "POST" and _MODEL_CALL.search(request.url.path):
            request.extensions[_EXTENSION] = Exchange({**self._labels, **_labels.get()})

    def receiving(self, response: httpx2.Response) -> None:
        with self._harmless():
            exchange = response.request.extensions.get(_EXTENSION)
            if exchange and not response.is_redirect:
                response.stream = tee = _Tee(response, exchange, self)
                if response.is_closed:  # a transport that had the whole body at hand
                    exchange.chunks.append(response.content)
                    exchange.is_whole = exchange.is_decoded = True
                    tee.finish()

    async def async_sending(self, request: httpx2.Request) -> None:
        self.sending(request)

    async def async_receiving(self, response: httpx2.Response) -> None:
        self.receiving(response)

    def write(self, exchange: Exchange, request: httpx2.Request, status: int, headers: httpx2.Headers) -> None:
        with self._harmless():
            append(self._folder, exchange.line(request, status, headers))
            self._is_failing = False

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        """A failure costs a line of the log and never the call. It is reported once, until a line is written again."""
        try:
            yield
        except Exception as error:
            if not self._is_failing:
                _log.warning("cachewhy cannot record calls in %s: %s. The calls are not affected.", self._folder, error)
            self._is_failing = True


class _Tee(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """Passes each chunk on as it comes, and writes the line when the response is closed."""

    def __init__(self, response: httpx2.Response, exchange: Exchange, recorder: _Recorder) -> None:
        self._stream: Any = response.stream
        self._about = (response.request, response.status_code, response.headers)
        self._exchange, self._recorder, self._is_written = exchange, recorder, False

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            yield self._kept(chunk)
        self._exchange.is_whole = True

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            yield self._kept(chunk)
        self._exchange.is_whole = True

    def close(self) -> None:
        self.finish()
        self._stream.close()

    async def aclose(self) -> None:
        self.finish()
        await self._stream.aclose()

    def finish(self) -> None:
        if not self._is_written:
            self._is_written = True
            self._recorder.write(self._exchange, *self._about)
            self._exchange.chunks.clear()

    def _kept(self, chunk: bytes) -> bytes:
        self._exchange.chunks.append(chunk)
        if self._exchange.answered_at is None and _ANSWER_BEGINS.search(chunk):
            self._exchange.answered_at = time.monotonic()
        return chunk
