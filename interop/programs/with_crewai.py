from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool

from .job import INSTRUCTIONS, MODEL


def staff(job, clerks=1):
    """Yields that many clerks, and then a writer."""
    llm = LLM(model=f"openai/{MODEL}", base_url=job.base_url)
    tools = [tool(function) for function in job.tools()]
    for _ in range(clerks):
        yield Agent(role="Clerk", goal="Get paid.", backstory=INSTRUCTIONS, tools=tools, llm=llm)
    yield Agent(role="Writer", goal="Keep customers informed.", backstory="You write to customers.", llm=llm)


def billing_crew(job):
    clerk, writer = staff(job)
    steps = [
        Task(description="Look up {invoice}.", expected_output="Its state.", agent=clerk),
        Task(description="Charge {invoice}.", expected_output="The receipt.", agent=clerk),
        Task(description="Thank the customer.", expected_output="A note with the receipt.", agent=writer),
    ]
    return Crew(agents=[clerk, writer], tasks=steps)


def tasks(job):
    crew = billing_crew(job)
    with job.scope():
        result = crew.kickoff(inputs={"invoice": job.invoices[0]})
    return [task.raw for task in result.tasks_output]


def async_tasks(job):
    """CrewAI gives each of these tasks a thread."""
    *clerks, writer = staff(job, len(job.invoices))
    charges = [
        Task(description=f"Charge {invoice}.", expected_output="The receipt.", agent=clerk, async_execution=True)
        for invoice, clerk in zip(job.invoices, clerks, strict=True)
    ]
    note = Task(description="Thank the customer.", expected_output="A note.", agent=writer, context=charges)
    with job.scope():
        return [Crew(agents=[*clerks, writer], tasks=[*charges, note]).kickoff().raw]


def for_each(job):
    crew = billing_crew(job)
    with job.scope():
        results = crew.kickoff_for_each(inputs=[{"invoice": invoice} for invoice in job.invoices])
    return [result.raw for result in results]
