"""The exceptions that a protected function raises to Belay, and those that Belay raises to its caller."""

from __future__ import annotations

import datetime
import logging
import re
import shlex
from collections.abc import Sequence
from typing import Any

log = logging.getLogger("belay")

_MAX_MESSAGE = 16 << 10


class NotRun(Exception):
    """Raised by a tool that provably had no effect, and may be tried again."""


class Fail(Exception):
    """Raised by a tool that had no effect, and should not be tried again. The model is told."""


class Correct(Exception):
    """Raised by a tool that had no effect because its arguments are wrong. The model is asked to fix them."""


class Stop(Exception):
    """Fails the run for good, so that `on_failure="undo"` undoes it. From a tool it also says that it had no effect."""


class TimedOut(TimeoutError):
    """A wait for a signal or an answer has reached its timeout. Every later start gets this again."""


class Refused(Exception):
    """The gateway did not allow the call or the scope, so its code was not run."""


class Unavailable(Refused):
    """The gateway could not be started or reached, so the tool was not run."""


class Undoing(Refused):
    """The run is being undone, so the call was not made. Let this leave the scope, which then does the undoing."""


class Undone(Refused):
    """The run has been undone, and is over.

    Attributes:
        run_id: The run.
        reason: How the undoing has ended, and the failure that led to it, if one did.
        undone: The calls that were taken back, each with its `step` and its `tool`.
        standing: The calls that were not, each also with a `message` that says why.
    """

    def __init__(
        self, run_id: str, reason: str, undone: Sequence[dict[str, str]] = (), standing: Sequence[dict[str, str]] = ()
    ) -> None:
        super().__init__(run_id, reason, list(undone), list(standing))
        self.run_id, self.reason, self.undone, self.standing = run_id, reason, list(undone), list(standing)

    def __str__(self) -> str:
        return f"run {self.run_id!r} is cancelled: {self.reason}"


class Paused(Refused):
    """The run cannot go on until a step is settled, usually by a person.

    Attributes:
        run_id: The run.
        pending: Every step that it waits for, as `belay show --json` lists them.
        step: The first of those steps.
        tool: That step's tool. It is empty for a model request.
        kind: What the step waits for: "approval", "unknown", "escalated", "waiting", "signal", "question" or "program".
        until: When to enter the scope again, because a sleep ends or a wait times out. None if no time will help.
    """

    def __init__(self, run_id: str, pending: Sequence[dict[str, Any]] = ()) -> None:
        super().__init__(run_id, list(pending))
        self.run_id = run_id
        self.pending = list(pending)
        first = self.pending[0] if self.pending else {}
        self.step: str = first.get("step", "")
        self.tool: str = first.get("tool", "")
        self.kind: str = first.get("kind", "")
        self.until = min((_time(each["until"]) for each in self.pending if each.get("until")), default=None)

    def __str__(self) -> str:
        steps = "".join(f"\n  {_explain(self.run_id, pending)}" for pending in self.pending)
        return f"run {self.run_id!r} is paused{':' if steps else '; see ' + _command('show', [self.run_id])}{steps}"


def _time(text: str) -> datetime.datetime:
    """Reads a time of RFC 3339. It is rounded up, so that whoever comes back then is not too early."""
    whole = datetime.datetime.fromisoformat(re.sub(r"\.\d+", "", text).replace("Z", "+00:00"))
    fraction = re.search(r"\.\d+", text)
    return whole + datetime.timedelta(seconds=float(fraction[0]), microseconds=1) if fraction else whole


def _explain(run_id: str, pending: dict[str, Any]) -> str:
    operands, kind = [run_id, str(pending.get("step", ""))], pending.get("kind")
    if kind == "approval":
        advice = f"Settle it with {_command('approve', operands)} or {_command('deny', operands)}"
    elif kind == "escalated" and pending.get("undoes"):
        done, deny = _command("resolve", operands, "--done", "TEXT"), _command("deny", operands)
        advice = f"Undo it by hand and say so with {done}, or leave it standing with {deny}"
    elif kind in ("unknown", "escalated"):
        done = _command("resolve", operands, "--done", "RESULT")
        not_run = _command("resolve", operands, "--not-run", "--attempts", str(pending.get("attempts", 0)))
        advice = f"Find out whether it ran, then settle it with {done} or {not_run}"
    elif kind == "signal":
        advice = f"Send it with {_command('signal', [run_id, str(pending.get('signal')), 'JSON'])}"
    elif kind == "question":
        advice = f"Answer with {_command('answer', [*operands, 'TEXT'])}"
    elif kind == "program":
        advice = f"If you have undone it by hand, say so with {_command('resolve', operands, '--done', 'TEXT')}"
    else:
        advice = f"Start the run again {'after ' + pending['until'] if pending.get('until') else 'later'}"
    return f"step {operands[1]} ({pending.get('tool') or 'the model'}), {kind}: {pending.get('reason')}. {advice}."


def _command(name: str, operands: list[str], *flags: str) -> str:
    # An id that starts with a dash would be read as a flag.
    words = [*flags, "--", *operands] if operands[0].startswith("-") else [*operands, *flags]
    return f"`{shlex.join(['belay', name, *words])}`"


def text_of(error: BaseException, *, with_class: bool) -> str:
    """Returns an exception's message for the journal."""
    try:
        text = str(error)[:_MAX_MESSAGE]
    except Exception:  # A broken __str__ must not keep the outcome from being recorded.
        text = ""
    name = type(error).__name__
    return f"{name}: {text}" if with_class and text else text or name
