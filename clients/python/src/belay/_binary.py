"""Finds the belay program."""

from __future__ import annotations

import os
import shutil
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from ._errors import Unavailable

_NAME = "belay.exe" if os.name == "nt" else "belay"


def find() -> str:
    """Returns the program that BELAY_BINARY names, else the one that came with this package, else the one on PATH."""
    if named := os.environ.get("BELAY_BINARY"):
        if found := shutil.which(named):
            return found
        raise Unavailable(
            f"BELAY_BINARY is {named!r}, which is not a program; point it at the belay binary, or unset it"
        )
    for folder in _script_folders():
        if found := shutil.which(str(folder / _NAME)):
            return found
    if found := shutil.which(_NAME):
        return found
    raise Unavailable(
        "the belay binary is neither in this Python environment nor on PATH. Install the wheel that carries it "
        "(`make dist` builds it), set BELAY_BINARY to its path, or set BELAY_URL to a running gateway"
    )


def _script_folders() -> Iterator[Path]:
    """Yields where an installer may have put the wheel's script, starting nearest to this copy of the package."""
    packages = Path(__file__).parent.parent
    yield packages / "bin"  # pip install --target
    if packages.name in ("site-packages", "dist-packages"):  # A virtual environment, --user or --prefix.
        if os.name == "nt":
            yield packages.parent / "Scripts"
            yield packages.parent.parent / "Scripts"
        else:
            yield packages.parent.parent.parent / "bin"
    yield Path(sysconfig.get_path("scripts"))
