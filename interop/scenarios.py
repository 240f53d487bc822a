"""The faults. Each scenario runs a trial, raises Wrong if it goes wrong, and returns its entry for the table."""

import dataclasses
import difflib
import itertools
import pprint
import time

import scripts
from trial import Trial, require
from wire import Call
from world import Outage

TIMEOUT = 2  # Seconds. Some frameworks apply it to connecting too, so less would be flaky on a busy machine.


def once(action):
    """Returns a function that does `action` at its first call only."""
    calls = itertools.count()
    return lambda: action() if next(calls) == 0 else None


def after_the_tool(trial, action):
    """Does `action` whenever the model is sent a receipt, before it answers."""

    def script(request):
        if scripts.receipts(request):
            action()
        return scripts.collector(request)

    trial.world.script = script


def no_fault(setup):
    """Compares what the provider is sent and what the agent answers with an unwrapped agent's, without Belay."""

    def converse(setup):
        with Trial(setup, scripts.clerk, office=True, prompts=[scripts.PROMPT, scripts.FOLLOW_UP]) as trial:
            answers = trial.start()
        results = ["rcpt-1", "Mailed", "Noted"]
        require(answers and all(result in answers[0] for result in results), f"the agent answered {answers}")
        require(trial.charges == 1, f"{trial.charges} charges")
        return pprint.pformat((answers, trial.world.ledger, trial.world.requests), width=160).splitlines()

    tools = setup.tools.replace("wrapped", "plain")
    expected = converse(dataclasses.replace(setup, belay=False, tools=tools, folder=setup.folder / "baseline"))
    difference = list(difflib.unified_diff(expected, converse(setup), "without", "with", n=1, lineterm=""))
    require(not difference, "\n".join(difference[:30]))
    return "same"


def outage(setup, **options):
    """From the charge until the agent has given up, the model answers 500."""
    with Trial(setup, **options) as trial:

        def script(request):
            if trial.charges and trial.starts == 1:
                raise Outage
            return scripts.collector(request)

        trial.world.script = script
        return trial.outcome()


def sub_agent(setup):
    """The same outage, where the charge is made by an agent that another calls as a tool."""
    return outage(setup, delegate=True, policies={"ask_billing": {"effect": "idempotent"}})


def kill_during(setup):
    """kill -9 of the agent once the service has charged, before it replies."""
    with Trial(setup) as trial:
        trial.world.on_charge = once(lambda: trial.agent.kill())
        return trial.outcome(may_pause=setup.tools != "MCP")


def kill_after(setup):
    """kill -9 of the agent while the model is reading the receipt."""
    with Trial(setup) as trial:
        after_the_tool(trial, once(lambda: trial.agent.kill()))
        return trial.outcome()


def kill_gateway_during(setup):
    """kill -9 and restart of the gateway once the service has charged, before it replies."""
    with Trial(setup) as trial:
        trial.world.on_charge = once(trial.gateway.kill_and_restart)
        return trial.outcome(may_pause=setup.tools == "MCP")


def kill_gateway_after(setup):
    """kill -9 and restart of the gateway while the model is reading the receipt."""
    with Trial(setup) as trial:
        after_the_tool(trial, once(trial.gateway.kill_and_restart))
        return trial.outcome()


def slow_tool(setup):
    """The service charges at once, but replies only after the agent's timeout."""
    plain = setup.tools == "plain"
    with Trial(setup, policies={"charge": {"effect": "write"}} if plain else None, timeout=TIMEOUT) as trial:
        trial.world.on_charge = once(lambda: time.sleep(TIMEOUT + 1))
        if plain:  # Only the agent ever hears of a plain tool's outcome, and it heard of a timeout.
            return trial.outcome(may_pause=True, expect="The charge is unconfirmed.")
        return trial.outcome(may_pause=setup.tools == "wrapped")


def relentless(setup):
    """agno with retries=2, against a model that alternates a fresh call of charge and a 500 for ever."""
    requests = itertools.count()

    def script(_):
        if next(requests) % 2:
            raise Outage
        return [Call("charge", scripts.INVOICE)]

    with Trial(setup, script, retries=2) as trial:
        require(trial.start() is None, "the agent finished, though the model never did")
        require(trial.charges == (1 if setup.belay else 3), f"{trial.charges} charges")
        return str(trial.charges)
