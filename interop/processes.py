"""The processes of a trial: the agent, the gateway and the MCP server."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

HERE = Path(__file__).parent
PATIENCE = 90  # Seconds after which a process is taken to hang.

# Nothing else is inherited, so no real key, base URL or proxy reaches an agent or the gateway.
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "PYTHONPATH": str(HERE.parent / "clients/python/src"),
    "PYTHONUNBUFFERED": "1",
    "PYTHONWARNINGS": "ignore",
    "OPENAI_API_KEY": "scripted",
    "ANTHROPIC_API_KEY": "scripted",
    "AGNO_TELEMETRY": "false",
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "MEM0_TELEMETRY": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


def base_urls(url):
    return {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url}


@contextlib.contextmanager
def python_server(*args, python=sys.executable, env=ENVIRONMENT):
    """Runs Python with a listening socket as its last argument, and yields the socket's address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, fd = listener.getsockname(), listener.fileno()
        process = subprocess.Popen([python, *args, str(fd)], cwd=HERE, env=env, pass_fds=[fd])
    try:
        yield address
    finally:
        process.kill()
        process.wait()


class Agent:
    """One start of an agent. `run` returns its answers, or None if it failed or was killed."""

    def __init__(self, launcher):
        self.launcher = launcher  # The address of a server that forks Python agents, or the path of a Node script.
        self.pid, self.started = None, threading.Event()

    def kill(self):
        self.started.wait()
        os.kill(self.pid, signal.SIGKILL)

    def run(self, job, env, log, warm_up=False):
        try:
            if isinstance(self.launcher, Path):
                output = self.spawn(job, env, log)
            else:
                output = self.fork({"job": job, "env": env, "log": str(log), "warm_up": warm_up})
        except (TimeoutError, subprocess.TimeoutExpired):
            if self.pid:
                self.kill()
            raise TimeoutError(f"the agent was still running after {PATIENCE} s") from None
        return json.loads(output) if output else None

    def spawn(self, job, env, log):
        with log.open("a") as errors:
            command = ["node", self.launcher, json.dumps(job)]
            process = subprocess.Popen(command, env=ENVIRONMENT | env, stdout=subprocess.PIPE, stderr=errors)
        self.pid = process.pid
        self.started.set()
        return process.communicate(timeout=PATIENCE)[0]

    def fork(self, order):
        with socket.create_connection(self.launcher, PATIENCE) as connection, connection.makefile("rw") as peer:
            print(json.dumps(order), file=peer, flush=True)
            if not (pid := peer.readline()):
                raise ConnectionError("the framework could not be loaded")
            self.pid = int(pid)
            self.started.set()
            return peer.read()


class Gateway:
    """`belay serve`, with a store of its own in `folder`."""

    def __init__(self, folder, config, upstream):
        self.folder, self.env = folder, ENVIRONMENT | base_urls(upstream)
        self.binary = os.environ["BELAY"]
        self.address = "127.0.0.1:0"
        (folder / "belay.yaml").write_text(json.dumps(config))

    def __enter__(self):
        command = [self.binary, "serve", "--json", "--listen", self.address]
        with (self.folder / "gateway.log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, env=self.env, stdout=subprocess.PIPE, stderr=log)
        with self.process.stdout as announcement:
            for line in announcement:
                if listening := re.search(rb"http://([\d.:]+)", line):
                    self.address = listening[1].decode()
                    return self
        raise RuntimeError(f"belay serve exited with {self.process.wait()}: see gateway.log")

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def kill_and_restart(self):
        self.__exit__()
        self.__enter__()


def belay_command(folder, *args):
    """Runs the command line on the store in `folder`, and returns its JSON."""
    command = [os.environ["BELAY"], *args, "--json"]
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, timeout=PATIENCE)
    if not done.stdout:
        raise RuntimeError(f"belay {args[0]}: {done.stderr}")
    return json.loads(done.stdout)
