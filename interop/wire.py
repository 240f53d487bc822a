"""The providers' side of Chat Completions, Responses and Anthropic Messages, as much as a scripted model needs."""

import json
from dataclasses import dataclass, field


class BadRequest(Exception):
    """A request that the real provider would refuse."""


@dataclass
class Call:
    name: str
    arguments: dict
    id: str = ""
    result: str | None = None


@dataclass
class Request:
    """What the model is shown. `turns` holds the user's and the model's texts as (role, text), and calls."""

    tools: dict[str, dict]
    turns: list = field(default_factory=list)

    def say(self, role, content):
        if text := text_of(content):
            if role not in ("system", "developer", "tool"):
                self.require_results()
            self.turns.append((role, text))

    def answer(self, call_id, content):
        waiting = [t for t in self.turns if isinstance(t, Call) and t.id == call_id and t.result is None]
        if len(waiting) != 1:
            raise BadRequest(f"the result for {call_id} answers {len(waiting)} calls")
        waiting[0].result = text_of(content)

    def require_results(self):
        for turn in self.turns:
            if isinstance(turn, Call) and turn.result is None:
                raise BadRequest(f"the call {turn.id} has no result")


def text_of(content):
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def sse(events):
    return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)


# Each format expands a request into one that needs no stored state, reads it, and writes an answer, which is a text or
# a list of calls, whole or as a stream.


class Chat:
    def expand(self, body):
        return body

    def read(self, body):
        request = Request({t["function"]["name"]: t["function"]["parameters"] for t in body.get("tools", [])})
        for message in body["messages"]:
            if message["role"] == "tool":
                request.answer(message["tool_call_id"], message["content"])
                continue
            request.say(message["role"], message.get("content"))
            for call in message.get("tool_calls") or []:
                function = call["function"]
                request.turns.append(Call(function["name"], json.loads(function["arguments"]), call["id"]))
        return request

    def write(self, body, answer, serial):
        message = {"role": "assistant", "content": answer if isinstance(answer, str) else None}
        if not isinstance(answer, str):
            message["tool_calls"] = [
                {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": json.dumps(c.arguments)}}
                for c in answer
            ]
        return {
            "id": f"chatcmpl-{serial}",
            "object": "chat.completion",
            "created": 1,
            "model": body["model"],
            "choices": [
                {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
            ],
            "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
        }

    def stream(self, whole):
        choice = whole["choices"][0]
        deltas = [{"role": "assistant"}]
        deltas += [{"content": piece} for piece in halves(choice["message"]["content"] or "") if piece]
        for index, call in enumerate(choice["message"].get("tool_calls", [])):
            deltas.append({"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]})
            for piece in halves(call["function"]["arguments"]):
                deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        head = {**whole, "object": "chat.completion.chunk", "usage": None}
        chunks = [{**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
        chunks.append({**head, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
        chunks.append({**head, "choices": [], "usage": whole["usage"]})
        return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


class Responses:
    """Keeps what it has answered, for `previous_response_id` and item references."""

    def __init__(self):
        self.histories, self.items = {}, {}

    def expand(self, body):
        given = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        try:
            before = self.histories[previous] if (previous := body.pop("previous_response_id", None)) else []
            items = [self.items[i["id"]] if i.get("type") == "item_reference" else i for i in given]
        except KeyError as error:
            raise BadRequest(f"nothing is stored under {error}") from None
        return {**body, "input": before + items}

    def read(self, body):
        request = Request({t["name"]: t["parameters"] for t in body.get("tools", [])})
        for item in body["input"]:
            match item.get("type", "message"):
                case "function_call":
                    request.turns.append(Call(item["name"], json.loads(item["arguments"]), item["call_id"]))
                case "function_call_output":
                    request.answer(item["call_id"], item["output"])
                case _:
                    request.say(item["role"], item["content"])
        return request

    def write(self, body, answer, serial):
        if isinstance(answer, str):
            content = [{"type": "output_text", "text": answer, "annotations": []}]
            output = [{"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": content}]
        else:
            output = [
                {"type": "function_call", "id": f"fc_{c.id}", "call_id": c.id, "name": c.name}
                | {"arguments": json.dumps(c.arguments)}
                for c in answer
            ]
        output = [{**item, "status": "completed"} for item in output]
        self.histories[f"resp_{serial}"] = body["input"] + output
        self.items.update({item["id"]: item for item in output})
        details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
        return {
            "id": f"resp_{serial}",
            "object": "response",
            "created_at": 1,
            "model": body["model"],
            "status": "completed",
            "output": output,
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
            "usage": {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15, **details},
        }

    def stream(self, whole):
        events = []

        def emit(kind, **fields):
            events.append({"type": f"response.{kind}", "sequence_number": len(events), **fields})

        emit("created", response={**whole, "status": "in_progress", "output": [], "usage": None})
        for index, item in enumerate(whole["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            empty = {key: type(item[key])() for key in ("content", "arguments", "input") if key in item}
            emit("output_item.added", output_index=index, item={**item, **empty, "status": "in_progress"})
            if item["type"] == "message":
                part, at = item["content"][0], {**at, "content_index": 0}
                emit("content_part.added", **at, part={**part, "text": ""})
                for piece in halves(part["text"]):
                    emit("output_text.delta", **at, delta=piece, logprobs=[])
                emit("output_text.done", **at, text=part["text"], logprobs=[])
                emit("content_part.done", **at, part=part)
            elif item["type"] == "custom_tool_call":
                for piece in halves(item["input"]):
                    emit("custom_tool_call_input.delta", **at, delta=piece)
                emit("custom_tool_call_input.done", **at, input=item["input"])
            elif item["type"] == "function_call":
                for piece in halves(item["arguments"]):
                    emit("function_call_arguments.delta", **at, delta=piece)
                emit("function_call_arguments.done", **at, name=item["name"], arguments=item["arguments"])
            emit("output_item.done", output_index=index, item=item)
        emit("completed", response=whole)
        return sse(events)


class Messages:
    """Keeps what it has answered, for requests that continue a `thread`."""

    def __init__(self):
        self.threads = {}

    def expand(self, body):
        previous = (body.pop("thread", None) or {}).get("previous_message_id")
        if not previous:
            return body
        before = self.threads[previous]
        return {**before, **body, "messages": before["messages"] + body["messages"]}

    def read(self, body):
        request = Request({t["name"]: t["input_schema"] for t in body.get("tools", [])})
        for message in body["messages"]:
            content = message["content"]
            for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
                match block["type"]:
                    case "tool_use":
                        request.turns.append(Call(block["name"], block["input"], block["id"]))
                    case "tool_result":
                        request.answer(block["tool_use_id"], block.get("content"))
                    case _:
                        request.say(message["role"], [block])
        return request

    def write(self, body, answer, serial):
        if isinstance(answer, str):
            content = [{"type": "text", "text": answer}]
        else:
            content = [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in answer]
        history = [*body["messages"], {"role": "assistant", "content": content}]
        self.threads[f"msg_{serial}"] = {**body, "messages": history}
        return {
            "id": f"msg_{serial}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": "end_turn" if isinstance(answer, str) else "tool_use",
            "stop_sequence": None,
            "usage": {"input_tokens": 10, "output_tokens": 5},
        }

    def stream(self, whole):
        events = [{"type": "message_start", "message": {**whole, "content": [], "stop_reason": None}}]
        for index, block in enumerate(whole["content"]):
            if block["type"] == "text":
                empty, deltas = {"text": ""}, [{"type": "text_delta", "text": p} for p in halves(block["text"])]
            else:
                pieces = halves(json.dumps(block["input"]))
                empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in pieces]
            events.append({"type": "content_block_start", "index": index, "content_block": {**block, **empty}})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        events += [{"type": "message_delta", "delta": stop, "usage": {"output_tokens": 5}}, {"type": "message_stop"}]
        return sse(events)
