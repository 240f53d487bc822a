package gateway_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
)

func (l *caller) agent(tools ...string) *agent { return l.in(l.start, prompt, tools...) }

// tool makes the call that the model has asked for, as a wrapped tool does.
func (l *caller) tool(f function) string {
	l.Helper()
	return l.call(f, obj{"invoice": 17}, obj{})
}

var chargeInvoice = calls("charge", `{"invoice":17}`)

func TestOnlyLeavingAScopeEndsItsRun(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(chargeInvoice, done)
		till := new(till)
		for _, during := range []belay.Status{belay.StatusRunning, belay.StatusSucceeded} {
			l := r.scope()
			a := l.agent("charge")
			a.gets("<charge>")
			r.begins(l.tool(till.function(belay.Write, nil)), `"rcpt-1"`)
			a.reports("rcpt-1").gets("done")
			r.equal("the status after the answer", r.show().Status, during)
			r.equal("the output", l.leaves(obj{}, belay.StatusSucceeded).Get("result.output").Str, "done")
		}
		r.equal("the requests and charges", []int{r.provider.count(), len(till.keys)}, []int{2, 1})
	})
}

func TestFailedScopesDoNotUseARunUp(t *testing.T) {
	r, _ := withSteps(t)
	for range 7 {
		r.equal("the reason", r.scope().leaves(obj{"error": "KeyError"}, belay.StatusFailed).Get("result.reason").Str, "its scope ended with an error: KeyError")
	}
	r.scope().leaves(obj{"interrupted": true}, belay.StatusRunning)
	r.counts(r.scope().leaves(obj{}, belay.StatusSucceeded).Get("notes").Raw, map[string]int{"nothing that it did was protected": 1})
}

func TestASecondScopeWaitsForTheFirst(t *testing.T) {
	r, till := withSteps(t)
	first, second := r.scope(), r.caller()
	opened := second.open()
	r.begins(first.step(till.function(belay.Write, nil), bill(1)), `"rcpt-1"`)
	r.equal("answers to the second", len(opened), 0)
	first.leaves(obj{}, belay.StatusSucceeded)
	<-opened
	r.begins(second.step(till.function(belay.Write, nil), bill(1)), `"rcpt-1"`)
}

func TestAScopeOutlivesItsGateway(t *testing.T) {
	r, till := withSteps(t)
	l := r.scope()
	l.step(till.function(belay.Write, nil, dies), bill(1))
	for _, g := range r.gateways {
		g.Shutdown()
	}
	<-l.gone
	r.start()
	r.equal("the status", r.show().Status, belay.StatusRunning)
	l.send("/report", obj{"step": "1", "attempt": 1, "result": "rcpt-1"})
	l.leaves(obj{}, belay.StatusSucceeded)
}

func TestAScopeThatIsRefused(t *testing.T) {
	r, _ := withSteps(t)
	r.counts(r.caller().send("/end", obj{}).Get("error.message").Str, map[string]int{"has no scope": 1})
	status, reply := r.post(r.Context(), "/start", "{}")
	r.equal("without a name", []any{status, strings.Contains(reply, "Belay-Start")}, []any{http.StatusBadRequest, true})
	r.ok(r.runtime.Cancel(r.Context(), "r1"))
	r.counts((<-r.caller().open()).Get("error.message").Str, map[string]int{"cancelled": 1})
}

func TestAProgramsScopesDecideWhetherItIsDone(t *testing.T) {
	t.Parallel()
	r, till := newRig(t, formats[0], false), new(till)
	r.config.Program = "batch"
	for _, c := range []struct {
		end   obj
		job   belay.Status
		batch belay.Status
	}{{obj{"error": "caught by the program"}, belay.StatusFailed, belay.StatusPaused}, {obj{}, belay.StatusSucceeded, belay.StatusSucceeded}} {
		r.start()
		result, err := r.gateways[0].Begin(r.Context(), false)
		r.equal("the beginning", []any{result, err}, []any{(*belay.Result)(nil), nil})
		l := r.scope()
		r.begins(l.step(till.function(belay.Write, nil), bill(1)), `"rcpt-1"`)
		l.leaves(c.end, c.job)
		result, found, err := r.gateways[0].End(r.Context(), 0, false)
		r.ok(err)
		r.equal("the batch", []any{result.Status, found.Silent}, []any{c.batch, false})
	}
}

func TestAScopeOfTheProgramsOwnRunJoinsIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	r.config.Program = "r1"
	r.start()
	r.scope().leaves(obj{}, belay.StatusRunning)
}

func TestAWrappersPolicyHoldsForAModelsCall(t *testing.T) {
	begin := func(t *testing.T, replies ...reply) (*rig, *till, *caller, *agent) {
		t.Parallel()
		r := newRig(t, formats[0], false)
		r.start(replies...)
		l := r.scope()
		a := l.agent(replies[0].calls[0].Name)
		a.gets("<" + replies[0].calls[0].Name + ">")
		return r, new(till), l, a
	}
	t.Run("approval", func(t *testing.T) {
		r, till, l, a := begin(t, chargeInvoice, done)
		charge := till.function(belay.Write, obj{"approve": true})
		r.begins(l.tool(charge), "!belay_paused approval")
		a.reports("Error: paused").isRefused("awaits approval")
		l.leaves(obj{"error": "400"}, belay.StatusPaused)
		r.equal("the charges", len(till.keys), 0)
		r.ok(r.runtime.Approve(r.Context(), "r1", "1.0"))
		l = r.scope()
		l.agent("charge").gets("<charge>")
		r.begins(l.tool(charge), `"rcpt-1"`)
	})
	t.Run("a check after a kill", func(t *testing.T) {
		r, till, l, _ := begin(t, chargeInvoice, done)
		charge := till.function(belay.Write, obj{"check": true}, dies)
		l.tool(charge)
		l.hangUp()
		l = r.scope()
		l.agent("charge").gets("<charge>")
		r.begins(l.tool(charge), `"rcpt-1"`)
		r.equal("the calls", till.calls, 1)
	})
	for name, f := range map[string]function{"its check": {effect: belay.Write, policy: obj{"check": true}}, "its key": {effect: belay.Keyed},
		"its key, with once_by": {effect: belay.Keyed, policy: obj{"once_by": []string{"invoice"}}}} {
		t.Run("after a changed prompt, "+name, func(t *testing.T) {
			r, till, l, _ := begin(t, chargeInvoice, chargeInvoice, done)
			charge := till.function(f.effect, f.policy, dies)
			l.tool(charge)
			l.hangUp()
			l = r.scope()
			a := r.in(l.start, "It is Monday. "+prompt, "charge")
			a.gets("<charge>")
			r.begins(l.tool(charge), `"rcpt-1"`)
			a.reports("rcpt-1").gets("done")
			r.counts(r.provider.last(), map[string]int{keptBack: 1})
			r.equal("what failed", l.leaves(obj{}, belay.StatusSucceeded).Get("result.unrecovered").Raw, "[]")
			r.equal("the charges", len(till.keys), 1)
		})
	}
	t.Run("once_by with its argument missing", func(t *testing.T) {
		r, till, l, _ := begin(t, chargeInvoice, done)
		r.begins(l.tool(till.function(belay.Write, obj{"once_by": []string{"order"}})), `!the argument "order" is required`)
	})
	t.Run("a prefixed name", func(t *testing.T) {
		r, till, l, _ := begin(t, calls("Billing-charge", `{"invoice":17}`), done)
		r.begins(l.tool(till.function(belay.Write, nil)), `"rcpt-1"`)
	})
	t.Run("another function's call is no slot", func(t *testing.T) {
		r, till, l, _ := begin(t, calls("refund_charge", `{"invoice":17}`), done)
		l.tool(function{"refund_charge", belay.Write, nil, func(gjson.Result) obj {
			r.begins(l.tool(till.function(belay.Write, nil)), "!belay_refused")
			return obj{"result": "refunded"}
		}})
	})
	t.Run("a signal is replayed, in the framework's words", func(t *testing.T) {
		r, _, l, a := begin(t, chargeInvoice, chargeInvoice, done)
		var left []int64
		retry := function{"charge", belay.Write, nil, func(grant gjson.Result) obj {
			left = append(left, grant.Get("corrections_left").Int())
			return obj{"error": obj{"kind": "correct", "message": "add more"}, "signal": true, "memo": obj{"items": len(left)}}
		}}
		l.tool(retry)
		a.reports("the framework says so").gets("<charge>")
		r.counts(r.provider.last(), map[string]int{"the framework says so": 1, "add more": 0})
		l.tool(retry)
		l.hangUp()
		l = r.scope()
		l.agent("charge").gets("<charge>")
		r.equal("the replay", l.tool(retry), `!add more{"items":1}`)
		r.equal("the corrections left", left, []int64{3, 2})
	})
	t.Run("a suspended call goes on in a later scope", func(t *testing.T) {
		r, till, l, a := begin(t, chargeInvoice, done)
		charge := till.function(belay.Write, obj{"attempts": 1}, raises("suspended", "interrupt"))
		r.begins(l.tool(charge), "!interrupt")
		r.equal("awaiting", l.leaves(obj{}, belay.StatusPaused).Get("awaiting").Bool(), true)
		l = r.scope()
		r.begins(l.tool(charge), `"rcpt-1"`)
		a.movesTo(l.start).reports("rcpt-1").gets("done")
		r.equal("what failed", l.leaves(obj{}, belay.StatusSucceeded).Get("result.unrecovered").Raw, "[]")
	})
	t.Run("or is answered by the framework", func(t *testing.T) {
		r, till, l, a := begin(t, chargeInvoice, done)
		l.tool(till.function(belay.Write, nil, raises("suspended", "approval")))
		a.reports("The user said no.").gets("done")
		r.counts(r.provider.last(), map[string]int{`"The user said no."`: 1})
		r.equal("the step", r.show().Steps[1].Status, belay.StepFailed)
	})
}

func TestAFrameworksOwnCallThatIsNeverEchoed(t *testing.T) {
	for _, c := range []struct {
		tool, description, arguments string
		want                         belay.Status
	}{
		{"transfer_to_billing", "Handoff to billing.", `{}`, belay.StatusSucceeded},
		{"Handoff-transfer_to_billing", "For invoices.", `{}`, belay.StatusSucceeded},
		{"Handoff-complete_task", "", `{"task_summary":"Paid."}`, belay.StatusSucceeded},
		{"final_answer", "", `{"answer":"Paid."}`, belay.StatusPaused},
		{"final_result", "The final response which ends this conversation", `{"paid":true}`, belay.StatusSucceeded},
		{"final_result_Refusal", "Refusal: The final response which ends this conversation", `{}`, belay.StatusSucceeded},
		{"final_results_mail", "Mail the results.", `{}`, belay.StatusPaused},
		{"transfer_to_savings", "Move the balance.", `{}`, belay.StatusPaused},
		{"transfer_to_savings", "Handoff to the bank.", `{"cents":1}`, belay.StatusPaused},
	} {
		t.Run(c.tool, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, formats[0], false)
			r.start(calls(c.tool, c.arguments))
			for start := range 2 {
				l := r.scope()
				a := l.agent(c.tool)
				if a.request.Tools[0].Description = c.description; start > 0 && c.want == belay.StatusPaused {
					a.isRefused("may or may not have run")
					return
				}
				a.gets("<" + c.tool + ">")
				l.leaves(obj{}, c.want)
			}
		})
	}
}

// With a description of the user's own, the name is enough to let the run succeed, but not to hand the call out twice.
func TestACallThatIsOnlyNamedLikeOutputIsServedOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	r.start(calls("final_result", `{"paid":true}`))
	l := r.scope()
	l.agent("final_result").gets("<final_result>")
	l.leaves(obj{}, belay.StatusSucceeded)
	r.scope().agent("final_result").isRefused("may or may not have run")
	marks := r.show().Marks
	r.counts(marks[len(marks)-1].Reason, map[string]int{"step 1.0 (final_result) may or may not have run": 1})
}

func TestAForcedFinalAnswerIsServedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	r.start(calls("final_answer", `{"answer":"Paid."}`))
	for range 2 {
		l := r.scope()
		reply := l.send("/v1/chat/completions", obj{"model": "m", "tool_choice": "required", "messages": []obj{{"role": "user", "content": prompt}},
			"tools": []obj{{"type": "function", "function": obj{"name": "final_answer"}}}})
		r.equal("the call", reply.Get("choices.0.message.tool_calls.0.function.name").Str, "final_answer")
		l.leaves(obj{}, belay.StatusSucceeded)
	}
	r.equal("the requests", r.provider.count(), 1)
}
