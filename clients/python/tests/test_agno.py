"""Real agno agents, before a scripted model."""

import asyncio
import signal

import belay
import pydantic
import pytest
from agno.agent import Agent
from agno.exceptions import RetryAgentRun, StopAgentRun
from agno.models.openai import OpenAIChat
from agno.run import RunContext
from agno.tools.function import ToolResult
from conftest import PROGRAMS, post
from servers import call, model_reply, results


def agent(model, *tools, **options):
    chat = OpenAIChat(id="scripted", base_url=f"{model.url}/v1", api_key="test", max_retries=0)
    return Agent(model=chat, tools=list(tools), telemetry=False, **options)


def calls_once(*calls):
    return lambda request: " | ".join(results(request)) or [call(name, **arguments) for name, arguments in calls]


@pytest.mark.parametrize("outage", ["alternating", "after every charge"])
def test_with_only_the_scope_added_a_retried_run_charges_once(run_id, model, service, outage, caplog):
    def charge(invoice: str) -> str:
        """Charge an invoice."""
        return post(service.url, {"invoice": invoice})

    def answer(request):
        fails = len(model.seen) % 2 == 0 if outage == "alternating" else results(request)
        return (500, {}) if fails else model_reply(request, [call("charge", invoice="17")])

    model.answer = answer
    billing = agent(model, charge, retries=2, delay_between_retries=0)
    billing.run("Charge invoice 17.")
    assert len(service.seen) == 3

    service.seen.clear()
    with belay.run(run_id) as run:
        billing.run("Charge invoice 17.")
    assert (len(service.seen), run.status) == (1, "failed")
    assert "though its code raised nothing" in caplog.text

    model.answer = lambda request: model_reply(request, results(request)[0])
    with belay.run(run_id) as run:
        assert billing.run("Charge invoice 17.").content == "receipt-1"
    assert (len(service.seen), run.status) == (1, "succeeded")


def test_a_shopping_list_has_all_its_items_after_a_kill(python, model):
    items = ["milk", "eggs", "bread"]
    model.script = lambda r: [call("add_item", item=items[len(results(r))])] if len(results(r)) < 3 else "Done."
    killed = python(PROGRAMS / "shopping_list.py", model.url, "kill")
    assert (killed.returncode, killed.stdout) == (-signal.SIGKILL, "adding milk\nadding eggs\n"), killed.stderr
    again = python(PROGRAMS / "shopping_list.py", model.url)
    assert again.stdout == f"adding bread\n{items}\n", again.stderr
    told = ["The list has 1 of 3 items. Add more.", "The list has 2 of 3 items. Add more.", "The list is complete."]
    assert (results(model.seen[-1]), len(model.seen)) == (told, 4)


def test_the_changes_of_parallel_calls_to_the_state_are_restored(run_id, model):
    ran = []

    async def main():
        together = asyncio.Event()

        @belay.tool
        async def add(run_context: RunContext, item: str) -> str:
            state = run_context.session_state
            ran.append(item)
            if len(ran) == 3:
                together.set()
            await together.wait()
            state["list"].append(item)
            state.setdefault("by_item", {})[item] = (len(item), {1})
            state.pop("empty", None)
            return "Added."

        async with belay.run(run_id):
            shopper = agent(model, add, session_state={"list": ["salt"], "empty": True, "own": len(ran)})
            state = (await shopper.arun("Shop.")).session_state
        return sorted(state["list"]), state["by_item"], "empty" in state, state["own"]

    model.script = calls_once(*(("add", {"item": item}) for item in ("a", "bb", "ccc")))
    expected = ["a", "bb", "ccc", "salt"], {"a": (1, {1}), "bb": (2, {1}), "ccc": (3, {1})}, False
    assert asyncio.run(main()) == (*expected, 0)
    assert asyncio.run(main()) == (*expected, 3)


class Receipt(pydantic.BaseModel):
    number: int
    paid: bool = True


@pytest.mark.parametrize(
    "outcome",
    [
        {"paid": True, "note": None},
        Receipt(number=7),
        ToolResult(content="Paid.", metadata={"number": 7}),
        None,
        RetryAgentRun("Use cents.", user_message="Cents, please."),
        StopAgentRun("Enough.", agent_message="I have stopped."),
    ],
    ids=lambda outcome: type(outcome).__name__,
)
def test_an_outcome_reaches_model_and_framework_as_without_belay(run_id, model, outcome):
    ran = []

    @belay.tool
    def charge() -> Receipt:
        ran.append(1)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def converse():
        messages = agent(model, charge).run("Charge.").messages
        return [(message.role, message.content) for message in messages], results(model.seen[-1])

    model.script = lambda request: "Done." if results(request) else [call("charge")]
    without = converse()
    for _ in range(2):
        with belay.run(run_id) as run:
            assert converse() == without
        assert (run.status, len(ran)) == ("succeeded", 2)


def test_a_tool_knows_how_many_corrections_are_left(run_id, model):
    left = []

    @belay.tool(corrections=2)
    def charge(cents: int) -> str:
        left.append(belay.corrections_left())
        if left[-1]:
            raise RetryAgentRun("Try another amount.")
        return "Accepted as it is."

    model.script = lambda request: "Done." if 0 in left else [call("charge", cents=len(left))]
    with belay.run(run_id):
        assert agent(model, charge).run("Charge.").content == "Done."
    assert left == [2, 1, 0]


def test_a_pause_that_agno_swallows_is_raised_on_leaving(run_id, model):
    @belay.tool
    def charge() -> str:
        raise TimeoutError

    model.script = calls_once(("charge", {}))
    with pytest.raises(belay.Paused) as paused, belay.run(run_id):
        agent(model, charge).run("Charge.")
    assert (paused.value.tool, paused.value.kind) == ("charge", "unknown")
