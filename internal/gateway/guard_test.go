package gateway_test

import (
	"testing"

	"github.com/belay/belay"
)

func declareCharge(r *rig) { declare(r, &belay.Tool{Name: "charge", Effect: belay.Write}) }

func chargeOf(invoice string) reply { return calls("charge", `{"invoice":"`+invoice+`"}`) }

func TestAnApprovalHoldsThoughThePromptChangesAgain(t *testing.T) {
	scenario(t, func(r *rig) {
		declareCharge(r)
		r.start(charge, done, chargeOf("18"), chargeOf("18"), chargeOf("19"), done)
		r.in("1", "Attempt 1.", "charge").charged()
		r.in("2", "Attempt 2.", "charge").isRefused("approval")
		r.ok(r.runtime.Approve(r.Context(), "r1", "3.0"))
		a := r.in("3", "Attempt 3.", "charge")
		a.gets("<charge>")
		a.reports("rcpt-2").charged()
	})
}

func TestEqualCallsInOneAnswerAreAllKeptBack(t *testing.T) {
	scenario(t, func(r *rig) {
		twice := calls("charge", `{}`, "charge", `{}`)
		r.start(twice, done, twice, done)
		a := r.in("1", "Attempt 1.", "charge")
		a.gets("<charge><charge>")
		a.reports("rcpt-1", "rcpt-2").gets("done")
		r.in("2", "Attempt 2.", "charge").gets("done")
		r.counts(r.provider.last(), map[string]int{keptBack: 2})
	})
}

func TestADeclaredWriteThatTheModelInsistsOnNeedsApprovalAndThenRunsOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		declareCharge(r)
		r.start(charge, done, charge, charge, charge, done)
		r.in("1", "Attempt 1.", "charge").charged()
		a := r.in("2", "Attempt 2.", "charge")
		a.isRefused("approval")
		r.ok(r.runtime.Approve(r.Context(), "r1", "4.0"))
		a.charged()
		r.counts(r.provider.last(), map[string]int{keptBack: 1, "was already made": 1})
	})
}

func TestAResendAfterAFailureThatBelayDidNotSeeRepeatsNoUndeclaredWrite(t *testing.T) {
	for name, fail := range map[string]func(*rig){
		"a replayed answer was lost": func(r *rig) {
			r.start(charge, done, charge, done)
			r.in("1", prompt, "charge", "look").charged()
			r.in("2", prompt, "charge", "look").gets("done")
		},
		"the result of a read was lost": func(r *rig) {
			declare(r, &belay.Tool{Name: "look", Effect: belay.Read})
			r.start(charge, calls("look", `{}`), charge, done)
			a := r.in("2", prompt, "charge", "look")
			a.gets("<charge>")
			a.reports("rcpt-1").gets("<look>")
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				fail(r)
				r.in("2", prompt, "charge", "look").gets("done")
				r.counts(r.provider.last(), map[string]int{keptBack: 1, "rcpt-1": 1})
			})
		})
	}
}
