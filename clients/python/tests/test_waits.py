"""Waits, approvals and tenants, with the real gateway."""

import asyncio
import datetime
import decimal
import time

import belay
import pytest
from conftest import cli


def pauses(run_id, work, **options):
    with pytest.raises(belay.Paused) as raised, belay.run(run_id, **options):
        work()
    return raised.value


def test_a_sleep_says_when_to_come_back_and_keeps_its_first_time(run_id):
    def work():
        belay.sleep(datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=2))

    until = pauses(run_id, work).until
    time.sleep(max(0, until.timestamp() - time.time()))
    with belay.run(run_id):
        work()
    assert pauses(run_id + "b", lambda: belay.sleep(3600)).until.timestamp() > time.time() + 3000


def test_signals_answers_and_timeouts_are_replayed(run_id):
    got = []

    def work():
        got[:] = [belay.wait_for_signal("paid")]
        with pytest.raises(belay.TimedOut):
            belay.wait_for_signal("paid", timeout=0)
        got.append(asyncio.run(belay.aio.ask("How many?")))
        got.append(belay.wait_for_signal("paid"))

    assert pauses(run_id, work).kind == "signal"
    for _ in range(2):
        belay.send_signal(run_id, "paid", {"cents": 5}, id="event-1")
    asked = pauses(run_id, work)
    belay.send_signal(run_id, "paid", "late")
    cli("answer", run_id, asked.step, "17")
    with belay.run(run_id):
        work()
    assert got == [{"cents": 5}, "17", "late"]
    with pytest.raises(belay.Refused, match="no run"):
        belay.send_signal(run_id + "b", "paid")


def test_a_step_is_called_and_undone_with_the_approved_arguments(run_id):
    books = []

    @belay.step(approve=True, undo=lambda _, amount: books.append(-amount))
    def pay(amount: decimal.Decimal, *, memo=()):
        books.extend([amount, memo])

    def work():
        pay(decimal.Decimal(900), memo=("rent",))

    step = pauses(run_id, work).step
    cli("approve", run_id, step, "--arguments", '{"amount": 90, "memo": ["rent"]}')
    assert "must keep its JSON type" in str(pauses(run_id, work))
    cli("approve", run_id, step, "--arguments", '{"amount": "90", "memo": ["rent"]}')
    for _ in range(2):
        with belay.run(run_id):
            work()
    belay.undo(run_id, functions=[pay])
    assert books == [decimal.Decimal(90), ("rent",), decimal.Decimal(-90)]


def test_an_approval_expires(run_id):
    pay = belay.step(lambda: pytest.fail("it ran"), approve=True, approval_expires=0.001)
    cli("approve", run_id, pauses(run_id, pay).step)
    assert "has expired" in str(pauses(run_id, pay))


def test_a_permanent_failure_can_go_to_a_person(run_id):
    @belay.step(on_permanent="escalate")
    def charge():
        raise belay.Fail("declined")

    def work():
        try:
            return charge()
        except belay.Fail:
            pytest.fail("the code was told")

    cli("resolve", run_id, pauses(run_id, work).step, "--done", "by phone")
    with belay.run(run_id):
        assert work() == "by phone"


def test_tenants_are_kept_apart(run_id):
    @belay.step(once_by="order")
    def charge(order):
        return belay.current_run().id

    for suffix, scope, receipt in ("a", "Ünï/a b", "a"), ("b", "beta", "b"), ("c", "beta", "b"):
        with belay.run(run_id + suffix, scope=scope, metadata={"user": "a&b=ç"}):
            assert charge(run_id) == run_id + receipt
    with belay.run(run_id + "a", scope="Ünï/a b", metadata={"user": "other"}):
        assert belay.current_run() == (run_id + "a", "Ünï/a b", {"user": "a&b=ç"})
    for scope in "beta", "":
        with pytest.raises(belay.Refused, match="another scope"), belay.run(run_id + "a", scope=scope):
            pytest.fail("it ran")
        with pytest.raises(belay.Refused, match="another scope"):
            belay.undo(run_id + "a", scope=scope)
    assert cli("show", run_id + "a")["status"] == "succeeded"
