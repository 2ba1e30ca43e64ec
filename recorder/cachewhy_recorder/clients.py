"""Watches an HTTP client's model calls through its event hooks, without changing or delaying what passes."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, Unpack

import httpx2

from cachewhy_recorder.exchanges import Exchange, is_follow_up, is_model_call
from cachewhy_recorder.labels import Labels
from cachewhy_recorder.log import Log

_EXTENSION = "cachewhy"

Client = TypeVar("Client", bound=httpx2.Client | httpx2.AsyncClient)


def recording_client(folder: str | Path, **labels: Unpack[Labels]) -> httpx2.Client:
    """The `http_client` for `Anthropic`, `AnthropicBedrock`, `AnthropicVertex` or `OpenAI`."""
    return record(_like_the_sdks(httpx2.Client, "DefaultHttpxClient"), folder, **labels)


def async_recording_client(folder: str | Path, **labels: Unpack[Labels]) -> httpx2.AsyncClient:
    """The `http_client` for `AsyncAnthropic`, `AsyncOpenAI` and the other asynchronous clients."""
    return record(_like_the_sdks(httpx2.AsyncClient, "DefaultAsyncHttpxClient"), folder, **labels)


def record(client: Client, folder: str | Path, **labels: Unpack[Labels]) -> Client:
    """Make a client of your own write the log, and return it."""
    hooks = _Hooks(Log(folder, labels))
    is_async = isinstance(client, httpx2.AsyncClient)
    client.event_hooks["request"].append(hooks.async_sending if is_async else hooks.sending)
    client.event_hooks["response"].insert(0, hooks.async_receiving if is_async else hooks.receiving)
    return client


def _like_the_sdks(kind: type[Client], sdk_class: str) -> Client:
    """A client with the SDKs' own settings. Anthropic's class is used if installed, as it adds TCP keep-alive."""
    with suppress(ImportError, AttributeError):
        anthropics = getattr(import_module("anthropic"), sdk_class)
        if issubclass(anthropics, kind):  # an older SDK is built on httpx
            kind = anthropics
    limits = httpx2.Limits(max_connections=1000, max_keepalive_connections=100)
    return kind(follow_redirects=True, limits=limits)


class _Hooks:
    def __init__(self, log: Log) -> None:
        self._log = log

    def sending(self, request: httpx2.Request) -> None:
        if is_model_call(request) or is_follow_up(request):
            request.extensions[_EXTENSION] = self._log.begin()

    def receiving(self, response: httpx2.Response) -> None:
        with self._log.harmless():
            call = response.request.extensions.get(_EXTENSION)
            if not call or response.is_redirect:
                return
            exchange = Exchange(self._log, call, response)
            if response.is_closed:  # a transport that had the whole body at hand
                exchange.is_whole = True
                exchange.finish(response.content)
            else:
                response.stream = _Tee(response.stream, exchange)

    async def async_sending(self, request: httpx2.Request) -> None:
        self.sending(request)

    async def async_receiving(self, response: httpx2.Response) -> None:
        self.receiving(response)


class _Tee(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """Passes each chunk on as it comes, and finishes the exchange when the response is closed."""

    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream, self._exchange = stream, exchange

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)  # `Response.elapsed` is read from the stream

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            self._exchange.add(chunk)
            yield chunk
        self._exchange.is_whole = True

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._exchange.add(chunk)
            yield chunk
        self._exchange.is_whole = True

    def close(self) -> None:
        self._exchange.finish()
        self._stream.close()

    async def aclose(self) -> None:
        self._exchange.finish()
        await self._stream.aclose()
