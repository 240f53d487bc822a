import contextlib

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIChat, OpenAIResponses
from agno.run import RunContext, RunStatus
from agno.run.agent import RunErrorEvent, RunOutput
from agno.tools.mcp import MCPTools

from .tools import INSTRUCTIONS, MANAGER


def add_note(run_context: RunContext, text: str) -> str:
    """Add a note to the file."""
    return f"Noted: {text}"


async def main(job):
    def make(instructions, tools):
        # With a gpt-5 model, OpenAIResponses sends previous_response_id in place of the history.
        model = OpenAIChat if job.api == "chat" else OpenAIResponses
        return Agent(
            model=model(id="gpt-5.2", max_retries=0 if job.retries else None),
            instructions=instructions,
            tools=tools,
            db=InMemoryDb(),
            add_history_to_context=len(job.prompts) > 1,
            retries=job.retries,
            delay_between_retries=0,
            telemetry=False,
        )

    async def ask(agent, prompt):
        if job.stream:
            async for run in agent.arun(prompt, stream=True, yield_run_output=True):
                if isinstance(run, RunErrorEvent):
                    raise RuntimeError(run.content)
        else:
            run = await agent.arun(prompt)
        if not isinstance(run, RunOutput) or run.status != RunStatus.completed:
            raise RuntimeError(run.content)
        return run.content

    async def ask_billing(input: str) -> str:
        """Ask the billing agent."""
        return await ask(billing, input)

    async with contextlib.AsyncExitStack() as stack:
        tools = job.functions(add_note)
        if job.tools == "MCP":
            server = MCPTools(url=job.mcp_url, transport="streamable-http", timeout_seconds=job.timeout)
            tools.append(await stack.enter_async_context(server))
        billing = make(INSTRUCTIONS, tools)
        agent = make(MANAGER, [ask_billing]) if job.delegate else billing
        return [await ask(agent, prompt) for prompt in job.prompts]
