"""The decorator against the real gateway. Asking the model again stands for an agent that was started again."""

import asyncio
import dataclasses
from decimal import Decimal

import belay
import pydantic
import pytest

BIG = 2**70 + 1


@dataclasses.dataclass
class Line:
    account: int
    amount: Decimal
    unit: str = "EUR"


class Order(pydantic.BaseModel):
    lines: list[Line]
    buyer: str = pydantic.Field(alias="buyerName")
    urgent: bool = False


def test_a_finished_call_is_replayed_with_its_type_and_every_digit(model_calls):
    ledger = []

    @belay.tool
    def charge(account: int, currency: str = "EUR") -> Line:
        ledger.append(account)
        return Line(account, Decimal("10.50"), currency)

    for _ in range(2):
        model_calls("charge", {"account": BIG})
        assert charge(BIG) == Line(BIG, Decimal("10.50"))
    assert ledger == [BIG]


@pytest.mark.parametrize("flattened", [False, True])
@pytest.mark.parametrize("amount", [10.5, "10.50"])
def test_parsed_arguments_match_what_the_model_wrote(model_calls, amount, flattened):
    @belay.tool
    def place(order: Order) -> str:
        return order.buyer

    order = {"buyerName": "Zoë", "lines": [{"account": BIG, "amount": amount}]}
    model_calls("place", order if flattened else {"order": order})
    assert place(Order.model_validate(order)) == "Zoë"


def test_a_write_that_the_model_did_not_ask_for_is_not_run(model_calls):
    charge = belay.tool(lambda account, currency="EUR": pytest.fail("ran"), name="charge")
    model_calls("charge", {"account": BIG})
    for arguments in (BIG + 1,), (BIG, "USD"):
        with pytest.raises(belay.Refused):
            charge(*arguments)


def test_a_write_of_unknown_outcome_is_not_run_again(model_calls):
    ledger = []

    @belay.tool
    def charge():
        ledger.append(1)
        raise TimeoutError

    model_calls("charge", {})
    with pytest.raises(TimeoutError):
        charge()
    with pytest.raises(belay.Refused):
        charge()
    assert ledger == [1]


@pytest.mark.parametrize(("effect", "error"), [("write", belay.NotRun), ("keyed", TimeoutError), ("read", OSError)])
def test_what_is_safe_is_retried_under_one_key(model_calls, effect, error):
    keys = []

    @belay.tool(effect=effect)
    async def charge():
        keys.append(belay.key())
        if len(keys) < 3:
            raise error
        return "receipt"

    model_calls("charge", {})
    assert asyncio.run(charge()) == "receipt"
    assert keys == [keys[0]] * 3


@pytest.mark.parametrize("error", [belay.Fail, belay.Correct])
def test_a_failure_is_final(model_calls, error):
    @belay.tool
    def charge():
        raise error("card declined")

    model_calls("charge", {})
    with pytest.raises(error):
        charge()
    model_calls("charge", {})
    with pytest.raises(belay.Refused, match="card declined"):
        charge()


def test_equal_parallel_calls_all_run_under_their_own_keys(model_calls):
    async def main():
        started, together = [], asyncio.Event()

        @belay.tool
        async def charge():
            started.append(1)
            if len(started) == 8:
                together.set()
            await together.wait()
            return belay.key()

        return await asyncio.wait_for(asyncio.gather(*(charge() for _ in range(8))), 30)

    model_calls("charge", *[{}] * 8)
    assert len(set(asyncio.run(main()))) == 8
