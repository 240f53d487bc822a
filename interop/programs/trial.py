"""One program at work on its invoices, with a private gateway or without Belay."""

import collections
import json
import os
from dataclasses import dataclass
from pathlib import Path

from processes import Agent, belay_command
from trial import require
from world import World

from .catalog import Program

RUN = "billing-17"


@dataclass(frozen=True)
class Setup:
    launcher: tuple[str, int]
    program: Program
    belay: bool
    folder: Path


class Trial(World):
    """A world whose payment service honours idempotency keys, and can be asked for an invoice's charge."""

    def __init__(self, setup, charge="write"):
        super().__init__(setup.program.model)
        self.services["/charges/find"] = self.find
        self.setup, self.agent, self.starts, self.keys = setup, None, 0, {}
        self.bodies = []  # Each model request, as it came.
        self.invoices = [f"INV-{17 + i}" for i in range(setup.program.invoices)]
        self.job = {
            "program": setup.program.function,
            "url": self.url,
            "run_id": RUN if setup.belay else None,
            "charge": charge,
            "invoices": self.invoices,
        }
        setup.folder.mkdir(parents=True)
        # By default the gateway would try to ride out an outage for minutes.
        (setup.folder / "belay.yaml").write_text("retry: {base: 10ms, cap: 50ms}")

    def complete(self, path, body):
        self.bodies.append(body)
        return super().complete(path, body)

    def charge(self, body):
        key = body.pop("key")
        with self.lock:
            if key and key in self.keys:
                return self.keys[key]
            self.ledger.append(body)
            self.keys[key] = receipt = self.find(body)
        self.on_charge()
        return receipt

    def find(self, body):
        """Returns the invoice's latest receipt, such as rcpt-17-2 for the second charge of INV-17, or ""."""
        count = self.charges[body["invoice"]]
        return f"{body['invoice'].replace('INV', 'rcpt')}-{count}" if count else ""

    @property
    def charges(self):
        return collections.Counter(entry["invoice"] for entry in self.ledger)

    def start(self):
        """Runs the program to its end, and returns its answers or None."""
        self.agent = Agent(self.setup.launcher)
        self.starts += 1
        env = {"HOME": str(self.setup.folder), "BELAY_BINARY": os.environ["BELAY"]}
        answers = self.agent.run(self.job, env, self.setup.folder / f"agent-{self.starts}.log")
        require(not self.complaints, f"the provider refused a request: {self.complaints[:1]}")
        return answers

    def show(self):
        return belay_command(self.setup.folder, "show", RUN)

    def settle(self):
        """Checks that the run is paused on charges, and settles each from the ledger, as a person would."""
        run = self.show()
        on_charges = all(step["tool"].endswith("charge") and step["kind"] == "unknown" for step in run["pending"])
        require(run["status"] == "paused" and on_charges, f"the run is {run['status']} with {run['pending']} pending")
        for step in run["pending"]:
            receipt = self.find(json.loads(step["arguments"]))
            belay_command(self.setup.folder, "resolve", RUN, step["step"], "--done", receipt)

    def require_success(self, answers):
        """Every invoice is charged once, the last answers name those receipts, and the run has succeeded."""
        run = self.show() if self.setup.belay else {"status": "succeeded"}
        require(run["status"] == "succeeded", f"the run is {run['status']}: {run.get('reason')}")
        require(self.charges == dict.fromkeys(self.invoices, 1), f"the charges are {dict(self.charges)}")
        receipts = [self.find({"invoice": invoice}) for invoice in self.invoices]
        require(all(receipt in str(answers) for receipt in receipts), f"the program answered {answers}")
