"""An agno agent that retries, with its model's address in the code. The scope is all that Belay adds to it."""

import sys
import urllib.request

import belay
from agno.agent import Agent
from agno.models.openai import OpenAIChat

url = sys.argv[1]


def charge(cents: int) -> str:
    """Charges the card."""
    with urllib.request.urlopen(f"{url}/charge", b'{"cents": %d}' % cents) as response:
        return str(response.read().decode())


model = OpenAIChat(id="m", api_key="scripted", base_url=f"{url}/v1", max_retries=0)
agent = Agent(model=model, tools=[charge], retries=2, delay_between_retries=0, telemetry=False)
with belay.run("invoice-17"):
    print(agent.run("Charge five cents.").content)
