"""The scripted models. Each decides from the request alone, and charges any invoice whose receipt it can't see."""

import json
import re

from wire import Call


def shown(request):
    """All the text that the model is shown, results included."""
    return "\n".join(turn.result if isinstance(turn, Call) else turn[1] for turn in request.turns)


def receipts(request):
    return sorted(set(re.findall(r"rcpt-\d+-\d+", shown(request))))


def report(request):
    return f"Paid: {', '.join(receipts(request))}."


def next_call(request):
    """Looks up and then charges each invoice in turn. Returns None when all are paid."""
    text = shown(request)
    for invoice in re.findall(r"Yours is (INV-\d+)", text) or sorted(set(re.findall(r"INV-\d+", text))):
        if invoice.replace("INV", "rcpt") in text:
            continue
        if f"{invoice} is due" not in text:
            return Call("look_up", {"invoice": invoice})
        return Call("charge", {"invoice": invoice, "cents": 1050})
    return None


def offered(request, name):
    """Returns the tool's name as the framework offers it, which may be behind a prefix, or None."""
    return next((tool for tool in request.tools if tool.endswith(name)), None)


def team_member(request):
    """Does its part with the tools that it has, and then hands over or ends the task."""
    if offered(request, "charge") and (call := next_call(request)):
        return [Call(offered(request, call.name), call.arguments)]
    if not receipts(request):
        handoff = offered(request, "transfer_to_billing")
        return [Call(handoff, {})] if handoff else "I have seen no receipt. TERMINATE"
    endings = {
        "transfer_to_writer": {},
        "complete_task": {"task_summary": report(request)},
        "final_answer": {"answer": report(request)},
    }
    for name, arguments in endings.items():
        if tool := offered(request, name):
            return [Call(tool, arguments)]
    return report(request) + (" TERMINATE" if "End with TERMINATE" in shown(request) else "")


def crew_member(request):
    task = re.search(r"Current Task: Look up (INV-\d+)", shown(request))
    if task and (due := f"{task[1]} is due.") in shown(request):
        return due
    return team_member(request)


def selector(request):
    if "select the next role" in shown(request):
        return "billing" if next_call(request) else "writer"
    return team_member(request)


def summariser(request):
    if request.tools:
        return team_member(request)
    facts = re.findall(r"Charge INV[^.]*\.|INV-\d+ is due\.|rcpt-\d+-\d+", shown(request))
    return " ".join(dict.fromkeys(facts))


def react(request):
    if call := next_call(request):
        return f"Thought: I need a tool.\nAction: {call.name}\nAction Input: {json.dumps(call.arguments)}"
    return f"Thought: I can answer without using any more tools.\nAnswer: {report(request)}"


def coder(request):
    """Looks the invoices up in one block of code, and charges them all in the next."""
    invoices, call = sorted(set(re.findall(r"INV-\d+", shown(request)))), next_call(request)
    if not call:
        code = f"final_answer({report(request)!r})"
    else:
        unpaid = [invoice for invoice in invoices if invoice.replace("INV", "rcpt") not in shown(request)]
        code = f"for invoice in {unpaid}:\n    print({call.name}(invoice{', 1050' if call.name == 'charge' else ''}))"
    return f"Thought: I will write code.\n<code>\n{code}\n</code>"
