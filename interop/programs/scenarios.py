"""The faults. Each takes a Setup and the program's Baseline, raises Wrong or returns its entry for the table.

A fault strikes at a program's second charge, or at its only one, so that a batch has work both behind and ahead of it.
"""

import difflib
import pprint
import re
from typing import NamedTuple

from scenarios import once
from trial import require
from world import Outage

from . import models
from .trial import Trial


class Baseline(NamedTuple):
    """What a program does when nothing fails."""

    answers: list[str]
    transcript: list[str]


def undisturbed(setup):
    with Trial(setup) as trial:
        answers = trial.start()
        trial.require_success(answers)
    require(setup.program.shows in str(trial.bodies), f"the model was never sent {setup.program.shows!r}")
    events = [pprint.pformat(event, width=160) for event in (*trial.bodies, *trial.ledger)]
    if setup.program.concurrent:  # The provider numbers its calls in the order in which the requests come.
        events = sorted(re.sub(r"call_\d+", "call", event) for event in events)
    return Baseline(answers, "\n".join(events).splitlines())


def no_fault(setup, baseline):
    answers, transcript = undisturbed(setup)
    require(answers == baseline.answers, f"the program answered {answers}, not {baseline.answers}")
    difference = list(difflib.unified_diff(baseline.transcript, transcript, "without", "with", n=1, lineterm=""))
    require(not difference, "\n".join(difference[:30]))
    return "same"


def due(trial, charges):
    return charges >= min(2, len(trial.invoices))


def outcome(trial, baseline, in_tool=False, pauses=False):
    """Starts a program that the fault has stopped again, as its user would."""
    answers = trial.start()
    if not trial.setup.belay:
        most = max(trial.charges.values())
        require(answers, "the program failed again")
        harmless = trial.setup.program.checkpoints and not in_tool
        require(harmless or most > 1, "the fault did no harm without Belay, so the trial proves nothing")
        return str(most)
    if pauses:
        require(answers is None, f"the program went on, and answered {answers}")
        trial.settle()
        answers = trial.start()
    trial.require_success(answers)
    require(answers == baseline.answers, f"the program answered {answers}, not {baseline.answers}")
    return "1, paused" if pauses else "1"


def stopped(trial):
    require(trial.start() is None, "the fault did not stop the program")
    require(due(trial, len(trial.ledger)), "the program stopped before the fault")
    return trial


def outage(setup, baseline):
    """From the charge until the program has given up, the model answers 500."""
    with Trial(setup) as trial:

        def script(request):
            if trial.starts == 1 and due(trial, len(trial.ledger)):
                raise Outage
            return setup.program.model(request)

        trial.script = script
        return outcome(stopped(trial), baseline)


def kill_after(setup, baseline):
    """kill -9 while the model is reading the receipt."""
    with Trial(setup) as trial:
        seen, kill = set(), once(lambda: trial.agent.kill())

        def script(request):
            seen.update(models.receipts(request))
            if due(trial, len(seen)):
                kill()
            return setup.program.model(request)

        trial.script = script
        return outcome(stopped(trial), baseline)


def kill_during(setup, baseline, charge="write"):
    """kill -9 once the service has charged, before it replies."""
    with Trial(setup, charge) as trial:
        kill = once(lambda: trial.agent.kill())
        trial.on_charge = lambda: due(trial, len(trial.ledger)) and kill()
        return outcome(stopped(trial), baseline, in_tool=True, pauses=charge == "write")


def kill_keyed(setup, baseline):
    return kill_during(setup, baseline, "keyed")


def kill_checked(setup, baseline):
    return kill_during(setup, baseline, "checked")


def again(setup, baseline):
    """The program finishes and is started again, as by a queue that delivers a job twice."""
    with Trial(setup) as trial:
        trial.require_success(trial.start())
        asked = len(trial.bodies)
        entry = outcome(trial, baseline)
        require(not setup.belay or len(trial.bodies) == asked, "the model was asked again")
        return entry
