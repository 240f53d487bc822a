"""Works out which of the tools that a model request offers are sure to claim their calls.

The gateway repeats a named tool's call if no claim came, so a name that is in doubt is left out.
"""

from __future__ import annotations

import inspect
import threading
import urllib.parse
import weakref
from collections.abc import Callable, Iterator
from typing import Any

_MAX_HEADER = 6000  # Bytes. Proxies commonly allow 8 KiB.
_SEPARATORS = "_-./:"

_lock = threading.Lock()
# The name of each live tool, and the first line of its docstring.
_tools: weakref.WeakKeyDictionary[Callable[..., Any], tuple[str, str]] = weakref.WeakKeyDictionary()


def register(wrapper: Callable[..., Any], name: str) -> None:
    summary = _squeezed((inspect.getdoc(wrapper) or "").strip().partition("\n")[0])
    with _lock:
        _tools[wrapper] = name, summary


def header(request: dict[str, Any]) -> str:
    """Returns the value of Belay-Wrapped for a request."""
    offered = dict(_offered(request.get("tools")))
    if not offered:
        return ""
    with _lock:
        tools = set(_tools.values())
    names: set[str] = set()
    for name, summary in tools:
        named = [name] if name in offered else [each for each in offered if summary and _is_prefixed(each, name)]
        fitting = [each for each in named if summary in offered[each]]
        if len(fitting) == 1:
            names.update(fitting)
    listed = ",".join(urllib.parse.quote(name, safe="", errors="replace") for name in sorted(names))
    return listed if len(listed) <= _MAX_HEADER else listed[: _MAX_HEADER + 1].rpartition(",")[0]


def _offered(tools: object) -> Iterator[tuple[str, str]]:
    """Yields the name and description of each tool, in any of the wire formats."""
    for tool in tools if isinstance(tools, list) else [tools]:
        if not isinstance(tool, dict):
            continue
        if inner := tool.get("function") or tool.get("functionDeclarations") or tool.get("function_declarations"):
            yield from _offered(inner)
        elif isinstance(tool.get("name"), str) and tool.get("type") in (None, "function", "custom"):
            yield tool["name"], _squeezed(str(tool.get("description") or ""))


def _is_prefixed(offered: str, name: str) -> bool:
    return offered.endswith(name) and offered[-len(name) - 1] in _SEPARATORS


def _squeezed(text: str) -> str:
    return " ".join(text.split())
