"""Kills examples/memory and starts it again, with the real mem0 and a scripted embeddings endpoint."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from subprocess import PIPE

from processes import ENVIRONMENT, HERE, PATIENCE, base_urls
from scenarios import once
from trial import require
from world import World

EXAMPLE = HERE.parent / "examples/memory/remember.py"
FIRST, SECOND = "Ada is allergic to peanuts.", "Ada pays by bank transfer."


class Embedder(World):
    """Answers every text with one vector, since the example only lists its rows."""

    def __init__(self):
        super().__init__(script=None)
        self.services["/v1/embeddings"] = self.embed
        self.on_embed, self.process = lambda: None, None

    def embed(self, body):
        self.on_embed()
        data = [{"object": "embedding", "index": 0, "embedding": [1.0] * 1536}]
        return json.dumps({"object": "list", "model": body["model"], "data": data})

    def start(self, folder, *args, status=0):
        """Runs the example, and returns the rows that it lists."""
        env = ENVIRONMENT | base_urls(self.url) | {"HOME": folder, "BELAY_BINARY": os.environ["BELAY"]}
        command = [sys.executable, EXAMPLE, *args]
        with subprocess.Popen(command, cwd=folder, env=env, stdout=PIPE, stderr=PIPE, text=True) as self.process:
            try:
                output, errors = self.process.communicate(timeout=PATIENCE)
            finally:
                self.process.kill()
        require(self.process.returncode == status, f"the example exited with {self.process.returncode}:\n{errors}")
        return sorted(output.splitlines())


def rows_after_a_kill(*args, before_insert=False):
    with Embedder() as world, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if before_insert:
            world.on_embed = once(lambda: world.process.kill())
        world.start(folder, *args, *([] if before_insert else ["--crash"]), status=-signal.SIGKILL)
        return world.start(folder, *args)


def check():
    """Raises Wrong, or returns what it has seen."""
    without = rows_after_a_kill("--no-belay")
    require(without == [FIRST, FIRST, SECOND], f"without Belay, the rows are {without}")
    for before_insert in False, True:
        rows = rows_after_a_kill(before_insert=before_insert)
        require(rows == [FIRST, SECOND], f"with Belay and {before_insert=}, the rows are {rows}")
    return "after a kill, the fact has 2 rows without Belay and 1 with it"
