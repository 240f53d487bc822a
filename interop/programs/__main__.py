"""Runs whole programs through faults, in a run scope and without Belay, and prints the charges as a Markdown table."""

import argparse
import itertools
import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from processes import ENVIRONMENT, python_server
from trial import Wrong

from . import memory, scenarios
from .catalog import PROGRAMS, Program
from .trial import Setup

COLUMNS = {
    "no_fault": "No fault",
    "outage": "Outage",
    "kill_after": "Killed after the tool",
    "kill_keyed": "Killed in a keyed tool",
    "kill_checked": "Killed in a tool with a check",
    "kill_during": "Killed in a tool with neither",
    "again": "Run twice",
}
ONLY_WITH_BELAY = {"no_fault", "kill_keyed", "kill_checked"}
CI_FAULTS = {
    "crewai.for_each": "outage",
    "autogen.swarm": "outage",
    "semantic_kernel.handoff": "kill_after",
    "llama_index.react": "kill_keyed",
    "llama_index.function_calling": "kill_during",
    "smolagents.tool_calling": "again",
    "langgraph.summarising": "outage",
    "langgraph.interrupt_in_tool": "kill_keyed",
}
FAILURES = (Wrong, OSError, RuntimeError)


class Case(NamedTuple):
    program: Program
    scenario: str
    belay: bool

    def __str__(self):
        return f"{self.program}-{self.scenario}-{'with' if self.belay else 'without'}"

    def in_ci(self):
        """Every program with no fault, and with one fault."""
        return self.belay and self.scenario in ("no_fault", CI_FAULTS.get(str(self.program), "kill_checked"))


def choose():
    names = sorted({name for program in PROGRAMS for name in (program.framework, str(program))} | {"memory"})
    parser = argparse.ArgumentParser(prog="interop/programs/run.sh", description=__doc__)
    parser.add_argument("--ci", action="store_true", help="a quick subset")
    parser.add_argument("--program", nargs="+", choices=names, default=names)
    parser.add_argument("--scenario", nargs="+", choices=COLUMNS, default=COLUMNS)
    parser.add_argument("--belay", choices=["yes", "no"], help="only runs with Belay, or only the others")
    parser.add_argument("--jobs", type=int, default=4, help="trials at once (default: 4)")
    options = parser.parse_args()
    programs = [program for program in PROGRAMS if {program.framework, str(program)} & set(options.program)]
    sides = {"yes": [True], "no": [False], None: [False, True]}[options.belay]
    cases = map(Case._make, itertools.product(programs, options.scenario, sides))
    cases = [case for case in cases if case.belay or case.scenario not in ONLY_WITH_BELAY]
    cases = [case for case in cases if case.in_ci() or not options.ci]
    if not (cases or "memory" in options.program) or options.jobs < 1:
        parser.error("these options leave nothing to run")
    return cases, options


def attempt(scenario, setup, *args):
    """Returns the scenario's result, or None if it went wrong. Only then is its folder kept."""
    try:
        result = scenario(setup, *args)
    except FAILURES as error:
        print(f"FAIL {setup.folder}\n{error}\n", file=sys.stderr)
        return None
    shutil.rmtree(setup.folder, ignore_errors=True)  # A private gateway may still be closing its store.
    return result


def run_framework(framework, cases, jobs, logs):
    python, env = sys.executable, ENVIRONMENT | {"HOME": str(logs / "home")}
    if framework == "crewai":
        python = os.environ["CREWAI_PYTHON"]
        # openai builds its classes at their first use, which now and then fails if two threads get there at once.
        env["DEFER_PYDANTIC_BUILD"] = "false"
    server = python_server("launcher.py", f"programs.with_{framework}", python=python, env=env)
    with server as launcher, ThreadPoolExecutor(jobs) as pool:

        def baseline(program):
            return attempt(scenarios.undisturbed, Setup(launcher, program, False, logs / f"{program}-baseline"))

        def entry(case):
            setup, known = Setup(launcher, case.program, case.belay, logs / str(case)), baselines[case.program]
            return (known and attempt(getattr(scenarios, case.scenario), setup, known)) or "FAIL"

        programs = list(dict.fromkeys(case.program for case in cases))
        baselines = dict(zip(programs, pool.map(baseline, programs), strict=True))
        return dict(zip(cases, pool.map(entry, cases), strict=True))


def table(entries):
    columns = [scenario for scenario in COLUMNS if any(case.scenario == scenario for case in entries)]
    rows = [["Program", *(COLUMNS[scenario] for scenario in columns)], ["---"] * (1 + len(columns))]
    for program in dict.fromkeys(case.program for case in entries):
        sides = [[entries.get(Case(program, scenario, belay)) for belay in (False, True)] for scenario in columns]
        rows.append([program.title, *(" → ".join(filter(None, pair)) for pair in sides)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main():
    cases, options = choose()
    logs, entries, began = Path(tempfile.mkdtemp(prefix="belay-programs-")), {}, time.monotonic()
    for framework, group in itertools.groupby(cases, key=lambda case: case.program.framework):
        entries |= (done := run_framework(framework, list(group), options.jobs, logs))
        print(f"{framework}: {len(done)} trials, done at {time.monotonic() - began:.0f} s", file=sys.stderr)
    if entries:
        print(table(entries))
    if failed := list(entries.values()).count("FAIL"):
        sys.exit(f"{failed} of {len(entries)} trials failed; their logs and stores are in {logs}")
    shutil.rmtree(logs, ignore_errors=True)
    if "memory" in options.program:
        print(f"\nexamples/memory: {memory.check()}")


main()
