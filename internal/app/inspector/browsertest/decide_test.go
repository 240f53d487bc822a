package browsertest

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/model"
)

const status = ".title .badge"

func TestAPausedRunIsResolvedAndFinishes(t *testing.T) {
	s := newSite(t, &site{loseReplies: 1})
	b := open(t, s.url)
	b.sees("main", "No runs yet")
	s.start("invoice-17")
	b.click("td a", "invoice-17")
	b.sees(status, "paused")
	b.sees(".decision", "charge may or may not have run", "12345678901234567890123", "Key", "continued by this server")
	b.sees(".detail", "transient", "may have run", "Rule", "pause")

	b.click("button", "It ran")
	b.press("seen in the ledger")
	b.click("button", "Record as done")
	b.sees(status, "succeeded")
	b.sees(".summary", "The tool said: seen in the ledger")
	b.sees(".row.mark", "Resolved", "by inspector 127.0.0.1")
	b.lacks("main", "It ran")
	s.wantCharges(1)

	b.click("a", "JSON")
	b.sees(".json", `"source": "inspector 127.0.0.1"`)
}

func TestNotRunIsConfirmedForEachSending(t *testing.T) {
	s := newSite(t, &site{loseReplies: 2})
	s.start("r")
	b := open(t, s.url+"/#/inbox")
	b.click("button", "It did not run")
	b.sees(".confirm", "sent again", "twice")
	b.press(kb.Enter) // A stray key only goes back.
	b.click("button", "It did not run")
	b.sees(".confirm", "sent again")
	s.wantCharges(1)

	// A colleague answers first, and the second sending is in doubt too.
	response := b.eval(`fetch("api/runs/r/resolve", {method: "POST", headers: {"Content-Type": "application/json"},
		body: '{"step": "1.0", "not_run": true}'}).then((r) => r.status)`)
	b.until("the second sending, after "+response, func() bool { return strings.Contains(s.api("inbox", nil), `"attempts":2`) })
	b.click("button", "send it again")
	b.sees(".problem", "already resolved as not run by inspector 127.0.0.1", "not recorded")
	b.reload()
	b.click("button", "It did not run")
	s.wantCharges(2)
	b.click("button", "send it again")
	b.sees("main", "Nothing waits for a person")
	b.visit("#/runs/r")
	b.sees(status, "succeeded")
	s.wantCharges(3)
}

func TestAnOpenFormOutlastsThePauseOfItsRun(t *testing.T) {
	slow, _, answer := slowService(t)
	s := newSite(t, &site{policy: "approve: true\n  look: {effect: read, description: Look., parameters: {type: object}, routes: [{http: {url: " + slow + "}}]}"})
	s.start("r")
	b := open(t, s.url+"/#/runs/r")
	b.click("button", "Deny")
	b.press("over the limit")
	b.sees(status, "running")

	answer()
	b.sees(status, "paused")
	if typed := b.eval(`document.querySelector(".confirm textarea")?.value`); typed != "over the limit" {
		t.Errorf("the form holds %q", typed)
	}
}

func TestTheKeyboardIsEnough(t *testing.T) {
	s := newSite(t, &site{policy: "approve: true"})
	s.start("allowed")
	b := open(t, s.url)
	b.sees("td", "paused")
	b.tabTo("allowed")
	b.press(kb.Enter)
	b.sees(".decision", "needs approval")
	b.tabTo("Deny")
	b.press(kb.Enter, kb.Escape)
	b.tabTo("Approve")
	b.press(kb.Enter)
	b.tabTo("Approve the call")
	s.wantCharges(0)
	b.press(kb.Enter)
	b.sees(status, "succeeded")
	s.wantCharges(1)

	const selected = "[aria-selected=true]"
	b.tabTo("Steps")
	b.press(kb.End)
	b.sees(selected, "Succeeded")
	b.press(kb.Home, kb.ArrowDown, kb.ArrowRight, kb.ArrowDown)
	b.sees(selected, "#1")
	b.sees(".detail", "scripted")
	b.press(kb.ArrowLeft, kb.ArrowLeft)
	b.sees(selected+"[aria-expanded=false]", "model")

	s.start("refused")
	b.tabTo("Inbox")
	b.press(kb.Enter)
	b.sees("h1", "Inbox")
	b.sees(".decision", "refused")
	b.tabTo("Deny")
	b.press(kb.Enter, "over the limit", kb.Tab, kb.Tab, kb.Enter)
	b.sees("main", "Nothing waits for a person")
	b.visit("#/runs/refused")
	b.sees(".summary", "over the limit")
	s.wantCharges(1)
}

func TestCancellingLeavesAWriteInDoubtInTheInbox(t *testing.T) {
	s := newSite(t, &site{loseReplies: 1})
	s.start("r")
	b := open(t, s.url+"/#/runs/r")
	b.sees(status, "paused")
	b.click("button", "Cancel run")
	b.click("button", "Cancel the run")
	b.sees(status, "cancelled")
	b.sees(".row.mark", "by inspector 127.0.0.1")

	b.click("nav a", "Inbox")
	b.sees(".decision", "run cancelled", "only puts the record right")
	b.click("button", "It did not run")
	b.click("button", "Record as not run")
	b.sees("main", "Nothing waits for a person")
	s.wantCharges(1)
}

func TestAFailedRunAndAnEscalatedCallAreTriedAgain(t *testing.T) {
	s := newSite(t, &site{policy: "on_exhausted: escalate"})
	s.modelLocked.Store(true)
	s.serviceLocked.Store(true)
	s.start("r")
	b := open(t, s.url+"/#/runs/r")
	b.sees(status, "failed")
	b.sees(".detail", "auth", "the key has expired")
	b.looks("failed")

	s.modelLocked.Store(false)
	b.click("button", "Try again")
	b.click("button", "Start a new try")
	b.sees(".decision", "has no route left")
	b.sees(".detail", "charge", "not run")
	b.click("button", "Give up")
	b.looks("escalated")
	b.press(kb.Escape)

	s.serviceLocked.Store(false)
	b.click("button", "Try again")
	b.click("button", "Try the call again")
	b.sees(status, "succeeded")
	s.wantCharges(1)
}

// seedDoubt leaves a flow paused on a write.
func seedDoubt(ctx context.Context, rt *belay.Runtime) {
	_, _ = rt.RunFlow(ctx, &belay.Agent{Name: "payouts"}, belay.Input{RunID: "payout-1"}, func(ctx context.Context, f *belay.Flow) (string, error) {
		return belay.Do(ctx, f, belay.Task{Name: "wire", Effect: belay.Write}, map[string]any{"iban": "DE89370400440532013000", "cents": 1250000},
			func(context.Context, map[string]any) (string, error) {
				return "", errors.New("connection reset by peer")
			})
	})
}

func TestTheRunsOfOthersSayWhatContinuesThem(t *testing.T) {
	s := newSite(t, &site{policy: "approve: true"})
	s.seed(func(ctx context.Context, rt *belay.Runtime) {
		refund := belay.NewTool("refund", "Refund.", belay.Write, func(context.Context, struct{}) (string, error) { return "", nil })
		refund.NeedsApproval = belay.Always
		agent := &belay.Agent{Name: "support", Tools: []*belay.Tool{refund}, Models: []model.Model{belaytest.Turns(belaytest.Call("refund", "{}"))}}
		_, _ = rt.Run(ctx, agent, belay.Input{RunID: "ticket-1", Prompt: "Refund it."})
		seedDoubt(ctx, rt)
	})
	b := open(t, s.url+"/#/inbox")
	// A program that asks again without the result of its write leaves that write in doubt.
	for range 2 {
		b.eval(`fetch("runs/job-1/v1/chat/completions", {method: "POST", headers: {"Content-Type": "application/json"}, body: %s}).then((r) => r.text())`,
			`{"model": "scripted", "stream": true, "messages": [{"role": "user", "content": "Mail it."}],
			"tools": [{"type": "function", "function": {"name": "send_mail", "parameters": {"type": "object"}}}]}`)
	}
	b.sees(".decision", `configuration of the agent "support"`, "run the flow again", "start its agent again")
	b.click(".decision:nth-last-child(2) button", "It ran")
	b.press("ref-1")
	b.click("button", "Record as done")
	b.sees("#news", "recorded as done")
	b.sees(".decision:nth-last-child(2)", "goes no further by itself", "run the flow again")
	if shown := s.api("runs/payout-1", nil); !strings.Contains(shown, `"text":"ref-1"`) {
		t.Errorf("got %s", shown)
	}
}

func TestTheDemosRunIsSettledForReal(t *testing.T) {
	needChromium(t)
	demo := launch(t, t.TempDir(), "", "demo", "--serve")
	b := open(t, demo.url+"/#/health")
	b.sees("main", "find_invoice", "transient")
	b.sees("td .badge", "open")
	b.click("nav a", "Inbox")
	b.click(".decision a", "invoice-21")
	b.sees(".tree", "next route", "retry in", "correction", "Crashed", "Paused")
	b.click(".row", "correction")
	b.sees(".detail", "Diagnosis", "whole cents")

	b.click("button", "It ran")
	b.press("ch_5")
	b.click("button", "Record as done")
	b.sees(".summary", "the receipt is ch_5")
	b.until("the ledger", func() bool {
		return demo.said(`run "invoice-21" succeeded` + "\nThe payment service's ledger has 1 charge for invoice 21")
	})
}
