"""Model requests of the real SDKs, whose address is in the code."""

import asyncio
import contextlib
import contextvars

import aiohttp
import anthropic
import belay
import httpx
import httpx2
import litellm
import openai
import pytest
import requests
from google import genai
from servers import serving

MESSAGES = [{"role": "user", "content": "Hi."}]
CHAT = {"model": "scripted", "messages": MESSAGES}


class Sdk:
    """An SDK's clients, how to ask with them, and where the text is in an answer and in an event of a stream."""

    def __init__(self, make, ask, answer, event):
        self.make, self.ask, self.answer, self.event = make, ask, answer, event


def make_openai(url, is_async):
    return (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=f"{url}/own/v1", api_key="own-key")


def make_anthropic(url, is_async):
    return (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(base_url=f"{url}/own", api_key="own-key")


def make_google(url, is_async):
    client = genai.Client(api_key="own-key", http_options={"base_url": f"{url}/own"})
    return client.aio if is_async else client, client  # A client closes when it is collected.


def ask_google(clients, stream):
    models = clients[0].models
    return (models.generate_content_stream if stream else models.generate_content)(model="scripted", contents="Hi.")


def through_litellm(model, base):
    def make(url, is_async):
        return litellm.acompletion if is_async else litellm.completion, url + base

    def ask(client, stream):
        return client[0](model=model, messages=MESSAGES, api_base=client[1], api_key="own-key", stream=stream)

    return Sdk(make, ask, chat_answer, chat_event)


def chat_answer(answer):
    return answer.choices[0].message.content


def chat_event(event):
    return event.choices and event.choices[0].delta.content


SDKS = {
    "openai chat": Sdk(make_openai, lambda c, s: c.chat.completions.create(**CHAT, stream=s), chat_answer, chat_event),
    "openai responses": Sdk(
        make_openai,
        lambda client, stream: client.responses.create(model="scripted", input="Hi.", stream=stream),
        lambda answer: answer.output_text,
        lambda event: getattr(event, "delta", ""),
    ),
    "anthropic": Sdk(
        make_anthropic,
        lambda client, stream: client.messages.create(**CHAT, max_tokens=9, stream=stream),
        lambda answer: answer.content[0].text,
        lambda event: event.type == "content_block_delta" and event.delta.text,
    ),
    "google": Sdk(make_google, ask_google, lambda answer: answer.text, lambda event: event.text),
    "litellm openai": through_litellm("openai/scripted", "/own/v1"),
    "litellm anthropic": through_litellm("anthropic/scripted", "/own"),
    "litellm gemini": through_litellm("gemini/scripted", "/own/v1beta"),
}


@pytest.mark.parametrize("library", [httpx, httpx2, requests, aiohttp])
def test_work_that_outlives_a_failed_scope_gets_no_answer(run_id, model, library):
    url = f"{model.url}/v1/chat/completions"

    async def ask():
        if library is not aiohttp:
            return library.post(url, json=CHAT)
        async with aiohttp.ClientSession() as session:
            return await session.post(url, json=CHAT)

    with contextlib.suppress(KeyError), belay.run(run_id):
        stray = contextvars.copy_context()
        raise KeyError
    with pytest.raises(belay.Refused, match="inside the scope"):
        stray.run(asyncio.run, ask())
    assert not model.seen
    assert requests.post(url, json=CHAT).ok


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("name", SDKS)
def test_an_answer_is_journaled_inside_a_scope_and_only_there(run_id, model, name, is_async, stream):
    sdk = SDKS[name]
    model.script = lambda _: f"Answer {len(model.seen)}."

    async def ask(client):
        reply = await sdk.ask(client, stream) if is_async else sdk.ask(client, stream)
        if not stream:
            return sdk.answer(reply)
        events = [event async for event in reply] if is_async else reply
        return "".join(sdk.event(event) or "" for event in events)

    async def main():
        made_before = sdk.make(model.url, is_async)
        async with belay.run(run_id):
            first = await ask(made_before)
        async with belay.run(run_id):
            made_inside = sdk.make(model.url, is_async)
            replayed = await ask(made_inside)
        return first, replayed, await ask(made_inside)

    assert asyncio.run(main()) == ("Answer 1.", "Answer 1.", "Answer 2.")
    through_belay, direct = model.seen
    assert (through_belay.path, through_belay.json) == (direct.path, direct.json)
    assert "own-key" in str(through_belay.headers) + through_belay.path
    assert "belay-" not in f"{through_belay.headers}{direct.headers}".lower()


def post_httpx(url, body, library=httpx, proxy=None, **options):
    with library.Client(proxy=proxy) as client:
        return client.post(url, json=body, **options).json()


def post_httpx2(url, body, **options):
    return post_httpx(url, body, httpx2, **options)


def post_async_httpx(url, body, proxy=None, **options):
    async def send():
        async with httpx.AsyncClient(proxy=proxy) as client:
            return (await client.post(url, json=body, **options)).json()

    return asyncio.run(send())


def post_requests(url, body, proxy=None, **options):
    return requests.post(url, json=body, proxies=proxy and {"http": proxy}, **options).json()


def post_aiohttp(url, body, proxy=None, **options):
    async def send():
        async with aiohttp.ClientSession(proxy=proxy, trust_env=True) as session:
            return await (await session.post(url, json=body, **options)).json()

    return asyncio.run(send())


@pytest.fixture(params=[post_httpx, post_httpx2, post_async_httpx, post_requests, post_aiohttp])
def post(request):
    return request.param


def test_other_requests_are_left_alone(run_id, service, post):
    others = [
        ("/v1/messages", {"to": "+1555", "text": "Hi."}, {}),
        ("/v1/messages", {"messages": [{"to": "+1555", "text": "Hi."}]}, {}),
        ("/surveys/7/responses", {"input": "yes"}, {}),
        ("/v1/chat/completions", [CHAT], {}),
        ("/v1/embeddings", {"model": "scripted", "input": "Hi."}, {}),
        ("/v1/messages/count_tokens", CHAT, {}),
        ("/v1/messages", CHAT, {"Authorization": "AWS4-HMAC-SHA256 Credential=test"}),
    ]
    with belay.run(run_id) as run:
        answers = [post(service.url + path, body, headers=headers) for path, body, headers in others]
    assert answers == [f"receipt-{number}" for number in range(1, len(others) + 1)]
    assert [(request.path, request.json) for request in service.seen] == [other[:2] for other in others]
    assert run.status == "succeeded"


@pytest.mark.parametrize("by", ["option", "environment"])
def test_a_request_to_the_gateway_skips_the_clients_proxy(run_id, model, post, by, monkeypatch):
    with serving(lambda _: (200, "from the proxy")) as proxy, belay.run(run_id):
        options = {"proxy": proxy.url} if by == "option" else {}
        if by == "environment":
            monkeypatch.setenv("http_proxy", proxy.url)
        assert post(f"{model.url}/v1/chat/completions?api-version=a%20b", CHAT, **options)["choices"]
        assert post(f"{model.url}/v1/files", {}, **options) == "from the proxy"
    assert [request.path for request in model.seen] == ["/v1/chat/completions?api-version=a%20b"]


def test_an_id_stays_text_in_a_model_request(run_id, model, post):
    for _ in range(2):
        with belay.run(f"a/../%2F?{run_id}"):
            assert post(f"{model.url}/v1/chat/completions", CHAT)["choices"]
    assert len(model.seen) == 1


def test_mock_and_asgi_transports_are_left_alone(run_id):
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"asgi"})

    async def main():
        mock = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, text="mock")))
        async with belay.run(run_id), httpx.AsyncClient(transport=httpx.ASGITransport(app)) as asgi:
            url = "http://127.0.0.1/v1/chat/completions"
            return mock.post(url, json=CHAT).text, (await asgi.post(url, json=CHAT)).text

    assert asyncio.run(main()) == ("mock", "asgi")


def test_a_request_beside_an_open_scope_is_not_its_own(run_id, model):
    with belay.run(run_id):
        contextvars.Context().run(post_httpx, f"{model.url}/v1/chat/completions", CHAT)
    with belay.run(run_id):
        post_httpx(f"{model.url}/v1/chat/completions", CHAT)
    assert len(model.seen) == 2


@pytest.mark.parametrize("intercept", [False, True])
def test_the_explicit_clients_follow_the_scope(run_id, model, intercept):
    model.script = lambda _: f"Answer {len(model.seen)}."
    options = {"base_url": f"{model.url}/v1", "api_key": "own-key"}

    async def main():
        blocking = openai.OpenAI(**options, http_client=belay.http_client())
        waiting = openai.AsyncOpenAI(**options, http_client=belay.async_http_client(library=httpx))
        async with belay.run(run_id, intercept=intercept):
            answers = [blocking.chat.completions.create(**CHAT)]
        async with belay.run(run_id, intercept=intercept):
            answers.append(await waiting.chat.completions.create(**CHAT))
        return [*answers, blocking.chat.completions.create(**CHAT)]

    assert [chat_answer(answer) for answer in asyncio.run(main())] == ["Answer 1.", "Answer 1.", "Answer 2."]


def test_a_library_that_is_imported_inside_the_scope_is_intercepted(python, model):
    done = python(
        """
        import asyncio, sys, belay
        url = sys.argv[1]

        def body(name):
            return {"model": "scripted", "messages": [{"role": "user", "content": name}]}

        async def with_aiohttp():
            import aiohttp
            async with aiohttp.ClientSession() as session, session.post(url, json=body("aiohttp")) as response:
                await response.read()

        assert not {"httpx", "httpx2", "requests", "aiohttp"} & sys.modules.keys()
        for _ in range(2):
            with belay.run("job"):
                for name in "httpx", "httpx2", "requests":
                    __import__(name).post(url, json=body(name))
                asyncio.run(with_aiohttp())
        print(type(sys.modules["httpx"].__spec__.loader).__name__)
        """,
        f"{model.url}/v1/chat/completions",
    )
    assert (done.stdout, len(model.seen)) == ("SourceFileLoader\n", 4), done.stderr


def test_without_interception_nothing_is_patched(python):
    done = python("""
        import concurrent.futures, sys, threading, requests, belay

        def patchable():
            submit = concurrent.futures.ThreadPoolExecutor.submit
            return [requests.adapters.HTTPAdapter.send, threading.Thread.start, submit, *sys.meta_path]

        before = patchable()
        with belay.run("job", intercept=False):
            print(patchable() == before)
    """)
    assert done.stdout == "True\n", done.stderr
