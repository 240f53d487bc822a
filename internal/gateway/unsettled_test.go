package gateway_test

import (
	"testing"

	"github.com/belay/belay"
)

func onceByInvoice() *belay.Tool {
	return &belay.Tool{Name: "charge", Effect: belay.Write, OnceBy: []string{"invoice"}}
}

func TestAWriteThatWasOutWhenItsRunEndedCanBeSettledAndFreesItsValue(t *testing.T) {
	exit := func(status int, interrupted bool) func(*rig) {
		return func(r *rig) {
			_, _, err := r.gateways[0].End(r.Context(), status, interrupted)
			r.ok(err)
		}
	}
	cancel := func(r *rig) { r.ok(r.runtime.Cancel(r.Context(), "r1")) }
	for name, end := range map[string]func(*rig){
		"cancelled": cancel, "exit 0": exit(0, false), "exit 1": exit(1, false), "interrupted": exit(130, true),
		"cancelled and exited": func(r *rig) { cancel(r); exit(1, false)(r) },
	} {
		for _, claimed := range []belay.Effect{"", belay.Write, belay.Keyed} {
			t.Run(name+"/claimed="+string(claimed), func(t *testing.T) {
				t.Parallel()
				r := newRig(t, formats[0], false)
				tool := onceByInvoice()
				declare(r, tool)
				if claimed != "" {
					tool.Effect = claimed
				}
				r.config.Program = "r1"
				r.start(charge)
				r.agent(prompt, "charge").gets("<charge>")
				if claimed != "" {
					r.claim(claimed, "a")
				}
				end(r)
				if r.show().Status == belay.StatusSucceeded {
					t.Error("the run has succeeded")
				}
				r.equal("pending", r.pendingSteps(), "1.0 unknown")

				r.config.Program = ""
				r.start()
				r.inRun("r2").agent(prompt, "charge").isRefused("settle that first")
				r.ok(r.runtime.ResolveNotRun(r.Context(), "r1", "1.0", 0))
				r.equal("pending once settled", r.pendingSteps(), "")
				r.inRun("r2").agent(prompt, "charge").gets("<charge>")
			})
		}
	}
}

func TestAWriteThatIsResolvedAsDoneAfterACancelStandsForOtherRuns(t *testing.T) {
	scenario(t, func(r *rig) {
		declare(r, onceByInvoice())
		r.start(charge, charge, done)
		r.agent(prompt, "charge").gets("<charge>")
		r.ok(r.runtime.Cancel(r.Context(), "r1"))
		r.ok(r.runtime.ResolveDone(r.Context(), "r1", "1.0", "found in the ledger"))
		r.inRun("r2").agent(prompt, "charge").gets("done")
		r.counts(r.provider.last(), map[string]int{"found in the ledger": 1})
		r.equal("status", r.show().Status, belay.StatusCancelled)
	})
}

func TestAResultThatComesAfterACancelSettlesItsWrite(t *testing.T) {
	for _, kind := range toolKinds[1:] {
		t.Run(kind.name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				declare(r, onceByInvoice())
				r.start(charge)
				a := r.agent(prompt, "charge")
				a.gets("<charge>")
				if kind.name == "wrapped" {
					r.claim(belay.Write, "a")
				}
				r.ok(r.runtime.Cancel(r.Context(), "r1"))
				if kind.name == "wrapped" {
					r.ask("/report", obj{"step": "1.0", "attempt": 1, "result": "rcpt-1"})
				}
				a.reports("rcpt-1").isRefused("cancelled")
				r.equal("pending, result, model requests", []any{r.pendingSteps(), r.step("1.0").Status, r.provider.count()}, []any{"", belay.StepSucceeded, 1})
			})
		})
	}
}

func TestAWriteThatIsResolvedAsDoneWhileItIsOutIsNotHandedOutAgain(t *testing.T) {
	scenario(t, func(r *rig) {
		declare(r, &belay.Tool{Name: "charge", Effect: belay.Write})
		r.start(charge, charge, done)
		r.agent(prompt, "charge").gets("<charge>")
		r.ok(r.runtime.ResolveDone(r.Context(), "r1", "1.0", "found in the ledger"))
		r.agent(prompt, "charge").gets("done")
		r.counts(r.provider.last(), map[string]int{"already made": 1})
	})
}

func TestAProgramMayEndOnAReadThatItNeverReports(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	declare(r, &belay.Tool{Name: "look", Effect: belay.Read})
	r.config.Program = "r1"
	r.start(calls("look", "{}"))
	r.agent(prompt, "look").gets("<look>")
	result, _, err := r.gateways[0].End(r.Context(), 0, false)
	r.ok(err)
	r.equal("status, pending", []any{result.Status, len(result.Pending)}, []any{belay.StatusSucceeded, 0})
}
