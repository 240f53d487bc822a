"""A scripted model that works through a plan of shell commands, behind the Responses and Messages APIs."""

import contextlib
import itertools
import json
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import wire

Json = dict[str, Any]

# A plan's steps are arguments for the repository's ./work, or DELEGATE. After FILL, the model reports a full context.
DELEGATE, FILL = "delegate", "fill"
ERRAND = ("sub-a", "sub-b")
PROMPT, ERRAND_PROMPT, ANSWER = "Work through the plan.", "Run the errand.", "The plan is done."
FULL_CONTEXT = 990_000


@dataclass(frozen=True)
class Move:
    """What the model does next: "run" a step, "delegate", "wait" for the sub-agent, "summarise" or "say"."""

    kind: str
    text: str = ""

    @property
    def tokens(self) -> int:
        return FULL_CONTEXT if self == Move("run", FILL) else 100


@dataclass(frozen=True)
class View:
    """What the model takes from a request."""

    reports: list[str]  # The results of tools, the messages of sub-agents and summaries.
    is_sub_agent: bool
    wants_summary: bool
    awaits_sub_agent: bool = False


def decide(plan: tuple[str, ...], view: View) -> Move:
    """Makes the first step that has no report. It ignores Belay's note on earlier writes, as a careless model would."""
    done = re.findall(r"finished:([a-z-]+)", " ".join(view.reports))
    if view.wants_summary:
        return Move("summarise", f"<summary>So far: {' '.join(f'finished:{step}' for step in done)}</summary>")
    for step in ERRAND if view.is_sub_agent else plan:
        if step in done:
            done.remove(step)
        elif step == DELEGATE:
            return Move("wait" if view.awaits_sub_agent else "delegate")
        else:
            return Move("run", step)
    return Move("say", f"finished:{DELEGATE}" if view.is_sub_agent else ANSWER)


class Responses:
    """The Responses API as Codex uses it."""

    def read(self, body: Json) -> View:
        items = body["input"]
        called = [item["call_id"] for item in items if item.get("type", "").endswith("_call")]
        answered = [item["call_id"] for item in items if item.get("type", "").endswith("_call_output")]
        if sorted(called) != sorted(answered):
            raise wire.BadRequest(f"the calls {called} have the results {answered}")
        said = [json.dumps(item) for item in items if item.get("role") == "user"]
        mail = [json.dumps(item) for item in items if item.get("type") == "agent_message"]
        results = [json.dumps(item) for item in items if "output" in item or item.get("type") == "compaction"]
        last_call = next((item["name"] for item in reversed(items) if item.get("type", "").endswith("_call")), "")
        return View(
            reports=results + mail + [text for text in said if "<summary>" in text],
            is_sub_agent=not any(PROMPT in text for text in said),
            wants_summary=items[-1].get("type") == "compaction_trigger"
            or "CHECKPOINT COMPACTION" in "".join(said[-1:]),
            awaits_sub_agent=last_call == "spawn_agent",
        )

    def write(self, body: Json, move: Move, serial: int) -> str:
        call = {"call_id": f"call_{serial:08}", "status": "completed"}
        team = call | {"type": "function_call", "id": f"fc_{serial:08}", "namespace": "collaboration"}
        item: Json
        if move.kind == "run":
            script = f'text((await tools.exec_command({{cmd: "./work {move.text}"}})).output)'
            item = call | {"type": "custom_tool_call", "id": f"ctc_{serial:08}", "name": "exec", "input": script}
        elif move.kind == "delegate":
            task = {"task_name": "errand", "message": ERRAND_PROMPT, "fork_turns": "none"}
            item = team | {"name": "spawn_agent", "arguments": json.dumps(task)}
        elif move.kind == "wait":
            item = team | {"name": "wait_agent", "arguments": "{}"}
        elif body["input"][-1].get("type") == "compaction_trigger":
            item = {"type": "compaction", "id": f"cmp_{serial:08}", "encrypted_content": move.text}
        else:
            content = [{"type": "output_text", "text": move.text, "annotations": []}]
            item = {"type": "message", "id": f"msg_{serial:08}", "role": "assistant", "content": content}
        head = {"id": f"resp_{serial:08}", "object": "response", "created_at": 1, "model": body["model"]}
        usage = {"input_tokens": move.tokens, "output_tokens": 5, "total_tokens": move.tokens + 5}
        whole = head | {"status": "completed", "output": [item], "usage": usage}
        return str(wire.Responses().stream(whole))


class Messages:
    """The Messages API as Claude Code uses it."""

    def read(self, body: Json) -> View:
        request = wire.Messages().read({"messages": body["messages"]})
        request.require_results()
        said = [turn[1] for turn in request.turns if isinstance(turn, tuple) and turn[0] == "user"]
        results = [turn.result or "" for turn in request.turns if isinstance(turn, wire.Call)]
        texts = [turn[1] for turn in request.turns if isinstance(turn, tuple) and turn[0] != "assistant"]
        return View(
            reports=results + [text for text in texts if "So far: " in text or "<task-notification>" in text],
            awaits_sub_agent=bool(results) and "Async agent launched" in results[-1],
            is_sub_agent=any(text.startswith(ERRAND_PROMPT) for text in said),
            wants_summary="create a detailed summary" in said[-1],
        )

    def write(self, body: Json, move: Move, serial: int) -> str:
        answer: str | list[wire.Call] = move.text
        if move.kind == "run":
            answer = [wire.Call("Bash", {"command": f"./work {move.text}"}, f"toolu_{serial:08}")]
        elif move.kind == "delegate":
            task = {"description": "Run an errand", "prompt": ERRAND_PROMPT}
            answer = [wire.Call("Agent", task, f"toolu_{serial:08}")]
        elif move.kind == "wait":  # Claude Code speaks again when a sub-agent in the background has finished.
            answer = "I am waiting for the errand."
        api = wire.Messages()
        whole = api.write(body, answer, f"{serial:08}")
        return str(api.stream(whole | {"usage": {"input_tokens": move.tokens, "output_tokens": 5}}))


APIS: dict[str, Responses | Messages] = {"/v1/responses": Responses(), "/v1/messages": Messages()}


class Provider(ThreadingHTTPServer):
    """Serves the model on loopback, and answers 500 for as long as `is_down` says so."""

    def __init__(self, plan: tuple[str, ...]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.plan, self.url = plan, f"http://127.0.0.1:{self.server_port}"
        self.is_down: Callable[[], bool] = lambda: False
        self.answered: list[tuple[Json, Move]] = []
        self.complaints: list[str] = []  # What a real provider would have refused.
        self.serials = itertools.count(1)


@contextlib.contextmanager
def serve(plan: tuple[str, ...]) -> Iterator[Provider]:
    with Provider(plan) as provider:
        threading.Thread(target=provider.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield provider
        finally:
            provider.shutdown()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Provider

    def do_GET(self) -> None:
        # Codex tries a WebSocket first, and falls back at once only on a 426.
        self.fail(426 if self.headers["Upgrade"] else 404, "invalid_request_error", "Only POST is served.")

    def do_POST(self) -> None:
        provider, text = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if provider.is_down():
            self.fail(500, "api_error", "The server had an error.")
            return
        try:
            api, body = APIS[self.path.partition("?")[0]], json.loads(text)
            move = decide(provider.plan, api.read(body))
        except (wire.BadRequest, LookupError, ValueError) as error:
            provider.complaints.append(f"{self.path}: {error!r}")
            self.fail(400, "invalid_request_error", repr(error))
            return
        provider.answered.append((body, move))
        self.reply(200, "text/event-stream", api.write(body, move, next(provider.serials)))

    def fail(self, status: int, kind: str, message: str) -> None:
        error = {"type": "error", "error": {"type": kind, "message": message}}
        self.reply(status, "application/json", json.dumps(error))

    def reply(self, status: int, content_type: str, text: str) -> None:
        with contextlib.suppress(ConnectionError):  # The agent may have given up.
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(text.encode())))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_: object) -> None:
        pass
