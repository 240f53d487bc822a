"""Measures what a scope and a step cost. Run it on a quiet machine, with belay on PATH or named by BELAY_BINARY."""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time

import belay

PROCESSES, STEPS, SCOPES = 15, 1000, 200
FIRST_USE = """
import time
began = time.perf_counter()
import belay
with belay.run("first"):
    belay.step(lambda: None)()
print(time.perf_counter() - began)
"""


def show(name: str, seconds: list[float]) -> None:
    median, slow = statistics.median(seconds), statistics.quantiles(seconds, n=20, method="inclusive")[-1]
    print(f"{name:58} median {median * 1000:7.2f} ms   95th percentile {slow * 1000:7.2f} ms   n={len(seconds)}")


def first_use() -> float:
    with tempfile.TemporaryDirectory() as folder:
        return float(subprocess.check_output([sys.executable, "-c", FIRST_USE], cwd=folder))


@belay.step
def write(number: int) -> int:
    return number


@belay.step
async def write_async(number: int) -> int:
    return number


def steps(run_id: str, count: int) -> list[float]:
    seconds = []
    with belay.run(run_id):
        for number in range(count):
            began = time.perf_counter()
            write(number)
            seconds.append(time.perf_counter() - began)
    return seconds


async def async_steps() -> list[float]:
    seconds = []
    async with belay.run("async"):
        for number in range(STEPS):
            began = time.perf_counter()
            await write_async(number)
            seconds.append(time.perf_counter() - began)
    return seconds


def later_scope(number: int) -> float:
    began = time.perf_counter()
    steps(f"job-{number}", 1)
    return time.perf_counter() - began


def main() -> None:
    os.environ.pop("BELAY_URL", None)
    show("First use: import, new gateway and store, scope, one step", [first_use() for _ in range(PROCESSES)])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        show("A step that writes", steps("blocking", STEPS))
        show("Its replay", steps("blocking", STEPS))
        show("An async step that writes", asyncio.run(async_steps()))
        show("A later scope with one step", [later_scope(number) for number in range(SCOPES)])


if __name__ == "__main__":
    main()
