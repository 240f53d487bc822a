"""Two gateways: the real one, before a scripted model, and a stand-in whose replies a test dictates."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Scripted(BaseHTTPRequestHandler):
    """Gives the server's `replies` in turn: (status, body), a function that returns one, or None to hang up."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append({"path": self.path, "token": self.headers["Belay-Token"], **body})
        reply = self.server.replies.pop(0) if self.server.replies else None
        if reply is not None:
            status, answer = reply() if callable(reply) else reply
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def scripted():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.seen, server.replies, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def no_gateway(monkeypatch):
    monkeypatch.delenv("BELAY_URL", raising=False)
    monkeypatch.delenv("BELAY_TOKEN", raising=False)


@pytest.fixture
def stand_in(monkeypatch, no_gateway):
    with scripted() as server:
        monkeypatch.setenv("BELAY_URL", f"{server.url}/runs/r1")
        yield server


@pytest.fixture(scope="session")
def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    with scripted() as model:
        models = [{"provider": "openai", "model": "scripted", "base_url": f"{model.url}/v1"}]
        (folder / "belay.yaml").write_text(json.dumps({"models": models, "retry": {"base": "1ms"}}))
        env = {"OPENAI_BASE_URL": f"{model.url}/v1", "ANTHROPIC_BASE_URL": model.url}
        command = [os.environ["BELAY"], "serve", "--json", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as process:
            try:
                address = next(m[1] for line in process.stdout if (m := re.search(r"http://(127[\d.]+:\d+)", line)))
                yield model, address
            finally:
                process.kill()


@pytest.fixture
def model_calls(gateway, monkeypatch, no_gateway):
    """Returns a function that sends a new run's first request, which the model answers with the given calls."""
    model, address = gateway
    path = f"/runs/{uuid.uuid4().hex}"
    monkeypatch.setenv("BELAY_URL", f"http://{address}{path}")

    def ask(name, *arguments):
        calls = [
            {"id": f"call_{i}", "type": "function", "function": {"name": name, "arguments": json.dumps(each)}}
            for i, each in enumerate(arguments)
        ]
        choice = {"index": 0, "message": {"role": "assistant", "tool_calls": calls}, "finish_reason": "tool_calls"}
        model.replies = [(200, {"id": "c1", "object": "chat.completion", "choices": [choice]})]
        tools = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}]
        request = {"model": "scripted", "messages": [{"role": "user", "content": "Go."}], "tools": tools}
        with contextlib.closing(http.client.HTTPConnection(address)) as connection:
            headers = {"Content-Type": "application/json"}
            connection.request("POST", f"{path}/v1/chat/completions", json.dumps(request), headers)
            response = connection.getresponse()
            assert response.status == 200, response.read()
            response.read()

    return ask
