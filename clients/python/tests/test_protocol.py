"""The decorator by itself, and against a gateway that misbehaves."""

import asyncio
import dataclasses
import inspect
import socket
import sys
import threading
import typing
from datetime import timedelta
from decimal import Decimal

import belay
import pytest
import requests
from servers import serving

RUN = (200, {"action": "run", "step": "1.0", "key": "k", "attempt": 1})
DONE = (200, {"again": False})


@pytest.fixture
def stand_in(monkeypatch):
    """Gives its `replies` in turn: (status, body), a function that returns one, or None to hang up."""

    def answer(request):
        server.requests.append({"path": request.path, "token": request.headers["Belay-Token"], **request.json})
        reply = server.replies.pop(0) if server.replies else None
        return reply() if callable(reply) else reply

    with serving(answer) as server:
        server.requests, server.replies = [], []
        monkeypatch.setenv("BELAY_URL", f"{server.url}/runs/r1")
        yield server


def never():
    pytest.fail("the tool ran")


@dataclasses.dataclass
class Receipt:
    amounts: list[Decimal]


def test_without_a_gateway_it_calls_straight_through():
    @belay.tool
    def first():
        return belay.key()

    @belay.tool
    async def second():
        return belay.key()

    assert len({first(), first(), asyncio.run(second())}) == 3
    with pytest.raises(RuntimeError, match="only inside"):
        belay.key()
    with pytest.raises(ZeroDivisionError):
        belay.tool(lambda: 1 / 0)()


def test_what_frameworks_read_of_a_function_is_kept():
    async def charge(invoice: "str", *, cents: int = 1) -> "Receipt":
        """Charge."""

    wrapped = belay.tool(charge)
    for read in inspect.signature, inspect.getdoc, inspect.iscoroutinefunction, typing.get_type_hints:
        assert read(wrapped) == read(charge)
    assert wrapped.__name__ == "charge"


def test_mistakes_are_refused_at_decoration():
    def generator():
        yield

    for function, options in (never, {"effect": "wirte"}), (never, {"ignore": ["db"]}), (generator, {}), ("x", {}):
        with pytest.raises((TypeError, ValueError)):
            belay.tool(function, **options)


def test_a_claim_holds_only_the_models_arguments(stand_in, monkeypatch):
    context = type("RunContext", (), {"__module__": "pydantic_ai.tools", "tool_call_id": "call_7"})()

    class Billing:
        @belay.tool(name="pay", effect="keyed", ignore=["db"])
        def charge(self, ctx, db, cents, config: "RunnableConfig", unit="EUR", *more, **rest):  # noqa: F821
            return belay.key()

    monkeypatch.setenv("BELAY_TOKEN", "secret")
    stand_in.replies = [RUN, DONE]
    assert Billing().charge(context, object(), 5, {}, memo="m") == "k"
    claim, report = stand_in.requests
    assert claim == {
        "editable": True,
        "path": "/runs/r1/claim",
        "token": "secret",
        "tool": "pay",
        "effect": "keyed",
        "arguments": {"cents": 5, "unit": "EUR", "memo": "m"},
        "optional": ["unit"],
        "call_id": "call_7",
        "nonce": claim["nonce"],
    }
    assert report == {"path": "/runs/r1/report", "token": "secret", "step": "1.0", "attempt": 1, "result": "k"}


def test_a_replay_is_typed_without_pydantic(stand_in, monkeypatch):
    monkeypatch.delitem(sys.modules, "pydantic", raising=False)

    @belay.tool
    def charge() -> Receipt:
        never()

    stand_in.replies = [(200, {"action": "replay", "result": r}) for r in ({"amounts": ["1.10"]}, "settled by hand")]
    assert [charge(), charge()] == [Receipt([Decimal("1.10")]), "settled by hand"]


def test_lost_replies_are_asked_for_again_and_the_tool_runs_once(stand_in):
    ledger = []
    stand_in.replies = [None, (503, {}), RUN, (429, {}), None, DONE]
    belay.tool(lambda: ledger.append(1))()
    assert ledger == [1]
    assert stand_in.requests == [stand_in.requests[0]] * 3 + [stand_in.requests[3]] * 3


def test_without_an_answer_the_tool_does_not_run(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("BELAY_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/runs/r1")
        with pytest.raises(belay.Unavailable):
            belay.tool(never, patience=0.1)()


@pytest.mark.parametrize("reply", [(200, {}), (200, "<html>"), (404, []), (401, {"error": {"message": "no token"}})])
def test_nor_does_it_on_any_answer_but_run(stand_in, reply):
    stand_in.replies = [reply]
    with pytest.raises(belay.Refused):
        belay.tool(never)()


@pytest.mark.parametrize("url", ["/runs/r1", "http:///runs/r1", "http://127.0.0.1:port/runs/r1"])
def test_a_malformed_url_is_named(monkeypatch, url):
    monkeypatch.setenv("BELAY_URL", url)
    with pytest.raises(belay.Refused, match="must look like"):
        belay.tool(never)()


def test_proxy_settings_are_ignored(stand_in, monkeypatch):
    monkeypatch.setenv("http_proxy", stand_in.url)
    monkeypatch.setenv("no_proxy", "")
    stand_in.replies = [RUN, DONE]
    belay.tool(lambda: None)()
    assert stand_in.requests[0]["path"] == "/runs/r1/claim"  # A proxy would have been sent the whole URL.


def test_a_report_that_cannot_be_delivered_loses_nothing(stand_in, caplog):
    stand_in.replies = [RUN]
    assert belay.tool(lambda: "receipt", patience=0.2)() == "receipt"
    assert len(stand_in.requests) > 2
    assert "not recorded" in caplog.text


def test_a_result_that_json_cannot_hold_is_recorded_as_text(stand_in):
    loop = []
    loop.append(loop)
    stand_in.replies = [RUN, DONE, RUN, DONE]
    assert belay.tool(lambda: loop)() is loop
    belay.tool(lambda: [float("nan")])()
    assert [stand_in.requests[1]["result"], stand_in.requests[3]["result"]] == ["[[...]]", ["nan"]]


def test_an_inner_tools_proof_does_not_hold_for_the_outer(stand_in):
    @belay.tool
    def inner():
        raise belay.NotRun

    stand_in.replies = [RUN, (200, {**RUN[1], "key": "inner"}), DONE, DONE]
    with pytest.raises(belay.NotRun):
        belay.tool(lambda: inner())()
    assert [report["error"]["kind"] for report in stand_in.requests[2:]] == ["not_run", "unknown"]


def test_a_cancelled_tool_is_unknown_and_not_retried(stand_in):
    @belay.tool(effect="keyed")
    async def charge():
        asyncio.current_task().cancel()
        await asyncio.Future()

    stand_in.replies = [RUN, (200, {"again": True})]
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(charge())
    assert [request.get("error", {}).get("kind") for request in stand_in.requests] == [None, "unknown"]


def test_a_claim_granted_after_cancellation_is_handed_back(stand_in):
    left, reported = threading.Event(), threading.Event()

    @belay.tool
    async def charge():
        never()

    stand_in.replies = [lambda: left.wait() and RUN, lambda: reported.set() or DONE]
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(charge(), 0.01))
    left.set()
    assert reported.wait(30)
    assert stand_in.requests[1]["error"]["kind"] == "fail"


def test_an_address_without_a_run_protects_nothing_outside_a_scope(stand_in, monkeypatch):
    monkeypatch.setenv("BELAY_URL", stand_in.url)
    assert belay.step(lambda: "ran")() == "ran"
    assert stand_in.requests == []


def test_a_policy_has_only_the_fields_that_are_set(stand_in):
    def by_mail(invoice): ...

    options = {"attempts": 2, "backoff": 0.25, "max_wait": 0, "timeout": timedelta(minutes=1), "corrections": 0}
    stand_in.replies = [RUN, DONE]
    belay.tool(lambda invoice: 1, fallback=by_mail, once_by="invoice", approve=lambda invoice: False, **options)(17)
    assert stand_in.requests[0]["policy"] == {
        "attempts": 2,
        "base_ms": 250,
        "max_wait_ms": 0,
        "timeout_ms": 60000,
        "corrections": 0,
        "once_by": ["invoice"],
        "fallbacks": ["by_mail"],
    }


@pytest.mark.parametrize(
    "memo",
    [
        {"signal": {"class": "os.system", "first": "true", "keywords": {}}},
        {"value": {"$": "subprocess.Popen", "v": {"args": "true"}}},
    ],
)
def test_a_class_that_the_journal_names_is_not_made(stand_in, memo):
    stand_in.replies = [(200, {"action": "replay", "step": "1", "result": 1, "memo": memo})]
    with pytest.raises(belay.Refused, match="can't be made again"):
        belay.tool(never)()


def test_a_gateway_lost_between_attempts_does_not_say_that_the_tool_has_not_run(stand_in):
    stand_in.replies = [RUN, (200, {"again": True})]
    with pytest.raises(ZeroDivisionError):
        belay.tool(lambda: 1 / 0, effect="keyed", patience=0)()


@pytest.mark.parametrize(
    ("tools", "named"),
    [
        ({"pay_out": "Pays a supplier. Takes cents."}, "pay_out"),
        ({"Billing-pay_out": "Pays  a\nsupplier."}, "Billing-pay_out"),
        ({"pay_out": "Pays a customer."}, None),
        ({"repay_out": "Pays a supplier."}, None),
        ({"pay_out": "Pays a supplier.", "plain_pay_out": "Pays a supplier."}, "pay_out"),
        ({"a-pay_out": "Pays a supplier.", "b-pay_out": "Pays a supplier."}, None),
        ({"zähle, bitte": "Anything."}, "z%C3%A4hle%2C%20bitte"),
        ({"Billing-zähle, bitte": "Anything."}, None),
        ({"own_step": "", "collected": ""}, None),
    ],
)
def test_only_tools_that_are_sure_to_claim_are_named_as_wrapped(stand_in, tools, named):
    @belay.tool
    def pay_out():
        """Pays a supplier.

        More words.
        """

    alive = belay.tool(never, name="zähle, bitte"), belay.step(never, name="own_step")
    belay.tool(never, name="collected")
    offered = [{"name": name, "description": description} for name, description in tools.items()]
    chat = {"model": "m", "messages": []}
    bodies = {
        "chat/completions": {**chat, "tools": [{"type": "function", "function": each} for each in offered]},
        "responses": {"model": "m", "input": "", "tools": [{"type": "function", **each} for each in offered]},
        "messages": {**chat, "tools": offered},
        "models/m:generateContent": {"contents": [], "tools": [{"functionDeclarations": offered}]},
    }
    stand_in.replies = [(200, {"run_id": "r2"}), *[(200, {})] * 5]
    with belay.run("r2"):
        for path, body in bodies.items():
            requests.post(f"{stand_in.url}/v1/{path}", json=body)
    assert [request.headers["Belay-Wrapped"] for request in stand_in.seen[1:5]] == [named] * 4
    del alive
