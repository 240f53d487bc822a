"""Decides whether an HTTP request is one for a model, and how it is sent to the gateway in its place."""

from __future__ import annotations

import dataclasses
import json
import re
import urllib.parse
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import _wrapped
from ._gateway import Gateway, identity_headers, port_of
from ._start import Start


def _is_chat(body: dict[str, Any]) -> bool:
    messages = body.get("messages")
    return isinstance(messages, list) and all(isinstance(each, dict) and "role" in each for each in messages)


def _is_messages(body: dict[str, Any]) -> bool:
    return "model" in body and _is_chat(body)


def _is_responses(body: dict[str, Any]) -> bool:
    if isinstance(prompt := body.get("prompt"), dict) and "id" in prompt:  # A stored prompt names its own model.
        return True
    return "model" in body and not body.keys().isdisjoint(("input", "previous_response_id", "conversation"))


def _is_gemini(body: dict[str, Any]) -> bool:
    return isinstance(body.get("contents"), list | dict)


# How a request's path ends, the gateway's prefix for it, and the test of its body.
_FORMATS: list[tuple[re.Pattern[str], str, Callable[[dict[str, Any]], bool]]] = [
    (re.compile(r"/chat/completions$"), "/v1", _is_chat),
    (re.compile(r"/responses$"), "/v1", _is_responses),
    (re.compile(r"/messages$"), "/v1", _is_messages),
    (re.compile(r"/models/[^/]+:(generateContent|streamGenerateContent)$"), "/v1beta", _is_gemini),
]
# The gateway's paths for Azure. They name the deployment, and so must stay as they are.
_AZURE_PATH = re.compile(r"(?:/runs/[^/]+)?(/(?:azure|openai)/.*)")
_LOOPBACK = {"localhost", "127.0.0.1", "::1"}
_REPLACED_HEADERS = {"host", "proxy-authorization", "belay-run-id"}


@dataclasses.dataclass(frozen=True)
class Detour:
    """Where a model request goes instead, and the headers that it gains."""

    url: str
    added: dict[str, str]

    def headers(self, own: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        """Returns all the headers to send but Host, which the HTTP library derives from the URL."""
        replaced = _REPLACED_HEADERS | {name.lower() for name in self.added}
        return [*((name, value) for name, value in own if _text(name).lower() not in replaced), *self.added.items()]


@dataclasses.dataclass(frozen=True)
class Candidate:
    """A request that is for a model if its body agrees. No other request has its body looked at."""

    start: Start
    url: urllib.parse.SplitResult
    base_path: str
    gateway_path: str
    fits: Callable[[dict[str, Any]], bool]

    def detour(self, body: object) -> Detour | None:
        try:
            parsed = json.loads(body) if isinstance(body, str | bytes | bytearray) else None
        except (ValueError, RecursionError):
            return None
        if not isinstance(parsed, dict) or not self.fits(parsed):
            return None
        start, url = self.start, self.url
        if start.unfinished:  # The answer could lead to a write that the next start would repeat.
            raise start.too_late("the model request was not sent")
        added = identity_headers(start.name)
        path = self.gateway_path
        if not _is_at(start.gateway, url):
            added["Belay-Upstream"] = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{self.base_path}"
        elif azure := _AZURE_PATH.fullmatch(url.path.removeprefix(start.gateway.path)):
            path = azure[1]
        if key := start.gateway.program_key():
            added["Belay-Program-Key"] = key
        # Without the patches a tool may run on a thread that is outside the scope, and then claims nothing.
        if start.intercept and (wrapped := _wrapped.header(parsed)):
            added["Belay-Wrapped"] = wrapped
        return Detour(start.url + path + (f"?{url.query}" if url.query else ""), added)


def candidate(start: Start | None, method: str, url: object, headers: Mapping[str, Any]) -> Candidate | None:
    """Judges a request by all but its body. The names in `headers` must match in any case."""
    if not start or method.upper() != "POST" or "belay-start" in headers:  # The last has been through here already.
        return None
    parts = urllib.parse.urlsplit(str(url))
    # An AWS signature covers the host and the path, so it would not survive the detour.
    signed = _text(headers.get("authorization", "")).startswith("AWS4-") or "X-Amz-Signature=" in parts.query
    is_upload = _text(headers.get("content-type", "")).startswith("multipart/")
    if parts.scheme not in ("http", "https") or signed or is_upload:
        return None
    for ending, prefix, fits in _FORMATS:
        if found := ending.search(parts.path):
            return Candidate(start, parts, parts.path[: found.start()], prefix + found[0], fits)
    return None


def _is_at(gateway: Gateway, url: urllib.parse.SplitResult) -> bool:
    same_host = url.hostname == gateway.host or {url.hostname, gateway.host} <= _LOOPBACK
    if not same_host or port_of(url) != gateway.port:
        return False
    return url.path.startswith(tuple(f"{gateway.path}/{top}/" for top in ("runs", "v1", "v1beta", "azure", "openai")))


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
