import asyncio
import contextlib
import functools
import inspect

from anthropic import AsyncAnthropic, beta_async_tool
from anthropic.lib.tools.mcp import async_mcp_tool
from mcp import Client

from .tools import INSTRUCTIONS, MANAGER


def add_note(text: str) -> str:
    """Add a note to the file."""
    return f"Noted: {text}"


def as_tool(function):
    """The async tool runner takes only async functions."""

    @functools.wraps(function)
    async def on_thread(*args, **kwargs):
        return await asyncio.to_thread(function, *args, **kwargs)

    return beta_async_tool(function if inspect.iscoroutinefunction(function) else on_thread)


async def main(job):
    async def ask(system, tools, history):
        runner = client.beta.messages.tool_runner(
            model="claude-scripted", max_tokens=1024, system=system, tools=tools, messages=history, stream=job.stream
        )
        async for turn in runner:
            message = await turn.get_final_message() if job.stream else turn
            history.append(message.to_param())
            if results := await runner.generate_tool_call_response():
                history.append(results)
        return message.content[-1].text

    async def ask_billing(input: str) -> str:
        """Ask the billing agent."""
        return await ask(INSTRUCTIONS, billing, [{"role": "user", "content": input}])

    async with AsyncAnthropic() as client, contextlib.AsyncExitStack() as stack:
        billing = [as_tool(function) for function in job.functions(add_note)]
        if job.tools == "MCP":
            server = await stack.enter_async_context(Client(job.mcp_url, read_timeout_seconds=job.timeout))
            billing += [async_mcp_tool(tool, server.session) for tool in (await server.list_tools()).tools]
        system, tools = (MANAGER, [as_tool(ask_billing)]) if job.delegate else (INSTRUCTIONS, billing)

        history, answers = [], []
        for prompt in job.prompts:
            history.append({"role": "user", "content": prompt})
            answers.append(await ask(system, tools, history))
        return answers
