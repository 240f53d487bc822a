"""What tells one step from another, and which store knows it."""

import belay
import pydantic
import pytest


def test_arguments_that_the_gateway_cannot_tell_apart_lose_no_write(run_id):
    amounts, ledger = [1, 1.0, 10**30, 1e30, 0, -0.0, [2], [2.0], "\udc80", "\udc81", "\ufffd"], []

    @belay.step
    def pay(amount):
        ledger.append(amount)
        return len(ledger)

    for _ in range(2):
        with belay.run(run_id):
            assert [pay(amount) for amount in amounts] == list(range(1, len(amounts) + 1))


class Customer:
    def __str__(self):
        return "John Smith"


@pytest.mark.parametrize("payer", [pydantic.SecretStr("4242"), Customer()])
def test_an_argument_whose_text_may_hide_its_value_is_refused(run_id, payer):
    @belay.step(once_by="payer")
    def charge(payer):
        pytest.fail("the next payer would get this receipt")

    with belay.run(run_id), pytest.raises(TypeError, match="such as its id"):
        charge(payer)


@pytest.mark.parametrize("retries", [0, 2])
def test_retries_are_the_attempts_after_the_first(run_id, retries):
    tried = []

    @belay.step(name=run_id, retries=retries)
    def charge():
        tried.append(True)
        raise belay.NotRun

    with pytest.raises(belay.NotRun), belay.run(run_id):
        charge()
    assert len(tried) == retries + 1
    with pytest.raises(ValueError, match="only one"):
        belay.step(charge, retries=retries, attempts=1)


def test_a_later_private_gateway_keeps_the_store_after_a_chdir(python):
    done = python(
        """
        import os, belay

        @belay.step
        def charge():
            print("charged", flush=True)

        with belay.run("invoice-17"):
            charge()
        os.mkdir("elsewhere")
        os.chdir("elsewhere")
        if os.fork():
            os.wait()
        else:
            with belay.run("invoice-17"):
                charge()
            print("replayed")
        """
    )
    assert done.stdout.split() == ["charged", "replayed"], done.stderr


def test_a_write_in_a_process_pool_warns_that_it_is_unprotected(python):
    done = python(
        """
        import multiprocessing, belay

        @belay.step
        def charge(invoice):
            return invoice

        with belay.run("invoice-17"), multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(charge, ["17"])
        """
    )
    assert "charge is not protected" in done.stderr
