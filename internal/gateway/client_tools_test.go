package gateway_test

import (
	"context"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
)

func TestARepeatedAttemptIsTakenPastFinishedCalls(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(charge, calls("mail", `{}`), down, down, down, down, calls("look", `{}`), done, say("welcome"))
		a := r.agent(prompt, "charge", "mail", "look")
		a.gets("<charge>")
		a.reports("rcpt-1").gets("<mail>")
		a.reports("sent-1").isRefused("failed")

		a = r.agent(prompt, "charge", "mail", "look")
		a.gets("<look>")
		a.reports("seen-1").gets("done")
		a.says("Thanks.").gets("welcome")
		last := r.provider.last()
		r.counts(last, map[string]int{"rcpt-1": 1, "sent-1": 1, "seen-1": 1, "Thanks.": 1})
		r.equal("order", strings.Index(last, "rcpt-1") < strings.Index(last, "sent-1") && strings.Index(last, "sent-1") < strings.Index(last, "seen-1"), true)

		a = r.agent(prompt, "charge", "mail", "look")
		a.gets("done")
		a.says("Thanks.").gets("welcome")
		r.equal("requests", r.provider.count(), 9)
	})
}

func TestAStoredAttemptFollowedByItsPromptIsARetry(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(charge, down, down, down, down, done)
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		a.reports("rcpt-1").isRefused("failed")
		a.says(prompt).gets("done")
		r.counts(r.provider.last(), map[string]int{prompt: 1, "rcpt-1": 1})
	})
}

func TestACallIsHandedOutOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(calls("charge", `{}`, "mail", `{}`), done)
		r.agent(prompt, "charge", "mail").gets("<charge><mail>")
		r.agent(prompt, "charge", "mail").isRefused("may or may not have run")
		r.agent("Something else.").isRefused("paused")
		r.equal("pending", len(r.show().Pending), 2)

		r.ok(r.runtime.ResolveDone(r.Context(), "r1", "1.0", "by hand"))
		r.ok(r.runtime.ResolveNotRun(r.Context(), "r1", "1.1", 0))
		a := r.agent(prompt, "charge", "mail")
		a.gets("<mail>")
		r.agent(prompt, "charge", "mail").isRefused("step 1.1")
		a.reports("sent-1").gets("done") // A result that comes late settles the doubt.
		r.counts(r.provider.last(), map[string]int{"by hand": 1, "sent-1": 1})
	})
}

func TestWhatIsDeclaredIsBelieved(t *testing.T) {
	scenario(t, func(r *rig) {
		found := belay.Func("ledger", func(context.Context, obj) (string, error) { return "in the ledger", nil })
		r.config.Declared = map[string]*belay.Tool{
			"look":   {Name: "look", Effect: belay.Read},
			"charge": {Name: "charge", Effect: belay.Write, Check: found, NeedsApproval: belay.Always},
		}
		r.start(calls("look", `{}`), charge, charge, done)
		r.equal("calls", r.agent(prompt, "charge", "look").gets("<look>"), r.agent(prompt, "charge", "look").gets("<look>"))
		a := r.agent(prompt, "charge", "look")
		a.gets("<look>")
		a.reports("seen").isRefused("awaits approval")
		r.ok(r.runtime.Approve(r.Context(), "r1", "2.0"))
		a.gets("<charge>")
		r.agent(prompt, "charge", "look").gets("done")
		r.counts(r.provider.last(), map[string]int{"in the ledger": 2, "already made": 1})
	})
}

func TestAModelThatAlternatesAChargeAndAnOutageChargesOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		r.provider.script = func(n int, _ string) reply { return []reply{charge, down}[n%2] }
		r.start()
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		a.reports("rcpt-1").isRefused("4 answers in a row")
		r.provider.script = inOrder(charge)
		r.agent(prompt, "charge").isRefused("5 answers in a row")
		r.agent(prompt, "charge").isRefused("6 answers in a row")
	})
}

func TestAHandoffIsReplayed(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(calls("transfer_to_billing", `{}`), charge, done)
		for _, then := range []string{"<charge>", "done"} {
			a := r.agent(prompt, "transfer_to_billing")
			a.gets("<transfer_to_billing>")
			a.request.Tools[0].Name = "charge"
			if a.reports("ok").gets(then); then != "done" {
				a.reports("rcpt-1").gets("done")
			}
		}
	})
}

// ask is one request of a wrapped tool.
func (r *rig) ask(path string, body obj) gjson.Result {
	_, reply := r.post(r.Context(), path, text(body))
	return gjson.Parse(reply)
}

func (r *rig) claim(effect belay.Effect, nonce string) gjson.Result {
	return r.ask("/claim", obj{"tool": "charge", "effect": effect, "nonce": nonce,
		"arguments": obj{"order": obj{"invoice": 17, "currency": "EUR"}}, "optional": []string{"order.currency"}})
}

func TestAWrappedToolClaimsReportsAndReplays(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(charge, done)
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		r.counts(r.ask("/claim", obj{"tool": "charge", "effect": "write", "arguments": obj{"invoice": "18"}}).Raw, map[string]int{"has not asked": 1})
		first := r.claim(belay.Write, "a")
		r.equal("a repeat of the claim", r.claim(belay.Write, "a").Raw, first.Raw)
		r.equal("after a refusal", r.ask("/report", obj{"step": "1.0", "attempt": 1, "error": obj{"kind": "not_run"}}).Raw, `{"again":true}`)
		second := r.claim(belay.Write, "b")
		r.equal("attempt, key", []any{second.Get("attempt").Int(), second.Get("key").Str}, []any{int64(2), first.Get("key").Str})
		r.equal("after a result", r.ask("/report", obj{"step": "1.0", "attempt": 2, "result": "rcpt-1"}).Raw, `{"again":false}`)

		a = r.agent(prompt, "charge")
		a.gets("<charge>")
		r.equal("replay", r.claim(belay.Write, "c").Get("result").Raw, `"rcpt-1"`)
		a.reports("Error: timed out").gets("done")
		r.counts(r.provider.last(), map[string]int{`"rcpt-1"`: 1, "timed out": 0})
	})
}

func TestAWrappedToolThatIsKilledGoesByItsEffect(t *testing.T) {
	t.Parallel()
	for effect, again := range map[belay.Effect]bool{belay.Write: false, belay.Keyed: true, belay.Read: true} {
		t.Run(string(effect), func(t *testing.T) {
			r := newRig(t, formats[0], false)
			r.start(charge, done)
			r.agent(prompt, "charge").gets("<charge>")
			key := r.claim(effect, "a").Get("key").Str
			if !again {
				r.agent(prompt, "charge").isRefused("may or may not")
				r.counts(r.claim(effect, "b").Raw, map[string]int{"may or may not": 1})
				return
			}
			r.agent(prompt, "charge").gets("<charge>")
			r.equal("key", r.claim(effect, "b").Get("key").Str, key)
		})
	}
}

func TestAProgramsEndIsRecorded(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	r.config.Program = "r1"
	exec := func(exit int, program func()) *belay.Result {
		t.Helper()
		r.start()
		result, err := r.gateways[0].Begin(r.Context(), false)
		if r.ok(err); result != nil {
			return result
		}
		program()
		result, found, err := r.gateways[0].End(r.Context(), exit, false)
		r.ok(err)
		r.equal("unprotected", found.Unprotected, []string{"charge"})
		return result
	}
	never := func() { t.Error("the program was started") }
	r.provider.script = inOrder(charge, done)
	r.equal("killed in the tool", exec(137, func() { r.agent(prompt, "charge").gets("<charge>") }).Pending[0].Tool, "charge")
	r.equal("unsettled", exec(0, never).Status, belay.StatusPaused)
	r.ok(r.runtime.ResolveDone(r.Context(), "r1", "1.0", "by hand"))
	finish := func() { r.agent(prompt, "charge").gets("done") }
	r.equal("failed after its answer", exec(1, finish).Status, belay.StatusFailed)
	r.equal("tried again", exec(0, finish).Try, 2)
	r.equal("finished", exec(0, never).Output, "done")
}

func TestALaterPromptThatDriftsCannotWriteAgain(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(say("hi"), charge)
		greeted := func(tools ...string) *agent {
			a := r.agent("Hello.", "charge")
			a.gets("hi")
			for _, name := range tools {
				a.request.Tools = append(a.request.Tools, model.Tool{Name: name})
			}
			return a
		}
		greeted().says(prompt).gets("<charge>")
		greeted("look").says(prompt).isRefused("may or may not have run")
		r.equal("pending", len(r.show().Pending), 1)
	})
}

func TestASubAgentWithTheSamePromptHidesNoDoubt(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(charge, say("inner"), charge)
		r.agent(prompt, "charge").gets("<charge>")
		r.agent(prompt).gets("inner")
		retry := r.agent(prompt, "charge")
		retry.request.Messages = append(retry.request.Messages, model.Message{Role: model.Assistant, Parts: []model.Part{{Text: "Error."}}})
		retry.says(prompt).isRefused("may or may not")
	})
}

func TestAChatMayTrimItsHistory(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(charge, done)
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		a.reports("rcpt-1").gets("done")
		for _, next := range []string{"One.", "Two.", "Three."} {
			a.says(next).gets("done")
			a.request.Messages = a.request.Messages[len(a.request.Messages)-2:]
		}
	})
}

func TestWhatAUserSaysAlongWithAResultIsHeardAndKept(t *testing.T) {
	scenario(t, func(r *rig) {
		if r.format.name != "messages" && !r.format.isGemini() {
			return // In the other formats those words are a message of their own, which opens a new exchange.
		}
		r.start(charge, calls("look", `{}`), down, down, down, down, calls("look", `{"n":2}`), say("dropped"), done)
		a := r.agent(prompt, "charge", "look")
		a.gets("<charge>")
		a.reports("rcpt-1").says("Do not mail them.").gets("<look>")
		a.reports("seen").isRefused("failed")

		a = r.agent(prompt, "charge", "look")
		a.gets("<look>")
		a.reports("seen").gets("dropped")
		a.request.Messages = a.request.Messages[:len(a.request.Messages)-1]
		a.says("Go on.").gets("done")
		r.counts(r.provider.last(), map[string]int{"Do not mail them.": 1, "Go on.": 1})
	})
}

func TestAPromptThatIsMeantTwiceIsSentTwice(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(calls("final_result", `{}`), done)
		a := r.agent("Next.", "final_result").says("Next.")
		a.gets("<final_result>")
		a.reports("ok").says("Next.").gets("done")
		r.counts(r.provider.last(), map[string]int{"Next.": 3})
	})
}

func TestOnDivergeRefuseTurnsAwayOnlyNewWorkThatCouldWriteAgain(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.OnDiverge = "refuse"
		r.start(charge, calls("look", `{}`), say("inner"), done)
		outer := r.agent(prompt, "charge")
		outer.gets("<charge>")
		r.agent("Charge invoice 18.", "charge").isRefused("may have written")
		r.agent(prompt, "charge", "look").isRefused("may have written")

		inner := r.agent(prompt, "look")
		inner.gets("<look>")
		inner.reports("seen").gets("inner")
		outer.reports("rcpt-1").gets("done")
		r.counts(r.provider.last(), map[string]int{"seen": 0})
	})
}

func TestAClientThatRenumbersItsCallsIsKnownAllTheSame(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.Declared = map[string]*belay.Tool{"charge": {Name: "charge"}}
		r.start(charge, charge, done)
		a := r.in("first", prompt, "charge")
		a.gets("<charge>")
		for _, part := range a.request.Messages[1].Parts {
			if part.Call != nil {
				part.Call.ID = "call_00000000"
			}
		}
		a.reports("rcpt-1").gets("done")
		r.equal("the charge", r.show().Steps[1].Text, "rcpt-1")
	})
}
