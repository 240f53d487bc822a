"""Imports one framework, then forks an agent for each connection: importing takes seconds, and a run much less.

A connection brings one line of JSON with the job and its environment. It is sent the agent's process id, and then
its answers if it finishes. A warm-up runs without a fork, so that what the framework loads lazily is loaded once.
The package of the framework's module says how to run a job, with its function `start`.
"""

import gc
import importlib
import json
import os
import signal
import socket
import sys
import traceback
from pathlib import Path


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
    os.chdir(Path(order["log"]).parent)
    with Path(order["log"]).open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    try:
        answers = sys.modules[framework.__package__].start(framework, order["job"])
        print(json.dumps(answers), file=peer, flush=True)
    except Exception:
        traceback.print_exc()


def serve(module, listener):
    sys.addaudithook(stay_local)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.disable()  # A collection in a child would copy every page.
    framework = importlib.import_module(module)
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
