"""Talks to a gateway over HTTP. Unlike urllib, http.client knows nothing of proxies or redirects."""

from __future__ import annotations

import contextlib
import functools
import http.client
import json
import math
import os
import re
import socket
import threading
import time
import urllib.parse
import weakref
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ._errors import Paused, Refused, Unavailable, Undoing

_T = TypeVar("_T")

PATIENCE = 30.0  # Seconds.
_REPLY_TIMEOUT = 120  # Seconds. A claim is held during a backoff, and is safe to repeat.
_MAX_IDLE = 32
_MAX_REQUEST = 32 << 20
_LOST = (OSError, http.client.HTTPException)

_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
_gateways: weakref.WeakSet[Gateway] = weakref.WeakSet()


class Gateway:
    """A gateway's address, and the connections that are kept alive to it."""

    def __init__(self, root: str) -> None:
        try:
            url = urllib.parse.urlsplit(root)
            if url.scheme not in ("http", "https") or not url.hostname or re.search(r"[\0- ]", url.netloc):
                raise ValueError
            self.scheme, self.host, self.port = url.scheme, url.hostname, port_of(url)
        except ValueError:
            raise Refused("BELAY_URL must look like http://HOST:PORT or http://HOST:PORT/runs/ID") from None
        self.path = urllib.parse.quote(url.path.rstrip("/"), safe="/%:@")
        self.origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        self._idle: list[http.client.HTTPConnection] = []
        weakref.finalize(self, _close_all, self._idle)
        _gateways.add(self)

    def run_path(self, run_id: str) -> str:
        return f"{self.path}/runs/{urllib.parse.quote(run_id, safe='')}"

    def program_key(self) -> str:
        return _header_from("BELAY_PROGRAM_KEY")

    def death(self) -> str:
        """Says what became of a gateway that is known to be gone for good, so that nobody waits for it."""
        return ""

    def post(
        self,
        run_id: str,
        verb: str,
        start: str,
        body: dict[str, Any],
        patience: float,
        held: float = 0,
        headers: dict[str, str] | None = None,
    ) -> dict[str, Any]:
        """Delivers a request. `held` is for how many seconds more than usual its reply may be held back."""
        data = json.dumps(body, ensure_ascii=False).encode(errors="backslashreplace")
        if len(data) > _MAX_REQUEST:  # The gateway would hang up on it, which looks like an outage.
            raise Refused(
                f"the {verb} is larger than the limit of {_MAX_REQUEST >> 20} MiB; pass a reference to the data"
            )

        def exchange(connection: http.client.HTTPConnection) -> tuple[int, bytes]:
            try:
                connection.sock.settimeout(_REPLY_TIMEOUT + held)
                sent = _request_headers(start) | (headers or {})
                connection.request("POST", f"{self.run_path(run_id)}/{verb}", data, sent)
                response = connection.getresponse()
                reply = response.status, response.read()
            except BaseException:
                connection.close()
                raise
            if connection.sock and len(self._idle) < _MAX_IDLE:
                self._idle.append(connection)
            else:
                connection.close()
            return reply

        def attempt() -> dict[str, Any]:
            try:
                reply = exchange(self._idle.pop())
            except (IndexError, *_LOST):  # None was idle, or the gateway has closed it since.
                reply = exchange(self.connect(patience))
            return _decode(run_id, *reply)

        return self.persist(attempt, patience)

    def connect(self, patience: float) -> http.client.HTTPConnection:
        kind = http.client.HTTPSConnection if self.scheme == "https" else http.client.HTTPConnection
        connection = kind(self.host, self.port, timeout=min(max(patience, 5), _REPLY_TIMEOUT))
        connection.connect()
        connection.sock.settimeout(_REPLY_TIMEOUT)
        _sockets.add(connection.sock)
        return connection

    def persist(self, attempt: Callable[[], _T], patience: float) -> _T:
        """Repeats a request while the gateway is out of reach."""
        deadline, pause = math.inf, 0.05
        while True:
            try:
                return attempt()
            except _LOST as error:
                if death := self.death():
                    raise Unavailable(death) from None
                deadline = min(deadline, time.monotonic() + patience)
                if time.monotonic() + pause > deadline:
                    raise Unavailable(
                        f"the Belay gateway at {self.origin} can't be reached: {error}. Start it with `belay serve`, "
                        "or unset BELAY_URL so that belay.run() starts a private one"
                    ) from None
            time.sleep(pause)
            pause = min(2 * pause, 1)


class Hold:
    """The connection of /start, by which the gateway knows that a scope's program is alive."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._released = False
        self._socket: socket.socket | None = None
        self._open = contextlib.ExitStack()

    def acquire(
        self, gateway: Gateway, run_id: str, headers: dict[str, str], body: dict[str, str], patience: float
    ) -> dict[str, Any]:
        """Opens the scope, waiting while the run has another, and returns the gateway's reply."""

        def attempt() -> dict[str, Any]:
            with contextlib.ExitStack() as opened:
                self._check_wanted()
                connection = opened.enter_context(contextlib.closing(gateway.connect(patience)))
                with self._lock:
                    self._check_wanted()
                    self._socket = connection.sock
                sent = _request_headers("") | headers
                connection.request("POST", f"{gateway.run_path(run_id)}/start", json.dumps(body).encode(), sent)
                response = opened.enter_context(connection.getresponse())
                line = b"\n" if response.status == 200 else response.read()
                while line.isspace() and response.status == 200:
                    if not (line := response.readline()):
                        raise ConnectionError("it hung up")
                if "run_id" not in (reply := _decode(run_id, response.status, line)):
                    raise Refused("BELAY_URL does not lead to a Belay gateway: it did not open the scope")
                with self._lock:
                    self._check_wanted()
                    self._open = opened.pop_all()
                return reply

        return gateway.persist(attempt, patience)

    def release(self) -> None:
        """Hangs up. Any thread may call it at any time, and an `acquire` that is still waiting then gives up."""
        with self._lock:
            self._released = True
            if self._socket:
                with contextlib.suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
            self._open.close()

    def _check_wanted(self) -> None:
        if self._released:
            raise Refused("the scope was given up before it opened")


def from_environment() -> tuple[Gateway, str] | None:
    """Returns the gateway that BELAY_URL names, and the id of its run, which is empty if it names none."""
    url = os.environ.get("BELAY_URL", "").strip()
    if not url:
        return None
    if named := re.fullmatch(r"(.*)/runs/([^/]+)/*", url):
        return _shared(named[1]), urllib.parse.unquote(named[2])
    return _shared(url), ""


_shared = functools.lru_cache(maxsize=8)(Gateway)


def port_of(url: urllib.parse.SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def identity_headers(start: str) -> dict[str, str]:
    headers = {"Belay-Token": _header_from("BELAY_TOKEN"), "Belay-Start": start}
    return {name: value for name, value in headers.items() if value}


def tenancy_headers(scope: str, metadata: Mapping[str, str] | None = None) -> dict[str, str]:
    """Returns the headers that say whose run it is. The gateway knows the limits."""
    if not isinstance(scope, str):
        raise TypeError(f"scope is {scope!r}; give a str, such as the tenant's id")
    metadata = {} if metadata is None else metadata
    if not isinstance(metadata, Mapping) or not all(
        isinstance(text, str) for pair in metadata.items() for text in pair
    ):
        raise TypeError(f"metadata is {metadata!r}; give a dict whose keys and values are str")
    headers = {"Belay-Scope": urllib.parse.quote(scope, safe=""), "Belay-Metadata": urllib.parse.urlencode(metadata)}
    return {name: value for name, value in headers.items() if value}


def _request_headers(start: str) -> dict[str, str]:
    return {"Content-Type": "application/json", **identity_headers(start)}


def _header_from(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise Refused(f"{variable} must be printable ASCII")
    return value


def _decode(run_id: str, status: int, text: bytes) -> dict[str, Any]:
    if status == 429 or status >= 500:
        raise ConnectionError(f"HTTP {status}: {text[:300].decode(errors='replace').strip()}")
    with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
        reply = dict(json.loads(text))
        if status == 200 and "error" not in reply:
            return reply
        if reply["error"].get("code") == "belay_paused":
            raise Paused(run_id, reply["error"].get("pending") or ())
        if reply["error"].get("code") == "belay_undoing":
            raise Undoing(reply["error"]["message"])
        advice = ". In Python, set BELAY_TOKEN" if status == 401 else ""
        raise Refused(reply["error"]["message"] + advice)
    raise Refused(f"BELAY_URL does not lead to a Belay gateway of this version: got HTTP {status}")


def _close_all(idle: list[http.client.HTTPConnection]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            idle.pop().close()


def _leave_connections_to_parent() -> None:
    """A forked child must neither talk on its parent's connections nor keep a dead parent's scopes open."""
    for inherited in list(_sockets):
        if inherited.fileno() >= 0:
            os.close(inherited.detach())
    for gateway in list(_gateways):
        _close_all(gateway._idle)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_connections_to_parent)
