"""Entering and leaving a run's scope, on this process's private gateway."""

import asyncio
import contextlib
import contextvars
import multiprocessing.pool
import pickle
import re
import shlex
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import belay
import pytest
from conftest import DEADLINE, cli


@belay.step
def receipt():
    """Its value is new for each run, and the same in each start of one."""
    return belay.key()


def first_receipt(run_id):
    with belay.run(run_id):
        return receipt()


def test_a_run_that_has_succeeded_is_replayed(run_id):
    with belay.run(run_id) as run:
        first = receipt(), receipt()
        assert (run.id, run.status, run.mcp_url) == (run_id, None, f"{run.url}/mcp")
    assert run.status == "succeeded"
    with belay.run(run_id):
        assert (receipt(), receipt()) == first
    assert len({*first, receipt()}) == 3


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (KeyError("x"), "failed"),
        (KeyboardInterrupt(), "running"),
        (SystemExit(2), "running"),
        (SystemExit(0), "succeeded"),
    ],
)
def test_an_exception_propagates_and_is_recorded(run_id, error, status):
    with pytest.raises(type(error)) as raised, belay.run(run_id) as run:
        first = receipt()
        raise error
    assert (raised.value, run.status) == (error, status)
    assert first_receipt(run_id) == first


@pytest.mark.parametrize("bad", ["", ".", "..", "é" * 101, "\ud800", 17, None])
def test_a_bad_id_is_refused_at_once(bad):
    with pytest.raises((TypeError, ValueError), match="id"):
        belay.run(bad)


@pytest.mark.parametrize("odd", ["a/b", "../x", "50% ?#&", "Zoë 🧗", "-n", "%2F"])
def test_an_id_stays_text(run_id, odd):
    first = first_receipt(odd + run_id)
    assert first_receipt(odd + run_id) == first
    assert cli("show", "--", odd + run_id)["status"] == "succeeded"


def test_a_pause_names_the_step_and_the_command_that_settles_it(run_id):
    run_id, ledger = f"-it's {run_id}", []

    @belay.step
    def charge():
        ledger.append(1)
        raise TimeoutError

    with pytest.raises(belay.Paused) as leaving, belay.run(run_id):
        charge()
    assert isinstance(leaving.value.__cause__, TimeoutError)
    with pytest.raises(belay.Paused) as entering, belay.run(run_id):
        pytest.fail("the body ran")
    paused = pickle.loads(pickle.dumps(entering.value))
    assert (paused.run_id, paused.step, paused.tool, paused.kind) == (run_id, "1", "charge", "unknown")

    cli(*shlex.split(re.search("`belay (.*?)`", str(paused))[1]))
    with belay.run(run_id):
        assert charge() == "RESULT"
    assert ledger == [1]


def test_a_pause_is_raised_even_if_the_body_swallows_it(run_id):
    with pytest.raises(belay.Paused, match="belay approve"), belay.run(run_id), contextlib.suppress(Exception):
        belay.step(lambda: None, approve=True)()


def test_a_cancelled_run_is_refused(run_id):
    with pytest.raises(KeyError), belay.run(run_id):
        raise KeyError(receipt())
    cli("cancel", run_id)
    with pytest.raises(belay.Refused, match="cancelled"):
        first_receipt(run_id)


def test_a_note_is_logged_once(python):
    done = python("""
        import belay
        for job in "abc":
            with belay.run(job):
                pass
    """)
    assert done.stderr.count("nothing that it did was protected") == 1


def test_the_same_id_joins_and_another_nests(run_id):
    with belay.run(run_id) as outer:
        with belay.run(f"{run_id}-inner") as inner:
            nested = receipt()
            with belay.run(run_id):
                joined = receipt()
        assert (inner.status, outer.status) == ("succeeded", None)
        after = receipt()
    assert first_receipt(f"{run_id}-inner") == nested
    with belay.run(run_id):
        assert (receipt(), receipt()) == (joined, after)


def test_scopes_of_one_run_take_turns(run_id):
    inside = []

    async def job():
        async with belay.run(run_id):
            inside.append("in")
            value = await asyncio.to_thread(receipt)
            inside.append("out")
            return value

    async def main():
        return await asyncio.gather(*(job() for _ in range(5)))

    assert len(set(asyncio.run(main()))) == 1
    assert inside == ["in", "out"] * 5


def test_a_blocking_scope_that_would_deadlock_its_loop_is_refused(run_id):
    async def main():
        inside, leave = asyncio.Event(), asyncio.Event()

        async def holder():
            async with belay.run(run_id):
                inside.set()
                await leave.wait()

        task = asyncio.create_task(holder())
        await inside.wait()
        with pytest.raises(RuntimeError, match="async with"):
            first_receipt(run_id)
        leave.set()
        await task
        first_receipt(run_id)

    asyncio.run(main())


def test_many_scopes_and_calls_do_not_starve_each_other(run_id):
    count, arrived = 80, []

    async def main():
        together = asyncio.Event()

        @belay.step
        async def meet():
            arrived.append(1)
            if len(arrived) == count:
                together.set()
            await together.wait()
            return belay.key()

        async def job(number):
            async with belay.run(f"{run_id}-{number}"):
                return await meet()

        return await asyncio.wait_for(asyncio.gather(*map(job, range(count))), DEADLINE)

    assert len(set(asyncio.run(main()))) == count


@pytest.mark.parametrize("answered", [False, True])
@pytest.mark.parametrize("awaits", range(1, 5))
def test_cancellation_at_any_await_leaves_no_scope_open_and_one_write(run_id, awaits, answered):
    """The awaits are for entering, the claim, the report and leaving."""
    ledger = []

    @belay.step
    async def charge():
        ledger.append(1)

    async def job():
        async with belay.run(run_id):
            await charge()

    async def main():
        cancelled = job()
        for number in range(1, awaits + 1):
            waiting = cancelled.send(None)
            if number < awaits or answered:
                await asyncio.wait([waiting])
        with pytest.raises(asyncio.CancelledError):
            waiting = cancelled.throw(asyncio.CancelledError())
            while True:
                await asyncio.wait([waiting])
                waiting = cancelled.send(None)
        await asyncio.wait_for(job(), DEADLINE)

    asyncio.run(main())
    assert ledger == [1]


def test_a_scope_that_is_cancelled_while_it_waits_its_turn_gives_up(run_id):
    async def enter():
        async with belay.run(run_id):
            pytest.fail("the body ran")

    async def main():
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(enter(), 0.05)

    with belay.run(run_id):
        contextvars.Context().run(asyncio.run, main())
        for thread in threading.enumerate():
            if thread.name == "belay":
                thread.join(DEADLINE)
                assert not thread.is_alive()
    first_receipt(run_id)


def on_thread(work):
    values = []
    thread = threading.Thread(target=lambda: values.append(work()))
    thread.start()
    thread.join()
    return values[0]


def on_subclass(work):
    class Worker(threading.Thread):
        def run(self):
            self.value = work()

    worker = Worker()
    worker.start()
    worker.join()
    return worker.value


def on_executor(work):
    async def main():
        return await asyncio.get_running_loop().run_in_executor(None, work)

    return asyncio.run(main())


@pytest.mark.parametrize("hand_over", [on_thread, on_subclass, on_executor, lambda w: on_thread(lambda: on_thread(w))])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_scope_and_nothing_else_follows_work_to_threads(run_id, hand_over, intercept):
    other = contextvars.ContextVar("other", default="unset")
    other.set("set")
    with belay.run(run_id, intercept=intercept):
        value, seen = hand_over(lambda: (receipt(), other.get()))
    assert (first_receipt(run_id) == value, seen) == (intercept, "unset")


@pytest.mark.parametrize("make", [ThreadPoolExecutor, multiprocessing.pool.ThreadPool])
def test_a_pools_worker_serves_each_item_in_its_own_scope(run_id, make):
    def through_pool():
        return next(iter(pool.map(lambda _: receipt(), [0])))

    def other_job():
        with belay.run(f"{run_id}-other"):
            return through_pool()

    with belay.run(run_id), make(1) as pool:
        own = through_pool()
        outside = contextvars.Context().run(through_pool)
        other = contextvars.Context().run(other_job)
    assert first_receipt(f"{run_id}-other") == other
    with belay.run(run_id):
        assert receipt() == own
        assert receipt() != outside


def test_work_that_outlives_a_scope_that_has_succeeded_is_outside_any(run_id):
    with belay.run(run_id):
        stray = contextvars.copy_context()
    assert stray.run(receipt) != first_receipt(run_id)


def test_a_call_in_flight_still_reports_after_its_scope(run_id):
    began, finish = threading.Event(), threading.Event()

    @belay.step
    def slow():
        began.set()
        finish.wait(DEADLINE)
        return time.time_ns()

    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(belay.Paused, match="no result came back"), belay.run(run_id):
            late = pool.submit(slow)
            began.wait(DEADLINE)
        finish.set()
    with belay.run(run_id):
        assert slow() == late.result()


@pytest.mark.parametrize("hand_over", [lambda work: work(), on_thread, on_executor])
@pytest.mark.parametrize("ending", ["an error", "an interruption", "a pause"])
def test_work_that_outlives_an_unfinished_scope_may_only_read(run_id, ending, hand_over):
    def late():
        with pytest.raises(belay.Refused, match="wait for this work inside the scope"):
            belay.step(lambda: pytest.fail("the write ran"))()
        return belay.step(lambda: "read", effect="read")(), first_receipt(f"{run_id}-own")

    with pytest.raises((KeyError, KeyboardInterrupt, belay.Paused)), belay.run(run_id):
        stray = contextvars.copy_context()
        if ending != "a pause":
            raise KeyError if ending == "an error" else KeyboardInterrupt
        with contextlib.suppress(belay.Paused):
            belay.step(lambda: None, approve=True)()
    assert stray.run(hand_over, late) == ("read", first_receipt(f"{run_id}-own"))
    assert receipt()  # The code after the scope is not its work.
