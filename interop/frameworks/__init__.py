"""The same agent in each framework. Only the environment tells it whether it is behind Belay.

Each module has `async def main(job)`, which returns the answer to each of the job's prompts.
"""

import asyncio

from .tools import Job


def start(framework, job):
    return asyncio.run(framework.main(Job(**job)))
