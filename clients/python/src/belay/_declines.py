"""Replays a step's Fail, Correct or Stop, so that the code which caught it takes the same path again."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ._errors import Correct, Fail, Refused, Stop
from ._packing import pack, unpack

_BASES: dict[str, type[Exception]] = {"fail": Fail, "correct": Correct, "stop": Stop}


def record(error: BaseException) -> dict[str, Any]:
    """Returns the memo of an error that is one of those."""
    with contextlib.suppress(Exception):
        attributes = {name: value for name, value in vars(error).items() if not name.startswith(("__", "_belay"))}
        return {"decline": {"class": _name(type(error)), "args": pack(error.args), "attributes": pack(attributes)}}
    return {}


def rebuild(kind: str, message: str, memo: dict[str, Any]) -> Exception:
    """Returns the error that a reply stands for. A subclass is looked for only among those that are already loaded."""
    base, recorded = _BASES.get(kind), memo.get("decline")
    if not base:
        return Refused(message)
    cls = recorded and next((cls for cls in _family(base) if _name(cls) == recorded["class"]), None)
    if not recorded or not cls:
        return base(message)
    error: Exception = cls.__new__(cls)  # Its constructor may take anything.
    error.args = unpack(recorded["args"])
    vars(error).update(unpack(recorded["attributes"]))
    return error


def _family(cls: type[Exception]) -> Iterator[type[Exception]]:
    yield cls
    for subclass in reversed(cls.__subclasses__()):  # Of two classes with one name, the later is the one in use.
        yield from _family(subclass)


def _name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
