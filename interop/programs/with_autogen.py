from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import MaxMessageTermination, TextMentionTermination
from autogen_agentchat.teams import SelectorGroupChat, Swarm
from autogen_ext.models.openai import OpenAIChatCompletionClient

from .job import INSTRUCTIONS, MODEL

WRITER = "You write to customers. End with TERMINATE."


def finished():
    return TextMentionTermination("TERMINATE") | MaxMessageTermination(20)


async def work(job, team):
    async with job.scope():
        result = await team.run(task=job.prompt)
    return [result.messages[-1].to_text()]


async def selector(job):
    model = OpenAIChatCompletionClient(model=MODEL, base_url=job.base_url)
    agents = [
        AssistantAgent("billing", model, tools=list(job.tools()), system_message=INSTRUCTIONS),
        AssistantAgent("writer", model, system_message=WRITER),
    ]
    team = SelectorGroupChat(agents, model, termination_condition=finished(), allow_repeated_speaker=True)
    return await work(job, team)


async def swarm(job):
    model = OpenAIChatCompletionClient(model=MODEL, base_url=job.base_url)
    agents = [
        AssistantAgent("triage", model, handoffs=["billing"], system_message="You route requests."),
        AssistantAgent("billing", model, tools=list(job.tools()), handoffs=["writer"], system_message=INSTRUCTIONS),
        AssistantAgent("writer", model, system_message=WRITER),
    ]
    return await work(job, Swarm(agents, termination_condition=finished()))
