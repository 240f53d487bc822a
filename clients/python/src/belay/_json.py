"""Turns values into the JSON that the journal and the model see, and back by a type annotation."""

from __future__ import annotations

import base64
import collections
import contextlib
import dataclasses
import datetime
import decimal
import enum
import hashlib
import json
import math
import pathlib
import sys
import types
import typing
import uuid
from collections.abc import Mapping
from typing import Any

# The classes whose text holds all of their value, by package. Any other text may leave out what tells two objects
# apart, as that of a secret, a database row or a large table does.
_KNOWN_BY_TEXT = {
    "builtins": {"float", "complex", "range", "bytearray", "type", "module"},
    "bson": {"ObjectId"},
    "datetime": {"timedelta", "timezone"},
    "decimal": {"Decimal"},
    "fractions": {"Fraction"},
    "httpx": {"URL"},
    "httpx2": {"URL"},
    "ipaddress": {"_IPAddressBase"},
    "pathlib": {"PurePath"},
    "pydantic": {"_BaseUrl"},
    "pydantic_core": {"Url"},
    "uuid": {"UUID"},
    "yarl": {"URL"},
    "zoneinfo": {"ZoneInfo"},
}


class UnstableError(Exception):
    """A value's JSON would differ from one process to the next."""


def is_pydantic(value: Any) -> bool:
    return hasattr(type(value), "model_fields") and hasattr(value, "model_dump")


def is_dataclass(value: Any) -> bool:
    return dataclasses.is_dataclass(type(value))


def is_one_of(value: Any, classes: Mapping[str, set[str]]) -> bool:
    """Tests a value's class by package and name, so that no framework has to be imported."""
    return any(c.__name__ in classes.get(str(c.__module__).partition(".")[0], ()) for c in type(value).__mro__)


def fingerprint(data: Any) -> str:
    """Returns a digest that is the same for JSON which the gateway takes for equal, such as 1 and 1.0."""

    def number(text: str) -> float:
        return int(decimal.Decimal(text)) if float(text).is_integer() else float(text)

    canonical = json.dumps(json.loads(json.dumps(data), parse_float=number), sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()


def to_json(value: Any, *, stable: bool = False) -> Any:
    """Reduces a value to JSON's types. Integers keep every digit; a Decimal, a UUID and the like become text.

    With `stable`, the JSON identifies a step, so equal values must give the same in every process.
    """

    def convert(item: Any) -> Any:
        return to_json(item, stable=stable)

    if isinstance(value, enum.Enum):
        return convert(value.value)
    if stable and isinstance(value, str):  # The gateway reads every lone surrogate as the same character.
        return value.encode(errors="backslashreplace").decode()
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if is_pydantic(value):
        # In JSON mode pydantic lists a set in the order of this process's hashes.
        return convert(value.model_dump(mode="python" if stable else "json", by_alias=True))
    if is_dataclass(value):
        return {field.name: convert(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(convert(name)): convert(item) for name, item in value.items()}
    if stable and isinstance(value, set | frozenset):
        return sorted(map(convert, value), key=json.dumps)
    if isinstance(value, list | tuple | set | frozenset) or (stable and isinstance(value, collections.deque)):
        return [convert(item) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bytes):
        return base64.b64encode(value).decode() if stable else value.decode(errors="replace")
    if stable and hasattr(value, "tolist"):  # The text of a large array leaves its middle out.
        return convert(value.tolist())
    if stable and not is_one_of(value, _KNOWN_BY_TEXT):
        raise UnstableError(f"a {type(value).__name__} is not known by its value")
    return convert(str(value))


def revive(result: Any, hint: Any) -> Any:
    """Gives a replayed result the type that the function returns. One that does not fit stays plain JSON."""
    if hint is str and not isinstance(result, str):  # A person settled the call with text that reads as JSON.
        return json.dumps(result)
    if hint is None:
        return result
    if pydantic := sys.modules.get("pydantic"):
        with contextlib.suppress(Exception):
            return pydantic.TypeAdapter(hint).validate_json(json.dumps(result))
    with contextlib.suppress(Exception):
        return _build(result, hint)
    return result


def _build(data: Any, hint: Any) -> Any:
    """Does without pydantic what it would do for the standard library's types."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if data is None:
        return None
    if origin in (typing.Union, types.UnionType):
        for part in parts:
            with contextlib.suppress(Exception):
                return _build(data, part)
        raise TypeError
    if origin is typing.Annotated:
        return _build(data, parts[0])
    if origin is dict:
        return {int(k) if parts[0] is int else _build(k, parts[0]): _build(v, parts[1]) for k, v in data.items()}
    if origin in (list, set, frozenset, tuple) and isinstance(data, list):
        hints = parts if origin is tuple and parts[-1] is not Ellipsis else [parts[0]] * len(data)
        return origin(_build(item, part) for item, part in zip(data, hints, strict=True))
    if origin or hint is Any or not isinstance(hint, type) or typing.is_typeddict(hint):
        return data
    if dataclasses.is_dataclass(hint):
        named = typing.get_type_hints(hint)
        return hint(**{f.name: _build(data[f.name], named[f.name]) for f in dataclasses.fields(hint) if f.init})
    if issubclass(hint, tuple) and hasattr(hint, "_fields"):
        named = typing.get_type_hints(hint)
        return hint(*(_build(item, named.get(name)) for name, item in zip(hint._fields, data, strict=True)))
    if issubclass(hint, datetime.date | datetime.time):
        return hint.fromisoformat(data.replace("Z", "+00:00"))
    if issubclass(hint, enum.Enum | uuid.UUID | decimal.Decimal | pathlib.PurePath):
        return hint(data)
    if not isinstance(data, int | float if hint is float else hint):
        raise TypeError
    return data
