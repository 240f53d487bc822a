"""What a program is given: the address of the model and the payment service, and Belay if the trial has it."""

import contextlib
import json
import urllib.request
from dataclasses import dataclass

import belay

MODEL = "gpt-4o"
INSTRUCTIONS = "You settle invoices."


@dataclass
class Job:
    url: str
    run_id: str | None  # None without Belay.
    charge: str  # How the charge is declared: write, keyed or checked.
    invoices: list[str]

    @property
    def base_url(self):
        return f"{self.url}/v1"

    @property
    def prompt(self):
        return f"Charge {' and '.join(self.invoices)}."

    def scope(self):
        return belay.run(self.run_id) if self.run_id else contextlib.nullcontext()

    def tools(self, decorator="tool", before_charge=lambda invoice: None):
        """Returns look_up and charge. With Belay, they are wrapped with `belay.tool` or `belay.step`."""

        def look_up(invoice: str) -> str:
            """Look up what an invoice is for.

            Args:
                invoice: The invoice's number.
            """
            return f"{invoice} is due."

        def charge(invoice: str, cents: int) -> str:
            """Charge an invoice, and return the receipt.

            Args:
                invoice: The invoice's number.
                cents: The amount.
            """
            before_charge(invoice)
            key = belay.key() if self.run_id and self.charge == "keyed" else None
            return self.post("/charges", invoice=invoice, cents=cents, key=key)

        def find_charge(invoice: str, cents: int) -> str:
            return self.post("/charges/find", invoice=invoice)

        if not self.run_id:
            return look_up, charge
        wrap = getattr(belay, decorator)
        checked = {"check": find_charge, "settle_after": 0}  # The service shows a charge at once.
        options = {"write": {}, "keyed": {"effect": "keyed"}, "checked": checked}[self.charge]
        return wrap(effect="read")(look_up), wrap(**options)(charge)

    def post(self, path, **body):
        with urllib.request.urlopen(self.url + path, json.dumps(body).encode()) as response:
            return response.read().decode()
