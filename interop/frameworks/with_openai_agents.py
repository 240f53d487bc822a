import asyncio
import contextlib
import functools

from agents import Agent, Runner, function_tool
from agents.mcp import MCPServerStreamableHttp
from agents.tool_context import ToolContext

from .tools import INSTRUCTIONS, MANAGER


def add_note(context: ToolContext, text: str) -> str:
    """Add a note to the file."""
    return f"Noted: {text}"


async def main(job):
    blocking = job.charger(timeout=None)

    @functools.wraps(blocking)
    async def charge(*args, **kwargs):  # The framework's timeout cancels it, and works only on an async tool.
        return await asyncio.to_thread(blocking, *args, **kwargs)

    async with contextlib.AsyncExitStack() as stack:
        tools = [
            function_tool(f, timeout=job.timeout if f.__name__ == "charge" else None)
            for f in job.functions(add_note, charge)
        ]
        agent = Agent(name="billing", model="gpt-5.2", instructions=INSTRUCTIONS, tools=tools)
        if job.tools == "MCP":
            server = MCPServerStreamableHttp({"url": job.mcp_url}, client_session_timeout_seconds=job.timeout)
            agent.mcp_servers = [await stack.enter_async_context(server)]
        if job.delegate:
            billing = agent.as_tool("ask_billing", "Ask the billing agent.", on_stream=id if job.stream else None)
            agent = Agent(name="manager", model="gpt-5.2", instructions=MANAGER, tools=[billing])

        history, answers = [], []
        for prompt in job.prompts:
            history.append({"role": "user", "content": prompt})
            if job.stream:
                result = Runner.run_streamed(agent, history)
                async for _ in result.stream_events():
                    pass
            else:
                result = await Runner.run(agent, history)
            history = result.to_input_list()
            answers.append(result.final_output)
        return answers
