"""The decorators `tool` and `step`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, TypeVar, overload

from . import _intercept, _policy, _undo, _undo_start, _wrapped
from ._call import Call
from ._function import Protected
from ._policy import Effect, Options

if TYPE_CHECKING:
    from typing_extensions import Unpack

_F = TypeVar("_F", bound=Callable[..., Any])


@overload
def tool(function: _F, /, *, effect: Effect = ..., name: str = ..., ignore: Collection[str] = ...,
         patience: float | None = ..., **policy: Unpack[Options]) -> _F: ...  # fmt: skip
@overload
def tool(*, effect: Effect = ..., name: str = ..., ignore: Collection[str] = ...,
         patience: float | None = ..., **policy: Unpack[Options]) -> Callable[[_F], _F]: ...  # fmt: skip
def tool(
    function: Any = None,
    /,
    *,
    effect: Effect = "write",
    name: str = "",
    ignore: Collection[str] = (),
    patience: float | None = None,
    **policy: Unpack[Options],
) -> Any:
    """Protects a function, sync or async, that the model calls. Put it below the framework's own decorator.

    Durations are seconds or timedeltas. A fallback, a check and an approval's predicate get the function's arguments.

    Args:
        function: The tool. Its name, signature, annotations and docstring are kept.
        effect: What a repeat would do, and so whether a call of unknown outcome may be repeated.
        name: The name that the model calls, if it is not the function's.
        ignore: Parameters that the model does not supply. The common frameworks' context parameters need no mention.
        patience: For how many seconds to keep trying a gateway that can't be reached: the scope's, or else 30.
        attempts: How often to try the function, and each fallback.
        retries: Another way to give `attempts`: how often to try again after the first.
        backoff: The longest wait after the first failure, which then doubles up to `max_backoff`.
        max_wait: The longest wait that a service may ask for.
        timeout: How long the gateway waits for an attempt before it takes it for lost.
        fallback: A function, or a list of them, to call when this one has no attempts left.
        check: Returns the result of a write that is in doubt, or None if the write is not to be found.
        settle_after: How long a write may take to show up in its check.
        key_ttl: How long the service remembers an idempotency key.
        once_by: Parameters. Among all runs, one call succeeds for each value of them.
        on_repeat: What happens when the model repeats a write: "skip", "run", "ask" or "never".
        corrections: How often the model may call the tool wrongly.
        approve: True, or a predicate, if a call has to wait for a person.
        approval_expires: How long an approval holds that has not been used.
        on_exhausted: "escalate" asks a person when no attempt is left, and `on_permanent` after a final failure.
        undo: Takes a call back if its run is undone. It gets the result, and then the arguments that it names.
            "none" says that there is nothing to take back.
        undo_effect: What `effect` is to the function, this is to its undo. Likewise `undo_check`.
        single_request: True if the function makes one request, so that a refusal proves that nothing was written.
    """
    return _decorate(function, False, effect, name, ignore, patience, policy)


@overload
def step(function: _F, /, *, effect: Effect = ..., name: str = ..., ignore: Collection[str] = ...,
         patience: float | None = ..., **policy: Unpack[Options]) -> _F: ...  # fmt: skip
@overload
def step(*, effect: Effect = ..., name: str = ..., ignore: Collection[str] = ...,
         patience: float | None = ..., **policy: Unpack[Options]) -> Callable[[_F], _F]: ...  # fmt: skip
def step(
    function: Any = None,
    /,
    *,
    effect: Effect = "write",
    name: str = "",
    ignore: Collection[str] = (),
    patience: float | None = None,
    **policy: Unpack[Options],
) -> Any:
    """Protects a function that no model call announces: your own code, or a tool that is called through text.

    A call is known by its name, its arguments, and how many equal calls this start has finished. When the run is
    started again, a finished call returns its recorded result. The options are those of `tool`.
    """
    return _decorate(function, True, effect, name, ignore, patience, policy)


def _decorate(
    function: Any,
    is_step: bool,
    effect: Effect,
    name: str,
    ignore: Collection[str],
    patience: float | None,
    options: Options,
) -> Any:
    _policy.check_effect(effect)
    if patience is not None:
        _policy.check_patience(patience)
    if not isinstance(name, str):
        raise TypeError(f"name is {name!r}; give a str")
    if function is None:
        return lambda function: _decorate(function, is_step, effect, name, ignore, patience, options)
    if not inspect.isroutine(function):
        decorator = "@belay.step" if is_step else "@belay.tool"
        raise TypeError(f"{decorator} takes a function, not {function!r}; put it below the framework's decorator")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{function.__name__} is a generator; a protected function must return its result")
    ignored = frozenset([ignore] if isinstance(ignore, str) and ignore else ignore)
    if unknown := ignored - set(inspect.signature(function).parameters):
        raise ValueError(f"ignore names {sorted(unknown)}, which {function.__name__} does not take")
    policy = _policy.parse(function, effect, ignored, options)
    protected = Protected(function, is_step, name, effect, ignored, patience, policy)
    if policy.takes_part_in_undoing:
        _undo.register(protected)
        if _undo_start.is_asked_for():
            _undo_start.prepare()
            _intercept.install()

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return Call(protected, args, kwargs, blocking=True).complete_now().unwrap()

    @functools.wraps(function)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return (await Call(protected, args, kwargs, blocking=False).complete()).unwrap()

    wrapper = call_async if inspect.iscoroutinefunction(function) else call
    vars(wrapper)["__belay__"] = protected
    if not is_step:
        _wrapped.register(wrapper, name or function.__name__)
    return wrapper
