"""Runs examples/order-python, and counts what reaches its shop."""

import os
import runpy
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from conftest import DEADLINE

EXAMPLE = Path(__file__).parents[3] / "examples" / "order-python"
UNDONE = ["/holds", "/charges", "/refunds", "/releases"]


class Shop(runpy.run_path(str(EXAMPLE / "shop.py"))["Shop"]):
    """Can kill the program after it has done something, and before it has replied."""

    def __init__(self, folder):
        super().__init__(0)
        self.folder, self.done, self.kill_at = folder, [], None

    def do(self, path, body):
        self.done.append((path, body))
        if path == self.kill_at:
            self.program.kill()
        return super().do(path, body)

    def order(self, *arguments):
        environment = {**os.environ, "SHOP_URL": f"http://127.0.0.1:{self.server_port}"}
        command = [sys.executable, EXAMPLE / "order.py", *arguments]
        with subprocess.Popen(command, cwd=self.folder, env=environment, stdout=subprocess.PIPE, text=True) as program:
            self.program = program
            return program.communicate(timeout=DEADLINE)[0]


@pytest.fixture
def shop(tmp_path):
    with Shop(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.shutdown()


def test_an_order_that_ships_is_left_alone(shop):
    assert [shop.order("A2", "Lisbon") for _ in range(2)] == ["shipped as parcel-3\n"] * 2
    assert [path for path, _ in shop.done] == ["/holds", "/charges", "/parcels"]


@pytest.mark.parametrize("kill_at", [None, *UNDONE])
def test_an_order_that_fails_at_shipping_refunds_itself_once(shop, kill_at):
    shop.kill_at = kill_at
    assert (shop.order("A1", "Atlantis") == "") == bool(kill_at)
    output = shop.order("A1", "Atlantis")
    assert "no carrier goes to Atlantis" in output
    assert "taken back: charge, reserve" in output
    assert [path for path, _ in shop.done] == UNDONE
    assert [body for _, body in shop.done[2:]] == [{"receipt": "charge-2", "cents": 4200}, {"hold": "hold-1"}]
