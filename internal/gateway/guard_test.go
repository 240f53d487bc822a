package gateway_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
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

func TestALeftOverWriteIsNotedAndKeptBackOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(charge, done, charge, charge, done, say("welcome"))
		r.in("1", "Attempt 1.", "charge").charged()
		a := r.in("2", "Attempt 2.", "charge")
		a.charged() // The model insists, and the tool is undeclared.
		a.says("Thanks.").gets("welcome")
		r.counts(r.provider.last(), map[string]int{note: 1, keptBack: 1, "rcpt-1": 3})
	})
}

func TestALeftOverWriteWithNoKnownOutcomePausesAnEqualCall(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(charge, charge, done)
		r.in("1", "Attempt 1.", "charge").gets("<charge>")
		a := r.in("2", "Attempt 2.", "charge")
		a.isRefused("may or may not have run")
		r.counts(r.provider.last(), map[string]int{"outcome unknown": 1})
		r.ok(r.runtime.ResolveDone(r.Context(), "r1", "1.0", "by hand"))
		a.gets("done")
		r.counts(r.provider.last(), map[string]int{keptBack: 1, "by hand": 1})
	})
}

func TestAWriteThatAnExchangeHasBeenToldOfIsNoLongerLeftOver(t *testing.T) {
	scenario(t, func(r *rig) {
		declareCharge(r)
		r.start(charge, done, charge, done, chargeOf("18"), done)
		r.in("1", "Attempt 1.", "charge").charged()
		r.in("2", "Attempt 2.", "charge").gets("done")
		r.in("2", "The next job.", "charge").charged()
		r.counts(r.provider.last(), map[string]int{note: 0})
	})
}

func TestTheNoteListsTheLatestTenWritesBriefly(t *testing.T) {
	scenario(t, func(r *rig) {
		r.provider.script = func(n int, _ string) reply {
			if n < 12 {
				return chargeOf(fmt.Sprint("no", n, "."+strings.Repeat("é", 300)))
			}
			return done
		}
		r.start()
		a := r.in("1", "Attempt 1.", "charge")
		for range 12 {
			a.gets("<charge>")
			a.reports(strings.Repeat("paid\n", 300))
		}
		a.gets("done")
		r.in("2", "Something else.", "mail").gets("done")
		r.counts(r.provider.last(), map[string]int{note: 0})

		r.in("2", "Attempt 2.", "charge").gets("done")
		r.counts(r.provider.last(), map[string]int{note: 1, "- charge(": 10, "no1.": 0, "no2.": 1, "no11.": 1})
		var noted string
		r.ok(json.Unmarshal(regexp.MustCompile(`"([^"\\]|\\.)*`+note+`([^"\\]|\\.)*"`).Find([]byte(r.provider.last())), &noted))
		for line := range strings.SplitSeq(noted, "\n") {
			if len(line) > 200 {
				r.Errorf("a line of the note has %d bytes: %s", len(line), line)
			}
		}
	})
}

func TestWhichOtherCallsOfAToolWithLeftOversNeedApproval(t *testing.T) {
	for name, test := range map[string]struct {
		policy           *belay.Tool
		start, onDiverge string
		asks             bool
	}{
		"declared":            {policy: &belay.Tool{Effect: belay.Write}, start: "2", asks: true},
		"undeclared":          {start: "2"},
		"on_diverge: ask":     {start: "2", onDiverge: "ask", asks: true},
		"once_by":             {policy: &belay.Tool{Effect: belay.Write, OnceBy: []string{"invoice"}}, start: "2"},
		"poll":                {policy: &belay.Tool{Effect: belay.Write, Poll: true}, start: "2"},
		"on_repeat: run":      {policy: &belay.Tool{Effect: belay.Write, OnRepeat: belay.RepeatRun}, start: "2"},
		"in the same start":   {policy: &belay.Tool{Effect: belay.Write}, start: "1"},
		"in an unknown start": {policy: &belay.Tool{Effect: belay.Write}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, formats[0], false)
			if r.config.OnDiverge = test.onDiverge; test.policy != nil {
				test.policy.Name = "charge"
				declare(r, test.policy)
			}
			r.start(charge, done, chargeOf("18"), done)
			r.in("1", "Attempt 1.", "charge").charged()
			a := r.in(test.start, "Attempt 2.", "charge")
			if test.asks {
				a.isRefused("approval")
				r.counts(r.show().Pending[0].Reason, map[string]int{`"17"`: 1, `"18"`: 1})
				r.ok(r.runtime.Approve(r.Context(), "r1", "3.0"))
			}
			a.charged()
		})
	}
}

func TestEachStartIsAskedForApprovalOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		declareCharge(r)
		r.start(charge, done, chargeOf("18"), done, chargeOf("19"), done, chargeOf("20"))
		r.in("1", "Job 17.", "charge").charged()
		r.in("2", "Job 18.", "charge").isRefused("approval")
		r.ok(r.runtime.Approve(r.Context(), "r1", "3.0"))
		r.in("3", "Job 18.", "charge").charged()
		r.in("3", "Job 19.", "charge").charged()
		r.in("4", "Job 20.", "charge").isRefused("approval")
	})
}

func TestWhenAnEqualWriteOfAnotherJobInOneStartIsKeptBack(t *testing.T) {
	for name, test := range map[string]struct {
		start                            string
		declared, trouble, newWork, kept bool
	}{
		"not by default":               {start: "1"},
		"if the tool is declared":      {start: "1", declared: true, kept: true},
		"if the start is unknown":      {kept: true},
		"if an exchange is in trouble": {start: "1", trouble: true, kept: true},
		"not after a declared write":   {start: "1", declared: true, trouble: true, newWork: true},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				if test.declared {
					declareCharge(r)
				}
				replies := []reply{charge, done}
				if test.trouble {
					replies = append(replies, down, down, down, down)
				}
				if test.newWork {
					replies = append(replies, chargeOf("18"))
				}
				r.start(append(replies, charge, done)...)
				r.in(test.start, "Job 1.", "charge").charged()
				if test.trouble {
					r.in(test.start, "Report.").isRefused("failed")
				}
				a := r.in(test.start, "Job 2.", "charge")
				if test.newWork {
					a.gets("<charge>")
					a.reports("rcpt-18")
				}
				if test.kept {
					a.gets("done")
				} else {
					a.charged()
				}
			})
		})
	}
}

func TestARepeatIsLookedForOnlySinceTheUserLastSpoke(t *testing.T) {
	scenario(t, func(r *rig) {
		declareCharge(r)
		r.start(charge, charge, done, charge, done)
		a := r.in("1", prompt, "charge")
		a.charged()
		r.counts(r.provider.last(), map[string]int{"was already made": 1})
		a.says("Once more.").charged()
	})
}

func TestAnUndeclaredCallMayBeRepeatedUnlessTheModelMayHaveLostTrack(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(charge, charge, down, charge, done)
		a := r.in("1", prompt, "charge")
		a.gets("<charge>")
		a.reports("rcpt-1").charged()
		r.counts(r.provider.last(), map[string]int{"was already made": 1})
	})
}

func TestATaskThatIsSentAgainGetsNoTextOfAnAnswerThatIsThenKeptBack(t *testing.T) {
	scenario(t, func(r *rig) {
		declareCharge(r)
		r.start(charge, done, reply{text: "One moment.", calls: charge.calls}, done)
		r.in("1", prompt, "charge").charged()
		r.in("1", prompt, "charge").gets("done")
	})
}

func TestWithAnUnknownStartAChangedPromptBreaksAStreamOnlyOnce(t *testing.T) {
	t.Parallel()
	r, talking := newRig(t, formats[0], true), reply{text: "One moment.", calls: charge.calls}
	r.start(charge, done, talking, talking, done)
	r.agent("Attempt 1.", "charge").charged()
	if _, err := r.agent("Attempt 2.", "charge").try(r.Context(), nil); err == nil {
		r.Fatal("the stream of an answer that was kept back has ended well")
	}
	r.agent("Attempt 3.", "charge").gets("done")
}

func TestAHandOutThatNeverArrivedDoesNotMakeAnExchangeNewWork(t *testing.T) {
	scenario(t, func(r *rig) {
		service, _ := r.offer("charge", belay.Write)
		r.start(charge, charge, chargeOf("18"), done, chargeOf("18"), done)
		r.agent(prompt, "charge").as("The large model.").gets("<charge>")
		for _, instructions := range []string{"The small model.", "The large model."} {
			r.agent(prompt, "charge").as(instructions).finishes(toolKinds[0], service)
		}
		r.equal("charges", service.count(), 2)
	})
}
