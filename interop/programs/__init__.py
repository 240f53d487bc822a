"""Whole programs, written as each framework's manual has them, with the model's address in the code.

With Belay, a program gains a run scope and decorators on its tools, and nothing else. Each `with_` module has one
function for each program, which takes a Job and returns the program's answers.
"""

import asyncio


def start(framework, job):
    from .job import Job  # Only the agents have the client on their path.

    answers = getattr(framework, job.pop("program"))(Job(**job))
    return asyncio.run(answers) if asyncio.iscoroutine(answers) else answers
