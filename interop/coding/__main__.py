"""Runs the real Codex and Claude Code with Belay and without, and prints the commands that ran as a Markdown table."""

import argparse
import contextlib
import difflib
import itertools
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from trial import Wrong, require

from . import model
from .agents import AGENTS, Agent, Site


@dataclass(frozen=True)
class Job:
    title: str
    plan: tuple[str, ...]
    # The provider goes down once this many commands have run.
    outage_after: int
    # The model must make this move, or the job has not shown what it is meant to.
    shows: str

    @property
    def commands(self) -> list[str]:
        return [name for step in self.plan for name in (model.ERRAND if step == model.DELEGATE else [step])]


JOBS = {
    "loop": Job("tool loop", ("build", "edit", "build", "ship"), 2, "run"),
    "sub-agent": Job("sub-agent", ("build", model.DELEGATE, "edit", "ship"), 4, "delegate"),
    "in-sub-agent": Job("sub-agent, outage inside it", ("build", model.DELEGATE, "edit", "ship"), 2, "delegate"),
    "compaction": Job("compaction", ("build", "lint", model.FILL, "edit", "ship"), 4, "summarise"),
}
COLUMNS = {"none": "No fault", "outage": "Outage", "changed": "Outage, then a changed git status"}

# What differs between any two runs of an agent: ids, clocks and durations.
VOLATILE = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}|(?<=_)\d{8}\b|\b\d{10,13}(\.\d+)?"
    r"|(?<=Wall time )[\d.]+|(?<=duration_ms>)\d+|(?<=duration_ms: )\d+|(?<=arg0)\w{6}"
)


@contextlib.contextmanager
def trial(agent: Agent, job: Job, folder: Path, belay: bool) -> Iterator[tuple[Site, model.Provider]]:
    with model.serve(job.plan) as provider:
        try:
            yield Site(agent, folder, provider.url, belay), provider
        finally:
            record = [{"request": body, "move": vars(move)} for body, move in provider.answered]
            (folder / "requests.json").write_text(json.dumps(record, indent=1))
        require(not provider.complaints, f"the provider refused a request: {provider.complaints[:1]}")
        require(any(move.kind == job.shows for _, move in provider.answered), f"the model never got to {job.shows}")


def finish(site: Site) -> None:
    code, answer = site.start()
    side = "with" if site.belay else "without"
    require(
        code == 0 and answer.endswith(model.ANSWER), f"{side} Belay, the agent exited with {code} and said {answer!r}"
    )


def no_fault(agent: Agent, job: Job, folder: Path) -> str:
    """Requires that the model gets the same requests, and that the same commands run, with Belay as without."""
    sides = []
    for belay in False, True:
        with trial(agent, job, folder, belay) as (site, provider):
            finish(site)
            require(site.ledger() == job.commands, f"these commands ran: {site.ledger()}")
        # A sub-agent may ask while its parent does, so each keeps only its own order.
        bodies = sorted((body for body, _ in provider.answered), key=lambda body: model.PROMPT in json.dumps(body))
        sides.append(VOLATILE.sub("#", json.dumps(bodies, indent=1, sort_keys=True)).splitlines())
    lines = difflib.unified_diff(sides[0], sides[1], "without", "with", n=1, lineterm="")
    difference = "\n".join(line[:2000] for line in itertools.islice(lines, 40))
    require(not difference, f"the model's requests differ:\n{difference}")
    return f"same, {len(bodies)} requests"


def rerun(agent: Agent, job: Job, folder: Path, belay: bool, change: bool) -> int:
    """Starts the agent into an outage and again after it, and returns how many commands ran once too often."""
    with trial(agent, job, folder, belay) as (site, provider):
        provider.is_down = lambda: len(site.ledger()) >= job.outage_after
        code, _ = site.start()
        require(code != 0 and site.ledger() == job.commands[: job.outage_after], "the outage did not stop the agent")
        provider.is_down = lambda: False
        if change:
            (site.repository / "notes.txt").write_text("Left by the first start.\n")
        finish(site)
        expected = job.commands if belay else job.commands[: job.outage_after] + job.commands
        require(site.ledger() == expected, f"these commands ran: {site.ledger()}")
        return len(site.ledger()) - len(job.commands)


def attempt(case: tuple[str, str, str], logs: Path) -> str:
    agent, job, fault, folder = AGENTS[case[0]], JOBS[case[1]], case[2], logs / "-".join(case)
    try:
        if fault == "none":
            return no_fault(agent, job, folder)
        if not agent.can_rerun:
            return ""
        return " → ".join(str(rerun(agent, job, folder, belay, fault == "changed")) for belay in (False, True))
    except (Wrong, OSError, subprocess.SubprocessError) as error:
        print(f"FAIL {folder}\n{error}\n", file=sys.stderr)
        return "FAIL"


def main() -> None:
    parser = argparse.ArgumentParser(prog="interop/coding/run.sh", description=__doc__)
    parser.add_argument("--agent", nargs="+", choices=AGENTS, default=AGENTS)
    parser.add_argument("--job", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--fault", nargs="+", choices=COLUMNS, default=COLUMNS)
    parser.add_argument("--keep", action="store_true", help="keep the logs, requests and stores even if all is well")
    options = parser.parse_args()
    logs = Path(tempfile.mkdtemp(prefix="belay-coding-"))
    cases = list(itertools.product(options.agent, options.job, options.fault))
    with ThreadPoolExecutor(3) as pool:
        cells = dict(zip(cases, pool.map(attempt, cases, itertools.repeat(logs)), strict=True))

    rows = [["Agent", "Job", *(COLUMNS[fault] for fault in options.fault)], ["---"] * (2 + len(options.fault))]
    for agent, job in itertools.product(options.agent, options.job):
        rows.append([AGENTS[agent].title, JOBS[job].title, *(cells[agent, job, fault] for fault in options.fault)])
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))
    if failed := list(cells.values()).count("FAIL"):
        sys.exit(f"{failed} of {len(cells)} trials failed; their logs, requests and stores are in {logs}")
    if options.keep:
        print(f"The logs, requests and stores are in {logs}", file=sys.stderr)
    else:
        shutil.rmtree(logs)


if __name__ == "__main__":
    main()
