package gateway_test

import (
	"context"
	"testing"

	"github.com/belay/belay"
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
