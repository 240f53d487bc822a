"""Undoing, with the real gateway. Effects are counted in the functions that have them."""

import asyncio
import dataclasses
import decimal
import json

import belay
import pytest
from conftest import BELAY, cli


@dataclasses.dataclass
class Receipt:
    number: int


def charging(books, **options):
    def refund(receipt, amount):
        books.append(("refund", receipt, amount, belay.current_run().scope))

    @belay.step(**{"undo": refund, **options})
    def charge(order: str, amount: decimal.Decimal = decimal.Decimal(5)) -> Receipt:
        books.append("charge")
        return Receipt(len(books))

    return charge


def test_only_a_final_failure_is_undone_and_the_code_then_never_runs_again(run_id):
    books = []
    charge = charging(books)
    with pytest.raises(KeyError), belay.run(run_id, on_failure="undo", scope="acme"):
        charge("A1")
        raise KeyError
    with pytest.raises(belay.Undone) as raised, belay.run(run_id, on_failure="undo", scope="acme") as run:
        charge("A1")
        raise belay.Stop("no carrier")
    assert (run.status, type(raised.value.__cause__)) == ("cancelled", belay.Stop)
    with pytest.raises(belay.Undone, match="no carrier") as raised, belay.run(run_id, scope="acme"):
        pytest.fail("it ran")
    assert [call["tool"] for call in raised.value.undone] == ["charge"]
    assert books == ["charge", ("refund", Receipt(1), decimal.Decimal(5), "acme")]


def test_nothing_is_undone_unless_asked_and_an_undo_frees_once_by(run_id):
    books = []
    charge = charging(books, once_by="order")
    with pytest.raises(belay.Stop), belay.run(run_id):
        charge(run_id)
        raise belay.Stop
    assert books == ["charge"]
    assert len(belay.undo(run_id, functions=[charge]).undone) == 1
    with belay.run(run_id + "b"):
        assert charge(run_id) == Receipt(3)


@pytest.mark.parametrize("blocking", [True, False])
def test_a_scope_asks_for_its_own_undo_which_may_be_async_and_is_retried(run_id, blocking):
    keys = []

    @belay.step(effect="read")
    def look():
        return belay.key()

    async def refund(_):
        keys.append(look())
        if len(keys) == 1:
            raise belay.NotRun

    charge = charging([], undo=refund)

    async def order():
        async with belay.run(run_id):
            charge("A1")
            await belay.aio.undo(run_id)

    with pytest.raises(belay.Undone):
        if not blocking:
            asyncio.run(order())
        with belay.run(run_id):
            charge("A1")
            belay.undo(run_id)
    assert keys == [keys[0]] * 2


def test_an_undo_of_unknown_outcome_is_not_repeated(run_id):
    refunds = []

    def refund(_):
        refunds.append(1)
        raise TimeoutError

    charge = charging([], undo=refund)
    with belay.run(run_id):
        charge("A1")
    for _ in range(2):
        with pytest.raises(belay.Paused) as raised:
            belay.undo(run_id, functions=[charge])
        assert (raised.value.step, raised.value.kind) == ("1.undo", "unknown")
    cli("resolve", run_id, "1.undo", "--done", "by hand")
    assert (len(belay.undo(run_id).undone), refunds) == (1, [1])


def test_another_jobs_closure_never_undoes_this_ones_write(run_id):
    mine, other = [], []
    charge, _ = charging(mine), charging(other)
    with belay.run(run_id):
        charge("A1")
    with pytest.raises(belay.Paused, match="the last start did not have it") as raised:
        belay.undo(run_id)
    belay.undo(run_id, functions=[charge])
    assert (raised.value.kind, len(mine), other) == ("program", 2, [])


def test_a_tool_is_undone_with_the_models_arguments(model_calls, run_id):
    refunds = []

    @belay.tool(undo=lambda receipt, invoice, cents: refunds.append((receipt, invoice, cents)))
    def pay(invoice: str, cents: int = 7) -> str:
        return "rcpt-1"

    model_calls("pay", {"invoice": "17"})
    pay("17")
    belay.undo(run_id, functions=[pay])
    assert refunds == [("rcpt-1", "17", 7)]


def test_under_exec_the_last_try_is_undone_by_the_next_start(python, tmp_path):
    (tmp_path / "belay.yaml").write_text(json.dumps({"on_failure": "undo", "limits": {"tries": 1}}))
    program = """
        import belay

        @belay.step(undo=lambda _: print("refund", *belay.current_run()[:2]))
        def charge():
            print("charge", dict(belay.current_run().metadata))

        charge()
        raise KeyError
    """
    before = [BELAY, "exec", "--run-id", "r1", "--scope", "acme", "--metadata", "user=ann", "--"]
    starts = [python(program, before=before) for _ in range(3)]
    assert [start.stdout for start in starts] == ["charge {'user': 'ann'}\n", "refund r1 acme\n", ""]
    assert "function of the program" in starts[0].stderr
    assert "step 1 (charge) was taken back" in starts[2].stderr


@pytest.mark.parametrize(
    "options",
    [
        {"undo": "nothing"},
        {"undo": lambda: None},
        {"undo": lambda order: None},
        {"undo": lambda receipt, card: None},
        {"undo": lambda receipt, order: None, "ignore": ["order"]},
        {"undo": "none", "undo_effect": "keyed"},
        {"effect": "read"},
    ],
)
def test_an_undo_that_could_not_be_called_is_refused_at_once(options):
    with pytest.raises((TypeError, ValueError), match="undo"):
        charging([], **options)


def test_a_rewound_run_reads_afresh_and_repeats_no_write(run_id):
    books, prices = [], iter([1, 2, 3])
    charge, price = charging(books), belay.step(lambda: next(prices), effect="read")

    @belay.step(undo="none")
    def bill():
        return charge("inner").number, decimal.Decimal(1)

    def work():
        return price(), price(), bill(), charge("inner")

    with belay.run(run_id):
        work()
    cli("rewind", run_id, "--to", "2", "--run-id", run_id + "b")
    with belay.run(run_id + "b"):
        assert work() == (1, 3, (1, decimal.Decimal(1)), Receipt(2))
    assert books == ["charge", "charge"]
    with pytest.raises(belay.Refused), belay.run(run_id):
        pytest.fail("it ran")
    belay.undo(run_id + "b", functions=[charge])
    assert [entry[1] for entry in books[2:]] == [Receipt(2), Receipt(1)]


def test_a_rewound_run_asks_before_a_changed_write(run_id):
    books = []
    charge = charging(books)
    with belay.run(run_id):
        charge("A1")
    cli("rewind", run_id, "--to", "1", "--run-id", run_id + "b")
    with pytest.raises(belay.Paused, match="may repeat a write"), belay.run(run_id + "b"):
        charge("A1", decimal.Decimal(6))
    assert books == ["charge"]


def test_an_undo_that_returns_a_failed_record_has_not_undone(run_id):
    refunds = []
    charge = belay.step(lambda: "paid", undo=lambda _: refunds.append(1) or {"id": "re_1", "status": "failed"})
    with belay.run(run_id):
        charge()
    with pytest.raises(belay.Paused, match="unknown: id: re_1, status: failed"):
        belay.undo(run_id, functions=[charge])
    assert (refunds, cli("show", run_id)["undone"]) == ([1], [])


@pytest.mark.parametrize(
    ("end", "printed"),
    [("raise OSError", "refund paid\n"), ("sys.exit(1)", "refund paid\n"), ("raise KeyboardInterrupt", "")],
)
def test_a_program_under_exec_that_ends_before_it_calls_a_function_makes_its_undos(python, tmp_path, end, printed):
    code = f"""
        import asyncio, sys, belay

        async def refund(receipt):
            await asyncio.to_thread(print, "refund", receipt)

        charge = belay.step(lambda: "paid", name="charge", undo=refund)
        if sys.argv[1:]:
            {end}
        charge()
    """
    before = [BELAY, "exec", "--run-id", "r", "--"]
    python(code, before=before)
    assert cli("undo", "r", cwd=tmp_path)["pending"][0]["kind"] == "program"
    assert python(code, "refused", before=before).stdout == printed
    assert cli("show", "r", cwd=tmp_path)["status"] == ("cancelled" if printed else "paused")


@pytest.mark.parametrize("ask", ["OpenAI().chat.completions.create", "await AsyncOpenAI().chat.completions.create"])
def test_an_agent_under_exec_makes_its_undos_while_its_connections_are_open(python, tmp_path, model, ask):
    code = f"""
        import asyncio, belay
        from openai import AsyncOpenAI, OpenAI

        async def main():
            with open("books", "a") as books:
                charge = belay.step(lambda: "paid", name="charge", undo=lambda paid: print("refund", paid, file=books))
                {ask}(model="scripted", messages=[dict(role="user", content="Go.")])
                charge()

        asyncio.run(main())
    """
    before = [BELAY, "exec", "--run-id", "r", "--"]
    assert python(code, before=before, OPENAI_BASE_URL=f"{model.url}/v1", OPENAI_API_KEY="key").returncode == 0
    cli("undo", "r", cwd=tmp_path)
    python(code, before=before, OPENAI_BASE_URL=f"{model.url}/v1", OPENAI_API_KEY="key")
    assert (tmp_path / "books").read_text() == "refund paid\n"
    assert cli("show", "r", cwd=tmp_path)["status"] == "cancelled"
