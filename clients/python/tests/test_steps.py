"""Steps, and the policies that the engine carries out for a decorated function."""

import asyncio
import dataclasses
import datetime
import enum
import sys
import threading
import typing
import uuid
from decimal import Decimal
from pathlib import Path

import belay
import pydantic
import pytest
from conftest import cli


class Unit(enum.Enum):
    EUR = "EUR"


class Point(typing.NamedTuple):
    x: int
    unit: Unit


@dataclasses.dataclass
class Line:
    amounts: dict[int, Decimal]
    paid: datetime.datetime | None
    points: tuple[Point, ...]


class Invoice(pydantic.BaseModel):
    total: Decimal
    tags: set[str]


NOON = datetime.datetime(2026, 1, 2, 12, tzinfo=datetime.timezone.utc)
LINE = Line({1: Decimal("1.10")}, NOON.replace(tzinfo=None), (Point(1, Unit.EUR),))
RICH = [
    (1, 2),
    {3},
    {4: b"\xff"},
    {"$": 1},
    Decimal("1.10"),
    uuid.UUID(int=7),
    NOON,
    NOON.date(),
    Path("a"),
    float("inf"),
]


def replayed(run_id, value, hint):
    def make():
        return values.pop()

    values = [value]
    if hint:
        make.__annotations__["return"] = hint
    for _ in range(2):
        with belay.run(run_id):
            result = belay.step(make)()
    return result


@pytest.mark.parametrize(
    ("value", "hint"),
    [
        (None, str),
        ("123", None),
        ("a file name that is not UTF-8: \udcff", str),
        (1, float),
        ({"b": 10.0, "a": 2**70 + 1, "<&>": "\u2028é"}, dict),
        (RICH, None),
        (datetime.timedelta(days=1, microseconds=1), None),
        (LINE, Line),
        ([Invoice(total="1.10", tags={"a"})], list[Invoice]),
    ],
)
def test_a_replay_equals_the_first_value(run_id, value, hint, caplog):
    assert repr(replayed(run_id, value, hint)) == repr(value)
    assert not caplog.text


def test_it_does_without_pydantic(run_id, monkeypatch):
    monkeypatch.delitem(sys.modules, "pydantic")
    assert repr(replayed(run_id, [LINE, None], list[Line | None])) == repr([LINE, None])


def test_a_value_that_a_replay_would_change_gets_a_warning(run_id, caplog):
    assert replayed(run_id, Unit.EUR, None) == "EUR"
    assert "return annotation" in caplog.text


def test_a_call_that_raised_does_not_count(run_id):
    answers = [belay.Fail("declined"), "first", "second"]

    @belay.step
    def charge():
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    with belay.run(run_id):
        with pytest.raises(belay.Fail):
            charge()
        assert [charge(), charge()] == ["first", "second"]
    with belay.run(run_id):
        assert [charge(), charge()] == ["first", "second"]


def test_a_decline_is_replayed_once_another_write_has_taken_its_place(python):
    code = """
        import os, sys, belay

        class Declined(belay.Fail):
            def __init__(self, card, code):
                super().__init__(f"card {card} was declined")
                self.code = code

        @belay.step
        def charge(card):
            if card == "A" and sys.argv[1] == "first":
                raise Declined(card, 51)
            print("charged", card, flush=True)

        with belay.run("job"):
            try:
                charge("A")
            except Declined as error:
                print(error, error.code, flush=True)
                charge("B")
            if sys.argv[1] == "first":
                os.kill(os.getpid(), 9)
    """
    assert python(code, "first").stdout == "card A was declined 51\ncharged B\n"
    again = python(code, "again")
    assert (again.stdout, again.returncode) == ("card A was declined 51\n", 0), again.stderr


def test_equal_steps_at_once_are_each_made_and_replayed(run_id):
    @belay.step
    async def charge(cents):
        return belay.key()

    async def job():
        async with belay.run(run_id):
            return await asyncio.gather(*(charge(5) for _ in range(10)))

    first = asyncio.run(job())
    assert len(set(first)) == 10
    assert asyncio.run(job()) == first


def test_a_step_that_is_tried_again_after_a_cancellation_runs_once(run_id):
    ledger = []

    @belay.step
    async def charge():
        ledger.append(1)

    async def job():
        async with belay.run(run_id):
            claiming = asyncio.create_task(charge())
            await asyncio.sleep(0)
            claiming.cancel()
            await asyncio.wait([claiming])
            await charge()

    for _ in range(2):
        asyncio.run(job())
    assert ledger == [1]


def test_a_write_with_new_arguments_asks_while_earlier_ones_are_unreplayed(run_id):
    ledger = []
    charge = belay.step(lambda cents: ledger.append(cents), name="charge")
    with belay.run(run_id):
        charge(5)
    with pytest.raises(belay.Paused, match="approval"), belay.run(run_id):
        charge(6)
    assert ledger == [5]


@pytest.mark.parametrize("argument", [object(), [threading.Lock()], {"f": lambda: 0}, iter([1])])
def test_an_argument_without_stable_json_is_refused(run_id, argument):
    def charge(db):
        return "ran"

    with belay.run(run_id):
        with pytest.raises(TypeError, match=r"ignore=\['db'\]"):
            belay.step(charge)(argument)
        assert belay.step(charge, ignore=["db"])(argument) == "ran"


def test_data_that_is_too_large_is_named_as_the_cause(run_id, caplog):
    large = "x" * (33 << 20)
    with pytest.raises(belay.Paused, match="unknown"), belay.run(run_id):
        with pytest.raises(belay.Refused, match="claim is larger than the limit"):
            belay.step(lambda text: pytest.fail("it ran"))(large)
        assert belay.step(lambda: large)() is large
    assert "report is larger than the limit" in caplog.text


def test_a_set_is_the_same_argument_in_every_process(python):
    code = """
        import belay
        with belay.run("job"):
            print(belay.step(lambda tags: belay.key())(set("abcdefgh")))
    """
    first, second = (python(code, PYTHONHASHSEED=seed) for seed in "12")
    assert first.stdout == second.stdout != ""


def test_a_method_is_known_without_its_instance(run_id):
    class Billing:
        @belay.step(check=lambda self, cents: None)
        def charge(self, cents):
            return belay.key()

    with belay.run(run_id):
        first = Billing().charge(5)
    with belay.run(run_id):
        assert Billing().charge(cents=5) == first


def test_stop_iteration_reaches_the_caller_as_it_is(run_id):
    with belay.run(run_id), pytest.raises(StopIteration):
        belay.step(lambda: next(iter(())), effect="read", attempts=1)()


def test_attempts_and_then_the_fallbacks_in_order(run_id):
    tried = []

    def route(name):
        def quote(symbol):
            tried.append(name)
            if name != "third":
                raise OSError(name)
            return f"{symbol} from third"

        return quote

    quote = belay.step(
        route("first"), name=run_id, effect="read", attempts=2, fallback=[route("second"), route("third")]
    )
    with belay.run(run_id):
        assert quote("ACME") == "ACME from third"
    assert tried == ["first", "first", "second", "second", "third"]


@pytest.mark.parametrize("arrives", [True, False])
def test_a_check_settles_a_write_whose_reply_was_lost(run_id, arrives):
    ledger, sent = {}, []

    async def find(cents):
        return ledger.get(belay.key())

    @belay.step(check=find, settle_after=0)
    async def charge(cents) -> tuple:
        sent.append(cents)
        if arrives or len(sent) > 1:
            ledger[belay.key()] = ("receipt", cents)
        if len(sent) == 1:
            raise TimeoutError
        return ledger[belay.key()]

    async def job():
        async with belay.run(run_id):
            return await charge(5)

    assert asyncio.run(job()) == ("receipt", 5)
    assert (len(ledger), len(sent)) == (1, 1 if arrives else 2)


def test_a_check_that_fails_settles_nothing(run_id):
    sent = []

    def find():
        raise belay.Fail("the search is down")

    @belay.step(name=run_id, check=find, settle_after=0, attempts=2)
    def charge():
        sent.append(1)
        raise TimeoutError

    with pytest.raises(belay.Paused, match="unknown"), belay.run(run_id):
        charge()
    assert sent == [1]


def test_once_by_holds_across_runs(run_id):
    @belay.step(once_by="invoice")
    def charge(invoice):
        return belay.key()

    receipts = []
    for job, invoice in enumerate([run_id, run_id, "other" + run_id]):
        with belay.run(f"{run_id}-{job}"):
            receipts.append(charge(invoice))
    assert receipts[0] == receipts[1] != receipts[2]


@pytest.mark.parametrize("cents", [5000, "a lot"])
@pytest.mark.parametrize("verdict", ["approve", "deny"])
def test_approval_by_a_predicate_which_may_itself_fail(run_id, cents, verdict):
    ledger = []

    @belay.step(approve=lambda cents: cents > 100)
    def refund(cents):
        ledger.append(cents)

    def job():
        with belay.run(run_id):
            refund(5)
            refund(cents)

    with pytest.raises(belay.Paused) as paused:
        job()
    assert (ledger, paused.value.kind) == ([5], "approval")
    cli(verdict, run_id, paused.value.step)
    if verdict == "approve":
        job()
        assert ledger == [5, cents]
    else:
        with pytest.raises(belay.Refused, match="denied"):
            job()
        assert ledger == [5]


def test_without_a_run_nothing_runs_unapproved():
    refund = belay.step(lambda cents: belay.corrections_left(), approve=lambda cents: cents > 100, corrections=7)
    assert refund(5) == 7
    with pytest.raises(belay.Refused, match="needs approval"):
        refund(5000)


async def async_helper(invoice): ...


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tries": 2}, "no option 'tries'"),
        ({"attempts": 0}, "attempts"),
        ({"attempts": True}, "attempts"),
        ({"backoff": "1s"}, "seconds"),
        ({"backoff": 2, "max_backoff": 1}, "max_backoff"),
        ({"timeout": 0}, "above 0"),
        ({"max_wait": float("nan")}, "max_wait"),
        ({"patience": -1}, "patience"),
        ({"once_by": ["order"]}, "does not take"),
        ({"once_by": "invoice", "ignore": ["invoice"]}, "left out"),
        ({"once_by": "invoice", "effect": "read"}, "needs the effect"),
        ({"check": lambda invoice: None, "effect": "read"}, "needs the effect"),
        ({"check": lambda order: None}, "must take the parameters"),
        ({"check": async_helper}, "is async"),
        ({"settle_after": 1}, "needs check"),
        ({"key_ttl": 1}, "keyed"),
        ({"fallback": belay.step(lambda invoice: None)}, "without Belay's decorator"),
        ({"fallback": "backup"}, "give a function"),
        ({"on_repeat": "twice"}, "skip, run, ask, never"),
        ({"approve": "yes"}, "True or False"),
    ],
)
@pytest.mark.parametrize("decorator", [belay.tool, belay.step])
def test_a_bad_policy_is_refused_at_decoration(decorator, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        decorator(**options)(lambda invoice: None)
