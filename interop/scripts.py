"""The scripted models. Like a real one, each decides from the conversation alone and gives every call a fresh id."""

import re

from wire import Call

INVOICE = {"invoice": "INV-17", "cents": 1050}
PROMPT = "Charge invoice INV-17."
FOLLOW_UP = "Is INV-17 paid now?"


def since_prompt(request):
    """Returns the last prompt and the calls made since."""
    at = max(i for i, turn in enumerate(request.turns) if turn in (("user", PROMPT), ("user", FOLLOW_UP)))
    return request.turns[at][1], [turn for turn in request.turns[at:] if isinstance(turn, Call)]


def receipts(request):
    return [r for turn in request.turns if isinstance(turn, Call) for r in re.findall(r"rcpt-\d+", turn.result)]


def collector(request):
    """Charges the invoice, or has a sub-agent do it. Told of anything but a receipt, it tries once more."""
    if seen := receipts(request):
        return f"Charged: {seen[-1]}."
    if len(since_prompt(request)[1]) >= 2:
        return "The charge is unconfirmed."
    return [Call("ask_billing", {"input": PROMPT}) if "ask_billing" in request.tools else Call("charge", INVOICE)]


def clerk(request):
    """Holds a longer conversation: parallel calls, several kinds of argument, and a second prompt."""
    prompt, calls = since_prompt(request)
    mail = {"to": "zoë@example.com", "account": 2**53 - 1, "total": 10.5}
    if "mail" in request.tools["send_receipt"]["properties"]:  # Pydantic AI offers a lone object's fields instead.
        mail = {"mail": mail}
    plan = [[Call("look_up", {"invoice": "INV-17"})]]
    if prompt == PROMPT:
        plan[0].append(Call("look_up", {"invoice": "INV-18"}))
        plan += [[Call("charge", INVOICE)], [Call("send_receipt", mail), Call("add_note", {"text": 'Paid "in full".'})]]
    made = len(calls)
    for answer in plan:
        if made == 0:
            return answer
        made -= len(answer)
    return " ".join(call.result for call in calls)
