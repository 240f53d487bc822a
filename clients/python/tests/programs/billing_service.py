"""A web service that charges an invoice in a run of its own for each job. Its arguments are a socket and two URLs."""

import socket
import sys

import belay
import fastapi
import httpx2
import openai
import uvicorn

listener, model_url, payments_url = sys.argv[1:]
app = fastapi.FastAPI()
model = openai.AsyncOpenAI(base_url=model_url, api_key="test")
payments = httpx2.AsyncClient(base_url=payments_url, timeout=None)
TOOLS = [{"type": "function", "function": {"name": "charge", "parameters": {"type": "object"}}}]


async def find(job, cents):
    return (await payments.get(f"/charges/{belay.key()}")).json()


# Only the check keeps a charge from being repeated: the service does not look at keys.
@belay.tool(ignore=["job"], check=find, settle_after=0)
async def charge(job, cents):
    return (await payments.post("/charges", json={"job": job, "cents": cents, "key": belay.key()})).json()


@app.post("/jobs/{job}")
async def settle(job: int):
    messages = [{"role": "user", "content": f"Charge {job % 2 + 1} cents."}]
    async with belay.run(f"job-{job}"):
        while True:
            answer = await model.chat.completions.create(model="scripted", messages=messages, tools=TOOLS)
            messages.append(message := answer.choices[0].message)
            if not message.tool_calls:
                return message.content
            receipt = await charge(job, job % 2 + 1)
            messages.append({"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": receipt})


uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([socket.socket(fileno=int(listener))])
