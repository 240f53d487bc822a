from pydantic_ai import Agent, RunContext
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIResponsesModel

from .tools import INSTRUCTIONS, MANAGER


def add_note(context: RunContext, text: str) -> str:
    """Add a note to the file."""
    return f"Noted: {text}"


async def main(job):
    async def ask(agent, prompt, history=None):
        if not job.stream:
            result = await agent.run(prompt, message_history=history)
            return result.output, result.all_messages()
        async with agent.run_stream(prompt, message_history=history) as result:
            return await result.get_output(), result.all_messages()

    async def ask_billing(input: str) -> str:
        """Ask the billing agent."""
        return (await ask(billing, input))[0]

    model = OpenAIResponsesModel("gpt-5.2")
    billing = Agent(
        model,
        instructions=INSTRUCTIONS,
        tools=job.functions(add_note, job.charger(timeout=None)),
        tool_timeout=job.timeout,
        toolsets=[MCPToolset(job.mcp_url, read_timeout=job.timeout, init_timeout=60)] if job.tools == "MCP" else [],
    )
    agent = Agent(model, instructions=MANAGER, tools=[ask_billing]) if job.delegate else billing
    history, answers = None, []
    for prompt in job.prompts:
        answer, history = await ask(agent, prompt, history)
        answers.append(answer)
    return answers
