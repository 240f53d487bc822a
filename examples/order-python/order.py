"""Fills an order: reserves the stock, charges the card and ships the parcel.

If shipping fails for good, Belay refunds the charge and then frees the stock. Start shop.py first, and then:

    python order.py A1 Atlantis   # no carrier goes there, so the order is undone
    python order.py A2 Lisbon

Kill it anywhere, or run a line again: nothing is charged or refunded twice.
"""

import json
import os
import sys
import urllib.error
import urllib.request

import belay

SHOP_URL = os.environ.get("SHOP_URL", "http://127.0.0.1:8017")


def post(path: str, **body: object) -> str:
    """Calls the shop, which drops the repeats of an idempotency key."""
    request = urllib.request.Request(SHOP_URL + path, json.dumps(body).encode(), {"Idempotency-Key": belay.key()})
    with urllib.request.urlopen(request, timeout=10) as response:
        return str(json.load(response))


def release(hold: str) -> None:
    post("/releases", hold=hold)


@belay.step(effect="keyed", undo=release, undo_effect="keyed")
def reserve(order: str) -> str:
    return post("/holds", order=order)


def refund(receipt: str, cents: int) -> None:
    post("/refunds", receipt=receipt, cents=cents)


@belay.step(effect="keyed", once_by="order", undo=refund, undo_effect="keyed")
def charge(order: str, cents: int) -> str:
    return post("/charges", order=order, cents=cents)


@belay.step(effect="keyed")
def ship(order: str, city: str) -> str:
    try:
        return post("/parcels", order=order, city=city)
    except urllib.error.HTTPError as error:
        if error.code == 422:  # No other try would help.
            raise belay.Stop(f"no carrier goes to {city}") from None
        raise


def main(order: str, city: str) -> None:
    try:
        with belay.run(f"order-{order}", on_failure="undo"):
            reserve(order)
            charge(order, 4200)
            print("shipped as", ship(order, city))
    except belay.Undone as undone:
        print(undone.reason)
        print("taken back:", ", ".join(call["tool"] for call in undone.undone))
        sys.exit(1)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python order.py ORDER CITY")
    main(*sys.argv[1:])
