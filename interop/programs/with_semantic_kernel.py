from openai import AsyncOpenAI
from semantic_kernel.agents import (
    ChatCompletionAgent,
    ConcurrentOrchestration,
    HandoffOrchestration,
    OrchestrationHandoffs,
)
from semantic_kernel.agents.runtime import InProcessRuntime
from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
from semantic_kernel.functions import KernelPlugin, kernel_function

from .job import INSTRUCTIONS, MODEL


def agent(job, name, instructions, tools=()):
    service = OpenAIChatCompletion(ai_model_id=MODEL, async_client=AsyncOpenAI(base_url=job.base_url))
    plugins = [KernelPlugin(name="Billing", functions=[kernel_function(tool) for tool in tools])] if tools else []
    return ChatCompletionAgent(name=name, description=name, instructions=instructions, service=service, plugins=plugins)


async def orchestrate(job, orchestration):
    async with job.scope():
        runtime = InProcessRuntime()
        runtime.start()
        try:
            result = await orchestration.invoke(task=job.prompt, runtime=runtime)
            return await result.get()
        finally:
            await runtime.stop_when_idle()


async def concurrent(job):
    """All agents get the same prompt at once, and each has an invoice of its own."""
    tools = job.tools()
    members = [
        agent(job, f"clerk{i}", f"{INSTRUCTIONS} Yours is {invoice}.", tools) for i, invoice in enumerate(job.invoices)
    ]
    return sorted(message.content for message in await orchestrate(job, ConcurrentOrchestration(members=members)))


async def handoff(job):
    members = [
        agent(job, "triage", "You route requests."),
        agent(job, "billing", INSTRUCTIONS, job.tools()),
    ]
    handoffs = (
        OrchestrationHandoffs().add("triage", "billing", "For invoices.").add("billing", "triage", "For the rest.")
    )
    return [(await orchestrate(job, HandoffOrchestration(members=members, handoffs=handoffs))).content]
