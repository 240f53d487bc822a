"""Loopback servers for the tests: a scripted model in every wire format, and a service that counts its effects."""

import contextlib
import json
import socket
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


class Handler(BaseHTTPRequestHandler):
    def handle_one(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        request = SimpleNamespace(path=self.path, headers=self.headers, body=body, json=None)
        with contextlib.suppress(ValueError):
            request.json = json.loads(body)
        self.server.seen.append(request)
        reply = self.server.answer(request)
        if reply is None:  # Hang up.
            return
        status, content, headers = (*reply, {})[:3]
        streamed = isinstance(content, Events)
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            for part in content.encoded() if streamed else [json.dumps(content).encode()]:
                self.wfile.write(part)

    do_GET = do_POST = handle_one

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextlib.contextmanager
def serving(answer):
    """Serves `answer(request)`, which gives (status, content), (status, content, headers), or None to hang up."""
    with Server(("127.0.0.1", 0), Handler) as server:
        server.seen, server.answer, server.url = [], answer, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextlib.contextmanager
def refusing():
    """Yields the URL of a port that is ours, and on which nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


class Events:
    def __init__(self, events):
        self.events = events

    def encoded(self):
        for event in self.events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            yield f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


def call(name, **arguments):
    """Returns a model's call, with a new id."""
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call_{uuid.uuid4().hex[:20]}", "type": "function", "function": function}


def results(request):
    """Returns the tools' results that a chat request shows the model."""
    return [message["content"] for message in request.json["messages"] if message["role"] == "tool"]


def model_reply(request, said):
    """Has a model say a text in the request's own format, or make a list of calls in that of Chat Completions."""
    path = request.path.partition("?")[0]
    streamed = request.json.get("stream") or path.endswith(":streamGenerateContent")
    write = {"completions": _chat, "responses": _responses, "messages": _messages}.get(path.split("/")[-1], _gemini)
    whole, events = write(said)
    return 200, Events(events) if streamed else whole


def _chat(said):
    if isinstance(said, str):
        message, reason = {"role": "assistant", "content": said}, "stop"
    else:
        message = {"role": "assistant", "tool_calls": [{**each, "index": i} for i, each in enumerate(said)]}
        reason = "tool_calls"
    head = {"id": "c1", "created": 1, "model": "scripted"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    choice = {"index": 0, "message": message, "finish_reason": reason}
    deltas = {"delta": message, "finish_reason": None}, {"delta": {}, "finish_reason": reason}
    chunks = [{**head, "object": "chat.completion.chunk", "choices": [{"index": 0, **delta}]} for delta in deltas]
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, [*chunks, "[DONE]"]


def _responses(text):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed", "content": [part]}
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "scripted"}
    whole = {**head, "status": "completed", "output": [item]}
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    return whole, [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}},
        {"type": "response.content_part.added", **place, "part": {**part, "text": ""}},
        {"type": "response.output_text.delta", **place, "delta": text},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def _messages(text):
    usage = {"input_tokens": 1, "output_tokens": 1}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "scripted", "usage": usage}
    return {**head, "content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}, [
        {"type": "message_start", "message": {**head, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _gemini(text):
    candidate = {"index": 0, "content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
    whole = {"candidates": [candidate], "usageMetadata": usage}
    return whole, [whole]
