"""Steps inside steps, and scopes inside generators."""

import asyncio
import contextlib
import contextvars
from concurrent.futures import ThreadPoolExecutor

import belay
import pytest


@pytest.fixture
def charge(run_id):
    @belay.step(name=f"charge-{run_id}")
    def charge(invoice):
        charge.ledger.append(invoice)
        return f"receipt-{len(charge.ledger)}"

    charge.ledger = []
    return charge


def on_a_thread(function, *arguments):
    with ThreadPoolExecutor() as pool:
        return pool.submit(function, *arguments).result()


@pytest.mark.parametrize("reach", [lambda function, *arguments: function(*arguments), on_a_thread])
@pytest.mark.parametrize("second", ["17", "18"])
def test_a_replayed_step_counts_the_steps_inside_it(run_id, charge, reach, second):
    @belay.step
    def pay(invoice):
        return reach(charge, invoice)

    @belay.step
    def order(invoice):
        return pay(invoice)

    with contextlib.suppress(KeyError), belay.run(run_id):
        order("17")
        raise KeyError
    for _ in range(2):
        with belay.run(run_id):
            assert (order("17"), charge(second)) == ("receipt-1", "receipt-2")
    assert charge.ledger == ["17", second]


def test_a_retry_replays_the_writes_inside_it_and_reads_afresh(run_id, charge):
    states = ["pending", "settled"]

    @belay.step(effect="read")
    def state():
        return states.pop(0)

    @belay.step(effect="idempotent", retries=1)
    async def settle():
        receipt = charge("17")
        if state() == "pending":
            raise TimeoutError
        return receipt

    for _ in range(2):
        with belay.run(run_id):
            assert (asyncio.run(settle()), charge("17")) == ("receipt-1", "receipt-2")
    assert charge.ledger == ["17", "17"]


def test_another_runs_result_brings_none_of_its_steps(run_id, charge):
    @belay.step(once_by="invoice")
    def order(invoice):
        return charge(invoice)

    with belay.run(f"{run_id}-a"):
        order(run_id)
    for _ in range(2):
        with belay.run(f"{run_id}-b"):
            assert (order(run_id), charge(run_id)) == ("receipt-1", "receipt-2")


@contextlib.contextmanager
def job(run_id):
    with belay.run(run_id):
        yield


@pytest.mark.parametrize("scope", [belay.run, job])
def test_a_generator_keeps_its_scope_when_each_item_has_a_new_context(run_id, charge, scope):
    def respond():
        with scope(run_id):
            yield "Working."
            yield charge("17")
            yield on_a_thread(charge, "18")

    for _ in range(2):
        response = respond()
        items = [contextvars.copy_context().run(next, response, None) for _ in range(4)]
        assert items == ["Working.", "receipt-1", "receipt-2", None]


def test_an_async_generator_keeps_its_scope_when_each_item_has_a_new_task(run_id, charge):
    async def respond():
        async with belay.run(run_id):
            yield "Working."
            yield charge("17")

    async def read(response):
        return [await asyncio.ensure_future(anext(response, None)) for _ in range(3)]

    for _ in range(2):
        assert asyncio.run(read(respond())) == ["Working.", "receipt-1", None]


def test_generators_that_take_turns_keep_their_own_scopes(run_id, charge):
    def respond(name):
        with belay.run(f"{run_id}-{name}"):
            yield "Working."
            yield charge("17")

    first, second = respond("a"), respond("b")
    assert [next(first), next(second), next(first), next(second)][2:] == ["receipt-1", "receipt-2"]
    first.close()
    second.close()
    assert charge("outside") == "receipt-3"
    assert [list(respond(name))[1] for name in "ab"] == ["receipt-1", "receipt-2"]


def test_a_scope_that_a_generators_code_enters_nests_in_its_own(run_id, charge):
    def inner():
        with belay.run(f"{run_id}-inner"):
            return on_a_thread(charge, "17")

    def respond():
        with belay.run(run_id):
            yield inner()
            yield charge("17")

    assert list(respond()) == ["receipt-1", "receipt-2"]
    assert inner() == "receipt-1"


def test_a_pool_that_a_generator_has_used_does_not_keep_its_scope(run_id, charge):
    def respond(pool):
        with belay.run(run_id):
            yield pool.submit(charge, "17").result()

    with ThreadPoolExecutor(1) as pool:
        response = respond(pool)
        assert contextvars.copy_context().run(next, response) == "receipt-1"
        response.close()  # A worker that had kept this scope would now refuse to write.
        assert pool.submit(charge, "17").result() == "receipt-2"


def test_the_reader_of_an_abandoned_generator_is_not_taken_for_its_stray_work(run_id, charge):
    async def respond():
        async with belay.run(run_id):
            yield "Working."

    async def read():
        response = respond()
        await anext(response)
        await asyncio.ensure_future(response.aclose())  # As the event loop does after a `break`.
        return charge("outside")

    assert asyncio.run(read()) == "receipt-1"


def test_a_replayed_step_counts_the_steps_of_an_equal_call_that_raised(run_id, charge):
    @belay.step
    def order():
        if charge("17") == "receipt-1":
            raise belay.Fail("out of stock")

    def job():
        try:
            order()
        except belay.Fail:
            order()

    with contextlib.suppress(KeyError), belay.run(run_id):
        job()
        raise KeyError
    with belay.run(run_id):
        job()
        assert charge("17") == "receipt-3"


def test_a_read_inside_a_check_is_never_replayed(run_id):
    ledger, faults = [], [OSError("reset"), KeyboardInterrupt()]

    @belay.step(effect="read")
    def find():
        return "receipt" if belay.key() in ledger else None

    @belay.step(name=f"charge-{run_id}", check=lambda: find(), settle_after=0, backoff=0.001)
    def charge():
        if len(faults) < 2:
            ledger.append(belay.key())
        raise faults.pop(0)

    with contextlib.suppress(KeyboardInterrupt), belay.run(run_id):
        charge()
    with belay.run(run_id):
        assert charge() == "receipt"
    assert len(ledger) == 1
