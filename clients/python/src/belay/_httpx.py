"""Sends the model requests of httpx, and of its successor httpx2, to the gateway.

Only the transports that reach the network are patched, so those for mocks and ASGI are left alone.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from types import ModuleType
from typing import Any

from . import _background, _undo_start
from ._model_requests import Candidate, Detour, candidate
from ._start import Start, governing, intercepting


def http_client(*, library: ModuleType | None = None, **options: Any) -> Any:
    """Returns an httpx Client that sends model requests to the current scope's run, and is a plain one otherwise.

    Args:
        library: The module `httpx` or `httpx2`, whichever the SDK uses. The default is httpx2, if that is installed.
        options: The Client's own.
    """
    return _adapter(library or _installed()).client(**options)


def async_http_client(*, library: ModuleType | None = None, **options: Any) -> Any:
    """Returns an AsyncClient that does what `http_client` does."""
    return _adapter(library or _installed()).async_client(**options)


def _installed() -> ModuleType:
    for name in "httpx2", "httpx":
        with contextlib.suppress(ModuleNotFoundError):
            return importlib.import_module(name)
    raise ModuleNotFoundError("Belay's HTTP clients need httpx2 or httpx; install the one that your model's SDK uses")


def patch(httpx: Any) -> None:
    adapter = _adapter(httpx)
    if adapter.patched:  # httpx2 can be imported under the name httpx as well.
        return
    handle, handle_async = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request

    @functools.wraps(handle)
    def handle_request(self: Any, request: Any) -> Any:
        _background.finish(_undo_start.before_request(request.method, request.url, blocking=True))
        return adapter.send(intercepting(), self, functools.partial(handle, self), request)

    @functools.wraps(handle_async)
    async def handle_async_request(self: Any, request: Any) -> Any:
        await _undo_start.before_request(request.method, request.url, blocking=False)
        return await adapter.send_async(intercepting(), self, functools.partial(handle_async, self), request)

    httpx.HTTPTransport.handle_request = handle_request
    httpx.AsyncHTTPTransport.handle_async_request = handle_async_request
    adapter.patched = True


class _Adapter:
    """What has to be made from one library's own classes."""

    def __init__(self, httpx: Any) -> None:
        self.httpx, self.patched = httpx, False
        adapter = self

        class Stream(_Watched, httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
            pass

        class Routing:
            def _transport_for_url(self, url: Any) -> Any:
                return _Following(adapter, super()._transport_for_url(url))  # type: ignore[misc]

        self.stream = Stream
        self.client = type("Client", (Routing, httpx.Client), {})
        self.async_client = type("AsyncClient", (Routing, httpx.AsyncClient), {})

    def send(self, start: Start | None, transport: Any, send: Callable[[Any], Any], request: Any) -> Any:
        found = _candidate(start, transport, request)
        if not found or not (detour := found.detour(request.read())):
            return send(request)
        if _is_indirect(transport):
            send = self._direct(self.httpx.HTTPTransport, found.start).handle_request
        with found.start.watching():
            return self._watched(found.start, send(self._redirected(request, detour)))

    async def send_async(
        self, start: Start | None, transport: Any, send: Callable[[Any], Awaitable[Any]], request: Any
    ) -> Any:
        found = _candidate(start, transport, request)
        if not found or not (detour := found.detour(await request.aread())):
            return await send(request)
        if _is_indirect(transport):
            send = self._direct(self.httpx.AsyncHTTPTransport, found.start).handle_async_request
        with found.start.watching():
            return self._watched(found.start, await send(self._redirected(request, detour)))

    def _redirected(self, request: Any, detour: Detour) -> Any:
        url = self.httpx.URL(detour.url)
        return self.httpx.Request(
            "POST",
            url,
            headers=[(b"Host", url.netloc), *detour.headers(request.headers.raw)],
            stream=self.httpx.ByteStream(request.content),
            extensions={k: v for k, v in request.extensions.items() if k not in ("sni_hostname", "target")},
        )

    def _direct(self, transport: Any, start: Start) -> Any:
        """Returns a transport for one request. It keeps no connection, so nobody has to close it."""
        # Loading the certificates takes longer than the request, and plain HTTP has no use for them.
        verify = True if start.gateway.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return transport(verify=verify, limits=self.httpx.Limits(max_keepalive_connections=0))

    def _watched(self, start: Start, response: Any) -> Any:
        response.stream = self.stream(start, response.stream)
        return response


_adapter = functools.cache(_Adapter)


def _candidate(start: Start | None, transport: Any, request: Any) -> Candidate | None:
    if getattr(getattr(transport, "_pool", None), "_uds", None):  # The gateway could not follow it to a Unix socket.
        return None
    return candidate(start, request.method, request.url, request.headers)


def _is_indirect(transport: Any) -> bool:
    """Says whether a transport is set up in a way that suits the provider, and would not reach the gateway."""
    pool = getattr(transport, "_pool", None)
    if pool is None:
        return False
    proxied = "Proxy" in type(pool).__name__ or getattr(pool, "_proxy", None)
    return bool(proxied or getattr(pool, "_local_address", None) or not getattr(pool, "_http1", True))


class _Following:
    """Stands before a transport of an explicit client."""

    def __init__(self, adapter: _Adapter, transport: Any) -> None:
        self._adapter, self._transport = adapter, transport

    def handle_request(self, request: Any) -> Any:
        return self._adapter.send(governing(), self._transport, self._transport.handle_request, request)

    async def handle_async_request(self, request: Any) -> Any:
        transport = self._transport
        return await self._adapter.send_async(governing(), transport, transport.handle_async_request, request)


class _Watched:
    """A response's body, which tells the scope if the gateway is lost in the middle of it."""

    def __init__(self, start: Start, stream: Any) -> None:
        self._start, self._stream = start, stream

    def __iter__(self) -> Iterator[bytes]:
        with self._start.watching():
            yield from self._stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = aiter(self._stream)
        try:
            with self._start.watching():
                async for chunk in chunks:
                    yield chunk
        finally:
            if hasattr(chunks, "aclose"):
                await chunks.aclose()

    def close(self) -> None:
        self._stream.close()

    async def aclose(self) -> None:
        await self._stream.aclose()
