"""Keeps facts in mem0, and stores each once however often the program is killed.

python remember.py --crash   # dies with the first fact stored, before Belay has heard of it
python remember.py           # finds that fact, and stores the other
"""

import argparse
import contextlib
import os
import signal

import belay
from mem0 import Memory

USER = "ada"
FACTS = ["Ada is allergic to peanuts.", "Ada pays by bank transfer."]

parser = argparse.ArgumentParser(description="Keeps facts in mem0.")
parser.add_argument("--crash", action="store_true", help="kill -9 this process right after an insert")
parser.add_argument("--no-belay", action="store_true", help="leave out the run scope, to compare")
options = parser.parse_args()

memory = Memory.from_config(
    {
        "vector_store": {"provider": "qdrant", "config": {"path": "data/vectors", "on_disk": True}},
        "history_db_path": "data/history.db",
    }
)


def find(user: str, fact: str) -> str | None:
    """Returns the id of the row that this very call stored before a crash, if it got that far."""
    rows = memory.get_all(filters={"user_id": user, "belay_key": belay.key()})["results"]
    return str(rows[0]["id"]) if rows else None


# The store dies with the process, so no insert can land late, and the check need not wait for one.
@belay.step(check=find, settle_after=0)
def remember(user: str, fact: str) -> str:
    """Stores a fact, and returns the id of its row."""
    added = memory.add(fact, user_id=user, metadata={"belay_key": belay.key()}, infer=False)
    if options.crash:
        os.kill(os.getpid(), signal.SIGKILL)
    return str(added["results"][0]["id"])


with contextlib.nullcontext() if options.no_belay else belay.run(f"onboard-{USER}"):
    for fact in FACTS:
        remember(USER, fact)

for row in memory.get_all(filters={"user_id": USER})["results"]:
    print(row["memory"])
