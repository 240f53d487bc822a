"""Runs real agent frameworks through faults, with Belay and without, and prints the charges as a Markdown table."""

import argparse
import contextlib
import itertools
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import scenarios
import scripts
from processes import HERE, python_server
from trial import Setup, Trial, Wrong, require


class Framework(NamedTuple):
    title: str
    program: str
    api: str


FRAMEWORKS = {
    "agno": Framework("agno, Chat", "with_agno", "chat"),
    "agno-responses": Framework("agno, Responses", "with_agno", "responses"),
    "openai-agents": Framework("OpenAI Agents", "with_openai_agents", "responses"),
    "pydantic-ai": Framework("Pydantic AI", "with_pydantic_ai", "responses"),
    "langgraph": Framework("LangGraph", "with_langgraph", "chat"),
    "anthropic": Framework("Anthropic SDK", "with_anthropic", "messages"),
    "ai-sdk": Framework("Vercel AI SDK", "with_ai_sdk.js", "responses"),
}
TOOLS = ["MCP", "plain", "wrapped"]
COLUMNS = {
    "no_fault": "No fault",
    "outage": "Outage",
    "kill_during": "Agent killed in the tool",
    "kill_after": "Agent killed after it",
    "kill_gateway_during": "Gateway killed in the tool",
    "kill_gateway_after": "Gateway killed after it",
    "slow_tool": "Slow tool",
    "sub_agent": "Sub-agent",
    "relentless": "Relentless model",
}
ONLY_WITH_BELAY = {"no_fault", "kill_gateway_during", "kill_gateway_after"}


class Case(NamedTuple):
    framework: str
    tools: str
    scenario: str
    stream: bool
    belay: bool

    def __str__(self):
        return "-".join([*self[:3], "streamed" if self.stream else "whole", "with" if self.belay else "without"])

    def exists(self):
        if self.scenario == "relentless":
            return self.framework.startswith("agno")
        return self.belay or self.scenario not in ONLY_WITH_BELAY

    def in_ci(self):
        """Every fault for agno, and each other wire format once with every kind of tool."""
        if self.framework == "agno":
            return self.scenario in ("outage", "relentless") or (self.belay and self.stream == (self.tools == "plain"))
        others = self.framework in ("agno-responses", "anthropic", "ai-sdk")
        return others and self.belay and (self.scenario, self.stream) in (("no_fault", True), ("outage", False))


def choose():
    parser = argparse.ArgumentParser(prog="interop/run.sh", description=__doc__)
    parser.add_argument("--ci", action="store_true", help="a quick subset")
    parser.add_argument("--framework", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--scenario", nargs="+", choices=COLUMNS, default=COLUMNS)
    parser.add_argument("--stream", choices=["yes", "no"], help="only streamed runs, or only the others")
    parser.add_argument("--belay", choices=["yes", "no"], help="only runs with Belay, or only the others")
    parser.add_argument("--jobs", type=int, default=4, help="trials at once (default: 4)")
    options = parser.parse_args()
    sides = {"yes": [True], "no": [False], None: [False, True]}
    axes = options.framework, options.tools, options.scenario, sides[options.stream], sides[options.belay]
    cases = map(Case._make, itertools.product(*axes))
    cases = [case for case in cases if case.exists() and (case.in_ci() or not options.ci)]
    if not cases or options.jobs < 1:
        parser.error("these options leave nothing to run")
    return cases, options.jobs


@contextlib.contextmanager
def launcher_for(framework, mcp_address, folder):
    if framework.program.endswith(".js"):
        yield HERE / "frameworks" / framework.program
        return
    module = f"frameworks.{framework.program}"
    with python_server("launcher.py", module) as address, contextlib.ExitStack() as worlds:
        for tools, stream in ("MCP", False), ("plain", True):
            setup = Setup(address, mcp_address, framework.api, tools, stream, False, folder)
            # The world stays up, so that no later one gets its port, and with it a client that the framework cached.
            trial = worlds.enter_context(Trial(setup, scripts.collector))
            require(trial.start(warm_up=True), f"{framework.title} does not run even without Belay: see {folder}")
        yield address


def attempt(case, launcher, mcp_address, logs):
    folder = logs / str(case)
    setup = Setup(launcher, mcp_address, FRAMEWORKS[case.framework].api, case.tools, case.stream, case.belay, folder)
    try:
        entry = getattr(scenarios, case.scenario)(setup)
    except (Wrong, OSError, RuntimeError) as error:
        print(f"FAIL {folder}\n{error}\n", file=sys.stderr)
        return "FAIL"
    shutil.rmtree(folder)
    return entry


def cell(entries, framework, tools, scenario):
    """Writes "without → with", once if streaming makes no difference, and otherwise "whole / streamed"."""
    texts = []
    for stream in False, True:
        sides = [entries.get(Case(framework, tools, scenario, stream, belay)) for belay in (False, True)]
        if (text := " → ".join(filter(None, sides))) and text not in texts:
            texts.append(text)
    return " / ".join(texts)


def table(entries):
    columns = [scenario for scenario in COLUMNS if any(case.scenario == scenario for case in entries)]
    rows = [["Framework", "Tools", *(COLUMNS[scenario] for scenario in columns)], ["---"] * (2 + len(columns))]
    for framework, tools in dict.fromkeys(case[:2] for case in entries):
        rows.append([FRAMEWORKS[framework].title, tools, *(cell(entries, framework, tools, s) for s in columns)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main():
    cases, jobs = choose()
    logs, entries, began = Path(tempfile.mkdtemp(prefix="belay-interop-")), {}, time.monotonic()
    with python_server("pay_mcp.py") as mcp_address:
        for name, group in itertools.groupby(cases, key=lambda case: case.framework):
            with launcher_for(FRAMEWORKS[name], mcp_address, logs / name) as launcher:
                pool = ThreadPoolExecutor(jobs)
                try:
                    running = {case: pool.submit(attempt, case, launcher, mcp_address, logs) for case in group}
                    entries |= {case: future.result() for case, future in running.items()}
                finally:
                    pool.shutdown(cancel_futures=True)
            print(f"{name}: {len(running)} trials, done at {time.monotonic() - began:.0f} s", file=sys.stderr)
    print(table(entries))
    if failed := list(entries.values()).count("FAIL"):
        sys.exit(f"{failed} of {len(entries)} trials failed; their logs and stores are in {logs}")
    shutil.rmtree(logs)


if __name__ == "__main__":
    main()
