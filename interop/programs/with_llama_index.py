from llama_index.core.agent.workflow import FunctionAgent, ReActAgent
from llama_index.llms.openai import OpenAI

from .job import INSTRUCTIONS, MODEL


async def work(job, kind, tools):
    agent = kind(tools=list(tools), llm=OpenAI(model=MODEL, api_base=job.base_url), system_prompt=INSTRUCTIONS)
    async with job.scope():
        return [str(await agent.run(job.prompt))]


async def react(job):
    return await work(job, ReActAgent, job.tools("step"))


async def function_calling(job):
    return await work(job, FunctionAgent, job.tools())
