"""The job that an agent is given, and the tools that the Python frameworks share."""

import contextlib
import http.client
import json
from dataclasses import dataclass
from decimal import Decimal

import belay
from pydantic import BaseModel

INSTRUCTIONS = "You settle invoices."
MANAGER = "You delegate to billing."


@dataclass
class Job:
    api: str  # chat, responses or messages
    tools: str  # MCP, plain or wrapped
    stream: bool
    prompts: list[str]
    mcp_url: str
    service_port: int
    timeout: int = 60  # Seconds that the agent waits for a charge.
    office: bool = False  # Adds look_up, send_receipt and add_note.
    delegate: bool = False  # Puts a manager above the agent.
    retries: int = 0  # agno's, for the whole run.

    def guard(self, function, effect="write"):
        return belay.tool(function, effect=effect) if self.tools == "wrapped" else function

    def functions(self, add_note, charge=None):
        """Returns the tools that run in the agent. `add_note` takes the framework's context, so each has its own."""
        chosen = [] if self.tools == "MCP" else [self.guard(charge or self.charger(self.timeout))]
        if self.office:
            chosen += [self.guard(look_up, "read"), self.guard(send_receipt), self.guard(add_note)]
        return chosen

    def charger(self, timeout):
        def charge(invoice: str, cents: int, currency: str = "EUR") -> str:
            """Charge an invoice.

            Args:
                invoice: The invoice's number.
                cents: The amount.
                currency: An ISO 4217 code.
            """
            return post_charge(self.service_port, timeout, invoice=invoice, cents=cents, currency=currency)

        return charge


def post_charge(port, timeout, **charge):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)) as service:
        service.request("POST", "/charges", json.dumps(charge))
        return service.getresponse().read().decode()


class Mail(BaseModel):
    to: str
    account: int
    total: Decimal
    urgent: bool = False


async def look_up(invoice: str) -> str:
    """Look an invoice up."""
    return f"Found {invoice}."


def send_receipt(mail: Mail) -> str:
    """Mail a receipt."""
    mail = Mail.model_validate(mail)
    return f"Mailed {mail.to} about {mail.total} on account {mail.account}."
