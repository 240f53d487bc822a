"""The signals and results of Pydantic AI, LangGraph and smolagents, before a scripted model."""

import asyncio
import operator
import warnings
from typing import Annotated, TypedDict

import belay
import openai
import pydantic
import pydantic_ai
import pytest
import smolagents
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import ParentCommand
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send, interrupt
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from servers import call, results


def pydantic_agent(model, *tools, **options):
    provider = OpenAIProvider(base_url=f"{model.url}/v1", api_key="test")
    return pydantic_ai.Agent(OpenAIChatModel("scripted", provider=provider), tools=tools, **options)


@pytest.mark.parametrize(
    ("effect", "outcome"),
    [
        ("write", pydantic_ai.ModelRetry("Use cents.")),
        ("read", pydantic_ai.exceptions.ToolFailed("No such invoice.")),
        ("write", pydantic_ai.ToolReturn({"paid": True}, content="See the receipt.", metadata={"n": (7,)})),
        ("write", {"paid": True, "cents": 10.0}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_pydantic_ai_outcome_is_as_without_belay(run_id, model, effect, outcome):
    ran = []

    @belay.tool(effect=effect)
    def charge():
        ran.append(1)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def converse():
        messages = asyncio.run(pydantic_agent(model, charge).run("Charge.")).all_messages()
        parts = [part for message in messages for part in message.parts]
        seen = [(type(part), getattr(part, "content", ""), getattr(part, "metadata", "")) for part in parts]
        return seen, results(model.seen[-1])

    model.script = lambda request: "Done." if results(request) else [call("charge")]
    without = converse()
    for _ in range(2):
        with belay.run(run_id) as run:
            assert converse() == without
        assert (run.status, len(ran)) == ("succeeded", 2)


@pytest.mark.parametrize(("others", "name"), [([str], "final_result"), ([int], "final_result_Invoice")])
def test_pydantic_ais_typed_output_ends_the_run(run_id, model, others, name):
    class Invoice(pydantic.BaseModel):
        paid: bool

    model.script = lambda _: [call(name, paid=True)]
    for _ in range(2):
        with belay.run(run_id) as run:
            output = asyncio.run(pydantic_agent(model, output_type=[Invoice, *others]).run("Is it paid?")).output
        assert (output, run.status, len(model.seen)) == (Invoice(paid=True), "succeeded", 1)


def test_a_frameworks_word_for_a_failure_leaves_a_write_in_doubt(run_id):
    @belay.step
    def charge():
        raise pydantic_ai.exceptions.ToolFailed("The bank timed out.")

    with pytest.raises(belay.Paused, match="unknown"), belay.run(run_id):
        charge()


@pytest.mark.parametrize("deferral", [pydantic_ai.ApprovalRequired, pydantic_ai.CallDeferred])
def test_a_deferred_pydantic_ai_call_goes_on_in_a_later_scope(run_id, model, deferral):
    ledger = []

    @belay.tool
    def charge(ctx: pydantic_ai.RunContext) -> str:
        if not ctx.tool_call_approved:
            raise deferral
        ledger.append(1)
        return "receipt"

    async def main():
        agent = pydantic_agent(model, charge, output_type=[str, pydantic_ai.DeferredToolRequests])
        async with belay.run(run_id):
            asked = await agent.run("Charge.")
        answers = pydantic_ai.DeferredToolResults(
            approvals={each.tool_call_id: True for each in asked.output.approvals},
            calls={each.tool_call_id: "receipt" for each in asked.output.calls},
        )
        async with belay.run(run_id) as run:
            done = await agent.run(message_history=asked.all_messages(), deferred_tool_results=answers)
        return done.output, run.status

    model.script = lambda request: "".join(results(request)) or [call("charge")]
    assert asyncio.run(main()) == ("receipt", "succeeded")
    assert len(ledger) == (deferral is pydantic_ai.ApprovalRequired)


class State(TypedDict, total=False):
    messages: Annotated[list, operator.add]
    receipt: tuple


def graph_agent(model, charge):
    client = openai.OpenAI(base_url=f"{model.url}/v1", api_key="test")

    def ask(state):
        history = [{"role": "user", "content": "Charge."}]
        for message in state["messages"]:
            result = isinstance(message, ToolMessage)
            told = result and {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.content}
            history.append(told or message.response_metadata["sent"])
        tools = [{"type": "function", "function": {"name": "charge", "parameters": {"type": "object"}}}]
        said = client.chat.completions.create(model="scripted", messages=history, tools=tools).choices[0].message
        calls = [{"id": each.id, "name": "charge", "args": {}} for each in said.tool_calls or ()]
        return {
            "messages": [AIMessage(said.content or "", tool_calls=calls, response_metadata={"sent": said.to_dict()})]
        }

    model.script = lambda request: "".join(results(request)) or [call("charge")]
    graph = StateGraph(State).add_node(ask).add_node("tools", ToolNode([tool(charge)]))
    graph.add_edge(START, "ask").add_edge("tools", "ask")
    graph.add_conditional_edges("ask", lambda state: "tools" if state["messages"][-1].tool_calls else [])
    return graph.compile(checkpointer=InMemorySaver())


THREAD = {"configurable": {"thread_id": "1"}}


def test_a_langgraph_interrupt_in_a_tool_is_no_failure(run_id, model):
    ledger = []

    @belay.tool
    def charge() -> str:
        """Charge."""
        ledger.append(interrupt("May I?"))
        return "receipt"

    graph = graph_agent(model, charge)
    with belay.run(run_id):
        assert graph.invoke({"messages": []}, THREAD)["__interrupt__"][0].value == "May I?"
    with belay.run(run_id) as run:
        assert graph.invoke(Command(resume="yes"), THREAD)["messages"][-1].content == "receipt"
    assert (ledger, run.status) == (["yes"], "succeeded")


def test_a_langgraph_interrupt_in_a_step_is_no_failure(run_id):
    ledger = []

    @belay.step
    def reserve():
        ledger.append("reserved")

    @belay.step
    def charge():
        ledger.append(interrupt("May I?"))

    graph = StateGraph(State).add_node("pay", lambda _: reserve() or charge()).add_edge(START, "pay")
    graph = graph.compile(checkpointer=InMemorySaver())
    with belay.run(run_id):
        graph.invoke({"messages": []}, THREAD)
    with belay.run(run_id) as run:
        graph.invoke(Command(resume="yes"), THREAD)
    assert (ledger, run.status) == (["reserved", "yes"], "succeeded")


def test_a_langgraph_command_updates_the_state_on_a_replay_too(run_id, model):
    @belay.tool
    def charge(call_id: Annotated[str, InjectedToolCallId]):
        """Charge."""
        return Command(update={"receipt": (belay.key(),), "messages": [ToolMessage("Paid.", tool_call_id=call_id)]})

    states = []
    for _ in range(2):
        with belay.run(run_id):
            states.append(graph_agent(model, charge).invoke({"messages": []}, THREAD))
    assert states[0] == states[1]
    assert [results(request) for request in model.seen] == [[], ["Paid."]]


def test_a_parent_command_is_a_result_that_is_raised_again(run_id):
    @belay.step
    def hand_over():
        raise ParentCommand(Command(graph=Command.PARENT, goto=[Send("billing", {"key": belay.key()})]))

    commands = []
    for _ in range(2):
        with belay.run(run_id), pytest.raises(ParentCommand) as raised:
            hand_over()
        commands.append(raised.value.args[0])
    assert commands[0] == commands[1]


def test_the_tools_of_a_smolagents_code_agent_run_once(run_id, model):
    ledger = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns that it could not send a second decorator to a remote executor.

        @smolagents.tool
        @belay.step
        def charge(cents: int) -> str:
            """Charge an amount.

            Args:
                cents: The amount.
            """
            ledger.append(cents)
            return belay.key()

    class Mail(smolagents.Tool):
        name, description, output_type = "mail", "Mail a receipt.", "string"
        inputs = {"receipt": {"type": "string", "description": "The receipt."}}  # noqa: RUF012

        @belay.step
        def forward(self, receipt):
            ledger.append("mailed")
            return f"Mailed {receipt}."

    model.script = lambda _: "<code>final_answer(mail(charge(5)))</code>"
    answers = []
    for _ in range(2):
        with belay.run(run_id):
            chat = smolagents.OpenAIModel("scripted", api_base=f"{model.url}/v1", api_key="test")
            answers.append(smolagents.CodeAgent([charge, Mail()], chat, verbosity_level=-1).run("Charge."))
    assert (ledger, answers[0]) == ([5, "mailed"], answers[1])


def test_a_smolagents_tool_object_claims_under_its_own_name(run_id, model):
    ledger = []

    class Charge(smolagents.Tool):
        name, description, output_type = "charge", "Charge an amount.", "string"
        inputs = {"cents": {"type": "integer", "description": "The amount."}}  # noqa: RUF012

        @belay.tool
        def forward(self, cents):
            ledger.append(cents)
            return "receipt"

    model.script = lambda _: [call("final_answer", answer="Paid.") if ledger else call("charge", cents=5)]
    for _ in range(2):
        with belay.run(run_id):
            chat = smolagents.OpenAIModel("scripted", api_base=f"{model.url}/v1", api_key="test")
            assert smolagents.ToolCallingAgent([Charge()], chat, max_steps=3, verbosity_level=-1).run("Go.") == "Paid."
    assert ledger == [5]
