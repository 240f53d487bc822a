"""The programs, in the order of the table."""

from collections.abc import Callable
from typing import NamedTuple

from . import models


class Program(NamedTuple):
    framework: str
    function: str
    title: str
    model: Callable = models.team_member
    invoices: int = 1
    concurrent: bool = False  # Its requests and charges come in no fixed order.
    checkpoints: bool = False  # Without Belay, it is harmed only by a kill in the tool.
    shows: str = "rcpt-"  # The model must be sent this text, or the program has not done what it is meant to.

    def __str__(self):
        return f"{self.framework}.{self.function}"


PROGRAMS = [
    Program("crewai", "tasks", "CrewAI, a crew with three tasks", models.crew_member),
    Program("crewai", "async_tasks", "CrewAI, tasks at once", models.crew_member, invoices=2, concurrent=True),
    Program("crewai", "for_each", "CrewAI, `kickoff_for_each`", models.crew_member, invoices=3),
    Program("autogen", "selector", "AutoGen, selector team", models.selector),
    Program("autogen", "swarm", "AutoGen, swarm"),
    Program("semantic_kernel", "concurrent", "Semantic Kernel, concurrent", invoices=2, concurrent=True),
    Program("semantic_kernel", "handoff", "Semantic Kernel, handoff"),
    Program("llama_index", "react", "LlamaIndex, `ReActAgent`", models.react, invoices=3),
    Program("llama_index", "function_calling", "LlamaIndex, `FunctionAgent`"),
    Program("smolagents", "code", "smolagents, `CodeAgent`", models.coder, invoices=3),
    Program("smolagents", "tool_calling", "smolagents, `ToolCallingAgent`"),
    Program("langgraph", "checkpointer", "LangGraph, checkpointer", checkpoints=True),
    Program("langgraph", "summarising", "LangGraph, summarising", models.summariser, invoices=3, shows="a summary of"),
    Program("langgraph", "approval", "LangGraph, interrupt before the tool", checkpoints=True),
    Program("langgraph", "interrupt_in_tool", "LangGraph, interrupt inside the tool", checkpoints=True),
]
