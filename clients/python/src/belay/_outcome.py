"""How an attempt went: as a report for the gateway, and as that report's replay."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from typing import Any

from . import _declines, _http_errors, _signals
from ._errors import Correct, Fail, NotRun, Paused, Refused, Stop, log, text_of
from ._function import Protected
from ._json import revive, to_json
from ._packing import Packer, unpack

_MAX_PRINTED = 1 << 20
_KINDS = {NotRun: "not_run", Fail: "fail", Correct: "correct", Stop: "stop"}


@dataclasses.dataclass
class Outcome:
    value: Any = None
    error: BaseException | None = None

    @property
    def interrupted(self) -> bool:
        """Says whether the call was stopped from outside, so that it must not be tried again."""
        return self.error is not None and not isinstance(self.error, Exception)

    def unwrap(self) -> Any:
        if self.error is None:
            return self.value
        try:
            raise self.error
        finally:
            self.error = None  # The traceback holds this frame, which would hold the error in turn.


def not_called(cause: Exception) -> Outcome:
    """Returns the outcome of a function that could not be given its arguments."""
    error = Fail(f"it was not called, because its arguments can't be made: {text_of(cause, with_class=True)}")
    error.__cause__ = cause
    return Outcome(error=error)


def report_errand(protected: Protected, outcome: Outcome, errand: dict[str, Any]) -> dict[str, Any]:
    """Returns how an undo or a check went, which the gateway has asked for while it undoes a run."""
    if errand.get("undoes"):  # Nothing replays its value.
        protected = dataclasses.replace(protected, replay_tested=True)
    if errand["action"] == "check":
        return report_check(protected, outcome)
    if outcome.error is not None and (isinstance(outcome.error, Refused) or _signals.recognise(outcome.error)):
        return report_check(protected, outcome)  # No framework is there to act on a signal.
    return report(protected, outcome, errand["key"])


def report(protected: Protected, outcome: Outcome, key: str) -> dict[str, Any]:
    """Returns the fields of a report that say how the attempt went."""
    if outcome.error is None:
        return _report_value(protected, outcome.value)
    return _report_error(protected, outcome.error, key)


def report_check(protected: Protected, outcome: Outcome) -> dict[str, Any]:
    """Whatever a check raises, it says only that the check has found nothing out."""
    if outcome.error is None:
        return _report_value(protected, outcome.value)
    message = text_of(outcome.error, with_class=True)
    return {"error": {"message": message, "kind": "unknown", **_http_errors.facts(outcome.error)}}


def _report_value(protected: Protected, value: Any) -> dict[str, Any]:
    packer, hint = Packer(), protected.hints.get("return")
    try:
        result, packed = to_json(value), packer.pack(value)
    except Exception:  # The effect has happened, so it is recorded in some form.
        return {"result": _printed(value) or type(value).__name__}
    fields: dict[str, Any] = {"result": result, "memo": {}}
    if packer.framework:
        fields.update(signal=True, memo={"value": packed})
    elif packer.lossy:
        _warn_if_changed_by_replay(protected, value, result)
    elif packed != result:
        fields["memo"] = {"value": packed}
    elif hint not in (None, type(value)):
        fields["memo"] = {"plain": True}  # The annotation must not turn it into something that it was not.
    if not protected.is_step and not isinstance(value, str):
        printed = _printed(value)
        if printed and len(printed) <= _MAX_PRINTED and printed != json.dumps(result):
            fields["printed"] = printed
    return fields


def _printed(value: Any) -> str:
    with contextlib.suppress(Exception):
        return str(value)
    return ""


def _warn_if_changed_by_replay(protected: Protected, value: Any, result: Any) -> None:
    """Code uses a step's value, so its author should hear of this before the first crash."""
    if not protected.is_step or protected.replay_tested:
        return
    protected.replay_tested = True
    with contextlib.suppress(Exception):
        if revive(result, protected.hints.get("return")) != value:
            log.warning(
                "a replay of %s will not equal the %s that it returned. Return plain data, or a dataclass or "
                "pydantic model that its return annotation names",
                protected.function.__name__,
                type(value).__name__,
            )


def _report_error(protected: Protected, error: BaseException, key: str) -> dict[str, Any]:
    # What an inner call says of itself proves nothing about the function that called it.
    own = vars(error).setdefault("_belay_key", key) == key
    writes = protected.effect in ("write", "keyed")
    signal = _signals.recognise(error)
    # A framework's word for a failure does not say that a write had no effect.
    if signal and writes and (signal.kind == "fail" or (signal.kind == "correct" and not own)):
        signal = None
    if signal:
        message = text_of(error, with_class=False)
        fields: dict[str, Any] = {"signal": True, "memo": {}}
        if signal.kind != "suspended":
            with contextlib.suppress(Exception):
                fields["memo"] = {"signal": _signals.record(signal, error)}
        if signal.kind == "result":
            return {**fields, "result": message}
        return {**fields, "error": {"message": message, "kind": signal.kind}}

    kind = next((kind for cls, kind in _KINDS.items() if own and isinstance(error, cls)), "unknown")
    if isinstance(error, Paused) and protected.effect != "write":
        kind = "suspended"  # A step inside it waits for a person, and it is safe to call again after that.
    described = {"message": text_of(error, with_class=kind == "unknown"), "kind": kind, **_http_errors.facts(error)}
    return {"error": described, "memo": _declines.record(error) if kind in ("fail", "correct", "stop") else {}}


def replay(protected: Protected, reply: dict[str, Any]) -> Outcome:
    """Returns the outcome that a reply of `replay` or `error` stands for."""
    memo, result = reply.get("memo") or {}, reply.get("result")
    error: BaseException
    try:
        if "signal" in memo:
            error = _signals.rebuild(memo["signal"])
        elif reply["action"] == "error":
            error = _declines.rebuild(reply.get("kind", ""), reply.get("message") or "the call has failed", memo)
        elif "value" in memo:
            return Outcome(unpack(memo["value"]))
        else:
            return Outcome(result if memo.get("plain") else revive(result, protected.hints.get("return")))
    except Exception as cause:
        error = Refused(f"step {reply.get('step')} has run, but what it gave can't be made again here: {cause!r}")
    vars(error)["_belay_key"] = ""  # It is no outer function's own.
    return Outcome(error=error)
