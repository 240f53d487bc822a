"""Sends the model requests of the requests library to the gateway. google-genai uses it for Vertex AI."""

from __future__ import annotations

import functools
from typing import Any

from . import _background, _undo_start
from ._model_requests import candidate
from ._start import intercepting


def patch(requests: Any) -> None:
    send = requests.adapters.HTTPAdapter.send

    @functools.wraps(send)
    def send_in_scope(self: Any, request: Any, *args: Any, **options: Any) -> Any:
        _background.finish(_undo_start.before_request(request.method or "", request.url, blocking=True))
        found = candidate(intercepting(), request.method or "", request.url, request.headers)
        if not found or not (detour := found.detour(request.body)):
            return send(self, request, *args, **options)
        redirected = request.copy()
        redirected.url = detour.url
        redirected.headers = type(request.headers)(detour.headers(request.headers.items()))
        options.update(zip(("stream", "timeout", "verify", "cert"), args, strict=False), proxies={})
        with found.start.watching():
            response = send(self, redirected, **options)
        response.request, response.url = request, request.url
        return response

    requests.adapters.HTTPAdapter.send = send_in_scope
