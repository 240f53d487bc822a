"""Follows each tutorial as a reader does, with the code and the commands that stand on its page.

A block that begins with a file's name in a comment is saved as that file. A diff is applied to the file that it fits.
Each command of a console block is run, and must print what the page shows. There, "..." stands for any text.
"""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Only a test that has already failed, or one with a cold build cache, waits this many seconds.
DEADLINE = 600
LEDGER = [f"{action} A{n}" for n in range(1, 5) for action in ("charge", "ship")] + ["charge A5", "refund A5"]


class Reader:
    def __init__(self, folder: Path) -> None:
        self.folder, self.files = folder / "orders", []
        self.folder.mkdir()
        (folder / "belay").symlink_to(os.environ["BELAY"])
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(("BELAY_", "OPENAI_"))}
        self.environment["PATH"] = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])

    def follow(self, page: str) -> None:
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```$", page, re.DOTALL | re.MULTILINE):
            if name := re.match(r"(?:#|//) (\w+\.\w+)\n", block):
                self.files.append(self.folder / name[1])
                self.files[-1].write_text(block)
            elif language == "diff":
                self.edit(block.splitlines(keepends=True))
            elif language == "console":
                for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
                    self.run(command.replace("/path/to/belay", str(ROOT)), shown)

    def edit(self, diff: list[str]) -> None:
        before, after = ("".join(line[1:] for line in diff if line[0] != other) for other in "+-")
        places = [file for file in self.files for _ in range(file.read_text().count(before))]
        assert len(places) == 1, f"this must stand in exactly one place:\n{before}"
        places[0].write_text(places[0].read_text().replace(before, after))

    def run(self, command: str, shown: str) -> None:
        ended = subprocess.run(
            ["bash", "-c", command],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=DEADLINE,
            check=False,
        )
        assert ended.returncode == 0 or shown != "...\n", ended.stdout
        printed = ended.stdout + ("Killed\n" if ended.returncode == -signal.SIGKILL else "")  # As a shell says.
        pattern = ".*".join(map(re.escape, " ".join(shown.split()).split("...")))
        assert re.fullmatch(pattern, " ".join(printed.split())), f"$ {command}\n{printed}\nThe page shows:\n{shown}"


@pytest.mark.parametrize("language", ["python", "go"])
def test_the_tutorial_does_what_it_shows(language: str, tmp_path: Path) -> None:
    reader = Reader(tmp_path)
    reader.follow((ROOT / "docs" / "tutorials" / f"{language}.md").read_text())
    assert (reader.folder / "ledger.txt").read_text().splitlines() == LEDGER
