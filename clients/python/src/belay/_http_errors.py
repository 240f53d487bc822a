"""Reads from an HTTP library's exception what the service answered, or that the request was never sent.

The gateway classifies the facts. A fact may let it repeat a write, so none is given after a redirect: the first request
may then have had its effect. The exceptions do not tell of redirects, but their tracebacks do.
"""

from __future__ import annotations

import contextlib
import io
import traceback
from types import FrameType
from typing import Any

from ._json import is_one_of

_MAX_BODY = 64 << 10
_MAX_CAUSES = 10


def facts(error: BaseException) -> dict[str, Any]:
    """Returns the `response` or `unsent` of a report, from the error or from its explicit causes."""
    cause: BaseException | None = error
    with contextlib.suppress(Exception):  # An exception of an unexpected shape proves nothing.
        for _ in range(_MAX_CAUSES):
            if cause is None or _came_after_redirect(cause):
                break
            for read in _from_response, _from_httpx, _from_requests, _from_urllib, _from_aiohttp:
                if (found := read(cause)) is not None:
                    return found
            cause = cause.__cause__
    return {}


def _came_after_redirect(error: BaseException) -> bool:
    return bool(
        any(frame.f_locals.get("history") for frame in _sends(error))
        or _frames(error, "requests", "resolve_redirects")
        or _frames(error, "urllib.request", "http_error_302")  # It handles every kind of redirect.
    )


def _sends(error: BaseException) -> list[FrameType]:
    """Returns the loops in which httpx and aiohttp follow redirects. Only there can it be seen whether they did."""
    return _frames(error, "httpx", "_send_handling_redirects") + _frames(error, "aiohttp.client", "_request")


def _from_response(error: Any) -> dict[str, Any] | None:
    """Reads the errors of httpx and requests, and those of the SDKs that keep such a response."""
    response: Any = getattr(error, "response", None)
    if not is_one_of(response, {"httpx": {"Response"}, "httpx2": {"Response"}, "requests": {"Response"}}):
        return None
    if response.history:
        return {}
    # A streamed body that has not been read is the caller's to read.
    return _response(response.status_code, response.headers, getattr(response, "_content", None))


def _from_httpx(error: Any) -> dict[str, Any] | None:
    if not is_one_of(error, {"httpx": {"HTTPError"}, "httpx2": {"HTTPError"}}):
        return None
    if (beneath := _from_aiohttp(error.__cause__)) == {}:  # Transports on aiohttp call more errors ConnectError.
        return beneath
    connecting = {"ConnectError", "ConnectTimeout"}
    return _unsent(is_one_of(error, {"httpx": connecting, "httpx2": connecting}) and bool(_sends(error)))


def _from_requests(error: Any) -> dict[str, Any] | None:
    if not is_one_of(error, {"requests": {"RequestException"}}):
        return None
    gave_up: Any = error.args[0] if error.args else None
    if not is_one_of(gave_up, {"urllib3": {"MaxRetryError"}}):
        return {}
    if len(_frames(gave_up, "urllib3.connectionpool", "urlopen")) != 1:  # urllib3 has sent it more than once.
        return {}
    reason = gave_up.reason
    if is_one_of(reason, {"urllib3": {"SSLError"}}):
        return _unsent(bool(_frames(reason.args[0], "urllib3.connection", "connect")))
    return _unsent(is_one_of(reason, {"urllib3": {"NewConnectionError", "ConnectTimeoutError"}}))


def _from_urllib(error: Any) -> dict[str, Any] | None:
    if not is_one_of(error, {"urllib": {"URLError"}}):
        return None
    if not is_one_of(error, {"urllib": {"HTTPError"}}):
        return _unsent(bool(_frames(error.reason, "http.client", "connect")))
    body = b""
    with contextlib.suppress(Exception):  # Peeking leaves the body for the caller.
        body = error.fp.getvalue() if isinstance(error.fp, io.BytesIO) else error.fp.peek(_MAX_BODY)
    return _response(error.code, error.headers, body)


def _from_aiohttp(error: Any) -> dict[str, Any] | None:
    if not is_one_of(error, {"aiohttp": {"ClientError"}}):
        return None
    if is_one_of(error, {"aiohttp": {"ClientResponseError"}}):
        # aiohttp raises this with a status of its own making, too, for a reply that it can't parse.
        answered = _frames(error, "aiohttp", "raise_for_status") and not error.history
        return _response(error.status, error.headers, b"") if answered else {}
    connecting = is_one_of(error, {"aiohttp": {"ClientConnectorError", "ConnectionTimeoutError"}})
    return _unsent(connecting and bool(_sends(error)))


def _response(status: int, headers: Any, body: object) -> dict[str, Any]:
    if status < 300:  # The service has accepted the request, and the error is about something else.
        return {}
    named = {str(name): str(value) for name, value in (headers or {}).items() if name.lower() != "set-cookie"}
    text = body[:_MAX_BODY].decode(errors="replace") if isinstance(body, bytes) else ""
    return {"response": {"status": int(status), "headers": named, "body": text}}


def _unsent(proven: bool) -> dict[str, Any]:
    return {"unsent": True} if proven else {}


def _frames(error: object, module: str, function: str) -> list[FrameType]:
    """Returns the calls of a library's function that an exception has passed through."""
    return [
        frame
        for frame, _ in traceback.walk_tb(getattr(error, "__traceback__", None))
        if frame.f_code.co_name == function and frame.f_globals.get("__name__", "").startswith(module)
    ]
