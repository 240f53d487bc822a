package gateway_test

import (
	"context"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
)

func TestAReplayedCallIsNotTakenForAnEqualOneWhoseAnswerNeverArrived(t *testing.T) {
	scenario(t, func(r *rig) {
		service, _ := r.offer("charge", belay.Write)
		r.start(charge, charge, done)
		r.in("1", "Attempt 1.", "charge").gets("<charge>")
		for _, start := range []string{"2", "3"} {
			r.in(start, "Attempt 2.", "charge").finishes(toolKinds[0], service)
		}
		r.equal("charges", service.count(), 1)
	})
}

func TestAnAnswerThatOneAgentGaveUpOnDoesNotGoToAnother(t *testing.T) {
	for name, late := range map[string]reply{"final": say("legal's"), "calls": calls("mail", `{}`)} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				late := late
				r.config.Program = "r1"
				late.gate = make(chan struct{})
				defer close(late.gate)
				ctx, giveUp := context.WithCancel(r.Context())
				r.provider.script = func(n int, _ string) reply {
					if n == 1 {
						giveUp()
					}
					return []reply{charge, late, say("sales'")}[n]
				}
				r.start()
				a := r.agent(prompt, "charge", "mail")
				a.gets("<charge>")
				_, _ = a.reports("rcpt-1").as("Legal").try(ctx, nil)
				<-r.ended
				<-r.ended
				a.as("Sales").gets("sales'")
			})
		})
	}
}

// notes adds a failure to an agent's history, as if the model had said it.
func (a *agent) notes(failure string) *agent {
	a.request.Messages = append(a.request.Messages, model.Message{Role: model.Assistant, Parts: []model.Part{{Text: failure}}})
	return a
}

func TestAPromptThatWasAddedAgainSeveralTimesUnseenIsARetry(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(charge, done)
		a := r.in("1", prompt, "charge")
		a.gets("<charge>")
		a.reports("rcpt-1").notes("No gateway.").says(prompt).notes("No gateway.").says(prompt).movesTo("2").gets("done")
		r.counts(r.provider.last(), map[string]int{prompt: 1, "No gateway.": 0})
	})
}

func TestAPromptThatWasAddedAgainAfterALostFinalAnswerIsARetry(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(charge, done, charge)
		a := r.in("1", prompt, "charge")
		a.gets("<charge>")
		a.reports("rcpt-1").as(a.request.Instructions).gets("done")
		a.says(prompt).movesTo("2").gets("done")
	})
}

func TestAPromptThatWasMeantTwiceStaysSoAfterARestart(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(calls("look", `{}`), say("second"), say("asked anew"))
		a := r.in("1", "Next.", "look")
		a.gets("<look>")
		a.reports("seen").notes("seen").says("Next.").as(a.request.Instructions).gets("second")
		a.movesTo("2").gets("second")
	})
}
