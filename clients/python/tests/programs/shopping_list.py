"""An agno agent that keeps a list in its session_state. With a second argument it is killed before the third item."""

import os
import signal
import sys

import belay
from agno.agent import Agent
from agno.exceptions import RetryAgentRun
from agno.models.openai import OpenAIChat
from agno.run import RunContext


def kill_before_third(function_call, arguments, run_context):
    if sys.argv[2:] and len(run_context.session_state["list"]) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return function_call(**arguments)


@belay.tool
def add_item(run_context: RunContext, item: str) -> str:
    """Add an item to the shopping list."""
    print("adding", item, flush=True)
    items = run_context.session_state["list"]
    items.append(item)
    if len(items) < 3:
        raise RetryAgentRun(f"The list has {len(items)} of 3 items. Add more.")
    return "The list is complete."


model = OpenAIChat(id="scripted", base_url=sys.argv[1], api_key="test")
agent = Agent(model=model, tools=[add_item], tool_hooks=[kill_before_third], session_state={"list": []})
with belay.run("shopping"):
    print(agent.run("Make a shopping list.").session_state["list"])
