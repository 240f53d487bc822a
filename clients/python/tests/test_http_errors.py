"""The errors of real HTTP libraries, as the gateway's rules judge them."""

import asyncio
import urllib.error
import urllib.request

import aiohttp
import belay
import httpx
import httpx2
import pytest
import requests
from servers import refusing


def with_httpx(url, library=httpx):
    return library.post(url, follow_redirects=True).raise_for_status().json()


def with_httpx2(url):
    return with_httpx(url, httpx2)


def with_httpx_hook(url):
    def raise_for_failure(response):
        if response.is_error:
            response.raise_for_status()

    with httpx2.Client(follow_redirects=True, event_hooks={"response": [raise_for_failure]}) as client:
        return client.post(url).json()


def with_requests(url):
    response = requests.post(url)
    response.raise_for_status()
    return response.json()


def with_urllib(url):
    with urllib.request.urlopen(url, b"") as response:
        return response.read().decode().strip('"')


def with_aiohttp(url):
    async def send():
        async with aiohttp.ClientSession(raise_for_status=True) as session, session.post(url) as response:
            return await response.json()

    return asyncio.run(send())


@pytest.fixture(params=[with_httpx, with_httpx2, with_httpx_hook, with_requests, with_urllib, with_aiohttp])
def send(request):
    return request.param


@pytest.fixture
def attempt(run_id):
    """Calls a function as a step, and returns how that ended and how often the function was called."""

    def attempt(function, **policy):
        calls = []

        @belay.step(name=run_id, **{"attempts": 2, **policy})
        def counted():
            calls.append(1)
            return function()

        try:
            with belay.run(run_id):
                return counted(), len(calls)
        except belay.Paused as paused:
            return paused.kind, len(calls)
        except Exception:
            return "raised", len(calls)

    return attempt


@pytest.mark.parametrize(
    ("reply", "policy", "expected"),
    [
        ((503, {}), {"effect": "read"}, ("receipt-2", 2)),
        ((401, {}), {"effect": "read"}, ("raised", 1)),
        ((429, {}, {"Retry-After": "3600"}), {"effect": "read"}, ("waiting", 1)),
        ((429, {}), {}, ("unknown", 1)),
        ((429, {}), {"single_request": True}, ("receipt-2", 2)),
        ((500, {}), {"single_request": True}, ("unknown", 1)),
        (None, {"single_request": True}, ("unknown", 1)),
    ],
)
def test_a_reply(attempt, send, service, reply, policy, expected):
    service.replies = [reply]
    assert attempt(lambda: send(service.url), **policy) == expected


@pytest.mark.parametrize(("single_request", "expected"), [(True, ("raised", 2)), (False, ("unknown", 1))])
def test_a_failure_to_connect(attempt, send, single_request, expected):
    with refusing() as url:
        assert attempt(lambda: send(url), single_request=single_request) == expected


def test_a_failed_handshake_has_sent_nothing(attempt, send, service):
    assert attempt(lambda: send(service.url.replace("http", "https")), single_request=True)[0] == "raised"


@pytest.mark.parametrize("then", ["refused", "429"])
def test_nothing_is_proven_after_a_redirect(attempt, send, service, then):
    with refusing() as url:
        service.replies = [(303, {}, {"Location": url if then == "refused" else "/receipt"}), (429, {})]
        assert attempt(lambda: send(service.url), single_request=True) == ("unknown", 1)


def test_an_explicit_cause_counts(attempt, service):
    def charge():
        try:
            return with_requests(service.url)
        except requests.HTTPError as error:
            raise belay.NotRun("declined at the door") from error

    service.replies = [(429, {}, {"Retry-After": "3600"})]
    assert attempt(charge) == ("waiting", 1)


def test_an_error_that_was_only_being_handled_does_not(attempt, service):
    def charge():
        try:
            with_requests(url)
        except requests.ConnectionError:
            with_requests(service.url)

    service.replies = [None]
    with refusing() as url:
        assert attempt(charge, single_request=True) == ("unknown", 1)


@pytest.mark.parametrize("send", [with_httpx, with_requests, with_urllib])
def test_the_body_is_judged_and_stays_readable(run_id, service, send):
    service.replies = [(429, {"error": {"code": "insufficient_quota"}})]
    with belay.run(run_id), pytest.raises(Exception, match="429") as raised:
        belay.step(send, name=run_id, effect="read")(service.url)
    error = raised.value
    assert b"insufficient_quota" in (error.read() if send is with_urllib else error.response.content)
    assert len(service.seen) == 1


def test_a_dead_services_breaker_opens(run_id):
    sent = []

    def quote():
        sent.append(1)
        return with_requests(url)

    step = belay.step(quote, name=run_id, effect="read", attempts=1, fallback=lambda: "cached")
    with refusing() as url:
        for job in range(20):
            with belay.run(f"{run_id}-{job}"):
                assert step() == "cached"
    assert len(sent) < 20
