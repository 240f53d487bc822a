"""The private gateway: one `belay serve --private` for this process, which ends when its standard input closes."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import subprocess
import threading
from concurrent import futures
from pathlib import Path
from typing import IO, cast

from . import _binary
from ._errors import Unavailable, log
from ._gateway import Gateway

_START_TIMEOUT = 60  # Seconds. A store may have to be migrated first.
_STOP_TIMEOUT = 5
_KEPT_OUTPUT = 4096  # Bytes.


class _Process:
    def __init__(self, folder: Path | None) -> None:
        self.binary = Path(_binary.find()).absolute()
        try:
            # It gets a session of its own, or Ctrl-C would end it before the scopes have said that they were stopped.
            self.popen = subprocess.Popen(
                [self.binary, "serve", "--private"],
                cwd=folder,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            raise Unavailable(
                f"{self.binary} can't be run: {error}. Set BELAY_BINARY to one for this machine"
            ) from None
        self.stdin, self.stdout, self.stderr = (
            cast(IO[bytes], pipe) for pipe in (self.popen.stdin, self.popen.stdout, self.popen.stderr)
        )
        self.first_line: futures.Future[bytes] = futures.Future()
        self._errors = b""
        self._error_reader = threading.Thread(target=self._read_errors, name="belay-gateway", daemon=True)
        self._error_reader.start()
        threading.Thread(target=self._read_output, name="belay-gateway", daemon=True).start()

    def _read_output(self) -> None:
        with self.stdout:
            self.first_line.set_result(self.stdout.readline(_KEPT_OUTPUT))
            while self.stdout.read(_KEPT_OUTPUT):
                pass
        self.popen.wait()  # A gateway that dies early must not stay a zombie.

    def _read_errors(self) -> None:
        with self.stderr:
            while chunk := self.stderr.read(_KEPT_OUTPUT):
                self._errors = (self._errors + chunk)[-_KEPT_OUTPUT:]
                log.debug("gateway: %s", chunk.decode(errors="replace").rstrip())

    def last_words(self) -> str:
        self._error_reader.join(1)
        return self._errors.decode(errors="replace").strip()

    def stop(self) -> None:
        self.stdin.close()
        try:
            self.popen.wait(_STOP_TIMEOUT)
        except subprocess.TimeoutExpired:
            self.popen.kill()
            self.popen.wait()


class _PrivateGateway(Gateway):
    def __init__(self, folder: Path | None) -> None:
        self.process = process = _Process(folder)
        try:
            ready = json.loads(process.first_line.result(_START_TIMEOUT))
            url, self._key = str(ready["url"]), str(ready["program_key"])
        except BaseException as error:
            process.stop()
            if not isinstance(error, Exception):
                raise
            raise Unavailable(
                f"`{process.binary} serve --private` did not start: {process.last_words() or 'it gave no reason'}\n"
                "It needs a store that it can write: run in a writable folder, or set `store` in belay.yaml. "
                "`belay doctor` checks the setup."
            ) from None
        super().__init__(url)

    def program_key(self) -> str:
        return self._key

    def death(self) -> str:
        if (status := self.process.popen.poll()) is None:
            return ""
        words = self.process.last_words()
        return (
            f"the private Belay gateway has died with status {status}. Enter the scope again: "
            f"that starts a new one, and the run goes on.{' Its last output was: ' + words if words else ''}"
        )


_lock = threading.Lock()
_running: _PrivateGateway | None = None
# Where the first gateway found its store. One that took another after a chdir would repeat the runs' writes.
_folder: Path | None = None


def gateway() -> Gateway:
    """Returns this process's gateway, and starts it if it is not running."""
    global _running, _folder
    with _lock:
        if _running is None or _running.process.popen.poll() is not None:
            _stop()
            folder = _folder if _folder and _folder.is_dir() else None
            _running = _PrivateGateway(folder)
            _folder = folder or Path.cwd()
        return _running


@atexit.register
def _stop() -> None:
    global _running
    stopping, _running = _running, None
    if stopping:
        stopping.process.stop()


def _leave_to_parent() -> None:
    """A forked child that held the pipe would keep the gateway alive after its owner's death."""
    global _running
    if _running:
        process, _running = _running.process, None
        process.popen.returncode = 0  # It is not ours to wait for.
        for pipe in process.stdin, process.stdout, process.stderr:
            with contextlib.suppress(OSError):
                pipe.close()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_leave_to_parent)
