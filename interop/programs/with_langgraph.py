from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, interrupt

from .job import INSTRUCTIONS, MODEL

THREAD = {"configurable": {"thread_id": "billing"}}


def model(job):
    return ChatOpenAI(model=MODEL, base_url=job.base_url)


def agent(job, functions, **options):
    return create_agent(model(job), [tool(function) for function in functions], system_prompt=INSTRUCTIONS, **options)


def on_a_thread(job, functions, reply=None, **options):
    """Goes on from the last checkpoint. A person's reply comes in a scope of its own, as a later web request would."""
    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        graph = agent(job, functions, checkpointer=saver, **options)
        while True:
            state = graph.get_state(THREAD)
            if state.interrupts:
                given = Command(resume=reply)
            else:
                given = None if state.values else {"messages": [("user", job.prompt)]}
            with job.scope():
                result = graph.invoke(given, THREAD, durability="sync")
            if "__interrupt__" not in result:
                return [result["messages"][-1].text]


def checkpointer(job):
    return on_a_thread(job, job.tools())


def approval(job):
    middleware = HumanInTheLoopMiddleware(interrupt_on={"charge": True})
    return on_a_thread(job, job.tools(), {"decisions": [{"type": "approve"}]}, middleware=[middleware])


def interrupt_in_tool(job):
    def confirm(invoice):
        if interrupt(f"Charge {invoice}?") != "yes":
            raise PermissionError("The charge was declined.")

    return on_a_thread(job, job.tools(before_charge=confirm), "yes")


def summarising(job):
    middleware = SummarizationMiddleware(model(job), trigger=("messages", 6), keep=("messages", 2))
    graph = agent(job, job.tools(), middleware=[middleware])
    with job.scope():
        return [graph.invoke({"messages": [("user", job.prompt)]})["messages"][-1].text]
