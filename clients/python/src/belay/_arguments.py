"""Makes a function's arguments again from the journal's JSON: for an undo, or after a person has edited them."""

from __future__ import annotations

import inspect
from typing import Any

from ._function import Protected
from ._json import revive, to_json


def recorded(protected: Protected, journaled: dict[str, Any]) -> dict[str, Any]:
    """Returns a finished call's arguments by name, with the defaults that the model has left out."""
    arguments = {
        name: parameter.default
        for name, parameter in protected.signature.parameters.items()
        if parameter.default is not parameter.empty and name not in protected.ignore
    }
    for name, default in arguments.items():
        if type(default).__name__ == "FieldInfo":
            arguments[name] = default.get_default(call_default_factory=True)
    named = _by_parameter(protected, journaled, protected.recorded_parameters)
    return arguments | {name: _revived(value, protected.hints.get(name)) for name, value in named.items()}


def edited(
    protected: Protected, args: tuple[Any, ...], kwargs: dict[str, Any], claimed: list[str], approved: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Returns a call's arguments with the approved ones in their places. Those that are unchanged stay as they are."""
    bound = protected.signature.bind(*args, **kwargs)
    bound.apply_defaults()
    parameters = protected.signature.parameters
    extra = next((name for name, p in parameters.items() if p.kind is p.VAR_KEYWORD), "")
    for name, value in _by_parameter(protected, approved, claimed).items():
        holder = bound.arguments if name in parameters and name != extra else bound.arguments[extra]
        if to_json(was := holder[name], stable=protected.is_step) == value:
            continue
        if name in parameters and parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
            holder[name] = tuple(value)
        else:
            holder[name] = _revived(value, protected.hints.get(name) or (None if was is None else type(was)))
    return bound.args, bound.kwargs


def _by_parameter(protected: Protected, arguments: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """A framework may show the model the fields of a function's only parameter."""
    is_parameter = len(names) == 1 and names[0] in protected.signature.parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in protected.signature.parameters.values())
    flattened = not protected.is_step and is_parameter and not takes_any and arguments.keys() - set(names)
    return {names[0]: arguments} if flattened else arguments


def _revived(value: Any, hint: Any) -> Any:
    return value if value is None or hint is str else revive(value, hint)
