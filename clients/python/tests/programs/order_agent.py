"""An agent with a loop of its own, and a tool of every kind. Each has its effect at the service that SHOP names."""

import json
import os
import urllib.request

import belay


def post(url, body):
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        text = response.read().decode()
    return json.JSONDecoder().raw_decode(text[text.find("{") :] if "{" in text else text)[0]


def mcp(method, **params):
    return post(os.environ["BELAY_MCP_URL"], {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})["result"]


def reserve(**arguments):
    return mcp("tools/call", name="reserve", arguments=arguments)["content"][0]["text"]


def refund(receipt):
    post(os.environ["SHOP"] + "/refund", {"receipt": receipt})


@belay.tool(undo=refund)
def charge(order: str) -> str:
    return post(os.environ["SHOP"] + "/charge", {"order": order})


def mail(to):
    return post(os.environ["SHOP"] + "/mail", {"to": to})


def delegate(task):
    return agent(task, mail)


def agent(prompt, *functions):
    tools = {function.__name__: function for function in functions}
    offered = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in tools]
    messages = [{"role": "user", "content": prompt}]
    while True:
        request = {"model": "scripted", "messages": messages, "tools": offered}
        messages.append(
            answer := post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", request)["choices"][0]["message"]
        )
        if not answer.get("tool_calls"):
            return answer["content"]
        for call in answer["tool_calls"]:
            result = tools[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


mcp("tools/list")
print(agent("Fill the order.", reserve, charge, delegate))
