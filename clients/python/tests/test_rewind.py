"""Rewinding the run of an agent under `belay exec`, with a scripted model. Effects are counted at the service."""

import json
import subprocess

import pytest
from conftest import BELAY, DEADLINE, PROGRAMS
from servers import call, results


class Order:
    """It reserves over MCP (1.0), charges in a wrapped tool (2.0), and has a sub-agent (3.0) send mail (4.0)."""

    def __init__(self, python, folder, model, service):
        self.python, self.folder, self.model, self.service = python, folder, model, service
        self.order, self.last_word = "A1", "Filled."
        model.script = self.script
        reserve = {
            "routes": [{"http": {"url": f"{service.url}/reserve"}}],
            "undo": {"http": {"url": f"{service.url}/free"}},
        }
        tools = {"reserve": reserve, "mail": {"undo": {"http": {"url": f"{service.url}/recall"}}}}
        (folder / "belay.yaml").write_text(json.dumps({"tools": tools}))

    def script(self, request):
        if request.json["messages"][0]["content"].startswith("Tell"):
            turns = [[call("mail", to="ann")], "Sent."]
        else:
            calls = call("reserve", sku=1), call("charge", order=self.order), call("delegate", task="Tell Ann.")
            turns = [*([each] for each in calls), self.last_word]
        return turns[len(results(request))]

    def start(self, run_id, exits=0):
        before = [BELAY, "exec", "--strict", "--run-id", run_id, "--"]
        environment = {"SHOP": self.service.url, "OPENAI_BASE_URL": f"{self.model.url}/v1"}
        done = self.python(PROGRAMS / "order_agent.py", before=before, **environment)
        assert done.returncode == exits, done.stderr
        return done

    def belay(self, *arguments, exits=0):
        done = subprocess.run([BELAY, *arguments], cwd=self.folder, capture_output=True, text=True, timeout=DEADLINE)
        assert done.returncode == exits, done.stderr
        return done

    def effects(self):
        return " ".join(request.path[1:] for request in self.service.seen)


@pytest.fixture
def order(python, tmp_path, model, service):
    order = Order(python, tmp_path, model, service)
    order.start("old")
    assert (order.effects(), len(model.seen)) == ("reserve charge mail", 6)
    order.last_word = "Filled anew."
    model.seen.clear()
    return order


@pytest.mark.parametrize(("step", "requests"), [("1", 4), ("2.0", 2), ("3", 2), ("6", 1)])
def test_the_model_is_asked_afresh_from_the_step_and_no_write_is_repeated(order, step, requests):
    order.belay("rewind", "old", "--to", step, "--run-id", "new")
    assert order.start("new").stdout == "Filled anew.\n"
    assert (order.effects(), len(order.model.seen)) == ("reserve charge mail", requests)
    order.start("old", exits=1)


def test_a_changed_write_waits_for_approval(order):
    order.order = "A2"
    order.belay("rewind", "old", "--to", "2", "--run-id", "new")
    assert "may repeat a write" in order.start("new", exits=3).stderr
    assert order.effects() == "reserve charge mail"
    order.belay("approve", "new", "2.0")
    order.start("new")
    assert order.effects() == "reserve charge mail charge"


def test_a_sub_agent_is_run_again_from_its_step_once_that_is_approved(order):
    order.belay("rewind", "old", "--to", "5", "--run-id", "new")
    assert "may have been made inside that call" in order.start("new", exits=3).stderr
    order.belay("approve", "new", "3.0")
    order.start("new")
    assert (order.effects(), len(order.model.seen)) == ("reserve charge mail", 2)


def test_the_later_writes_are_undone_by_the_configuration_and_by_the_program(order):
    rewind = "rewind", "old", "--to", "2", "--undo", "--run-id", "new"
    assert "it has no undo" in order.belay(*rewind, exits=3).stderr
    order.belay("resolve", "old", "3.0.undo", "--done", "it only delegates")
    assert "belay " + " ".join(rewind) in order.belay(*rewind, exits=3).stderr
    assert order.effects() == "reserve charge mail recall"
    assert "step 2.0 (charge) was taken back" in order.start("old", exits=1).stderr
    order.belay(*rewind)
    assert order.start("new").stdout == "Filled anew.\n"
    assert order.effects() == "reserve charge mail recall refund charge mail"
