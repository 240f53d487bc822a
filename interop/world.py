"""One server that plays both the model's provider and a payment service with a ledger."""

import contextlib
import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import wire


class Outage(Exception):
    """Raised by a script to answer with a 500."""


class World(ThreadingHTTPServer):
    """Answers with `script`, and calls `on_charge` after entering a charge in the ledger and before replying."""

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.on_charge = script, lambda: None
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.ledger = []
        self.requests = []  # Each answered request: its settings, and what the model was shown.
        self.complaints = []  # What a real provider would have refused.
        self.serials, self.lock = itertools.count(1), threading.Lock()
        self.services = {"/charges": self.charge}  # What is not a model: each takes a JSON body and returns a text.
        self.formats = {
            "/v1/chat/completions": wire.Chat(),
            "/v1/responses": wire.Responses(),
            "/v1/messages": wire.Messages(),
        }
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def charge(self, body):
        with self.lock:
            self.ledger.append(body)
            receipt = f"rcpt-{len(self.ledger)}"
        self.on_charge()
        return receipt

    def complete(self, path, body):
        """Returns a content type and the model's answer."""
        api = self.formats[path]
        body = api.expand(body)
        request = api.read(body)
        request.require_results()
        answer, serial = self.script(request), next(self.serials)
        if not isinstance(answer, str):
            answer = [wire.Call(c.name, c.arguments, f"call_{serial}_{i}") for i, c in enumerate(answer)]
        settings = {k: v for k, v in body.items() if k not in ("messages", "input")}
        self.requests.append((settings, request.turns))
        whole = api.write(body, answer, serial)
        return (
            ("text/event-stream", api.stream(whole)) if body.get("stream") else ("application/json", json.dumps(whole))
        )


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        world, path = self.server, self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            if path in world.services:
                self.reply(200, "text/plain", world.services[path](body))
            else:
                self.reply(200, *world.complete(path, body))
        except Outage:
            self.fail(500, "api_error", "The server had an error.")
        except (wire.BadRequest, LookupError, ValueError) as error:
            world.complaints.append(f"{error!r} in {json.dumps(body)}")
            self.fail(400, "invalid_request_error", repr(error))

    def fail(self, status, kind, message):
        self.reply(
            status, "application/json", json.dumps({"type": "error", "error": {"type": kind, "message": message}})
        )

    def reply(self, status, content_type, text):
        with contextlib.suppress(ConnectionError):  # The caller may have been killed.
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(text.encode())))
            if status == 500:
                self.send_header("Retry-After-Ms", "10")  # Shortens the SDKs' own backoff.
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
