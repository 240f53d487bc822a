import contextlib

from fastmcp import Client
from langchain.agents import create_agent
from langchain.mcp import MCPAdapter
from langchain.tools import ToolRuntime, tool
from langchain_openai import ChatOpenAI

from .tools import INSTRUCTIONS, MANAGER


def add_note(text: str, runtime: ToolRuntime) -> str:
    """Add a note to the file."""
    return f"Noted: {text}"


async def main(job):
    @tool
    async def ask_billing(input: str) -> str:
        """Ask the billing agent."""
        return (await billing.ainvoke({"messages": [("user", input)]}))["messages"][-1].text

    async with contextlib.AsyncExitStack() as stack:
        tools = [tool(function) for function in job.functions(add_note)]
        if job.tools == "MCP":
            server = MCPAdapter(Client(job.mcp_url, timeout=job.timeout, init_timeout=60))
            tools += await (await stack.enter_async_context(server)).list_tools()
        model = ChatOpenAI(model="gpt-5.2", streaming=job.stream, use_responses_api=False)
        billing = create_agent(model, tools, system_prompt=INSTRUCTIONS)
        graph = create_agent(model, [ask_billing], system_prompt=MANAGER) if job.delegate else billing

        history, answers = [], []
        for prompt in job.prompts:
            history = (await graph.ainvoke({"messages": [*history, ("user", prompt)]}))["messages"]
            answers.append(history[-1].text)
        return answers
