"""Records what a tool changes in agno's session_state, and makes the same changes when its call is replayed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ._json import is_dataclass, is_one_of, is_pydantic, revive
from ._packing import pack, unpack

_HOLDERS = {"agno": {"RunContext", "Agent", "Team"}}
_FUNCTION_CALL = {"agno": {"FunctionCall"}}


class SessionState:
    """The states that a call can reach through its arguments, by the name of the parameter."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._holders: dict[str, Any] = {}
        for name, value in arguments.items():
            if is_one_of(value, _FUNCTION_CALL):
                value = getattr(value.function, "_run_context", None)
            if is_one_of(value, _HOLDERS):
                self._holders[name] = value
        self._before: dict[str, Any] | None = None

    def remember(self) -> None:
        """Notes the state before the first attempt, since the changes of a failed one stay as well."""
        if self._before is None:
            self._before = {name: _snapshot(state) for name, state in self._states()}

    def changes(self) -> dict[str, list[dict[str, Any]]]:
        if self._before is None:
            return {}
        before = self._before
        found = {name: list(_differences([], before.get(name, {}), _snapshot(state))) for name, state in self._states()}
        return {name: changes for name, changes in found.items() if changes}

    def restore(self, changes: dict[str, list[dict[str, Any]]]) -> None:
        for name in changes.keys() & self._holders.keys():
            holder = self._holders[name]
            if holder.session_state is None:
                holder.session_state = {}
            for change in changes[name]:
                _apply(holder.session_state, change)

    def _states(self) -> Iterator[tuple[str, dict[Any, Any]]]:
        for name, holder in self._holders.items():
            if isinstance(state := getattr(holder, "session_state", None), dict):
                yield name, state


class _Leaf:
    """A value of a snapshot that is not looked into."""

    def __init__(self, value: Any) -> None:
        try:
            self.packed = pack(value)
        except Exception:  # It can't be journaled, so it counts as unchanged.
            self.packed = _Leaf


def _snapshot(state: dict[Any, Any]) -> dict[Any, Any]:
    return {key: _snapshot(value) if type(value) is dict else _Leaf(value) for key, value in state.copy().items()}


def _differences(path: list[Any], before: dict[Any, Any], after: dict[Any, Any]) -> Iterator[dict[str, Any]]:
    for key in before.keys() - after.keys():
        yield {"path": pack([*path, key]), "removed": True}
    for key, new in after.items():
        old, change = before.get(key), {"path": pack([*path, key])}
        if isinstance(new, dict):
            if not isinstance(old, dict):
                yield {**change, "dict": True}
            yield from _differences([*path, key], old if isinstance(old, dict) else {}, new)
        elif new.packed is not _Leaf and not (isinstance(old, _Leaf) and old.packed == new.packed):
            kept = old.packed if isinstance(old, _Leaf) else []
            if isinstance(kept, list) and isinstance(new.packed, list) and new.packed[: len(kept)] == kept:
                change["kept"] = len(kept)
            yield {**change, "value": new.packed}


def _apply(state: dict[Any, Any], change: dict[str, Any]) -> None:
    *parents, key = unpack(change["path"])
    for parent in parents:
        state = _dict_at(state, parent)
    current = state.get(key)
    if change.get("removed"):
        state.pop(key, None)
    elif change.get("dict"):
        _dict_at(state, key)
    elif "kept" in change and isinstance(current, list):
        _extend(current, change["value"], change["kept"])
    elif is_pydantic(current) or is_dataclass(current):
        state[key] = revive(unpack(change["value"]), type(current))
    else:
        state[key] = unpack(change["value"])


def _dict_at(state: dict[Any, Any], key: Any) -> dict[Any, Any]:
    if not isinstance(state.get(key), dict):
        state[key] = {}
    inner: dict[Any, Any] = state[key]
    return inner


def _extend(current: list[Any], recorded: list[Any], kept: int) -> None:
    """Adds the items that a call appended to a list.

    The list may have them already, if it was stored or if parallel calls are replayed in another order. It may also
    have the items of a parallel call that has just run for the first time.
    """
    present = pack(current)
    shared = min(len(present), len(recorded))
    current.extend(unpack(recorded[shared:] if present[:shared] == recorded[:shared] else recorded[kept:]))
