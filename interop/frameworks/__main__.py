"""Imports one framework, then forks an agent for each connection: importing takes seconds, and a run much less.

A connection brings one line of JSON with the job and its environment. It is sent the agent's process id, and then
its answers if it finishes. A warm-up runs without a fork, so that what the framework loads lazily is loaded once.
"""

import asyncio
import gc
import importlib
import json
import os
import signal
import socket
import sys
import traceback
from pathlib import Path

from .tools import Job


def stay_local(event, args):
    """Keeps an agent that has lost its base URL from reaching a public API."""
    if event == "socket.getaddrinfo":
        host = args[0]
    elif event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1"):
        raise PermissionError(f"{host} is not local")


def run(framework, order, peer):
    print(os.getpid(), file=peer, flush=True)
    os.environ.update(order["env"])
    with Path(order["log"]).open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    try:
        print(json.dumps(asyncio.run(framework.main(Job(**order["job"])))), file=peer, flush=True)
    except Exception:
        traceback.print_exc()


def serve(module, listener):
    sys.addaudithook(stay_local)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.disable()  # A collection in a child would copy every page.
    framework = importlib.import_module(f"frameworks.{module}")
    while True:
        connection, _ = listener.accept()
        with connection, connection.makefile("rw") as peer:
            order = json.loads(peer.readline())
            if order["warm_up"]:
                run(framework, order, peer)
            elif os.fork() == 0:
                try:
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    run(framework, order, peer)
                finally:
                    os._exit(0)


serve(sys.argv[1], socket.socket(fileno=int(sys.argv[2])))
