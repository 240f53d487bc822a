from smolagents import CodeAgent, OpenAIModel, ToolCallingAgent, tool

from .job import INSTRUCTIONS, MODEL


def work(job, kind, functions):
    model = OpenAIModel(MODEL, api_base=job.base_url)
    agent = kind(tools=[tool(function) for function in functions], model=model, instructions=INSTRUCTIONS)
    with job.scope():
        return [str(agent.run(job.prompt))]


def code(job):
    return work(job, CodeAgent, job.tools("step"))


def tool_calling(job):
    return work(job, ToolCallingAgent, job.tools())
