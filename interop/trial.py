"""One agent at work on one invoice, with Belay or without."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

import scripts
from processes import Agent, Gateway, base_urls, belay_command
from world import World

RUN = "invoice-17"
CHARGED = "Charged: rcpt-1."


class Wrong(Exception):
    """A trial did not go as it must."""


def require(condition, complaint):
    if not condition:
        raise Wrong(complaint)


@dataclass(frozen=True)
class Setup:
    launcher: object
    mcp_address: tuple[str, int]
    api: str
    tools: str
    stream: bool
    belay: bool
    folder: Path


class Trial(contextlib.ExitStack):
    """Starts a world and, with Belay, a gateway. `policies` goes into belay.yaml, and `job` to the agent."""

    def __init__(self, setup, script=scripts.collector, policies=None, **job):
        super().__init__()
        setup.folder.mkdir(parents=True, exist_ok=True)
        self.setup, self.agent, self.gateway, self.starts = setup, None, None, 0
        self.world = self.enter_context(World(script))
        mcp_url = f"http://127.0.0.1:{setup.mcp_address[1]}/mcp?port={self.world.server_port}"
        self.env = base_urls(self.world.url)
        if setup.belay:
            config = {"retry": {"attempts": 2, "base": "10ms"}, "tools": policies or {}}
            if setup.tools == "MCP":
                config["mcpServers"] = {"pay": {"url": mcp_url}}
            self.gateway = self.enter_context(Gateway(setup.folder, config, self.world.url))
            url = f"http://{self.gateway.address}/runs/{RUN}"
            self.env, mcp_url = base_urls(url) | {"BELAY_URL": url}, f"{url}/mcp"
        self.job = {
            "api": setup.api,
            "tools": setup.tools,
            "stream": setup.stream,
            "prompts": [scripts.PROMPT],
            "mcp_url": mcp_url,
            "service_port": self.world.server_port,
            "timeout": 60,
            **job,
        }

    @property
    def charges(self):
        return len(self.world.ledger)

    def start(self, warm_up=False):
        """Runs the agent to its end, and returns its answers or None."""
        self.agent = Agent(self.setup.launcher)
        self.starts += 1
        answers = self.agent.run(self.job, self.env, self.setup.folder / f"agent-{self.starts}.log", warm_up)
        require(not self.world.complaints, f"the provider refused a request: {self.world.complaints[:1]}")
        return answers

    def outcome(self, may_pause=False, expect=CHARGED):
        """Starts the agent, and again if it fails, as its user would. Returns the table's entry."""
        answers = self.start() or self.start()
        if not self.gateway:
            require(answers, "the agent failed twice")
            require(self.charges > 1, "the fault did no harm without Belay, so the trial proves nothing")
            return str(self.charges)

        paused = answers is None
        if paused:
            answers, expect = self.settle(may_pause), CHARGED
        require(self.charges == 1, f"{self.charges} charges")
        require(answers == [expect], f"the agent answered {answers}")
        status = belay_command(self.setup.folder, "show", RUN)["status"]
        require(status == "succeeded", f"the agent finished, but the run is {status}")
        return "1, paused" if paused else "1"

    def settle(self, may_pause):
        """Checks that the run is paused on the charge, settles it as a person would, and starts the agent again."""
        run = belay_command(self.setup.folder, "show", RUN)
        pending = [(p["tool"], p["kind"]) for p in run["pending"]]
        state = f"the run is {run['status']} with {pending} pending and {self.charges} charges: {run['reason']}"
        require(may_pause and run["status"] == "paused" and pending == [("charge", "unknown")], state)
        belay_command(self.setup.folder, "resolve", RUN, run["pending"][0]["step"], "--done", "rcpt-1")
        return self.start()
