"""Sends the model requests of aiohttp to the gateway. LiteLLM and google-genai use it for their async calls."""

from __future__ import annotations

import functools
import importlib
import json
from typing import Any

from . import _undo_start
from ._model_requests import candidate
from ._start import intercepting


def patch(aiohttp: Any) -> None:
    send = aiohttp.ClientSession._request
    yarl = importlib.import_module("yarl")

    @functools.wraps(send)
    async def request(self: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        await _undo_start.before_request(method, str_or_url, blocking=False)
        start = intercepting()
        # The gateway could not follow a request to a Unix socket.
        if not start or method.upper() != "POST" or isinstance(self.connector, aiohttp.UnixConnector):
            return await send(self, method, str_or_url, **options)
        try:
            url = self._build_url(str_or_url)
        except ValueError:  # aiohttp has its own words for this.
            return await send(self, method, str_or_url, **options)
        headers = self._prepare_headers(options.get("headers"))
        found = candidate(start, method, url, headers)
        if not found or not (detour := found.detour(_body(options))):
            return await send(self, method, str_or_url, **options)

        target = yarl.URL(detour.url, encoded=True)
        if url.user is not None:  # aiohttp makes the Authorization header from this later.
            target = target.with_user(url.user).with_password(url.password)
        options["headers"] = detour.headers(headers.items())
        options["proxy"] = ""  # With None, aiohttp would take the session's proxy or the environment's.
        for name in "server_hostname", "proxy_auth", "proxy_headers":
            options.pop(name, None)
        with start.watching():
            return await send(self, method, target, **options)

    aiohttp.ClientSession._request = request


def _body(options: dict[str, Any]) -> object:
    if options.get("json") is None:
        return options.get("data")
    return json.dumps(options["json"], default=str, skipkeys=True)  # The session may have a more able encoder.
